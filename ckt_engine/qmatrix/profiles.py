"""Skill profiles and answer patterns, each reduced to the distinct ones that matter.

A set of KCs, whether a student's profile or an item's row, is numbered by its bits: KC k is 2**k.
"""

from typing import Self

import attrs
import numpy as np

from ckt_engine.errors import InputError
from ckt_engine.numeric.arrays import Codes, Flags, Floats

MAX_KCS = 16
MAX_TABLE = 2**26
"""The most students (or items) times profiles: half a GiB of floats."""


def can_enumerate(answers: Floats, cells: Flags) -> bool:
    """Tell whether a table over all skill profiles is within the limits."""
    return bool(cells.shape[1] <= _most_kcs(answers))


def require_enumerable(method: str, answers: Floats, cells: Flags) -> None:
    """Refuse, before anything large is allocated, a matrix with too many skill profiles."""
    if not can_enumerate(answers, cells):
        students, items = answers.shape
        raise InputError(
            f"{cells.shape[1]} KCs are too many for {method}, which weighs every combination of "
            f"KCs: with {students:,} students and {items:,} items it takes {_most_kcs(answers)}. "
            "Use the method 'alsc', refine one unit at a time, or refine from a tutor log"
        )


def _most_kcs(answers: Floats) -> int:
    return min(MAX_KCS, (MAX_TABLE // max(answers.shape)).bit_length() - 1)


def all_sets(kcs: int) -> Flags:
    """Return every set of KCs as a row, in the order of their numbers."""
    return (np.arange(2**kcs)[:, None] >> np.arange(kcs) & 1).astype(bool)


def numbered(rows: Flags) -> Codes:
    """Return the number of each set of KCs."""
    return np.asarray(rows @ (1 << np.arange(rows.shape[-1])))


def ideal_answers(profiles: Codes, rows: Codes) -> Flags:
    """Return profiles by rows: DINA's ideal answer is right when the profile has all the KCs."""
    return np.asarray(profiles[:, None] & rows == rows)


@attrs.frozen(eq=False)
class Patterns:
    """The distinct rows of a response table. A missing answer is neither right nor wrong."""

    right: Floats
    wrong: Floats
    counts: Floats
    """How many students gave each pattern."""

    @classmethod
    def of(cls, answers: Floats) -> Self:
        right, wrong = answers == 1, answers == 0
        packed = np.ascontiguousarray(np.packbits(np.hstack([right, wrong]), axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, counts = np.unique(keys, return_index=True, return_counts=True)
        return cls(right[first].astype(float), wrong[first].astype(float), counts.astype(float))


@attrs.frozen(eq=False)
class Classes:
    """The profiles, grouped by their ideal answers: no response can tell two in a class apart."""

    ideal: Floats
    """Classes by items."""
    of_profile: Codes
    sizes: Codes

    @classmethod
    def of(cls, cells: Flags) -> Self:
        rows = numbered(cells)
        smallest = _smallest_alike(rows, cells.shape[1])
        names, of_profile, sizes = np.unique(smallest, return_inverse=True, return_counts=True)
        return cls(ideal_answers(names, rows).astype(float), of_profile, sizes)

    def sum(self, by_profile: Floats) -> Floats:
        """Add up the rows of a table of profiles, class by class."""
        order = np.argsort(self.of_profile, kind="stable")
        return np.add.reduceat(by_profile[order], np.cumsum(self.sizes) - self.sizes)

    def totals_with(self, totals: Floats) -> Floats:
        """Turn totals by class into totals over the profiles that have each set of KCs.

        Classes run along the first axis. A class's total is shared evenly among its profiles.
        """
        spread = (totals / self.sizes[:, None])[self.of_profile]
        for bit in range(len(spread).bit_length() - 1):
            halves = spread.reshape(-1, 2, 2**bit, totals.shape[1])
            halves[:, 0] += halves[:, 1]
        return np.asarray(spread)


def irrefutable_flips(cells: Flags) -> Flags:
    """Mark the cells whose flip keeps every possible pattern of ideal answers possible.

    With free profile shares, the flipped matrix then fits any answers at least as well.
    """
    rows = numbered(cells)
    irrefutable = np.zeros_like(cells)
    for item, row in enumerate(rows):
        others = _smallest_alike(np.delete(rows, item), cells.shape[1])
        names = np.flatnonzero(others == np.arange(len(others)))
        # A class of the other items may hold profiles that fail this one, pass it, or both.
        options = np.append(row, row ^ (1 << np.arange(cells.shape[1])))
        may_fail = ~ideal_answers(names, options)
        may_pass = others[names[:, None] | options] == names[:, None]
        kept = (may_fail >= may_fail[:, :1]) & (may_pass >= may_pass[:, :1])
        irrefutable[item] = kept.all(axis=0)[1:]
    return irrefutable


def _smallest_alike(rows: Codes, kcs: int) -> Codes:
    """For each profile, the smallest one that answers alike: the KCs of the rows that it covers."""
    smallest = np.zeros(2**kcs, dtype=np.intp)
    smallest[rows] = rows
    for bit in range(kcs):
        halves = smallest.reshape(-1, 2, 2**bit)
        halves[:, 1] |= halves[:, 0]
    return smallest
