"""Records and states as the databases hold them."""

import hashlib
import json
import zlib
from typing import NamedTuple

from ckt_engine import Event, State, Update, encode_state
from ckt_engine.codec import decode_intact_state
from ckt_engine.errors import InputError, StoreError, shown
from ckt_engine.store import Record

MAX_ID_BYTES = 1024
"""A student's id and an event's must fit together in one entry of a PostgreSQL index."""

_ONLY_IF_SET = Event._fields[Event._fields.index("score") :]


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
    fields = record.event._asdict()
    for name in _ONLY_IF_SET:
        if fields[name] == Event._field_defaults[name]:
            del fields[name]
    result = None if record.update is None else json.dumps(record.update._asdict())
    event_id = record.event.event_id and storable(record.event.event_id)
    return Row(position, event_id, json.dumps(fields), result, record.amendment)


def record_of(student: str, event: str, result: str | None, amendment: str | None) -> Record:
    try:
        fields = json.loads(event)
        return Record(
            Event(**fields | {"kcs": tuple(fields["kcs"])}),
            None if result is None else Update(**json.loads(result)),
            amendment,
        )
    except (ValueError, TypeError, KeyError):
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
