"""A store in one SQLite file, for any number of threads and processes on one machine.

Its tables are laid out so that erasing a student leaves no copy, and rewrites nobody else.
When SQLite moves a row between pages, it can leave the old bytes behind, even with `secure_delete`.
It moves rows only to make room or to close gaps. So the two tables that hold users' text only
ever grow at their end, and a row that goes is blanked, not deleted. Indexes, whose entries do
move, hold digests in place of ids. Cached states move too, and are masked with a secret that is
blanked with the student.
"""

import hashlib
import json
import os
import secrets
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import ClassVar, TypeVar

from ckt_adapters.files import FilePath
from ckt_adapters.stores import migrations
from ckt_adapters.stores.encoding import Row
from ckt_adapters.stores.sql import Session, SQLStore, unusable
from ckt_adapters.stores.sqlite_forks import Connections, identity
from ckt_engine.errors import InputError, StoreError, StoreUnavailableError
from ckt_engine.store.protocol import logger, random_edition, version_of

T = TypeVar("T")

OLDEST_SQLITE = (3, 24)

_PASSING = {
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL),
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY),
}
_PAUSE = 0.01
_LOCK_FIRST = (
    "Roll back and run the transaction again. One that reads before it writes cannot wait for "
    "other writers, so start it with BEGIN IMMEDIATE; or, with autocommit=False, by calling "
    "engine.using(connection).store.lock_ahead()"
)

_TABLES = (
    """CREATE TABLE ckt_learners (
        id INTEGER PRIMARY KEY, student TEXT, name TEXT, secret BLOB, version INTEGER)""",
    "CREATE UNIQUE INDEX ckt_roster_key ON ckt_learners (student) WHERE student IS NOT NULL",
    """CREATE TABLE ckt_records (
        id INTEGER PRIMARY KEY, student TEXT, position INTEGER, event_id TEXT,
        event TEXT, result TEXT, amendment TEXT)""",
    """CREATE UNIQUE INDEX ckt_records_key ON ckt_records (student, position)
        WHERE student IS NOT NULL""",
    "CREATE UNIQUE INDEX ckt_records_id ON ckt_records (event_id) WHERE event_id IS NOT NULL",
    f"""CREATE TABLE ckt_erased (
        mark TEXT NOT NULL PRIMARY KEY, {migrations.ERASED_TIME}) WITHOUT ROWID""",
    migrations.COURSES_TABLE,
)
_STATES = """CREATE TABLE ckt_states (
    student TEXT NOT NULL, fingerprint TEXT NOT NULL,
    covered INTEGER NOT NULL, state BLOB NOT NULL, PRIMARY KEY (student, fingerprint))"""
_VIEWS = (
    # A path that is no path is the one way for a query to fail with words of our own.
    """CREATE VIEW ckt_students AS SELECT name AS student, version, {length} AS events
        FROM ckt_learners WHERE name IS NOT NULL
        AND (SELECT json_extract('[]', notice) FROM ckt_format) IS NULL""",
    """CREATE VIEW ckt_events AS SELECT name AS student, position,
        json_extract(event, '$.event_id') AS event_id, event, result, amendment
        FROM ckt_learners JOIN ckt_records USING (student)""",
)
_FROM_FORMAT_2 = (
    "PRAGMA legacy_alter_table = ON",  # Else it would check, and might rewrite, the host's views.
    "ALTER TABLE ckt_roster RENAME TO ckt_learners",
    "PRAGMA legacy_alter_table = OFF",
    f"ALTER TABLE ckt_erased ADD COLUMN {migrations.ERASED_TIME}",
    "DROP VIEW ckt_students",
    "DROP VIEW ckt_events",
    *_VIEWS,
    f"""CREATE VIEW ckt_roster AS SELECT * FROM ckt_learners
        WHERE (SELECT json_extract('[]', '{migrations.NOTICE}') FROM ckt_format) IS NULL""",
)
_ADD = """
    INSERT INTO ckt_records (student, position, event_id, event, result, amendment)
    VALUES (?, ?, ?, ?, ?, ?)"""
_DROP = """
    UPDATE ckt_records SET student = NULL, position = NULL, event_id = NULL,
        event = NULL, result = NULL, amendment = NULL
    WHERE student = $2 AND position {among}"""
_STRIKE_OFF = """
    UPDATE ckt_learners SET student = NULL, name = NULL, secret = NULL, version = NULL
    WHERE student = $1"""


class SQLiteSession(Session):
    words: ClassVar = {
        "records": "ckt_records",
        "pending": "ckt_records",
        "name": "name",
        "secret": "s.secret",
        "among": "IN (SELECT value FROM json_each($1))",
        "pairs": "json_each($1)",
    }

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        # To SQLite, $1 is a parameter named 1. A cursor made like this has no host's row factory.
        named = {str(number): value for number, value in enumerate(values, 1)}
        return sqlite3.Cursor(self.connection).execute(self.in_dialect(statement), named)

    def many(self, values: Sequence[str] | Sequence[int]) -> str:
        return json.dumps(values)

    def key(self, student: str) -> str:
        return hashlib.blake2b(student.encode(), digest_size=16).hexdigest()

    def event_key(self, student: str, event_id: str | None) -> str | None:
        return None if event_id is None else self.key(f"{student}\0{event_id}")

    def enrol(self, student: str, version: int) -> bool:
        statement = "INSERT OR IGNORE INTO ckt_learners VALUES (NULL, $1, $2, $3, $4)"
        secret = secrets.token_bytes(16)
        return bool(self.change(statement, self.key(student), student, secret, version))

    def add(self, student: str, rows: Sequence[Row]) -> None:
        key = self.key(student)
        values = (
            (key, position, self.event_key(student, event_id), *texts)
            for position, event_id, *texts in rows
        )
        sqlite3.Cursor(self.connection).executemany(_ADD, values)

    def drop(self, student: str, positions: Collection[int]) -> None:
        self.change(_DROP, self.many(list(positions)), self.key(student))

    def strike_off(self, student: str) -> bool:
        return bool(self.change(_STRIKE_OFF, self.key(student)))

    def secret(self, student: str) -> bytes:
        statement = "SELECT secret FROM ckt_learners WHERE student = $1"
        return bytes(self.rows(statement, self.key(student))[0][0])

    def has_store(self) -> bool:
        return bool(self.rows("SELECT 1 FROM sqlite_master WHERE name = 'ckt_format'"))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.change("BEGIN IMMEDIATE")
        try:
            yield
            self.change("COMMIT")
        finally:
            if self.connection.in_transaction:
                self.change("ROLLBACK")

    changing_tables = transaction

    def lay_out(self, found: int | None) -> None:
        if found == 1:
            self._move_rows()
        fresh = migrations.FORMAT_TABLE, *_TABLES, _STATES, *_VIEWS
        for statement in {None: fresh, 1: (_STATES, *_VIEWS), 2: _FROM_FORMAT_2}[found]:
            self.change(statement)

    def _move_rows(self) -> None:
        for statement in _TABLES:
            self.change(statement)
        each = """
            SELECT position, event_id, event, result, amendment FROM ckt_events
            WHERE student = $1 ORDER BY position"""
        for student, events in self.rows("SELECT student, events FROM ckt_students"):
            self.enrol(student, version_of(random_edition(), events))
            self.add(student, [Row(*row) for row in self.rows(each, student)])
        self._wipe_free_pages()
        for table in "ckt_students", "ckt_events", "ckt_states":
            self.change(f"DROP TABLE {table}")

    def _wipe_free_pages(self) -> None:
        """Format 1 freed pages without clearing them, and relied on rewriting the file."""
        self.change("CREATE TABLE ckt_filler (zeros BLOB)")
        while self.rows("PRAGMA freelist_count")[0][0]:
            self.change("INSERT INTO ckt_filler VALUES (zeroblob(100000))")
        self.change("DROP TABLE ckt_filler")


class SQLiteStore(SQLStore):
    """Keeps events and states in `ckt_` tables, and syncs each write to disk before it returns.

    Args:
        path: A file on a local disk, which may hold other tables. It is put in WAL mode.
        timeout: Seconds to wait for other writers.
        create: Whether to make the file and the tables if they are missing.
    """

    def __init__(self, path: FilePath, *, timeout: float = 10.0, create: bool = True) -> None:
        super().__init__(timeout)
        self._name = os.fspath(path)
        self._path = Path(path).absolute()
        if self._name in ("", ":memory:"):
            raise StoreError("SQLiteStore needs the name of a file; in memory, use MemoryStore")
        if not create and identity(self._path) is None:
            raise migrations.no_store(self._name)
        _check_library()
        self._connections = Connections(self._path, partial(_connect, self._path, timeout))
        with self._explained(), closing(self._connections):
            with self._connections.lent("rwc") as connection:
                self._file = identity(self._path)
                migrations.found_format(session := SQLiteSession(connection), self._name, create)
                self._patiently(partial(self._switch_to_wal, session), "the database is locked")
            with self._session() as session:
                migrations.set_up(session, self._name, create)

    def close(self) -> None:
        self._connections.close()

    def erase(self, student: str) -> bool:
        """Also empties the WAL, even for an unknown student: a second call finishes a first."""
        found = super().erase(student)
        if self._host is None:
            try:
                self._patiently(self._empty_wal, "a long read holds the WAL")
            except StoreUnavailableError as error:
                raise StoreUnavailableError(
                    f"{error}; the student's rows are gone but the WAL has copies, so erase again"
                ) from None
        return found

    def lock_ahead(self) -> None:
        """In a host's transaction, SQLite waits for the write lock only if nothing was read yet."""
        if self._host is not None and self._host.in_transaction:
            with self._session() as session:
                session.change("DELETE FROM ckt_format WHERE false")

    def _read(self, work: Callable[[Session], T]) -> T:
        with self._session() as session:
            return work(session)

    @contextmanager
    def _transaction(self) -> Iterator[SQLiteSession]:
        if self._host is None:
            with self._writing(), self._session() as session, session.transaction():
                yield session
        else:
            with self._session() as session, _within_hosts(session):
                yield session

    def _check_host(self, connection: object) -> None:
        if not isinstance(connection, sqlite3.Connection):
            raise unusable(connection, "sqlite3.Connection")
        with self._explained():
            session = SQLiteSession(connection)
            file = session.rows("PRAGMA database_list")[0][2]
            if not file or identity(Path(os.fsdecode(file))) != self._file:
                raise InputError(f"{self._name}: the connection is to another database")

    @contextmanager
    def _session(self) -> Iterator[SQLiteSession]:
        # SQLite would go on writing to a file that has been deleted, and report success.
        if identity(self._path) != self._file:
            raise StoreUnavailableError(
                f"{self._name}: the file was moved, deleted or replaced while in use; "
                "put it back, or restart"
            )
        with self._explained():
            self._connections.secure(self._file)
            if self._host is None:
                with self._connections.lent() as connection:
                    yield SQLiteSession(connection)
            else:
                with _giving_text(self._host):
                    yield SQLiteSession(self._host)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Threads queue here, since SQLite's own waiting is by sleeping, and favours nobody."""
        lock = self._connections.writing
        if not lock.acquire(timeout=self._timeout):
            logger.warning("Contention: a write gave up waiting for the file")
            raise StoreUnavailableError(f"{self._name}: the database is locked")
        try:
            yield
        finally:
            lock.release()

    def _empty_wal(self) -> bool:
        with self._writing(), self._session() as session:
            # Writers are shut out while this waits for readers, so it waits briefly and often.
            session.rows(f"PRAGMA busy_timeout = {_PAUSE * 1000:.0f}")
            try:
                return not session.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
            finally:
                session.rows(f"PRAGMA busy_timeout = {self._timeout * 1000:.0f}")

    def _switch_to_wal(self, session: SQLiteSession) -> bool:
        try:
            [(mode,)] = session.rows("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            # To avoid a deadlock, this one statement fails at once instead of waiting.
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                return False
            raise
        if mode != "wal":
            raise StoreError(f"{self._name}: WAL mode is not to be had; use a local disk")
        return True

    def _patiently(self, attempt: Callable[[], bool], hindrance: str) -> None:
        deadline = time.monotonic() + self._timeout
        while not attempt():
            if time.monotonic() > deadline:
                raise StoreUnavailableError(f"{self._name}: {hindrance}")
            time.sleep(_PAUSE)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                logger.warning("Contention: another connection holds the file's write lock")
                if self._host is not None:
                    raise _HostLockedError(f"{self._name}: {error}. {_LOCK_FIRST}") from error
            kind = StoreUnavailableError if code in _PASSING else StoreError
            raise kind(f"{self._name}: {error}") from None


class _HostLockedError(StoreUnavailableError, sqlite3.OperationalError):
    """The host's retry loop knows it as the driver's own error."""


def _check_library() -> None:
    usable = False
    with closing(sqlite3.connect(":memory:")) as memory, suppress(sqlite3.OperationalError):
        memory.execute("SELECT json('[]')")
        usable = sqlite3.sqlite_version_info >= OLDEST_SQLITE
    if not usable:
        raise StoreError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and a store needs "
            f"{OLDEST_SQLITE[0]}.{OLDEST_SQLITE[1]} or later, with its JSON functions"
        )


def _connect(path: Path, timeout: float, mode: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode={mode}",
        uri=True,
        timeout=timeout,
        isolation_level=None,
        check_same_thread=False,
    )
    if mode == "ro":
        return connection
    try:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # On macOS a plain sync stops at the cache.
        connection.execute("PRAGMA secure_delete = ON")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


@contextmanager
def _giving_text(connection: sqlite3.Connection) -> Iterator[None]:
    hosts, connection.text_factory = connection.text_factory, str
    try:
        yield
    finally:
        connection.text_factory = hosts


@contextmanager
def _within_hosts(session: SQLiteSession) -> Iterator[None]:
    """All or nothing, and committed exactly when a statement of the host's own would be."""
    connection = session.connection
    [(secure,)] = session.rows("PRAGMA secure_delete")
    session.rows("PRAGMA secure_delete = ON")
    try:
        if not connection.in_transaction:
            if connection.isolation_level is None or getattr(connection, "autocommit", 0) is True:
                with session.transaction():
                    yield
                return
            session.change("BEGIN IMMEDIATE")
        session.change("SAVEPOINT ckt")
        try:
            yield
        except BaseException:
            if connection.in_transaction:
                session.change("ROLLBACK TO ckt")
            raise
        finally:
            if connection.in_transaction:
                session.change("RELEASE ckt")
    finally:
        session.rows(f"PRAGMA secure_delete = {('OFF', 'ON', 'FAST')[secure]}")
