"""Simulated tests of many shapes, some of which break DINA, to see how general `auto` is."""

from collections.abc import Iterator

import numpy as np

from ckt_engine.numeric.arrays import Flags
from ckt_engine.qmatrix import Auto, Task
from ckt_engine.qmatrix.trees import World

FAULTS = (0, 1, 3)


def random_matrix(random: np.random.Generator) -> Flags:
    """Draw 2 to 7 KCs and up to 30 items; sparse or dense; with rows that repeat or do not."""
    kcs = int(random.integers(2, 8))
    items = int(random.integers(2 * kcs + 4, 31))
    density, repeats = random.choice([1 / kcs, 0.5]), random.random() < 0.3
    while True:
        cells = random.random((items, kcs)) < density
        cells[np.arange(items), random.integers(kcs, size=items)] |= ~cells.any(axis=1)
        if repeats:
            cells = cells[random.integers(kcs + 2, size=items)]
        if cells.sum(axis=0).min() >= 2 and np.unique(cells, axis=1).shape[1] == kcs:
            return cells


def wrong_cells_left(world: World, tests: int, seed: int) -> Iterator[list[int]]:
    """For each simulated test, yield the wrong cells that `auto` leaves of each count in FAULTS."""
    random = np.random.default_rng(seed)
    for _ in range(tests):
        truth = random_matrix(random)
        answers = world.answers(truth, int(random.choice([200, 400, 1000])), random)
        order = random.permutation(truth.size).reshape(truth.shape)
        given = (truth ^ (order < faults) for faults in FAULTS)
        yield [int((Auto().propose(Task(answers, cells)).cells != truth).sum()) for cells in given]
