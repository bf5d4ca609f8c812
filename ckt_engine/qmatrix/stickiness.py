"""What the trees learn from: each cell's votes, how sticky they are, and the cell's margins."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from ckt_engine.display.progress import Progress
from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.qmatrix.dina import draw_answers
from ckt_engine.qmatrix.protocol import Refiner, Task, ask

_STUDENTS = 400
_NOISE = 0.2
_FLIPS_PER_PERMUTATION = 10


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
        return np.column_stack([self.votes(cells), self.stickiness(cells, flips), *margins])


def flipped(cells: Flags, position: int) -> Flags:
    """Return a copy with one cell flipped, counting along the rows."""
    return np.asarray(cells ^ (np.arange(cells.size) == position).reshape(cells.shape))


def training_set(
    refiners: Sequence[Refiner], cells: Flags, permutations: int, seed: int, progress: Progress
) -> tuple[Floats, Flags]:
    """Return features of cells of simulated matrices, and whether each cell was made wrong.

    Each example's stickiness comes from its own perturbed matrix, as it must in use. It is taken
    over the sample of flips that makes the examples, so that they can share their runs.
    """
    random = np.random.default_rng(seed)
    noise, mastery = np.full(len(cells), _NOISE), np.full((_STUDENTS, cells.shape[1]), 0.5)
    features, wrong = [], []
    for done in range(1, permutations + 1):
        truth = _permuted(cells, random)
        trials = Trials(refiners, draw_answers(truth, mastery, noise, noise, random), seed)
        sample = random.permutation(truth.size)[:_FLIPS_PER_PERMUTATION].tolist()
        for flip in sample:
            perturbed = flipped(truth, flip)
            features.append(trials.features(perturbed, (each for each in sample if each != flip)))
            wrong.append((perturbed != truth).ravel())
        progress("training on simulated matrices", done, permutations)
    return np.vstack(features), np.concatenate(wrong)


def _permuted(cells: Flags, random: np.random.Generator) -> Flags:
    """Scatter the matrix's ones at random, giving each item at least one."""
    items, kcs = cells.shape
    rank = random.random(cells.shape)
    rank[np.arange(items), random.integers(kcs, size=items)] = -1
    return np.asarray(rank <= np.sort(rank, axis=None)[max(cells.sum(), items) - 1])
