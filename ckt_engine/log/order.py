"""The order of a student's rows, and the time between them."""

import attrs
import numpy as np

from ckt_engine.errors import LogError, shown
from ckt_engine.log.coded import Coded
from ckt_engine.log.rows import Rows
from ckt_engine.numeric.arrays import Codes, Flags, Floats, run_starts

IDLE_SECONDS = 600
"""A longer gap between a student's rows is a break, not work. DataShop draws the same line."""

SITTING_GAP = 3600
"""After this many seconds without a row, a student has left and come back."""

BLOCK_ROWS = 2**16
"""Students are taken about this many rows at a time, so that working arrays stay in the cache."""

_CLOCK_SLACK = 3600  # Answers can arrive a little out of the order of their times.


def blocks(student: Coded[str]) -> list[slice]:
    """Runs of whole students, among rows that are sorted by student."""
    return student.blocks(BLOCK_ROWS)


def in_order(rows: Rows) -> Rows:
    """The rows sorted by student, and each student's as `ordering` has them."""
    at = ordering(rows)
    rows = attrs.evolve(rows, day_first_time=None, tie_break=None)
    return rows if (at[1:] > at[:-1]).all() else rows.take(at, rows.skipped)


def ordering(rows: Rows) -> Codes:
    """Each student's rows by `order`, else by time. Ties keep the order that they came in."""
    student = rows.student
    if (student.codes[1:] >= student.codes[:-1]).all():
        at = np.arange(len(rows), dtype=np.int32)
    else:
        at = np.argsort(student.codes, kind="stable").astype(np.int32)
        student = Coded(student.codes[at], student.values)
    if rows.time is not None or rows.order is not None:
        for block in blocks(student):
            _check_dates(rows, at[block])
            at[block] = _sorted(rows, at[block].astype(np.intp), run_starts(student.codes[block]))
    return at


def check_files_agree(rows: Rows, block: slice) -> None:
    """Refuse files that each number a student's answers afresh: sorting has shuffled them."""
    if rows.order is None or len(rows.source.values) < 2:
        return
    crosses = run_starts(rows.source.codes[block]) & ~run_starts(rows.student.codes[block])
    after = np.flatnonzero(crosses) + block.start
    clash = rows.order[after] == rows.order[after - 1]
    if rows.time is not None:
        clash |= rows.time[after] < rows.time[after - 1] - _CLOCK_SLACK
    if clash.any():
        row = after[clash.argmax()]
        raise LogError(
            f"{rows.place(row)}: its order repeats that of {rows.place(row - 1)}, or contradicts "
            "their times, so each file seems to count afresh; renumber order and view to run on "
            "across the files, or ignore both",
            option="columns=order,view",
        )


def seconds_spent(rows: Rows, block: slice, serving: Codes) -> Floats:
    """Each serving's logged durations, else the gaps that led up to its rows, else NaN."""
    seconds = np.full(int(serving.max()) + 1, np.nan)
    if rows.time is not None:
        _total(_gaps(rows.time[block], run_starts(rows.student.codes[block])), serving, seconds)
    if rows.duration is not None:
        _total(rows.duration[block], serving, seconds)
    return seconds


def sittings(rows: Rows, block: slice) -> Codes:
    """A number for each row that goes up whenever the student has been away."""
    if rows.time is None:
        return np.zeros(block.stop - block.start, np.int8)
    return np.cumsum(np.diff(rows.time[block], prepend=np.nan) > SITTING_GAP)


def _check_dates(rows: Rows, at: Codes) -> None:
    """The two readings of the dates may differ only by moving all of a student's rows alike."""
    if rows.time is None or rows.day_first_time is None:
        return
    at = at[~np.isnan(rows.time[at])]
    shift = rows.day_first_time[at] - rows.time[at]
    differs = (np.abs(np.diff(shift)) > 1e-3) & ~run_starts(rows.student.codes[at])[1:]
    if differs.any():
        raise LogError(
            f"{rows.place(at[differs.argmax() + 1])}: the dates fit both day first and month "
            "first, and the choice changes the time between answers; say which is meant",
            option="dates",
        )


def _sorted(rows: Rows, at: Codes, starts: Flags) -> Codes:
    key = np.zeros(len(at)) if rows.time is None else _carried(rows.time[at], starts)
    if rows.order is not None:
        order = rows.order[at]
        blank = np.isnan(order)
        if (mixed := run_starts(blank.view(np.int8)) & ~starts).any():
            change = int(mixed.argmax())
            row = at[change if blank[change] else change - 1]
            raise LogError(
                f"{rows.place(row)}: this row has no order, but other rows of student "
                f"{shown(rows.student[row])} do; fill it in, or ignore the order",
                option="columns=order",
            )
        key = np.where(blank, key, order)
    if rows.tie_break is not None:
        return at[np.lexsort((_carried(rows.tie_break[at], starts), key, np.cumsum(starts)))]
    if (starts[1:] | (key[1:] >= key[:-1])).all():
        return at
    return at[np.lexsort((key, np.cumsum(starts)))]


def _carried(time: Floats, starts: Flags) -> Floats:
    """A row without a time stays behind the student's row before it."""
    if not (blank := np.isnan(time)).any():
        return time
    latest = np.maximum.accumulate(np.where(blank & ~starts, 0, np.arange(len(time))))
    return np.where(blank, -np.inf, time)[latest]


def _gaps(time: Floats, starts: Flags) -> Floats:
    gaps = np.diff(time, prepend=np.nan)
    return np.where(~starts & (gaps >= 0) & (gaps <= IDLE_SECONDS), gaps, np.nan)


def _total(parts: Floats, serving: Codes, seconds: Floats) -> None:
    known = ~np.isnan(parts)
    timed = serving[known]
    seconds[timed] = np.bincount(timed, parts[known])[timed]
