"""Times and orders that are not what their titles say, as only their values can show."""

import attrs
import numpy as np

from ckt_adapters.readers.times import EARLIEST_REAL_TIME
from ckt_engine.errors import LogError, shown
from ckt_engine.log import Rows
from ckt_engine.log.order import ordering
from ckt_engine.numeric.arrays import Floats, run_starts, stable_order
from ckt_engine.safeguards import DAY

_SAMPLE = slice(2**16)

_FEW_RECURRENCES = 0.05
"""A true order may have this share by accident."""

_ENOUGH_FALLS = 10
"""So many would hardly come in a row by chance."""


def counts_afresh(rows: Rows) -> bool:
    """Whether `order` is a place within a quiz or the like: it recurs, and goes back in time."""
    if rows.order is None or rows.time is None or np.isnan(rows.order).any():
        return False
    at = ordering(attrs.evolve(rows, time=None))
    same = ~run_starts(rows.student.codes[at])[1:]
    waits, recurs = np.diff(rows.time[at])[same], np.diff(rows.order[at])[same] == 0
    often = (np.abs(waits[recurs]) > 0).sum() > _FEW_RECURRENCES * len(waits)
    return bool(often and (waits[~recurs] < 0).any())


def is_newest_first(rows: Rows) -> bool:
    """Whether the file runs back in time, and has ties, which then run backwards too.

    Days or small numbers show nothing: a spreadsheet that sorts by those leaves ties as they were.
    """
    if rows.time is None or not (rows.time[rows.time >= EARLIEST_REAL_TIME][_SAMPLE] % DAY).any():
        return False
    waits = _waits(rows)
    return bool((waits < 0).sum() >= _ENOUGH_FALLS and not (waits > 0).any() and 0 in waits)


def check_not_durations(rows: Rows, title: str) -> None:
    """Small numbers that rise and fall by turns, in a file that has each student's rows apart."""
    if rows.time is None or (rows.time[_SAMPLE] >= EARLIEST_REAL_TIME).any():
        return
    waits, student = _waits(rows), rows.student.codes[_SAMPLE]
    erratic = min((waits < 0).sum(), (waits > 0).sum()) >= max(_ENOUGH_FALLS, len(waits) / 3)
    if erratic and (student[1:] >= student[:-1]).all():
        raise LogError(
            f"{rows.source[0]}: the column {shown(title)} holds small numbers in no order, which "
            "may be durations; if so, pass --column time=, and if they say when each answer was "
            "given, name their unit with --time-unit"
        )


def _waits(rows: Rows) -> Floats:
    """The time from each of a student's rows to the next in the file, if time orders them."""
    if rows.time is None or rows.order is not None:
        return np.zeros(0)
    student = rows.student.codes[_SAMPLE]
    at = stable_order(student)
    return np.diff(rows.time[at])[~run_starts(student[at])[1:]]
