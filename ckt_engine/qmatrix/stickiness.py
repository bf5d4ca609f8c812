"""What the trees learn from: each cell's votes, their stickiness, and its flip's gains."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.progress import Progress
from ckt_engine.qmatrix.auto.plausibility import RowPrior
from ckt_engine.qmatrix.auto.pooled import PooledDina
from ckt_engine.qmatrix.auto.screen import quick_likelihoods
from ckt_engine.qmatrix.profiles import Classes
from ckt_engine.qmatrix.protocol import Refiner, Task, ask
from ckt_engine.qmatrix.worlds import WORLDS, draw_matrix

_STUDENTS = 400
_FLIPS_PER_PERMUTATION = 4


@attrs.define(eq=False)
class Trials:
    """Runs the refiners on one set of answers, once for each matrix."""

    refiners: Sequence[Refiner]
    answers: Floats
    seed: int
    _votes: dict[bytes, Floats] = attrs.field(factory=dict, init=False)

    def votes(self, cells: Flags) -> Floats:
        """Return cells (flattened) by refiners: 1 for an add, -1 for a drop, else 0."""
        key = cells.tobytes()
        if key not in self._votes:
            task = Task(self.answers, cells, seed=self.seed)
            proposed = np.column_stack([ask(each, task).cells.ravel() for each in self.refiners])
            self._votes[key] = proposed.astype(float) - cells.reshape(-1, 1)
        return self._votes[key]

    def stickiness(self, cells: Flags, flips: Iterator[int]) -> Floats:
        """Return cells by refiners: the share of other cells' flips after which it is changed."""
        changed, runs = np.zeros((cells.size, len(self.refiners))), np.zeros((cells.size, 1))
        for flip in flips:
            others = np.arange(cells.size)[:, None] != flip
            changed += others & (self.votes(flipped(cells, flip)) != 0)
            runs += others
        return changed / np.maximum(runs, 1)

    def features(self, cells: Flags, flips: Iterator[int]) -> Floats:
        """Return a row per cell."""
        items, kcs = np.indices(cells.shape).reshape(2, -1)
        margins = cells.sum(axis=1)[items], cells.sum(axis=0)[kcs]
        published = self.votes(cells), self.stickiness(cells, flips), *margins
        return np.column_stack([*published, cells.ravel(), self.gains(cells)])

    def gains(self, cells: Flags) -> Floats:
        """Return cells by the log odds for flipping each: by the answers, the matrix, and both."""
        items, kcs = cells.shape
        dina, prior = PooledDina.of(self.answers, kcs), RowPrior.of(items, kcs)
        now = dina.expect(Classes.of(cells), dina.fit(cells).estimate.weights)
        # For each item, its own row and then that row with each cell flipped.
        options = list(enumerate(cells[:, None] ^ np.eye(kcs + 1, kcs, -1, dtype=bool)))
        by_answers, by_matrix = (
            (found[:, 1:] - found[:, :1]).ravel()
            for found in (
                np.array([quick_likelihoods(now, item, rows) for item, rows in options]),
                np.array([prior.log_chances(cells, item, rows) for item, rows in options]),
            )
        )
        return np.column_stack([by_answers, by_matrix, by_answers + by_matrix])


def flipped(cells: Flags, position: int) -> Flags:
    """Return a copy with one cell flipped, counting along the rows."""
    return np.asarray(cells ^ (np.arange(cells.size) == position).reshape(cells.shape))


def kcs_per_item(cells: Flags) -> int:
    """The mean, rounded: with the shape, all that training takes from a matrix."""
    return max(round(cells.sum() / len(cells)), 1)


def training_set(
    refiners: Sequence[Refiner], cells: Flags, permutations: int, seed: int, progress: Progress
) -> tuple[Floats, Flags]:
    """Return features of cells of simulated matrices, and whether each cell was made wrong.

    Each example's stickiness comes from its own perturbed matrix, as it must in use. It is taken
    over the sample of flips that makes the examples, so that they can share their runs.
    """
    random = np.random.default_rng(seed)
    items, kcs = cells.shape
    features, wrong = [], []
    for done in range(permutations):
        truth = draw_matrix(items, kcs, kcs_per_item(cells) + random.uniform(-0.5, 0.5), random)
        answers = WORLDS[done % len(WORLDS)].answers(truth, _STUDENTS, random)
        trials = Trials(refiners, answers, seed)
        sample = random.permutation(truth.size)[:_FLIPS_PER_PERMUTATION].tolist()
        for flip in sample:
            perturbed = flipped(truth, flip)
            features.append(trials.features(perturbed, (each for each in sample if each != flip)))
            wrong.append((perturbed != truth).ravel())
        progress("training on simulated matrices", done + 1, permutations)
    return np.vstack(features), np.concatenate(wrong)
