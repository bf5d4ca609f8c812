"""Records and states as the databases hold them."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import starmap
from typing import Any, NamedTuple

from ckt_engine import Event, State, Update, encode_state
from ckt_engine.codec import decode_intact_state
from ckt_engine.errors import InputError, StoreError, shown
from ckt_engine.events import EVENT_TYPES
from ckt_engine.mastery import Fact
from ckt_engine.store import Record, Snapshot, Verdict
from ckt_engine.store.protocol import length

MAX_ID_BYTES = 1024
"""A student's id and an event's must fit together in one entry of a PostgreSQL index."""

_ALWAYS = Event._fields[: Event._fields.index("score")]
"""Other fields are left out where they have their defaults."""
_RESULT = Update._fields[:-1]

_HEAD, _PENDING, _FIRST = slice(0, 5), slice(5, 8), slice(8, 11)
_REMEMBERED, _PAD_STEP = 512, 2048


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
        fields["verdict"] = {name: it for name, it in record.verdict._asdict().items() if it}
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
        names = {name: tuple(fields[name]) for name in ("kcs", "apart") if name in fields}
        return Record(
            EVENT_TYPES[kind](**fields | names),
            None if result is None else Update(**json.loads(result)),
            amendment,
            verdict and _verdict(**verdict),
        )
    except (ValueError, TypeError, KeyError, AttributeError):
        raise StoreError(
            f"a stored event of student {shown(student)} is damaged: restore it from a backup"
        ) from None


def _verdict(gained: Any = (), lost: Any = (), apart: Any = (), awaited: bool = False) -> Verdict:
    return Verdict(tuple(starmap(Fact, gained)), tuple(starmap(Fact, lost)), tuple(apart), awaited)


def seal(state: State) -> bytes:
    """The state after a checksum, since a flipped bit can leave a plausible probability."""
    encoded = encode_state(state)
    return zlib.crc32(encoded).to_bytes(4) + encoded


def unseal(sealed: bytes) -> bytes | None:
    """The encoded state, unless it is damaged. The events can always make another."""
    encoded = sealed[4:]
    return encoded if encoded and sealed[:4] == zlib.crc32(encoded).to_bytes(4) else None


def masked(data: bytes, secret: bytes | None) -> bytes:
    """The data made unreadable without the secret. Masking again undoes it."""
    if secret is None:
        return data
    size = len(data) - len(data) % _PAD_STEP + _PAD_STEP  # So a pad lasts while a state grows.
    mixed = int.from_bytes(data, "little") ^ _pad(secret, size)
    return mixed.to_bytes(size, "little")[: len(data)]


@lru_cache(_REMEMBERED)
def _pad(secret: bytes, size: int) -> int:
    return int.from_bytes(hashlib.shake_128(secret).digest(size), "little")


class Snapshots:
    """Decoding a state costs more than the query, so it is skipped for bytes seen lately."""

    def __init__(self) -> None:
        self.decoded: dict[str, tuple[bytes, State]] = {}

    def of(self, student: str, fingerprint: str, rows: Sequence[Any]) -> Snapshot | None:
        """What one student's rows from `sql.LOAD` hold, or None if the cached state is damaged."""
        if not rows:
            return Snapshot(0, None, (), None)
        (_, version, secret, covered, stored), first = rows[0][_HEAD], rows[0][_FIRST]
        pending = [record_of(student, *row[_PENDING]) for row in rows if any(row[_PENDING])]
        state = self._state(student, stored, secret) if isinstance(stored, bytes) else None
        whole = (covered or 0) + len(pending) == length(version)
        if covered is None or (whole and state and state.fingerprint == fingerprint):
            return Snapshot(version, state, pending, first[0] and record_of(student, *first))
        return None

    def keep(self, student: str, stored: bytes, state: State) -> None:
        if len(self.decoded) >= _REMEMBERED:
            self.decoded.clear()
        self.decoded[student] = stored, state

    def forget(self, student: str) -> None:
        self.decoded.pop(student, None)
        _pad.cache_clear()

    def _state(self, student: str, stored: bytes, secret: bytes | None) -> State | None:
        if (seen := self.decoded.get(student)) and seen[0] == stored:
            return seen[1]
        encoded = unseal(masked(stored, secret))
        if state := decode_intact_state(encoded) if encoded else None:
            self.keep(student, stored, state)
        return state
