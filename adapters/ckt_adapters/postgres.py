"""A store in PostgreSQL, for workers on several machines."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from ckt_adapters.stores.rows import Row
from ckt_adapters.stores.session import Session
from ckt_adapters.stores.sql import CLAIM, REPLACE_STATE, SQLStore
from ckt_engine.errors import InputError, StoreError, StoreUnavailableError, needs_extra
from ckt_engine.store.enrolment import logger
from ckt_engine.store.erasure import ErasedError

with needs_extra("postgres"):
    import psycopg
    from psycopg_pool import ConnectionPool

    from ckt_adapters.stores.postgres_connection import (
        PLACE,
        Connection,
        explained,
        failure,
        settings_of,
    )
    from ckt_adapters.stores.postgres_tables import PostgresSession

T = TypeVar("T")

SILENCE = 6
"""A server that has not answered a statement in this many timeouts is given up for lost."""

# One statement is one transaction and one round trip, where separate ones would take six.
_APPEND = f"""
    WITH claimed AS (
        {CLAIM} AND NOT EXISTS (SELECT FROM ckt_erased WHERE mark = $4) RETURNING student),
    added AS (INSERT INTO ckt_events SELECT student, $7, $8, $9, $10, $11 FROM claimed)
    INSERT INTO ckt_states SELECT student, $5, $7::bigint + 1, $6 FROM claimed {REPLACE_STATE}"""
# Nobody waits long for a lock, and a worker of ours that is suspended loses the locks it holds.
_LIMITS = """
    SELECT set_config('lock_timeout', $1, $3),
        set_config('idle_in_transaction_session_timeout', $2, $3)"""
_DURABLE = """
    SELECT set_config('synchronous_commit', 'on', $1)
    WHERE current_setting('synchronous_commit') = 'off'"""


class PostgresStore(SQLStore):
    """Keeps events and states in `ckt_` tables, in the first schema of the search path.

    Args:
        database: A connection URL; or the host's `ConnectionPool`, which is used as it is set up,
            and is left open.
        connections: With a URL, the most that each process opens.
        timeout: Seconds to wait for a connection. A lock is waited for half as long.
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
        super().__init__(timeout)
        self._database = settings_of(database, timeout) if isinstance(database, str) else database
        self._connections = connections
        self._lock_wait = f"{max(timeout * 500, 1):.0f}"
        self._pools: dict[int, ConnectionPool[Any]] = {}
        # A pool would hide why it cannot connect, and its threads would not survive a fork.
        with (
            explained(),
            Connection.connect(self._database)
            if isinstance(self._database, str)
            else self._database.connection(timeout) as connection,
            self._limited(PostgresSession(connection)) as session,
        ):
            session.set_up(PLACE, create)

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def _read(self, work: Callable[[Session], T]) -> T:
        if self._host is not None:
            with explained():
                return work(PostgresSession(self._host))
        with suppress(_DisconnectedError), self._session() as session:
            return work(session)
        with self._session() as session:  # The server may only have been restarted.
            return work(session)

    @contextmanager
    def _transaction(self) -> Iterator[PostgresSession]:
        if self._host is None:
            with self._session() as session, session.connection.transaction():
                yield session
            return
        with explained():
            session = PostgresSession(self._host)
            # This also opens the host's transaction, if any is to come, so ours is a savepoint.
            [(hosts,)] = session.rows("SELECT current_setting('lock_timeout')")
            limit = "SELECT set_config('lock_timeout', $1, true)"
            with session.connection.transaction():
                session.rows(limit, self._lock_wait if hosts == "0" else hosts)
                yield session
                session.rows(limit, hosts)

    def _check_host(self, connection: object) -> None:
        if not isinstance(connection, psycopg.Connection):
            raise InputError(
                f"a PostgreSQL store works through a psycopg.Connection, not {type(connection)}"
            )

    def _append(
        self,
        student: str,
        version: int,
        row: Row | None,
        mark: str | None,
        stamp: str,
        state: bytes,
    ) -> bool:
        if row is not None and version and self._host is None:
            with self._session() as session:
                row = row._replace(event_id=session.event_key(student, row.event_id))
                claim = session.key(student), version, version + 1, mark
                if session.change(_APPEND, *claim, stamp, state, *row):
                    return True
            if mark and self.erased([mark]):
                raise ErasedError
            return False
        return super()._append(student, version, row, mark, stamp, state)

    @contextmanager
    def _session(self) -> Iterator[PostgresSession]:
        pool, connection = self._pool(), None
        try:
            with pool.connection(self._timeout) as connection:
                ours = isinstance(connection, Connection)
                session = connection.session if ours else PostgresSession(connection)
                if ours and connection.direct:
                    yield session
                else:
                    with self._limited(session):
                        yield session
        except psycopg.Error as error:
            if connection is None or not connection.closed:
                raise failure(error) from None
            logger.warning("Reconnecting: a connection to PostgreSQL was lost")
            pool.check()  # The idle connections are likely dead too.
            raise _DisconnectedError(*failure(error).args) from None

    @contextmanager
    def _limited(self, session: PostgresSession) -> Iterator[PostgresSession]:
        """A transaction with our settings, on a connection that cannot keep them."""
        with session.connection.transaction():
            # Whatever the host's default, a writer that has waited must see what it waited for.
            session.change("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            self._apply_settings(session, local=True)
            yield session

    def _apply_settings(self, session: PostgresSession, local: bool) -> None:
        session.rows(_LIMITS, self._lock_wait, f"{SILENCE * self._timeout * 1000:.0f}", local)
        if isinstance(self._database, str):
            session.rows(_DURABLE, local)

    def _configure(self, connection: Connection) -> None:
        connection.silence = SILENCE * self._timeout
        [(server,)] = PostgresSession(connection).rows("SELECT pg_backend_pid()")
        connection.direct = server == connection.info.backend_pid
        connection.session = PostgresSession(connection, prepare=connection.direct)
        if connection.direct:
            connection.session.change("SET default_transaction_isolation = 'read committed'")
            self._apply_settings(connection.session, local=False)

    def _pool(self) -> ConnectionPool[Any]:
        if not isinstance(self._database, str):
            return self._database
        # No lock guards this, since a fork could inherit it held. A pool that loses never opens.
        pool = self._pools.get(os.getpid()) or self._pools.setdefault(
            os.getpid(),
            ConnectionPool(
                self._database,
                connection_class=Connection,
                configure=self._configure,
                min_size=1,
                max_size=self._connections,
                # The pool's pauses double, so a long outage would make for a slow recovery.
                reconnect_timeout=self._timeout / 2,
                open=False,
            ),
        )
        pool.open()
        return pool


class _DisconnectedError(StoreUnavailableError):
    """The connection was lost."""
