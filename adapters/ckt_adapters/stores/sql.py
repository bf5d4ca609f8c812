"""What the SQLite and PostgreSQL stores share: all but their connections and their tables."""

import copy
import json
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

import attrs

from ckt_adapters.stores.encoding import Row, Snapshots, masked, record_of, row_of, seal, storable
from ckt_adapters.stores.turns import Turns
from ckt_engine import State
from ckt_engine.errors import InputError, StoreError
from ckt_engine.store import Record, Snapshot, Store, erasure
from ckt_engine.store.protocol import MAX_LENGTH, length, random_edition, same_edition, version_of

T = TypeVar("T")

_PAGE = 1000

LOAD = """
    SELECT s.student, s.version, {secret}, c.covered,
        CASE WHEN e.position IS NULL OR e.position = c.covered THEN c.state END,
        e.event, e.result, e.amendment, f.event, f.result, f.amendment
    FROM ckt_learners s
    LEFT JOIN ckt_states c ON c.student = s.student AND c.fingerprint = $2
    LEFT JOIN {pending} e ON e.student = s.student AND e.position >= coalesce(c.covered, 0)
    LEFT JOIN {records} f ON f.student = s.student AND f.event_id = $3
    WHERE s.student TEST ORDER BY e.position"""
LOAD_ONE, LOAD_MANY = LOAD.replace("TEST", "= $1"), LOAD.replace("TEST", "{among}")
_HISTORY = """
    SELECT s.version, e.event, e.result, e.amendment FROM ckt_learners s
    LEFT JOIN {records} e ON e.student = $1 AND e.position >= START
    WHERE s.student = $1 ORDER BY e.position"""
_SINCE, _LATEST = _HISTORY.replace("START", "$2"), _HISTORY.replace("START", "({length}) - $2")
_ROWS = "SELECT position, event, result, amendment FROM {records} WHERE student = $1"
_NAMES = "SELECT {name} FROM ckt_learners WHERE {name} > $1 ORDER BY 1 LIMIT $2"
CLAIM = "UPDATE ckt_learners SET version = $3 WHERE student = $1 AND version = $2"
REPLACE_STATE = """
    ON CONFLICT (student, fingerprint)
    DO UPDATE SET covered = excluded.covered, state = excluded.state"""
_CACHE = f"INSERT INTO ckt_states VALUES ($1, $2, $3, $4) {REPLACE_STATE}"
_FORGET_STATES = "DELETE FROM ckt_states WHERE student = $1"
_MARK = """
    INSERT INTO ckt_erased SELECT key, CAST(value AS DOUBLE PRECISION) FROM {pairs} WHERE true
    ON CONFLICT (mark) DO UPDATE SET time = excluded.time WHERE ckt_erased.time < excluded.time"""
_ALL_MARKS = "SELECT mark, time FROM ckt_erased"
_MARKS = _ALL_MARKS + " WHERE mark {among}"


@attrs.frozen
class Contents:
    """How much a store holds. `states` counts the cached states under each fingerprint."""

    students: int
    events: int
    states: dict[str, int]


class Session(ABC):
    """One connection, with its database's dialect. Parameters are written $1, $2 and so on."""

    words: ClassVar[Mapping[str, str]]
    """What stands for each {word} in a shared statement."""

    @classmethod
    @cache
    def in_dialect(cls, statement: str) -> str:
        return statement.format_map({"length": f"version & {MAX_LENGTH}", **cls.words})

    @abstractmethod
    def run(self, statement: str, *values: object) -> Any:
        """Run a statement, and give the cursor."""

    def rows(self, statement: str, *values: object) -> list[Any]:
        return list(self.run(statement, *values).fetchall())

    def change(self, statement: str, *values: object) -> int:
        return int(self.run(statement, *values).rowcount)

    @abstractmethod
    def many(self, values: Sequence[str] | Sequence[int]) -> object:
        """The values as the one parameter of an {among} test."""

    def spelled(self, name: str) -> str:
        """A name as a column can hold it. A name's beginning gives the beginning of this."""
        return name

    def name(self, spelled: str) -> str:
        return spelled

    def key(self, student: str) -> str:
        """What a student's id is indexed by."""
        return self.spelled(student)

    def event_key(self, student: str, event_id: str | None) -> str | None:
        return event_id and self.spelled(event_id)

    def secret(self, student: str) -> bytes | None:
        """What the student's cached states are masked with, if they are."""
        return None

    def reserve(self, course: str) -> bool:
        """Take the right to change a course's record, unless that would mean waiting."""
        return True

    @abstractmethod
    def enrol(self, student: str, version: int) -> bool:
        """Add the student to the roster, unless they are on it."""

    @abstractmethod
    def strike_off(self, student: str) -> bool:
        """Take the student off the roster, if they are on it."""

    @abstractmethod
    def add(self, student: str, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def drop(self, student: str, positions: Collection[int]) -> None: ...

    @abstractmethod
    def has_store(self) -> bool: ...

    @abstractmethod
    def changing_tables(self) -> AbstractContextManager[None]:
        """A transaction that no other worker's setting up runs beside."""

    @abstractmethod
    def lay_out(self, found: int | None) -> None:
        """Make today's tables, out of those of an earlier format if one was found."""


class SQLStore(Store):
    """`Store` in SQL. Every read sees one instant."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._turns = Turns(timeout)
        self._host: Any = None
        self._snapshots = Snapshots()

    @abstractmethod
    def close(self) -> None:
        """Release the connections that the store opened."""

    @abstractmethod
    def _read(self, work: Callable[[Session], T]) -> T:
        """Do some reading on a connection, whose failures come out as `StoreError`."""

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[Session]:
        """The same for writing."""

    @abstractmethod
    def _check_host(self, connection: object) -> None:
        """Raise `unusable` for a connection that the store cannot work through."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def clock(self) -> float:
        return round(time.time(), 3)

    def using(self, connection: object) -> Self:
        """This store inside the host's transaction, which commits or rolls back all it writes."""
        self._check_host(connection)
        joined = copy.copy(self)
        joined._host, joined._snapshots = connection, Snapshots()
        return joined

    def turn(self, student: str) -> AbstractContextManager[None]:
        # The host's transaction may hold the very lock that the turn's owner is waiting for.
        return self._turns.take(student) if self._host is None else nullcontext()

    def load(self, student: str, fingerprint: str, event_id: str | None = None) -> Snapshot:
        def read(session: Session) -> list[Any]:
            asked = session.event_key(student, event_id and storable(event_id))
            return session.rows(LOAD_ONE, session.key(storable(student)), fingerprint, asked)

        return self._snapshot(student, fingerprint, event_id, self._read(read))

    def load_all(self, students: Sequence[str], fingerprint: str) -> Iterator[Snapshot]:
        def read(session: Session) -> list[list[Any]]:
            keys = [session.key(storable(student)) for student in students]
            found = defaultdict(list)
            for row in session.rows(LOAD_MANY, session.many(keys), fingerprint, None):
                found[row[0]].append(row)
            return [found[key] for key in keys]

        each = zip(students, self._read(read), strict=True)
        return (self._snapshot(student, fingerprint, None, rows) for student, rows in each)

    def commit(self, student: str, version: int, record: Record | None, state: State) -> bool:
        row = None if record is None else row_of(length(version), record)
        marks = [] if record is None else erasure.id_marks(student, record.event)
        if stored := self._append(storable(student), version, row, marks, state):
            self._snapshots.keep(student, stored, state)
        return stored is not None

    def history(self, student: str) -> tuple[int, Sequence[Record]]:
        return self._from(student, _SINCE, 0)

    def since(self, student: str, version: int) -> tuple[int, Sequence[Record]] | None:
        now, added = self._from(student, _SINCE, length(version))
        return (now, added) if same_edition(version, now) else None

    def latest(self, student: str, count: int) -> Sequence[Record]:
        return self._from(student, _LATEST, count)[1]

    def rewrite(self, student: str, version: int, records: Sequence[Record], state: State) -> bool:
        new = version_of(random_edition(), len(records))
        with self._transaction() as session:
            if not _claim(session, storable(student), version, new):
                return False
            key = session.key(student)
            stored = {position: tuple(rest) for position, *rest in session.rows(_ROWS, key)}
            rows = [row_of(position, record) for position, record in enumerate(records)]
            changed = [
                row
                for row in rows
                if stored.get(row.position) != (row.event, row.result, row.amendment)
            ]
            stale = {row.position for row in changed}.union(range(len(rows), len(stored)))
            session.drop(student, stale & stored.keys())
            session.add(student, changed)
            session.change(_FORGET_STATES, key)
            _cache(session, student, state.fingerprint, len(rows), seal(state))
            return True

    def erase(self, student: str) -> bool:
        self._snapshots.forget(student)
        with self._transaction() as session:
            # The roster comes first, as in every write, so that nobody can add to what is left.
            if not session.strike_off(storable(student)):
                return False
            rows, events = session.rows(_ROWS, session.key(student)), []
            for _, event, *_ in rows:
                with suppress(StoreError):  # Damage is no reason to keep a student.
                    events.append(record_of(student, event, None, None).event)
            kept = dict(session.rows(_MARKS, session.many([erasure.student_mark(student)])))
            session.change(_MARK, json.dumps(erasure.marks(student, events, self.clock(), kept)))
            session.drop(student, [position for position, *_ in rows])
            session.change(_FORGET_STATES, session.key(student))
            return True

    def erased(self, among: Collection[str] | None = None) -> dict[str, float]:
        if among is None:
            return dict(self._read(lambda session: session.rows(_ALL_MARKS)))
        return dict(self._read(lambda session: session.rows(_MARKS, session.many(list(among)))))

    def add_erased(self, marks: Mapping[str, float]) -> None:
        with self._transaction() as session:
            session.change(_MARK, json.dumps(dict(marks)))

    def students(self) -> Iterator[str]:
        return self.students_after("")

    def students_after(self, student: str) -> Iterator[str]:
        def page(session: Session) -> list[str]:
            rows = session.rows(_NAMES, session.spelled(storable(student)), size)
            return [session.name(spelled) for (spelled,) in rows]

        size = _PAGE
        while len(found := self._read(page)) == size:
            yield from found
            student, size = found[-1], 2 * size  # SQLite scans the roster for each page.
        yield from found

    def prune(self, keep: Collection[str]) -> int:
        statement = "DELETE FROM ckt_states WHERE NOT fingerprint {among}"
        with self._transaction() as session:
            session.change("UPDATE ckt_format SET notice = NULL WHERE notice IS NOT NULL")
            session.change("DROP VIEW IF EXISTS ckt_roster")
            return session.change(statement, session.many(list(keep)))

    def courses(self) -> dict[str, Sequence[str]]:
        def read(session: Session) -> dict[str, Sequence[str]]:
            rows = session.rows("SELECT course, stamps FROM ckt_courses")
            return {session.name(course): tuple(stamps.split()) for course, stamps in rows}

        return self._read(read)

    def curriculum(self, course: str) -> str | None:
        statement = "SELECT curriculum FROM ckt_courses WHERE course = $1"
        rows = self._read(lambda session: session.rows(statement, session.spelled(course)))
        return rows[0][0] if rows else None

    def remember(
        self, course: str, was: Sequence[str], stamps: Sequence[str], curriculum: str
    ) -> bool | None:
        """None if another transaction is recording a model. A host's may stay open for long."""
        statement = """
            INSERT INTO ckt_courses VALUES ($1, $2, $3) ON CONFLICT (course)
            DO UPDATE SET stamps = $2, curriculum = $3 WHERE ckt_courses.stamps = $4"""
        with self._transaction() as session:
            if not session.reserve(storable(course)):
                return None
            values = session.spelled(course), " ".join(stamps), curriculum, " ".join(was)
            return bool(session.change(statement, *values))

    def contents(self) -> Contents:
        def read(session: Session) -> Contents:
            totals = "SELECT count(student), sum({length}) FROM ckt_learners"
            [(students, events)] = session.rows(totals)
            each = "SELECT fingerprint, count(*) FROM ckt_states GROUP BY 1 ORDER BY 1"
            return Contents(students, int(events or 0), dict(session.rows(each)))

        return self._read(read)

    def _append(
        self, student: str, version: int, row: Row | None, marks: list[str], state: State
    ) -> bytes | None:
        """The state as it was stored, or None if the student is no longer at this version."""
        new, sealed = (version or version_of(random_edition(), 0)) + (row is not None), seal(state)
        with self._transaction() as session:
            if not _claim(session, student, version, new):
                return None
            if marks and session.rows("SELECT 1 FROM ckt_erased WHERE mark IN ($1, $2)", *marks):
                raise erasure.ErasedError
            if row is not None:
                session.add(student, [row])
            return _cache(session, student, state.fingerprint, length(new), sealed)

    def _snapshot(
        self, student: str, fingerprint: str, event_id: str | None, rows: Sequence[Any]
    ) -> Snapshot:
        if snapshot := self._snapshots.of(student, fingerprint, rows):
            return snapshot
        version, records = self.history(student)
        found = (record for record in records if event_id and record.event.event_id == event_id)
        return Snapshot(version, None, records, next(found, None))

    def _from(self, student: str, statement: str, number: int) -> tuple[int, list[Record]]:
        storable(student)
        rows = self._read(lambda session: session.rows(statement, session.key(student), number))
        records = [record_of(student, *row[1:]) for row in rows if row[1] is not None]
        return rows[0][0] if rows else 0, records


def unusable(connection: object, wanted: str) -> InputError:
    kind = type(connection)
    return InputError(
        f"this store works through a {wanted}, not a {kind.__module__}.{kind.__name__}. With "
        "SQLAlchemy, pass session.connection().connection.driver_connection; with Django, "
        "connection.connection inside transaction.atomic. An async connection or session cannot "
        "be joined: run the whole transaction on a plain one, in asyncio.to_thread"
    )


def _claim(session: Session, student: str, version: int, new: int) -> bool:
    """Every write begins with this, which succeeds only if the student is still at `version`."""
    if not version:
        return session.enrol(student, new)
    return bool(session.change(CLAIM, session.key(student), version, new))


def _cache(session: Session, student: str, stamp: str, covered: int, sealed: bytes) -> bytes:
    stored = masked(sealed, session.secret(student))
    session.change(_CACHE, session.key(student), stamp, covered, stored)
    return stored
