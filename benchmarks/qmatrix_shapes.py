"""Simulated tests of many shapes, some of which break DINA, to see how general `auto` is."""

from collections.abc import Iterator

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.qmatrix import Auto, Task
from ckt_engine.qmatrix.dina import success_chance

FAULTS = (0, 1, 3)


@attrs.frozen
class World:
    """How the simulated students answer."""

    name: str
    uneven: bool = True
    correlated: bool = False
    prerequisites: bool = False
    partial_credit: bool = False
    general_ability: bool = False

    def answers(self, cells: Flags, students: int, random: np.random.Generator) -> Floats:
        items, kcs = cells.shape
        guess, slip = 0.2 + self.uneven * random.uniform(-0.15, 0.15, (2, items))
        ability = random.normal(size=(students, 1))
        ease = self.uneven * random.normal(0.4, 0.7, kcs) + self.correlated * 1.75 * ability
        has = random.logistic(size=(students, kcs)) < ease + self.prerequisites
        for kc in range(1, kcs if self.prerequisites else 0):
            has[:, kc] &= has[:, random.integers(kc)]
        share = has.astype(float) @ cells.T / cells.sum(axis=1)
        credit = self.partial_credit * random.uniform(0.2, 0.8, items)
        chance = success_chance(credit * share + (1 - credit) * (share == 1), guess, slip)
        lift = self.general_ability * ability * random.uniform(0.2, 1, items)
        log_odds = np.log(chance / (1 - chance)) + lift
        return np.asarray(random.logistic(size=chance.shape) < log_odds, dtype=float)


WORLDS = (
    World("DINA, even items, independent KCs", uneven=False),
    World("DINA, uneven items and KCs"),
    World("DINA, correlated KCs", correlated=True),
    World("DINA, KCs with prerequisites", prerequisites=True),
    World("not DINA: credit for some of the KCs", correlated=True, partial_credit=True),
    World("not DINA: general ability helps too", correlated=True, general_ability=True),
)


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
