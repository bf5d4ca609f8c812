"""What the SQLite and PostgreSQL stores share: the tables, the rows and the statements."""

import json
import secrets
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol, Self, TypeAlias

import attrs

from ckt_engine import Event, State, Update, decode_state, encode_state
from ckt_engine.errors import InputError, StateError, StoreError, shown
from ckt_engine.store import Record, Snapshot

STORE_FORMAT = 1

MAX_ID_BYTES = 1024
"""A student's id and an event's must fit together in one entry of a PostgreSQL index."""

Row: TypeAlias = Sequence[Any]

_PAGE = 1000
_REMEMBERED = 512

_TABLES = (
    """CREATE TABLE ckt_students (
        student TEXT NOT NULL PRIMARY KEY, version BIGINT NOT NULL, events BIGINT NOT NULL
    ) {keyed}""",
    """CREATE TABLE ckt_events (
        student TEXT NOT NULL, position BIGINT NOT NULL, event_id TEXT,
        event TEXT NOT NULL, result TEXT,
        amendment TEXT CHECK (amendment IN ('retracted', 'regraded')),
        PRIMARY KEY (student, position), UNIQUE (student, event_id)
    )""",
    """CREATE TABLE ckt_states (
        student TEXT NOT NULL, fingerprint TEXT NOT NULL,
        covered BIGINT NOT NULL, state {binary} NOT NULL,
        PRIMARY KEY (student, fingerprint)
    )""",
    "CREATE TABLE ckt_format (format INTEGER NOT NULL)",
    f"INSERT INTO ckt_format VALUES ({STORE_FORMAT})",
)
_LOAD = """
    SELECT s.version, s.events, c.covered, c.state, e.event, e.result, e.amendment
    FROM ckt_students s
    LEFT JOIN ckt_states c ON c.student = $1 AND c.fingerprint = $2
    LEFT JOIN ckt_events e ON e.student = $1 AND e.event_id = $3
    WHERE s.student = $1"""
_HISTORY = """
    SELECT s.version, e.event, e.result, e.amendment FROM ckt_students s
    LEFT JOIN ckt_events e ON e.student = $1 AND e.position >= $2
    WHERE s.student = $1 ORDER BY e.position"""
_INSERT_EVENT = "INSERT INTO ckt_events VALUES ($1, $2, $3, $4, $5, $6)"

# A write begins with one of these two, which gives a row only if the student is at version $2.
CLAIM_NEW = """
    INSERT INTO ckt_students SELECT $1, $3, $4 WHERE $2 = 0
    ON CONFLICT DO NOTHING RETURNING events"""
CLAIM = """
    UPDATE ckt_students SET version = $3, events = events + $4
    WHERE student = $1 AND version = $2 RETURNING events"""
REPLACE_STATE = """
    ON CONFLICT (student, fingerprint)
    DO UPDATE SET covered = excluded.covered, state = excluded.state"""
_CACHE = f"INSERT INTO ckt_states VALUES ($1, $2, $3, $4) {REPLACE_STATE}"


class Session(Protocol):
    """Runs statements whose parameters are written $1, $2 and so on."""

    def rows(self, statement: str, *values: object) -> list[Any]: ...

    def each(self, statement: str, rows: Sequence[Row]) -> None: ...

    def transaction(self) -> AbstractContextManager[None]: ...


@attrs.frozen
class Contents:
    """How much a store holds. `states` counts the cached states under each fingerprint."""

    students: int
    events: int
    states: dict[str, int]


class SQLStore(ABC):
    """The `Store` protocol in SQL. Every read is one statement, and so sees one instant."""

    def __init__(self) -> None:
        # Decoding costs more than the query. It is skipped when the bytes read are those written.
        self._written: dict[str, tuple[bytes, State]] = {}

    @abstractmethod
    def close(self) -> None:
        """Release the connections that the store opened."""

    @abstractmethod
    def _session(self) -> AbstractContextManager[Session]:
        """Sole use of a connection, whose failures come out as `StoreError`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def load(self, student: str, fingerprint: str, event_id: str | None = None) -> Snapshot:
        rows = self._read(_LOAD, _key(student), fingerprint, event_id and _key(event_id))
        if not rows:
            return Snapshot(0, None, (), None)
        version, events, covered, sealed, *first = rows[0]
        written = self._written.get(student)
        state = written[1] if written and written[0] == sealed else _unsealed(sealed)
        if state is not None and state.fingerprint == fingerprint and covered in range(events + 1):
            now, pending = (version, []) if covered == events else self._since(student, covered)
            if now == version:
                return Snapshot(version, state, pending, first[0] and _record(student, *first))
        # The cache is missing or damaged, or someone wrote between the two reads.
        version, records = self.history(student)
        found = (record for record in records if event_id and record.event.event_id == event_id)
        return Snapshot(version, None, records, next(found, None))

    def commit(self, student: str, version: int, record: Record | None, state: State) -> bool:
        if record is not None and record.event.time is None:
            record = record._replace(event=record.event._replace(time=round(time.time(), 3)))
        row = None if record is None else _row(record)
        sealed = _sealed(state)
        if len(self._written) >= _REMEMBERED:
            self._written.clear()
        self._written[_key(student)] = sealed, state
        return self._append(student, version, row, state.fingerprint, sealed)

    def history(self, student: str) -> tuple[int, Sequence[Record]]:
        return self._since(student, 0)

    def rewrite(self, student: str, version: int, records: Sequence[Record], state: State) -> bool:
        rows = [(student, at, *_row(record)) for at, record in enumerate(records)]
        with self._transaction() as session:
            if not session.rows(*claim(_key(student), version, 0)):
                return False
            _delete(session, student)
            session.each(_INSERT_EVENT, rows)
            session.rows(
                "UPDATE ckt_students SET events = $2 WHERE student = $1", student, len(rows)
            )
            session.rows(_CACHE, student, state.fingerprint, len(rows), _sealed(state))
            return True

    def erase(self, student: str) -> bool:
        self._written.pop(student, None)
        with self._transaction() as session:
            # This row comes first, as in every write, so that nobody can add to what is left.
            statement = "DELETE FROM ckt_students WHERE student = $1 RETURNING 1"
            found = bool(session.rows(statement, _key(student)))
            if found:
                _delete(session, student)
            return found

    def students(self) -> Iterator[str]:
        statement = "SELECT student FROM ckt_students WHERE student > $1 ORDER BY student LIMIT $2"
        last = ""
        while page := [student for (student,) in self._read(statement, last, _PAGE)]:
            yield from page
            last = page[-1]

    def prune(self, keep: Collection[str]) -> int:
        stale = [stamp for stamp in self.contents().states if stamp not in keep]
        statement = "DELETE FROM ckt_states WHERE fingerprint = $1 RETURNING 1"
        with self._transaction() as session:
            return sum(len(session.rows(statement, stamp)) for stamp in stale)

    def contents(self) -> Contents:
        [(students, events)] = self._read("SELECT count(*), sum(events) FROM ckt_students")
        states = self._read("SELECT fingerprint, count(*) FROM ckt_states GROUP BY 1 ORDER BY 1")
        return Contents(students, int(events or 0), dict(states))

    def _read(self, statement: str, *values: object) -> list[Any]:
        with self._session() as session:
            return session.rows(statement, *values)

    @contextmanager
    def _transaction(self) -> Iterator[Session]:
        with self._session() as session, session.transaction():
            yield session

    def _append(
        self, student: str, version: int, row: Row | None, fingerprint: str, state: bytes
    ) -> bool:
        with self._transaction() as session:
            claimed = session.rows(*claim(student, version, int(row is not None)))
            if not claimed:
                return False
            [(events,)] = claimed
            if row is not None:
                session.rows(_INSERT_EVENT, student, events - 1, *row)
            session.rows(_CACHE, student, fingerprint, events, state)
            return True

    def _since(self, student: str, position: int) -> tuple[int, list[Record]]:
        rows = self._read(_HISTORY, _key(student), position)
        records = [_record(student, *row[1:]) for row in rows if row[1] is not None]
        return rows[0][0] if rows else 0, records


def claim(student: str, version: int, added: int) -> tuple[str, str, int, int, int]:
    """A statement and its values. Versions are random, as a counter would restart on erasure."""
    return CLAIM if version else CLAIM_NEW, student, version, secrets.randbits(62) + 1, added


def create_tables(session: Session, *, binary: str, keyed: str = "") -> None:
    for statement in _TABLES:
        session.rows(statement.format(binary=binary, keyed=keyed))


def check_format(session: Session, place: str) -> None:
    formats = [number for (number,) in session.rows("SELECT format FROM ckt_format")]
    if formats != [STORE_FORMAT]:
        raise StoreError(
            f"{place}: the store's format is {shown(max(formats, default=None))} and this version "
            f"reads format {STORE_FORMAT}; upgrade ckt-engine. Nothing was changed"
        )


def no_store(place: str) -> StoreError:
    return StoreError(f"{place}: there is no store here; check the name, or load answers into it")


def _delete(session: Session, student: str) -> None:
    session.rows("DELETE FROM ckt_events WHERE student = $1", student)
    session.rows("DELETE FROM ckt_states WHERE student = $1", student)


def _key(name: str) -> str:
    if "\0" in name or len(name.encode()) > MAX_ID_BYTES:
        raise InputError(
            f"a database cannot keep the id {shown(name)}: "
            f"use at most {MAX_ID_BYTES:,} bytes, and no NUL character"
        )
    return name


def _row(record: Record) -> Row:
    event, update, amendment = record
    result = None if update is None else json.dumps(update._asdict())
    return event.event_id and _key(event.event_id), json.dumps(event._asdict()), result, amendment


def _record(student: str, event: str, result: str | None, amendment: Any) -> Record:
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


def _sealed(state: State) -> bytes:
    """The state after a checksum, since a flipped bit can leave a plausible probability."""
    encoded = encode_state(state)
    return zlib.crc32(encoded).to_bytes(4) + encoded


def _unsealed(sealed: object) -> State | None:
    if not isinstance(sealed, bytes) or sealed[:4] != zlib.crc32(sealed[4:]).to_bytes(4):
        return None
    try:
        return decode_state(sealed[4:])
    except StateError:
        return None  # Another version wrote it. The events are all that this one needs.
