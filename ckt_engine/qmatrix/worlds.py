"""Simulated tests whose truth is known: matrices, and students who may or may not follow DINA."""

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.qmatrix.dina import success_chance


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


def draw_matrix(items: int, kcs: int, kcs_per_item: float, random: np.random.Generator) -> Flags:
    """Half are scattered evenly. The rest are as tests get written: some KCs are needed much more
    often than others, and items are made from a few templates, whose rows they share."""
    if random.random() < 0.5:
        return _scattered(items, np.zeros(kcs), kcs_per_item, random)
    templates = int(random.integers(min(kcs, items), max(items // 2, min(kcs, items)) + 1))
    rows = _scattered(templates, random.normal(size=kcs), kcs_per_item, random)
    return rows[np.r_[:templates, random.integers(templates, size=items - templates)]]


def _scattered(
    items: int, demand: Floats, kcs_per_item: float, random: np.random.Generator
) -> Flags:
    """Each item gets a KC, and each KC an item if there are enough. The rest go by demand."""
    kcs = len(demand)
    rank = random.gumbel(size=(items, kcs)) + demand
    first = np.r_[random.permutation(kcs), rank[kcs:].argmax(axis=1)][:items]
    rank[np.arange(items), first] = np.inf
    ones = np.clip(round(items * kcs_per_item), items, rank.size)
    return np.asarray(rank >= np.sort(rank, axis=None)[-ones])
