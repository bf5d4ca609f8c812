"""The paper's test of a refiner: flip each cell of a trusted matrix in turn, and refine."""

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.qmatrix.dina import simulate_dina
from ckt_engine.qmatrix.methods import find_refiner
from ckt_engine.qmatrix.protocol import Refiner, Task, ask
from ckt_engine.qmatrix.stickiness import flipped
from ckt_engine.refinement import Responses, StepMap

_SIMULATED_STUDENTS = 400


@attrs.frozen
class Score:
    """Means over the runs. Read `wrong_left` first: doing nothing leaves 1."""

    recall: float
    """The share of flipped cells that were restored."""
    precision: float
    """The paper's name for the share of other cells that were left alone."""
    wrong_left: float
    changed_when_right: float
    """How many cells were changed in the matrix that had no flip."""
    false_alarms: float
    """The share of those runs that changed anything."""

    @property
    def f(self) -> float:
        """The harmonic mean of recall and precision."""
        total = self.recall + self.precision
        return 2 * self.recall * self.precision / total if total else 0.0


def score_refiner(
    method: str | Refiner, trusted: StepMap, responses: Responses | None = None, *, seed: int = 0
) -> Score:
    """Score on the `responses`, or else on a newly simulated class for each flip.

    A run's task holds the answers and the flipped matrix, and nothing that tells which cell it was.
    """
    refiner, truth = find_refiner(method), trusted.cells
    random = np.random.default_rng(seed)
    flips = random.permutation(truth.size).tolist()
    classes = [responses] if responses else []
    classes = classes or [
        simulate_dina(trusted, _SIMULATED_STUDENTS, seed=each)
        for each in random.integers(2**32, size=truth.size).tolist()
    ]

    def faults(answers: Floats, cells: Flags) -> Flags:
        return np.asarray(ask(refiner, Task(answers, cells, seed=seed)).cells != truth).ravel()

    left = np.array(
        [
            faults(classes[run % len(classes)].aligned_with(trusted), flipped(truth, flip))
            for run, flip in enumerate(flips)
        ]
    )
    # These runs show the refiner the trusted matrix, so they come last.
    spoilt = np.array([faults(each.aligned_with(trusted), truth.copy()).sum() for each in classes])
    missed = left[np.arange(truth.size), flips]
    return Score(
        recall=float(1 - missed.mean()),
        precision=float(1 - (left.sum(axis=1) - missed).mean() / max(truth.size - 1, 1)),
        wrong_left=float(left.sum(axis=1).mean()),
        changed_when_right=float(spoilt.mean()),
        false_alarms=float((spoilt > 0).mean()),
    )
