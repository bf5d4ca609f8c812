"""Checks on values where they enter the engine. Past these, values are trusted."""

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from numbers import Real
from typing import Any

from ckt_engine.errors import InputError, shown

MAX_KCS_PER_STEP = 256
"""Real steps have up to a few dozen. Fitting costs the square of a step's width."""

_LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def identifier(value: object, what: str) -> str:
    """Ids are opaque, non-empty text. A number is refused, since 7 and "007" must stay apart."""
    if not isinstance(value, str) or not value:
        raise InputError(f"{what} must be a non-empty string, not {shown(value)}")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InputError(f"{what} is not valid Unicode: {shown(value)}") from None
    return value


def identifiers(values: object, what: str) -> tuple[str, ...]:
    """Distinct ids in the order given. A bare string is refused, not read as its letters."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list of names, not {shown(values)}")
    each = f"each of {what}"
    return tuple(dict.fromkeys(identifier(value, each) for value in values))


def kc_set(names: object, what: str = "the KCs") -> tuple[str, ...]:
    """A step's KCs, sorted so that every path does the same arithmetic in the same order."""
    kcs = identifiers(names, what)
    if not 1 <= len(kcs) <= MAX_KCS_PER_STEP:
        raise InputError(f"{what} must number from 1 to {MAX_KCS_PER_STEP}, not {len(kcs)}")
    return tuple(sorted(kcs))


def number(value: object, what: str) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and abs(value) < 1e300:  # type: ignore[operator]
        return float(value)
    raise InputError(f"{what} must be a finite number, not {shown(value)}")


def probability(value: object, what: str) -> float:
    chance = number(value, what)
    if not 0 <= chance <= 1:
        raise InputError(f"{what} must be from 0 to 1, not {chance}")
    return chance


def outcome(value: object) -> bool:
    if value not in (0, 1):
        raise InputError(
            f"correct must be True or False, not {shown(value)}; "
            "compare a partial score with your pass mark first"
        )
    return bool(value)


def view_name(view: object) -> str:
    """Hosts often number their views, so 3 and "3" name the same one."""
    if isinstance(view, int) and not isinstance(view, bool):
        return str(view)
    return identifier(view, "view")


def timestamp(time: object) -> float:
    """Unix seconds, from themselves, a datetime or ISO 8601 text. No zone means UTC, as in logs."""
    try:
        moment = datetime.fromisoformat(time) if isinstance(time, str) else time
        if isinstance(moment, datetime):
            moment = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        seconds = number(moment, "time")
    except (ValueError, OverflowError):
        seconds = math.nan
    if not 0 <= seconds < _LAST_TIME:
        raise InputError(
            f"time must be a datetime, ISO 8601 text or Unix seconds, not {shown(time)}"
        )
    return round(seconds, 6)  # What a written log keeps.


def mapping(value: object, what: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must map names to values, not {shown(value)}")
    each = f"each name in {what}"
    for key in value:
        identifier(key, each)
    return value


def record(
    value: object, what: str, required: Iterable[str], optional: Iterable[str] = ()
) -> Mapping[str, Any]:
    """A mapping with these keys and no others: a misspelt key must not pass for a default."""
    fields = mapping(value, what)
    allowed = [*required, *optional]
    for key in fields:
        if key not in allowed:
            raise InputError(f"{what} has an unknown key {shown(key)}; use {', '.join(allowed)}")
    for key in required:
        if key not in fields:
            raise InputError(f"{what} has no {key!r}")
    return fields
