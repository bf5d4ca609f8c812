"""Models as versioned JSON, and states as versioned msgpack or JSON."""

import base64
import json
import math
from collections.abc import Collection, Mapping
from typing import Any

import msgpack

from ckt_engine import validation
from ckt_engine.calibration import Form, track_length
from ckt_engine.errors import InputError, ModelError, StateError, shown
from ckt_engine.model import Model
from ckt_engine.servings import ENTRY_BYTES, Recent, entry
from ckt_engine.state import Belief, State
from ckt_engine.strict_json import parse_json

STATE_FORMAT = 2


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


def decode_intact_state(data: bytes) -> State | None:
    """Unchecked, and so faster, for bytes with a good checksum. None for another format."""
    fields = msgpack.unpackb(data, use_list=False)
    if fields.pop("format") != STATE_FORMAT:
        return None
    beliefs = dict(
        zip(fields["beliefs"], map(Belief._make, fields["beliefs"].values()), strict=True)
    )
    return State(**fields | {"beliefs": beliefs, "recent": Recent(**fields["recent"])})


def state_to_json(state: State) -> str:
    """The state as JSON, exact to the last bit."""
    return json.dumps(_state_to_dict(state), separators=(",", ":"), default=_as_text)


def state_from_json(text: str | bytes) -> State:
    try:
        return _state_from_dict(parse_json(text))
    except (ValueError, TypeError) as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> StateError:
    return StateError(f"cannot read the state: {str(error) or type(error).__name__}")


def _as_text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _state_to_dict(state: State) -> dict[str, Any]:
    return {"format": STATE_FORMAT, **state._asdict(), "recent": state.recent._asdict()}


def _state_from_dict(data: object) -> State:
    fields = validation.mapping(data, "a state")
    if fields.get("format") == 1:
        fields = _from_format_1(fields)
    if fields.get("format") != STATE_FORMAT:
        raise ValueError(
            f"its format is {shown(fields.get('format'))} and this version reads up to format "
            f"{STATE_FORMAT}; if a newer version wrote it, upgrade ckt-engine"
        )
    validation.record(fields, "it", ["format", *State._fields])
    served = _named(fields["served"], "servings")
    _check_counts(served.values())
    return State(
        fingerprint=validation.identifier(fields["fingerprint"], "its fingerprint"),
        beliefs=_beliefs(fields["beliefs"]),
        served=served,
        recent=_recent(fields["recent"]),
        form=_form(fields["form"]),
    )


def _from_format_1(data: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 counted attempts only in the layer's tracks, and listed its servings by name."""
    names = ["format", "fingerprint", "beliefs", "served", "recent", "servings", "form"]
    fields = dict(validation.record(data, "it", names))
    form, count = _form(fields["form"]), fields.pop("servings")
    beliefs = {
        kc: (known, proven, int(form.get(kc, [0])[0]))
        for kc, (known, proven) in _named(fields["beliefs"], "beliefs").items()
    }
    recent, seen = Recent(servings=count), b""
    for problem, view, number, steps in reversed(fields["recent"]):
        _check_counts([number])
        if view is not None:
            seen += b"".join(entry(number, problem, view, step) for step in reversed(steps))
        settled = dict.fromkeys(steps if view is None else (), True)
        recent = Recent(count, number, problem, view, settled, seen)
    return fields | {"format": 2, "beliefs": beliefs, "recent": recent._asdict()}


# A state is decoded for most requests, so these checks avoid a call for each value.


def _named(values: object, what: str) -> dict[str, Any]:
    if not isinstance(values, dict):
        raise ValueError(f"its {what} must be a map")
    "".join(values).encode()  # Raises unless every name is text.
    return values


def _check_counts(counts: Collection[int]) -> None:
    if counts and (set(map(type, counts)) != {int} or not 0 <= min(counts) <= max(counts) < 2**31):
        raise ValueError("a count is not a whole number")


def _beliefs(values: object) -> dict[str, Belief]:
    beliefs = {kc: Belief(*fields) for kc, fields in _named(values, "beliefs").items()}
    _check_counts([belief.attempts for belief in beliefs.values()])
    for belief in beliefs.values():
        if not (0 < belief.known < 1 and 0 <= belief.vouched <= belief.proven < 1):
            raise ValueError("a KC's value is not a probability")
        if belief.time is not None:
            validation.number(belief.time, "the time of a KC's last answer")
        if belief.memory is not None:
            for name, value in _named(belief.memory, "memories").items():
                validation.number(value, name)
    return beliefs


def _recent(values: object) -> Recent:
    recent = Recent(**validation.record(values, "its recent servings", Recent._fields))
    _check_counts([recent.servings, recent.number])
    _named(recent.settled, "steps")
    "".join([recent.problem, "" if recent.view is None else recent.view]).encode()
    given: object = recent.seen
    seen = base64.b64decode(given, validate=True) if isinstance(given, str) else given
    if not isinstance(seen, bytes) or len(seen) % ENTRY_BYTES:
        raise ValueError("its record of recent answers is damaged")
    return recent._replace(seen=seen)


def _form(tracks: object) -> Form:
    form = {key: tuple(track) for key, track in _named(tracks, "summaries").items()}
    for key, track in form.items():
        # No sum can outgrow the count of answers, and hypot is NaN if any of them is.
        if len(track) != track_length(key) or not math.hypot(*track) <= 3 * track[0] < 2**62:
            raise ValueError("its summaries are not sums of answers")
    return form
