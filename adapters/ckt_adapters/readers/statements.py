"""What one xAPI statement says, as the specification, Moodle, Open edX and H5P have it."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ckt_adapters.readers import times, values
from ckt_engine import validation
from ckt_engine.errors import InputError

_ATTEMPT = "http://id.tincanapi.com/extension/attempt-id"
_HELP = re.compile(r"(.+)/(hint/\d+|answer)")


def at(value: Any, *path: str) -> Any:
    for field in path:
        value = value.get(field) if isinstance(value, dict | Mapping) else None
    return value


def text(value: Any, *path: str) -> str:
    found = at(value, *path)
    found = values.readable(found) if isinstance(found, str) else found
    name = str(found) if type(found) is int else found
    return validation.identifier(name, f"the statement's {'.'.join(path)}")


def verb(statement: Any) -> str:
    return text(statement, "verb", "id").rstrip("/").rpartition("/")[2].lower()


def student(statement: Any) -> str | None:
    """None for an anonymous group. An account's name is unique only on its own site."""
    if at(statement, "actor", "account") is not None:
        name = text(statement, "actor", "account", "name")
        site = at(statement, "actor", "account", "homePage")
        return f"{name}@{site}" if site else name
    for field in ("mbox", "mbox_sha1sum", "openid"):
        if at(statement, "actor", field):
            return text(statement, "actor", field).removeprefix("mailto:")
    if at(statement, "actor", "objectType") == "Group":
        return None
    raise InputError("the statement's actor has no account, mbox, mbox_sha1sum or openid")


def outcome(statement: Any) -> bool | str | float | None:
    """Success, else the score from 0 to 1. A raw score means nothing without its maximum."""
    result = at(statement, "result")
    if (success := at(result, "success")) is not None:
        return success if isinstance(success, bool) else str(success)
    scaled, raw, low, high = (at(result, "score", k) for k in ("scaled", "raw", "min", "max"))
    if scaled is None:
        if raw is None or high is None:
            return None
        raw, low, high = (
            validation.number(value, "each part of result.score") for value in (raw, low or 0, high)
        )
        if high <= low:
            return None
        scaled = (raw - low) / (high - low)
    return min(max(validation.number(scaled, "result.score.scaled"), 0.0), 1.0)


def stored(statement: Any) -> float:
    """When the LRS took it in, or NaN."""
    cell = at(statement, "stored")
    found = times.iso_seconds([cell]) if isinstance(cell, str) else None
    return math.nan if found is None else float(found[0])


def attempt(statement: Any) -> Any:
    """Open edX numbers a student's attempts at a problem."""
    return at(statement, "object", "definition", "extensions", _ATTEMPT)


def helped_with(statement: Any) -> str | None:
    """The activity whose hint or answer this statement asks for."""
    found = _HELP.fullmatch(text(statement, "object", "id"))
    return found and found[1]


def activities(statement: Any, *kinds: str) -> Iterator[Any]:
    """The activities of the context. Each kind may be one or a list."""
    for kind in kinds:
        found = at(statement, "context", "contextActivities", kind)
        yield from (one for one in (found if isinstance(found, list) else [found]) if at(one, "id"))


def group(statement: Any) -> str | None:
    """Open edX's problem, if this is one of its several questions."""
    groups = (p for p in activities(statement, "parent") if at(p, "objectType") == "GroupActivity")
    return next((text(parent, "id") for parent in groups), None)


def quiz_attempt(statement: Any) -> str | None:
    """Moodle's."""
    for activity in activities(statement, "parent", "grouping", "other"):
        if str(at(activity, "definition", "type")).endswith("/attempt"):
            return text(activity, "id")
    return None
