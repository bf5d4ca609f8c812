"""A column of times, in whichever way it spells them."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import repeat
from operator import contains, sub

import numpy as np

from ckt_adapters.readers import values
from ckt_adapters.readers.columns import Growing, parsed
from ckt_adapters.readers.reading import DAY_FIRST, MONTH_FIRST, TIME_UNITS, ReadOptions
from ckt_adapters.readers.tables import Batch, Table
from ckt_engine.errors import InputError, LogError, shown
from ckt_engine.numeric.arrays import Codes, Flags, Floats

NO_FIT = math.inf
"""Stands for a date that cannot be read with its day and month in the order tried."""

EARLIEST_REAL_TIME = 1e8
"""1973, in Unix seconds. Smaller numbers count from some other start, or are no times at all."""

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_UNIX_UNITS = "s", "ms", "us", "ns"
_SPREADSHEET_EPOCH = (date(1970, 1, 1) - date(1899, 12, 30)).days
_SPREADSHEET_DAYS = 32_874, 73_051  # The years 1990 to 2099.

_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?|(?=\s*[ap]))\s*"
    r"(?:(?P<half>[ap])\.?\s?m\.?)?\s*(?:z|utc|gmt)?\s*"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
    r"(?P<date>(?:\d+|[a-z]+)(?:st|nd|rd|th)?[-/.\s]+(?:\d+|[a-z]+)(?:st|nd|rd|th)?[-/.,\s]+\d+)"
    rf"(?:(?:t|,?\s+(?:at\s+)?){_CLOCK})?"
)
_COMPACT = re.compile(r"(199|20\d)\d{5}(\d\d|\d{4}|\d{6}|\d{9})?")
_YEAR_LAST = re.compile(r"[0-3]?\d[0-3]\d20[1-9]\d\.0")
_CLOCK_ALONE = re.compile(_CLOCK, re.IGNORECASE)
# A workbook or a frame gives a bare date its midnight, and a bare clock the first day it knows.
_MIDNIGHT = re.compile(r"[T ]0?0:00(:00(\.0+)?)?(?=Z?$|[-+])")
_NO_DAY = re.compile(r"^(1899-12-3[01]|1900-01-01)[T ]")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: month
    for month, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}


class Times:
    """A column of times, whose unit and date order are settled once all of it has been seen.

    Attributes:
        manner: How they were taken, where there was a choice. It is known after `readings`.
    """

    def __init__(
        self, table: Table, at: int, roles: Mapping[str, int], options: ReadOptions
    ) -> None:
        self._table, self._at, self._roles, self._options = table, at, roles, options
        self._month_first, self._bare = Growing(np.float64), Growing(np.bool_)
        self._day_first = Growing(np.float64)  # Empty for as long as it would be the same.
        self.manner = ""

    def add(self, batch: Batch) -> None:
        moments: Codes | Floats | None = batch.integers(self._at)
        bare = np.full(len(batch.lines), moments is not None)
        cells = self._cells(batch) if moments is None else []
        if cells and all(map(contains, cells, repeat("-"))):
            moments = iso_seconds(cells)
        if moments is not None:
            month_first = day_first = moments.astype(np.float64)
        else:
            each = parsed(self._table, Batch(batch.lines, lambda _: cells), self._at, seconds)
            month_first, day_first, bare = np.array(each).T
        if self._day_first.size or not np.array_equal(month_first, day_first, equal_nan=True):
            self._day_first.add(self._month_first.since(self._day_first.size))
            self._day_first.add(day_first)
        self._month_first.add(month_first)
        self._bare.add(bare)

    def _cells(self, batch: Batch) -> list[str]:
        cells, roles = batch.column(self._at), self._roles
        if roles.get("date", self._at) != self._at:
            cells = list(map(_on_day, batch.column(roles["date"]), cells))
        if "other_time" in roles and not values.MISSING.isdisjoint(cells):
            either = zip(cells, batch.column(roles["other_time"]), strict=True)
            cells = [other if cell in values.MISSING else cell for cell, other in either]
        return cells

    def readings(self, lines: Codes, usual_unit: str | None = None) -> tuple[Floats, Floats | None]:
        """Unix seconds, and a second reading of them if day first fits as well as month first."""
        bare, dates = self._bare.array(), self._options.dates
        month_first = self._in_seconds(self._month_first.array(), bare, lines, usual_unit)
        if not self._day_first.size:
            return month_first, None
        day_first = self._in_seconds(self._day_first.array(), bare, lines, usual_unit)
        read = {MONTH_FIRST: month_first, DAY_FIRST: day_first}
        tried = [dates] if dates else list(read)
        misfits = {order: lines[read[order] == NO_FIT][:1] for order in tried}
        if not (fitting := [order for order, at in misfits.items() if not len(at)]):
            causes = [f"line {at[0]} has a date that is not {x}" for x, at in misfits.items()]
            advice = "check --dates" if dates else "write all dates in one order"
            raise LogError(f"{self._table.source}: {', and '.join(causes)}; {advice}")
        self.manner = fitting[0] + (", though day-first fits too" if len(fitting) == 2 else "")
        return read[fitting[0]], day_first if len(fitting) == 2 else None

    def _in_seconds(self, column: Floats, bare: Flags, lines: Codes, usual: str | None) -> Floats:
        """Bare numbers are dates without separators, a spreadsheet's days, or else Unix time."""
        if not len(numbers := column if bare.all() else column[bare]):
            return column
        low, high = numbers.min(), numbers.max()
        unit, epoch = self._options.time_unit or (usual if low < EARLIEST_REAL_TIME else None), 0
        if not unit and _are_compact(numbers):
            distinct, which = np.unique(numbers, return_inverse=True)
            moments = np.array(list(map(_compact_seconds, distinct.tolist())))[which]
            if np.isnan(moments[row := np.isnan(moments).argmax()]):
                raise self._unclear(lines[bare][row], numbers[row], "no date with its year first")
            column[bare], self.manner = moments, "dates without separators"
            return column
        first, last = _SPREADSHEET_DAYS
        if not unit and first <= low <= high < last and (numbers % 1).any():
            unit, epoch = "d", _SPREADSHEET_EPOCH
        size, assumed = max(high, -low), not unit and low < EARLIEST_REAL_TIME
        if not unit and not 1e13 <= size < 1e14:  # Too late in ms, and too early in microseconds.
            unit = next((unit for unit in _UNIX_UNITS if size < 1e10 * TIME_UNITS[unit]), None)
        if not unit:
            row = np.abs(numbers).argmax()
            raise self._unclear(lines[bare][row], numbers[row], "not a Unix time")
        self.manner = f"in {unit}" + (", unless --time-unit says otherwise" if assumed else "")
        np.subtract(column, epoch, out=column, where=bare)
        np.divide(column, TIME_UNITS[unit], out=column, where=bare)
        return column.round(3) if epoch else column

    def _unclear(self, line: int, number: float, fault: str) -> LogError:
        advice = "write it as 2024-01-31 14:05:00, or name its unit with --time-unit"
        return self._table.error(line, self._at, f"the time {number:.15g} is {fault}; {advice}")


def iso_seconds(cells: list[str]) -> Floats | None:
    """The usual case, at the speed of C: all are ISO 8601, and all or none have an offset."""
    try:
        moments = list(map(datetime.fromisoformat, cells))
        spans = map(sub, moments, repeat(_UTC_EPOCH if moments[0].tzinfo else _EPOCH))
        return np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(cells))
    except (ValueError, TypeError):
        return None


def seconds(cell: str) -> tuple[float, float, bool]:
    """A time read month first and day first, and whether it is a bare number of unknown unit."""
    if (value := values.number(cell)) is not None:
        return value, value, not math.isnan(value)
    text = cell.strip()
    if (iso := iso_seconds([text])) is not None:
        return iso[0], iso[0], False
    if len(text) < 80 and (found := _MOMENT.fullmatch(text.lower())):
        month_first, day_first = _midnights(found["date"])
        clock = _clock(found)
        if min(month_first, day_first) + clock != NO_FIT:
            return month_first + clock, day_first + clock, False
    raise InputError(
        f"cannot read the time {shown(values.readable(cell))}; write it as 2024-01-31 14:05:00 "
        "or as Unix seconds, or pass --column time= to go by the order of the rows"
    )


def are_dates(cells: list[str], words: str) -> bool:
    """Whether most of these cells are dates. Bare numbers need more help from their title."""
    if re.search(r"\b(id|key|no|nr|num\w*|code|phone)$", words):
        cells = [cell for cell in cells if values.number(cell) is None]
    says_date = re.search(r"\bdate|stamp", words)
    says_time = re.search(r"time|\b(at|on|ts)$", words)

    def is_date(cell: str) -> bool:
        try:
            moment, _, bare = seconds(cell)
        except InputError:
            return False
        if not bare:  # 1.2.10 is likelier a section of a course.
            return bool(says_date or says_time or re.search(r"\d:\d\d|/|[a-z]|(19|20)\d\d", cell))
        recent = any(1e9 <= moment / TIME_UNITS[unit] < 2.2e9 for unit in _UNIX_UNITS)
        in_days = 40_000 < moment < 55_000 and (moment % 1 or says_time)  # From 2009 to 2050.
        compact = not math.isnan(_compact_seconds(moment))
        return bool(recent or in_days or compact or says_date or (says_time and not is_small(cell)))

    return 2 * sum(map(is_date, cells)) > len(cells)


def are_times_of_day(cells: list[str]) -> bool:
    """Whether the cells are clocks without a date, and not durations such as 00:00:35."""
    clocks = [_NO_DAY.sub("", cell[:80]).strip() for cell in cells]
    return all(map(_CLOCK_ALONE.fullmatch, clocks)) and not all(re.match("0+:", c) for c in clocks)


def has_clock(cell: str) -> bool:
    return ":" in cell and not _MIDNIGHT.search(cell)


def is_small(cell: str) -> bool:
    """Whether it is a number that cannot be a time on the calendar."""
    if (number := values.number(cell)) is None:
        return False
    return number < EARLIEST_REAL_TIME and math.isnan(_compact_seconds(number))


def _on_day(day: str, cell: str) -> str:
    if not _CLOCK_ALONE.fullmatch(clock := _NO_DAY.sub("", cell[:80]).strip()):
        return cell
    dated, found = _MIDNIGHT.subn(f" {clock}", day.strip())
    return dated if found else f"{dated} {clock}"


def _compact_seconds(number: float) -> float:
    """The time that digits such as 20240131 or 20240131140500 spell, or NaN."""
    if number % 1 or not _COMPACT.fullmatch(digits := f"{number:.0f}"):
        return math.nan
    moment = iso_seconds([f"{digits[:8]}T{digits[8:14]:0<6}.{digits[14:]}0"])
    return math.nan if moment is None else moment[0]


def _are_compact(numbers: Floats) -> bool:
    """Whether most of the numbers are dates without separators, with the year first or last."""
    some = np.unique(numbers[:: 1 + len(numbers) // 200]).tolist()
    dated = [n for n in some if not math.isnan(_compact_seconds(n)) or _YEAR_LAST.fullmatch(str(n))]
    return len(dated) > len(some) / 2


@lru_cache(2**12)
def _midnights(text: str) -> tuple[float, float]:
    first, second, third = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)", "", text))[:3]
    if len(first) == 4 and first.isdigit():
        return (_midnight(first, second, third),) * 2
    month_first, day_first = _midnight(third, first, second), _midnight(third, second, first)
    if first.isdigit() and second.isdigit():
        return month_first, day_first
    return (min(month_first, day_first),) * 2


def _midnight(year: str, month: str, day: str) -> float:
    try:
        full = int(year) + {2: 2000 if int(year) < 69 else 1900, 4: 0}[len(year)]
        return (datetime(full, int(_MONTHS.get(month, month)), int(day)) - _EPOCH).total_seconds()
    except (ValueError, KeyError, OverflowError):
        return NO_FIT


def _clock(found: re.Match[str]) -> float:
    hour, minute = int(found["hour"] or 0), int(found["minute"] or 0)
    second = float((found["second"] or "0").replace(",", "."))
    if hour > (12 if found["half"] else 23) or minute > 59 or second >= 61:
        return NO_FIT
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "p")
    offset = int(found["hours"] or 0) * 60 + int(found["minutes"] or 0)
    return (hour * 60 + minute + (offset if found["sign"] == "-" else -offset)) * 60 + second
