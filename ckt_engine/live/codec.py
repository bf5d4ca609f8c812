"""Models as versioned JSON, and states as versioned msgpack or JSON."""

import json
import math
from collections import Counter
from typing import Any

import msgpack

from ckt_engine.errors import InputError, ModelError, StateError, shown
from ckt_engine.layered import Layered
from ckt_engine.live import validation
from ckt_engine.live.calibration import Track, track_length
from ckt_engine.model import Model
from ckt_engine.state import Serving, State

STATE_FORMAT = 1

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


def model_to_json(model: Model) -> str:
    return json.dumps(model.to_dict(), indent=1, ensure_ascii=False) + "\n"


def model_from_json(text: str | bytes) -> Model:
    try:
        return Model.from_dict(parse_json(text))
    except InputError as error:
        raise ModelError(str(error)) from None


def encode_state(state: State) -> bytes:
    """The state as msgpack, exact to the last bit."""
    return bytes(msgpack.packb(_state_to_dict(state)))


def decode_state(data: bytes) -> State:
    try:
        return _state_from_dict(msgpack.unpackb(data, use_list=False))
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise _unreadable(error) from None


def state_to_json(state: State) -> str:
    """The state as JSON, exact to the last bit."""
    return json.dumps(_state_to_dict(state), separators=(",", ":"))


def state_from_json(text: str | bytes) -> State:
    try:
        return _state_from_dict(parse_json(text))
    except (ValueError, TypeError) as error:
        raise _unreadable(error) from None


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


def _unreadable(error: Exception) -> StateError:
    return StateError(f"cannot read the state: {str(error) or type(error).__name__}")


def _state_to_dict(state: State) -> dict[str, Any]:
    maps = {name: getattr(state, name).to_dict() for name in ("beliefs", "served", "form")}
    return {"format": STATE_FORMAT, **state._asdict(), **maps}


def _state_from_dict(data: object) -> State:
    version = validation.mapping(data, "a state").get("format")
    if version != STATE_FORMAT:
        raise ValueError(
            f"its format is {shown(version)} and this version reads format {STATE_FORMAT}; "
            "if a newer version wrote it, upgrade ckt-engine"
        )
    fields = validation.record(data, "it", ["format", *State._fields])
    beliefs, served = fields["beliefs"], fields["served"]
    if not isinstance(beliefs, dict) or not isinstance(served, dict):
        raise ValueError("its beliefs and servings must be maps")
    # A state is decoded for every request, so these checks avoid a call for each value.
    beliefs = {kc: (known, proven) for kc, (known, proven) in beliefs.items()}
    if not all(0 < proven <= known < 1 for known, proven in beliefs.values()):
        raise ValueError("a KC's value is not a probability")
    counts = [fields["servings"], *served.values()]
    if set(map(type, counts)) != {int} or not 0 <= min(counts) <= max(counts) < 2**62:
        raise ValueError("a count of servings is not a whole number")
    "".join([*beliefs, *served]).encode()  # Raises unless every name is text.
    return State(
        fingerprint=validation.identifier(fields["fingerprint"], "its fingerprint"),
        beliefs=Layered(beliefs, {}),
        served=Layered(served, {}),
        recent=tuple(map(_serving, fields["recent"])),
        servings=fields["servings"],
        form=Layered(_form(fields["form"]), {}),
    )


def _form(tracks: Any) -> dict[str, Track]:
    if not isinstance(tracks, dict):
        raise ValueError("its summaries must be a map")
    form = {key: tuple(track) for key, track in tracks.items()}
    "".join(form).encode()
    for key, track in form.items():
        # No sum can outgrow the count of answers, and hypot is NaN if any of them is.
        if len(track) != track_length(key) or not math.hypot(*track) <= 3 * track[0] < 2**62:
            raise ValueError("its summaries are not sums of answers")
    return form


def _serving(fields: Any) -> Serving:
    problem, view, number, steps = fields
    "".join([problem, "" if view is None else view, *steps]).encode()
    if type(number) is not int or not 0 < number < 2**62:
        raise ValueError("a serving's number is not a whole number")
    return problem, view, number, tuple(steps)
