"""Checks on values where they enter the engine. Past these, values are trusted."""

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from ckt_engine.errors import InputError, shown

MAX_KCS_PER_STEP = 256
"""Real steps have up to a few dozen."""

MAX_TAGS = 32
MAX_TEXT = 2000
"""The most characters in a tag or a teacher's reason."""

PASS_MARK = 0.5
"""A lower score is an error: it never promotes, and counts as a failure where rates are given."""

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
    if isinstance(value, Decimal) and value.is_finite():  # As a database gives marks and epochs.
        value = float(value)
    if isinstance(value, Real) and not isinstance(value, bool) and abs(value) < 1e300:  # type: ignore[operator]
        return float(value)
    raise InputError(f"{what} must be a finite number, not {shown(value)}")


def probability(value: object, what: str) -> float:
    chance = number(value, what)
    if not 0 <= chance <= 1:
        raise InputError(f"{what} must be from 0 to 1, not {chance}")
    return chance


def flag(value: object, what: str) -> bool:
    if value not in (0, 1):
        raise InputError(f"{what} must be True or False, not {shown(value)}")
    return bool(value)


def outcome(correct: object, score: object = None) -> tuple[bool, float | None]:
    """Whether an answer passes, and its score if that is partial."""
    if score is None:
        if correct not in (0, 1):
            raise InputError(
                f"correct must be True or False, not {shown(correct)}; "
                "for partial credit, give a score from 0 to 1 in its place"
            )
        return bool(correct), None
    credit = probability(score, "score")
    passes = credit >= PASS_MARK
    if correct is not None and flag(correct, "correct") != passes:
        raise InputError(f"correct={correct} contradicts score={credit}: give only one of them")
    return passes, credit if 0 < credit < 1 else None


def tags(meta: object) -> dict[str, Any] | None:
    """A host's own tags: a few names, each with text, a number or a flag."""
    given = mapping(meta, "meta")
    if len(given) > MAX_TAGS:
        raise InputError(f"meta may have up to {MAX_TAGS} names, not {len(given):,}")
    checked = {text(name, "each name in meta"): _tag(given[name], name) for name in given}
    return checked or None


def text(value: object, what: str) -> str:
    words = identifier(value, what)
    if len(words) > MAX_TEXT:
        raise InputError(f"{what} may have up to {MAX_TEXT:,} characters, not {len(words):,}")
    return words


def _tag(value: object, name: str) -> object:
    what = f"meta[{shown(name)}]"
    if isinstance(value, str):
        return value and text(value, what)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Integral):
        if abs(int(value)) >= 2**63:
            raise InputError(f"{what} is too large a number to keep exactly: give it as text")
        return int(value)
    if isinstance(value, Real | Decimal):
        return number(value, what)
    raise InputError(f"{what} must be text, a number or a flag, not {shown(value)}")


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
