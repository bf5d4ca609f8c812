"""A store in PostgreSQL, for workers on several machines."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import attrs

from ckt_adapters.stores.sql import (
    CLAIM,
    CLAIM_NEW,
    REPLACE_STATE,
    Row,
    SQLStore,
    check_format,
    claim,
    create_tables,
    no_store,
)
from ckt_engine.errors import StoreError, StoreUnavailableError, needs_extra

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
    from psycopg.rows import tuple_row
    from psycopg_pool import ConnectionPool

_PLACE = "PostgreSQL"
_SCHEMA_LOCK = int.from_bytes(b"ckt")

# One statement is one transaction and one round trip, where separate ones would take five.
_APPEND = {
    first: f"""
    WITH claimed AS ({first}),
    added AS (INSERT INTO ckt_events SELECT $1, events - 1, $7, $8, $9, $10 FROM claimed)
    INSERT INTO ckt_states SELECT $1, $5, events, $6 FROM claimed {REPLACE_STATE} RETURNING 1"""
    for first in (CLAIM, CLAIM_NEW)
}
_DURABLE = """
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""


class _Connection(psycopg.Connection[Any]):
    """Its failures name no user and no password, for the pool logs them."""

    cursors: dict[str, psycopg.RawCursor[Any]]
    """One for each statement, since a cursor that repeats its statement reuses its adapters."""

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        options["autocommit"] = True
        try:
            connection = super().connect(conninfo, **options)
        except psycopg.Error as error:
            settings, message = conninfo_to_dict(conninfo), str(error)
            if password := settings.get("password"):
                message = re.sub(rf"(?<!\w){re.escape(str(password))}(?!\w)", "...", message)
            message = message.replace(f'"{settings.get("user")}"', "...")
            raise psycopg.OperationalError(message) from None
        connection.execute(_DURABLE)
        connection.cursors = {}
        return connection


@attrs.frozen
class _Session:
    connection: psycopg.Connection[Any]

    def rows(self, statement: str, *values: object) -> list[Any]:
        cursor = self._cursor(statement).execute(statement, values, binary=True)
        return [] if cursor.rownumber is None else cursor.fetchall()

    def each(self, statement: str, rows: Sequence[Row]) -> None:
        self._cursor(statement).executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.connection.transaction():
            # Whatever the host's default, a writer that has waited must see what it waited for.
            self.rows("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            yield

    def has_store(self) -> bool:
        statement = "SELECT 1 FROM pg_class WHERE relname = $1 AND pg_table_is_visible(oid)"
        return bool(self.rows(statement, "ckt_format"))

    def _cursor(self, statement: str) -> psycopg.RawCursor[Any]:
        kept = self.connection.cursors if isinstance(self.connection, _Connection) else {}
        if statement not in kept:
            kept[statement] = psycopg.RawCursor(self.connection, row_factory=tuple_row)
        return kept[statement]


class PostgresStore(SQLStore):
    """Keeps events and states in `ckt_` tables, in the first schema of the search path.

    Args:
        database: A connection URL; or the host's `ConnectionPool`, which is used as it is set up,
            and is left open.
        connections: With a URL, the most that each process opens.
        timeout: Seconds to wait for a connection.
        create: Whether to make the tables if they are missing.
    """

    def __init__(
        self,
        database: str | ConnectionPool[Any],
        *,
        connections: int = 10,
        timeout: float = 5.0,
        create: bool = True,
    ) -> None:
        if not isinstance(database, str | ConnectionPool):
            raise StoreError(
                "PostgresStore takes a URL or a psycopg_pool.ConnectionPool, "
                f"not {type(database).__name__}"
            )
        super().__init__()
        self._database = _conninfo(database, timeout) if isinstance(database, str) else database
        self._connections = connections
        self._timeout = timeout
        self._lock = threading.Lock()
        self._pools: dict[int, ConnectionPool[Any]] = {}
        try:
            # A pool would hide why it cannot connect, and its threads would not survive a fork.
            with (
                _Connection.connect(self._database)
                if isinstance(self._database, str)
                else self._database.connection(timeout)
            ) as connection:
                _set_up(_Session(connection), create)
        except psycopg.Error as error:
            raise _failure(error) from None

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def _read(self, statement: str, *values: object) -> list[Any]:
        try:
            return super()._read(statement, *values)
        except _DisconnectedError:
            return super()._read(statement, *values)  # The server may only have been restarted.

    def _append(
        self, student: str, version: int, row: Row | None, fingerprint: str, state: bytes
    ) -> bool:
        if row is None:
            return super()._append(student, version, row, fingerprint, state)
        first, *values = claim(student, version, 1)
        try:
            with self._session() as session:
                return bool(session.rows(_APPEND[first], *values, fingerprint, state, *row))
        except _OvertakenError:
            return False

    @contextmanager
    def _session(self) -> Iterator[_Session]:
        pool, connection = self._pool(), None
        try:
            with pool.connection(self._timeout) as connection:
                yield _Session(connection)
        except psycopg.errors.SerializationFailure as error:
            raise _OvertakenError(*_failure(error).args) from None
        except psycopg.Error as error:
            if connection is not None and connection.closed:
                pool.check()  # The idle connections are likely dead too.
                raise _DisconnectedError(*_failure(error).args) from None
            raise _failure(error) from None

    def _pool(self) -> ConnectionPool[Any]:
        if not isinstance(self._database, str):
            return self._database
        with self._lock:
            if (process := os.getpid()) not in self._pools:
                self._pools[process] = ConnectionPool(
                    self._database,
                    connection_class=_Connection,
                    min_size=1,
                    max_size=self._connections,
                    # The pool's pauses double, so a long outage would make for a slow recovery.
                    reconnect_timeout=self._timeout / 2,
                    open=True,
                )
            return self._pools[process]


class _DisconnectedError(StoreUnavailableError):
    """The connection was lost."""


class _OvertakenError(StoreUnavailableError):
    """Under a host's stricter isolation, this is how a write learns that another came first."""


def _set_up(session: _Session, create: bool) -> None:
    with session.transaction():
        session.rows("SELECT pg_advisory_xact_lock($1)", _SCHEMA_LOCK)
        if not session.has_store():
            if not create:
                raise no_store(_PLACE)
            create_tables(session, binary="BYTEA")
        check_format(session, _PLACE)


def _conninfo(url: str, timeout: float) -> str:
    """The URL's settings over ours. The driver's complaints quote the URL, so none is passed on."""
    try:
        settings = conninfo_to_dict(url)
        # An unescaped password spills into these, and they are named in messages.
        readable = not any("@" in str(settings.get(key)) for key in ("host", "port", "dbname"))
    except (psycopg.Error, UnicodeError):
        readable = False
    if not readable:
        raise StoreError(
            "the database URL cannot be read: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "and percent-encode any @, /, ? or % in the password"
        )
    # Without these, a network that drops packets would hold a request for a quarter of an hour.
    patience: dict[str, Any] = {
        "connect_timeout": max(2, round(timeout)),
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "tcp_user_timeout": 30_000,
    }
    return make_conninfo("", **patience | settings)


def _failure(error: psycopg.Error) -> StoreError:
    passing = isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction)
    # Later lines can quote a student's row.
    cause = str(error).partition("\n")[0]
    return (StoreUnavailableError if passing else StoreError)(f"{_PLACE}: {cause}")
