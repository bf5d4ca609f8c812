"""A store in one SQLite file, for any number of threads and processes on one machine."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import attrs

from ckt_adapters.files import FilePath
from ckt_adapters.stores.sql import Row, SQLStore, check_format, create_tables, no_store
from ckt_engine.errors import StoreError, StoreUnavailableError

_PASSING = {
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL),
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY),
}


@attrs.frozen
class _Session:
    connection: sqlite3.Connection
    process: int = attrs.Factory(os.getpid)

    def rows(self, statement: str, *values: object) -> list[Any]:
        return self.connection.execute(statement.replace("$", "?"), values).fetchall()

    def each(self, statement: str, rows: Sequence[Row]) -> None:
        self.connection.executemany(statement.replace("$", "?"), rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.connection.execute("BEGIN IMMEDIATE")
        with self.connection:
            yield

    def has_store(self) -> bool:
        return bool(self.rows("SELECT 1 FROM sqlite_master WHERE name = 'ckt_format'"))


class SQLiteStore(SQLStore):
    """Keeps events and states in `ckt_` tables, and syncs each write to disk before it returns.

    Args:
        path: A file on a local disk, which may hold other tables. It is put in WAL mode.
        timeout: Seconds to wait for other writers.
        create: Whether to make the file and the tables if they are missing.
    """

    def __init__(self, path: FilePath, *, timeout: float = 10.0, create: bool = True) -> None:
        super().__init__()
        self._name = os.fspath(path)
        self._path = Path(path).absolute()
        self._timeout = timeout
        self._lock = threading.Lock()
        self._open: _Session | None = None
        if self._name in ("", ":memory:"):
            raise StoreError("SQLiteStore needs the name of a file; in memory, use MemoryStore")
        if not create and not os.path.exists(self._path):  # noqa: PTH110 (it never raises)
            raise no_store(self._name)
        try:
            # No connection is kept yet, so that a server may fork its workers after this.
            with closing(self._connect("rwc")) as connection:
                self._set_up(_Session(connection), create)
        except sqlite3.Error as error:
            raise self._failure(error) from None
        self._file = self._file_now()

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def erase(self, student: str) -> bool:
        """Also rewrites the file, which takes time in proportion to its size."""
        found = super().erase(student)
        # `secure_delete` would not do: it misses the copies that rebalancing leaves in live pages.
        # This runs for an unknown student too, which lets a second call finish an interrupted one.
        try:
            with self._session() as session:
                session.rows("VACUUM")
                deadline = time.monotonic() + self._timeout
                while session.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                    if time.monotonic() > deadline:
                        raise StoreUnavailableError(f"{self._name}: a long read holds the WAL")
                    time.sleep(0.01)
        except StoreUnavailableError as error:
            raise StoreUnavailableError(
                f"{error}; the student's rows are deleted but copies may be on disk, so erase again"
            ) from None
        return found

    @contextmanager
    def _session(self) -> Iterator[_Session]:
        if not self._lock.acquire(timeout=self._timeout):
            raise StoreUnavailableError(f"{self._name}: the database is busy")
        try:
            # SQLite would go on writing to a file that has been deleted, and report success.
            if self._file_now() != self._file:
                raise StoreUnavailableError(
                    f"{self._name}: the file was moved, deleted or replaced while in use; "
                    "put it back, or restart"
                )
            if self._open is None or self._open.process != os.getpid():
                self._disconnect()
                self._open = _Session(self._connect("rw"))
            yield self._open
        except sqlite3.Error as error:
            raise self._failure(error) from None
        finally:
            self._lock.release()

    def _connect(self, mode: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode={mode}",
            uri=True,
            timeout=self._timeout,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # On macOS a plain sync stops at the cache.
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _disconnect(self) -> None:
        if self._open is not None:
            self._open.connection.close()
            self._open = None

    def _set_up(self, session: _Session, create: bool) -> None:
        if not session.has_store():
            if not create:
                raise no_store(self._name)
            with session.transaction():
                if not session.has_store():
                    create_tables(session, binary="BLOB", keyed="WITHOUT ROWID")
        check_format(session, self._name)
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                session.rows("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                # To avoid a deadlock, this one statement fails at once instead of waiting.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _file_now(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def _failure(self, error: sqlite3.Error) -> StoreError:
        passing = getattr(error, "sqlite_errorcode", 0) & 0xFF in _PASSING
        return (StoreUnavailableError if passing else StoreError)(f"{self._name}: {error}")
