"""Records and states as the databases hold them."""

import hashlib
import json
import zlib
from itertools import starmap
from typing import NamedTuple

from ckt_engine import Event, State, Update, encode_state
from ckt_engine.codec import decode_intact_state
from ckt_engine.errors import InputError, StoreError, shown
from ckt_engine.events import EVENT_TYPES
from ckt_engine.mastery import Fact
from ckt_engine.store import Record, Verdict

MAX_ID_BYTES = 1024
"""A student's id and an event's must fit together in one entry of a PostgreSQL index."""

_ALWAYS = Event._fields[: Event._fields.index("score")]
"""Other fields are left out where they have their defaults."""
_RESULT = Update._fields[:-1]


class Row(NamedTuple):
    """A record at its position among a student's, with the event and the result as ASCII JSON."""

    position: int
    event_id: str | None
    event: str
    result: str | None
    amendment: str | None


def storable(name: str) -> str:
    if "\0" in name or len(name.encode()) > MAX_ID_BYTES:
        raise InputError(
            f"a database cannot keep the id {shown(name)}: "
            f"use at most {MAX_ID_BYTES:,} bytes, and no NUL character"
        )
    return name


def row_of(position: int, record: Record) -> Row:
    event, update = record.event, record.update
    defaults = event._field_defaults
    fields: dict[str, object] = {"kind": event.kind, "kcs": event.kcs} | {
        name: value
        for name, value in event._asdict().items()
        if name in _ALWAYS or value != defaults.get(name)
    }
    if record.verdict is not None:
        fields["verdict"] = record.verdict
    result = None if update is None else json.dumps(dict(zip(_RESULT, update, strict=False)))
    event_id = event.event_id and storable(event.event_id)
    return Row(position, event_id, json.dumps(fields), result, record.amendment)


def record_of(student: str, event: str, result: str | None, amendment: str | None) -> Record:
    try:
        fields = json.loads(event)
        kind, verdict = fields.pop("kind", "answer"), fields.pop("verdict", None)
        if kind not in EVENT_TYPES:
            raise StoreError(
                f"student {shown(student)} has an event of the kind {shown(kind)}, which this "
                "version does not know: upgrade ckt-engine"
            )
        if kind != "answer":  # In format 2, an override had all the fields of an answer.
            fields = {name: fields[name] for name in fields.keys() & EVENT_TYPES[kind]._fields}
        return Record(
            EVENT_TYPES[kind](**fields | {"kcs": tuple(fields["kcs"])}),
            None if result is None else Update(**json.loads(result)),
            amendment,
            verdict and Verdict(*(tuple(starmap(Fact, facts)) for facts in verdict)),
        )
    except (ValueError, TypeError, KeyError, AttributeError):
        raise StoreError(
            f"a stored event of student {shown(student)} is damaged: restore it from a backup"
        ) from None


def seal(state: State) -> bytes:
    """The state after a checksum, since a flipped bit can leave a plausible probability."""
    encoded = encode_state(state)
    return zlib.crc32(encoded).to_bytes(4) + encoded


def unseal(sealed: bytes) -> State | None:
    """None if it is damaged, or of another version. The events are all that this one needs."""
    intact = sealed[4:] and sealed[:4] == zlib.crc32(sealed[4:]).to_bytes(4)
    return decode_intact_state(sealed[4:]) if intact else None


def masked(data: bytes, secret: bytes | None) -> bytes:
    """The data made unreadable without the secret. Masking again undoes it."""
    if secret is None:
        return data
    pad = hashlib.shake_128(secret).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(pad)).to_bytes(len(data))
