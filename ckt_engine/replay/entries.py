"""A log unfolded into entries, one for each KC of each step, and chained by (student, KC) cell."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from ckt_engine.log import Log
from ckt_engine.numeric.arrays import (
    Codes,
    Flags,
    Floats,
    clipped_along,
    offsets,
    place_in_run,
    run_starts,
    spans,
    stable_order,
)
from ckt_engine.safeguards import DAY


@attrs.frozen(eq=False)
class Entries:
    """Entries in the log's order, a step's KCs side by side.

    Attributes:
        kcs, code: The names that `kc` indexes, and the index of each name.
        student: For each row.
        starts: For each row, its first entry; and last, the number of entries.
        row, kc: For each entry.
        by_cell: The entries sorted by KC, then student, then row.
        previous: For each entry, the one before it in its cell, or -1.
    """

    kcs: Sequence[str]
    code: Mapping[str, int]
    student: Codes
    starts: Codes
    row: Codes
    kc: Codes
    by_cell: Codes
    previous: Codes

    @classmethod
    def of(cls, log: Log, kcs: Sequence[str]) -> Self:
        code = {kc: at for at, kc in enumerate(kcs)}
        members = np.array([code[kc] for kcs in log.kcs.values for kc in kcs], np.int32)
        set_starts = offsets(np.array(list(map(len, log.kcs.values)), np.int32))
        widths = log.widths
        if len(members) == len(log.kcs.values):
            kc, row = members[log.kcs.codes], np.arange(len(log), dtype=np.int32)
        else:
            kc = members[spans(set_starts[log.kcs.codes], widths)]
            row = np.repeat(np.arange(len(log), dtype=np.int32), widths)
        by_cell = stable_order(kc)
        opens = run_starts(kc[by_cell]) | run_starts(log.student.codes[row][by_cell])
        previous = np.empty(len(kc), np.int32)
        previous[by_cell] = np.where(opens, -1, np.roll(by_cell, 1))
        return cls(kcs, code, log.student.codes, offsets(widths), row, kc, by_cell, previous)

    def __len__(self) -> int:
        return len(self.kc)

    def latest(self, kc: Codes, before: Codes, *, inclusive: bool = False) -> Codes:
        """For each KC and row: that student's last entry on the KC before the row, or -1."""
        wanted = kc.astype(np.int64) * len(self.student) + before
        at = np.searchsorted(self._keys, wanted, "right" if inclusive else "left") - 1
        entry = self.by_cell[at]
        same_cell = (self.kc[entry] == kc) & (self.student[self.row[entry]] == self.student[before])
        return np.where(same_cell & (at >= 0), entry, -1)

    def opportunity(self) -> Codes:
        """For each entry, how many came before it in its cell."""
        count = np.empty(len(self), np.int32)
        count[self.by_cell] = place_in_run(self.previous[self.by_cell] < 0)
        return count

    def clock(self, time: Floats) -> Floats:
        """For each entry, the latest of the rows' times so far in its cell; -inf before any."""
        own = np.nan_to_num(time, nan=-np.inf, neginf=-np.inf)[self.row]
        if (self.before(own, -np.inf) <= own).all():
            return own
        return clipped_along(self.previous, own, np.full(len(own), np.inf))

    def before(self, values: NDArray[Any], first: float) -> NDArray[Any]:
        """For each entry, the value of the one before it in its cell, or else `first`."""
        return np.where(self.previous < 0, first, values[self.previous])

    def on_all(self, flags: Flags) -> Flags:
        """For each row, whether all of its entries have the flag."""
        return np.logical_and.reduceat(flags, self.starts[:-1])

    @cached_property
    def _keys(self) -> Codes:
        keys: Codes = (self.kc.astype(np.int64) * len(self.student) + self.row)[self.by_cell]
        return keys


def days_between(earlier: Floats, later: Floats) -> Floats:
    """As the live path counts them: 0 where either time is unknown, or they are out of order."""
    return np.nan_to_num((later - earlier) / DAY, posinf=0).clip(0)
