"""A column of times, in whichever way it spells them."""

import calendar
import math
import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import repeat
from operator import sub
from typing import NamedTuple

import numpy as np

from ckt_adapters.readers import values
from ckt_adapters.readers.options import TIME_UNITS
from ckt_engine.errors import InputError, shown
from ckt_engine.numeric.arrays import Flags, Floats

NO_FIT = math.inf
"""Stands for a date that cannot be read with its day and month in the order tried."""

EARLIEST_REAL_TIME = 1e8
"""1973, in Unix seconds. Smaller numbers count from some other start, or are no times at all."""

_SAMPLE = 2**16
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
_CLOCK_ALONE = re.compile(rf"\s*{_CLOCK}", re.IGNORECASE)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: month
    for month, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}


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


def is_clock(cell: str) -> bool:
    return _CLOCK_ALONE.fullmatch(cell[:80]) is not None


def is_unix(number: float) -> bool:
    """Whether the number is a time from 1973 to 2099, in one of the units that Unix time has."""
    return any(1 <= number / TIME_UNITS[unit] / EARLIEST_REAL_TIME < 41 for unit in _UNIX_UNITS)


def compact_seconds(number: float) -> float:
    """The time that digits such as 20240131 or 20240131140500 spell, or NaN."""
    if number % 1 or not _COMPACT.fullmatch(digits := f"{number:.0f}"):
        return math.nan
    moment = iso_seconds([f"{digits[:8]}T{digits[8:14]:0<6}.{digits[14:]}0"])
    return math.nan if moment is None else moment[0]


def are_compact(numbers: Floats) -> bool:
    """Whether most of the numbers are dates without separators, with the year first or last."""
    some = np.unique(numbers[:: 1 + len(numbers) // 200]).tolist()
    dated = [not math.isnan(compact_seconds(n)) or bool(_YEAR_LAST.fullmatch(str(n))) for n in some]
    return sum(dated) > len(dated) / 2


def is_real(number: float) -> bool:
    """Whether a bare number can be a time on the calendar."""
    return is_unix(number) or not math.isnan(compact_seconds(number))


def has_seconds(cell: str) -> bool:
    """Whether a time is real, and written so finely that a student's answers seldom share it."""
    if (number := values.number(cell)) is not None:
        return is_real(number) and number > EARLIEST_REAL_TIME and number % 3600 != 0
    return re.search(r"(?<![-+\d])(?!00:00:00)\d\d?:\d\d:\d\d", cell[:80]) is not None


def tells_seconds(column: Floats, bare: Flags) -> bool:
    """Whether a clock that is written to the second runs so too, and not by whole minutes.

    One moment alone shows nothing, so its written seconds are believed.
    """
    moments = np.unique(column[~np.isnan(column)][:_SAMPLE])
    if len(moments) == 1 and not bare.any():
        return True
    return bool(np.count_nonzero(moments % 60) > len(moments) / 10)


class Unit(NamedTuple):
    """A unit of bare numbers, and their value at the start of 1970."""

    name: str
    epoch: float = 0


def unit_of(low: float, high: float, fractions: bool) -> Unit | None:
    """The unit of a column of numbers in this range."""
    if fractions and _SPREADSHEET_DAYS[0] <= low and high < _SPREADSHEET_DAYS[1]:
        return Unit("d", _SPREADSHEET_EPOCH)
    size = max(high, -low)
    if 1e13 <= size < 1e14:  # Too late in milliseconds, and too early in microseconds.
        return None
    return next((Unit(unit) for unit in _UNIX_UNITS if size < 1e10 * TIME_UNITS[unit]), None)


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
        return float(
            calendar.timegm(date(full, int(_MONTHS.get(month, month)), int(day)).timetuple())
        )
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
