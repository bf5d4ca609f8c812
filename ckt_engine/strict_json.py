"""Parsing JSON that may be hostile or mistaken."""

import json
from collections import Counter
from typing import Any

from ckt_engine.errors import InputError, shown

MAX_JSON_DEPTH = 64
"""A model is 4 levels deep, and an xAPI statement about 10."""


def parse_json(text: str | bytes) -> Any:
    """JSON, refusing a repeated key, which would silently replace the earlier value."""
    try:
        return _within_depth(json.loads(text, object_pairs_hook=_without_repeats))
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def parse_json_at(text: str, start: int) -> tuple[Any, int]:
    """One value in a longer text, and where it ends.

    A JSONDecodeError is left for the caller, who may have more text to add.
    """
    try:
        value, end = _DECODER.raw_decode(text, start)
        brackets = text.count("{", start, end) + text.count("[", start, end)
        return _within_depth(value) if brackets > MAX_JSON_DEPTH else value, end
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except json.JSONDecodeError:
        raise
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {shown(key)} appears twice in one object")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
_TOO_DEEP = f"the JSON is nested too deeply: the limit is {MAX_JSON_DEPTH} levels"


def _within_depth(value: Any) -> Any:
    level: list[Any] = [[value]]
    for _ in range(MAX_JSON_DEPTH + 1):
        inside = (each.values() if type(each) is dict else each for each in level)
        level = [inner for values in inside for inner in values if type(inner) in (dict, list)]
        if not level:
            return value
    raise RecursionError
