"""The rules of `ckt_engine.mastery`, applied to all the entries of a log at once."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckt_engine.log import Log
from ckt_engine.log.coded import unfolded
from ckt_engine.mastery import RECORD_LENGTH
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import (
    Codes,
    Flags,
    Floats,
    clipped_along,
    first_alike,
    place_in_run,
    run_starts,
)
from ckt_engine.replay.entries import Entries


def records(entries: Entries, right: Flags, counts: Flags | None = None) -> Codes:
    """Each entry's record just after it, as a number: in binary, a 1 and then the record.

    `counts` leaves some entries out of the records.
    """
    order, found = entries.by_cell, np.ones(len(entries), np.int16)
    opens = entries.previous[order] < 0
    kept = slice(None) if counts is None else counts[order]
    cell = np.cumsum(opens, dtype=np.int32)
    bits = right[order][kept].astype(np.int16)
    for shift in 1, 2, 4, 8:
        bits[shift:] |= bits[:-shift] << shift
    lead = (2 << place_in_run(run_starts(cell[kept])).clip(max=RECORD_LENGTH - 1)).astype(np.int16)
    codes = bits & (lead - 1) | lead
    if counts is not None:
        latest = np.cumsum(counts[order])
        codes = np.where(np.r_[0, cell[kept]][latest] == cell, np.r_[1, codes][latest], 1)
    found[order] = codes
    return found


def of_records(function: Callable[[str], Any], codes: Codes) -> NDArray[Any]:
    """A function of a record, for each of these."""
    return _table(function)[codes]


@cache
def _table(function: Callable[[str], Any]) -> NDArray[Any]:
    return np.array([function(f"{code:b}"[1:]) for code in range(2 << RECORD_LENGTH)])


def proven_along(entries: Entries, priors: Floats, after: Callable[[float], Floats]) -> Floats:
    """What is proven after each entry, given what each makes of the value before it.

    An answer only ever clips that value, so what it makes of 0 and of 1 says all that it does.
    """
    low, high = after(0.0), after(1.0)
    first = np.flatnonzero(entries.previous < 0)
    low[first] = priors[entries.kc[first]].clip(low[first], high[first])
    return clipped_along(entries.previous, low, high)


def nothing_new_left(log: Log, entries: Entries, model: Model) -> Flags:
    """For each entry, whether the student has by then met every problem that has its KC."""
    listed = log.problem.map(lambda problem: model.listed_as(*problem))
    needs = [
        [entries.code[kc] for kc in model.practised([name] if name else []) if kc in entries.code]
        for name in listed.values
    ]
    if not any(needs):
        return np.zeros(len(entries), bool)
    totals = Counter(kc for problem in model.problems for kc in model.practised([problem]))
    student, size = log.student.codes.astype(np.int64), len(entries.kcs)
    rows = np.flatnonzero(first_alike(student, listed.codes) == np.arange(len(log)))
    owner, needed = unfolded(needs, listed.codes[rows])
    kc, rows = np.array(needed.values)[needed.codes], rows[owner]
    meetings = np.sort((student[rows] * size + kc) * len(log) + rows)
    cell = (student[entries.row] * size + entries.kc) * len(log)
    met = np.searchsorted(meetings, cell + entries.row, "right") - np.searchsorted(meetings, cell)
    return np.asarray(met == np.array([totals.get(name, -1) for name in entries.kcs])[entries.kc])
