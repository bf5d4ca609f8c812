"""The order of a student's rows, and the time between them.

Here and in `servings`, `at` lists all the rows of some students, a student's rows together.
"""

import numpy as np

from ckt_engine.errors import LogError, shown
from ckt_engine.log.rows import Rows
from ckt_engine.numeric.arrays import Codes, Flags, Floats, run_starts

IDLE_SECONDS = 600
"""A longer gap between a student's rows is a break, not work. DataShop draws the same line."""

_CLOCK_SLACK = 3600  # Answers can arrive a little out of the order of their times.


def in_order(rows: Rows, at: Codes) -> Codes:
    """Each student's rows by `order`, else by time. Ties keep the order that they came in."""
    starts = run_starts(rows.student.codes[at])
    ordered = _sorted(rows, at, starts, rows.time)
    if rows.time is not None and rows.day_first_time is not None:
        other = _sorted(rows, at, starts, rows.day_first_time)
        waits = _gaps(rows.time[ordered], starts), _gaps(rows.day_first_time[other], starts)
        differs = (ordered != other) | ~np.isclose(*waits, atol=1e-3, equal_nan=True)
        if differs.any():
            raise LogError(
                f"{rows.place(ordered[differs.argmax()])}: the dates fit both day first and month "
                "first, and the choice changes the order of the answers or the time they took; "
                "pass --dates day-first or --dates month-first"
            )
    return ordered


def check_files_agree(rows: Rows, at: Codes) -> None:
    """Refuse files that each number a student's answers afresh: sorting would shuffle them."""
    if rows.order is None or len(rows.source.values) < 2:
        return
    crossings = np.flatnonzero(
        run_starts(rows.source.codes[at]) & ~run_starts(rows.student.codes[at])
    )
    row, before = at[crossings], at[crossings - 1]
    clash = rows.order[row] == rows.order[before]
    if rows.time is not None:
        clash |= rows.time[row] < rows.time[before] - _CLOCK_SLACK
    if clash.any():
        row, before = row[clash.argmax()], before[clash.argmax()]
        raise LogError(
            f"{rows.place(row)}: its order repeats that of {rows.place(before)}, or contradicts "
            "their times, so each file seems to count afresh; renumber order and view to run on "
            "across the files, or ignore both with --column order= --column view="
        )


def seconds_spent(rows: Rows, at: Codes, serving: Codes) -> Floats:
    """Each serving's logged durations, else the gaps that led up to its rows, else NaN."""
    seconds = np.full(int(serving.max()) + 1, np.nan)
    if rows.time is not None:
        _total(_gaps(rows.time[at], run_starts(rows.student.codes[at])), serving, seconds)
    if rows.duration is not None:
        _total(rows.duration[at], serving, seconds)
    return seconds


def _sorted(rows: Rows, at: Codes, starts: Flags, time: Floats | None) -> Codes:
    key = np.zeros(len(at)) if time is None else _carried(time[at], starts)
    if rows.order is not None:
        order = rows.order[at]
        blank = np.isnan(order)
        if (mixed := run_starts(blank.view(np.int8)) & ~starts).any():
            change = int(mixed.argmax())
            row = at[change if blank[change] else change - 1]
            raise LogError(
                f"{rows.place(row)}: this row has no order, but other rows of student "
                f"{shown(rows.student[row])} do; fill it in, or pass --column order= to ignore it"
            )
        key = np.where(blank, key, order)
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
