"""Models as versioned JSON, and states as versioned msgpack or JSON."""

import base64
import json
import math
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import msgpack

from ckt_engine import validation
from ckt_engine.calibration import Form, track_length
from ckt_engine.errors import InputError, ModelError, StateError, shown
from ckt_engine.mastery import RECORD_LENGTH, RIGHT, WRONG, Earned, Rest
from ckt_engine.model import Model
from ckt_engine.servings import ENTRY_BYTES, Recent, digest, serving_key
from ckt_engine.state import Belief, State
from ckt_engine.strict_json import parse_json

STATE_FORMAT = 3
_VOUCHED = 0.999  # In format 2, `mastered=True` vouched up to the margin, until the next error.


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
    as_belief = partial(tuple.__new__, Belief)  # `Belief._make` takes half as long again.
    beliefs = dict(zip(fields["beliefs"], map(as_belief, fields["beliefs"].values()), strict=True))
    recent, earned = Recent(**fields["recent"]), Earned(**fields["earned"])
    rests = {kc: Rest(*rest) for kc, rest in fields["rests"].items()}
    return State(
        **fields | {"beliefs": beliefs, "recent": recent, "earned": earned, "rests": rests}
    )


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
    named = {"recent": state.recent._asdict(), "earned": state.earned._asdict()}
    return {"format": STATE_FORMAT, **state._asdict(), **named}


def _state_from_dict(data: object) -> State:
    fields = validation.mapping(data, "a state")
    if fields.get("format") == 1:
        fields = _from_format_1(fields)
    if fields.get("format") == 2:
        fields = _from_format_2(fields)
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
        earned=_earned(fields["earned"]),
        rests=_rests(fields["rests"]),
        lately=_names(fields["lately"]),
        placement=None if fields["placement"] is None else _placement(fields["placement"]),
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
            serving = serving_key(number, problem, view)
            seen += b"".join(serving + digest(step) for step in reversed(steps))
        settled = dict.fromkeys(steps if view is None else (), True)
        recent = Recent(count, number, problem, view, settled, seen)
    return fields | {"format": 2, "beliefs": beliefs, "recent": recent._asdict()}


def _from_format_2(data: Mapping[str, Any]) -> dict[str, Any]:
    """Format 2 kept no outcomes, and a teacher's word as a threshold. A tracer works out what
    was earned, since the fingerprint is not its own."""
    names = ["format", "fingerprint", "beliefs", "served", "recent", "form"]
    fields = dict(validation.record(data, "it", names))
    beliefs = {
        kc: (*belief[:5], belief[5] >= _VOUCHED) if len(belief) == 6 else belief
        for kc, belief in _named(fields["beliefs"], "beliefs").items()
    }
    recent = dict(validation.record(fields["recent"], "its recent servings", Recent._fields))
    seen, size = _bytes(recent["seen"]), ENTRY_BYTES - 1
    recent["seen"] = b"".join(seen[at : at + size] + b"\0" for at in range(0, len(seen), size))
    fresh = {"earned": Earned()._asdict(), "rests": {}, "lately": (), "placement": ()}
    return fields | {"format": 3, "beliefs": beliefs, "recent": recent, **fresh}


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
    _check_counts([n for belief in beliefs.values() for n in (belief.attempts, belief.spaced)])
    for belief in beliefs.values():
        if not (0 < belief.known < 1 and 0 <= belief.proven <= 1 and type(belief.vouched) is bool):
            raise ValueError("a KC's value is not a probability")
        for record in belief.record, belief.own_record:
            if (
                type(record) is not str
                or len(record) > RECORD_LENGTH
                or record.strip(RIGHT + WRONG)
            ):
                raise ValueError("a KC's record is damaged")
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
    if len(seen := _bytes(recent.seen)) % ENTRY_BYTES:
        raise ValueError("its record of recent answers is damaged")
    return recent._replace(seen=seen)


def _bytes(given: object) -> bytes:
    return given if isinstance(given, bytes) else base64.b64decode(given, validate=True)  # type: ignore[arg-type]


def _names(values: object) -> tuple[str, ...]:
    if not isinstance(values, list | tuple):
        raise ValueError("a list of names is damaged")
    "".join(values).encode()
    return tuple(values)


def _earned(values: object) -> Earned:
    fields = validation.record(values, "what it has earned", Earned._fields)
    mastered, slipped = (
        {kc: _names(places) for kc, places in _named(fields[kind], "places").items()}
        for kind in ("mastered", "slipped")
    )
    return Earned(mastered, slipped, _names(fields["finished"]))


def _rests(values: object) -> dict[str, Rest]:
    rests = {kc: Rest(*fields) for kc, fields in _named(values, "rests").items()}
    for rest in rests.values():
        _check_counts([rest.serving, rest.tries])
        validation.number(rest.time or 0, "the time of a rest")
    return rests


def _placement(answers: Any) -> tuple[tuple[int, tuple[str, ...], bool], ...]:
    _check_counts([serving for serving, _, _ in answers])
    return tuple(
        (at, _names(kcs), validation.flag(right, "an outcome")) for at, kcs, right in answers
    )


def _form(tracks: object) -> Form:
    form = {key: tuple(track) for key, track in _named(tracks, "summaries").items()}
    for key, track in form.items():
        # No sum can outgrow the count of answers, and hypot is NaN if any of them is.
        if len(track) != track_length(key) or not math.hypot(*track) <= 3 * track[0] < 2**62:
            raise ValueError("its summaries are not sums of answers")
    return form
