"""How plausible a matrix is before any answer is read."""

import math
from typing import Self

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.qmatrix.dina import numbered

_RIGHT_PER_WRONG = 19
_NOVELTIES = 3.0 ** np.arange(8)
_SIZE_SPREADS = (0.25, 0.5, 1, 2)
_ALMOST_NEVER = 1e-300


def log_chance_of_faults(faults: int, cells: int) -> float:
    """Of one given set of wrong cells, when the author's error rate is unknown and about 5%.

    The first change must overcome odds of about one in `cells`, which pays for having searched
    them all. Each fault that is found makes the next one easier to believe.
    """
    return math.lgamma(1 + faults) + math.lgamma(_RIGHT_PER_WRONG + cells - faults)


@attrs.frozen(eq=False)
class RowPrior:
    """Items tend to share rows, and rows tend to have similar numbers of KCs.

    Two accounts of how a test was written count equally: each item copies an earlier one or is
    new (a Dirichlet process), or items are drawn evenly from a few templates. Their settings are
    averaged over, so a matrix whose rows mostly differ is not pulled toward copies.
    """

    new_row: Floats
    """Row sizes by settings: the chance that a new row is one particular row of that size."""
    log_grouping: Floats
    """By number of groups: the log chance that templates put the items in one such grouping."""

    @classmethod
    def of(cls, items: int, kcs: int) -> Self:
        grid = np.meshgrid(np.linspace(1, kcs, 2 * kcs - 1), _SIZE_SPREADS)
        centre, spread = (axis.ravel() for axis in grid)
        sizes = np.arange(kcs + 1)[:, None]
        shares = (np.exp(-(((sizes - centre) / spread) ** 2) / 2) + 1e-3) * (sizes > 0)
        rows_of_size = np.array([[math.comb(kcs, size)] for size in range(kcs + 1)])
        new_row = shares / shares.sum(axis=0) / rows_of_size + _ALMOST_NEVER

        # Whoever names K KCs has at least K templates in mind.
        templates = np.arange(kcs, kcs + 2 * items)
        unused = np.maximum(templates - np.arange(items)[:, None], _ALMOST_NEVER)
        groupings = np.log(unused).cumsum(axis=0) - items * np.log(templates)
        weights = 1 / templates / (1 / templates).sum()
        by_count = np.logaddexp.reduce(groupings + np.log(weights), axis=1)
        return cls(new_row, np.append(-np.inf, by_count))

    def log_chances(self, cells: Flags, item: int, rows: Flags) -> Floats:
        """Return the log chance of the whole matrix, with each of the rows in the item's place."""
        others = np.delete(cells, item, axis=0)
        numbers, sizes = numbered(others), others.sum(axis=1)
        earlier = np.tril(numbers[:, None] == numbers, -1).sum(axis=1)
        copies = (numbered(rows)[:, None] == numbers).sum(axis=1)

        novelty = np.tile(_NOVELTIES, self.new_row.shape[1])
        fresh = np.repeat(self.new_row, len(_NOVELTIES), axis=1) * novelty
        by_copying = _average(
            np.log(fresh[sizes] + earlier[:, None]).sum(axis=0)
            - np.log(novelty + np.arange(len(cells))[:, None]).sum(axis=0),
            fresh[rows.sum(axis=1)] + copies[:, None],
        )
        distinct = sizes[earlier == 0]
        by_templates = self.log_grouping[len(distinct) + (copies == 0)] + _average(
            np.log(self.new_row[distinct]).sum(axis=0),
            np.where(copies[:, None] > 0, 1, self.new_row[rows.sum(axis=1)]),
        )
        return np.asarray(np.logaddexp(by_copying, by_templates))


def _average(log_others: Floats, last: Floats) -> Floats:
    """Return the log of the mean, over settings, of the other rows' chance times the last's."""
    peak = log_others.max()
    return np.asarray(np.log(last @ np.exp(log_others - peak) / len(log_others)) + peak)
