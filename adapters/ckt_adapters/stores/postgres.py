"""A store in PostgreSQL, for workers on several machines."""

import os
import re
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Self, TypeVar

from ckt_adapters.stores.encoding import Row, seal
from ckt_adapters.stores.migrations import COURSES_TABLE, ERASED_TIME, FORMAT_TABLE, NOTICE, set_up
from ckt_adapters.stores.sql import CLAIM, REPLACE_STATE, Session, SQLStore, unusable
from ckt_engine import State
from ckt_engine.errors import InputError, StoreError, StoreUnavailableError, needs_extra
from ckt_engine.store.erasure import ErasedError
from ckt_engine.store.protocol import MAX_LENGTH, logger

with needs_extra("postgres"):
    import psycopg
    from psycopg.abc import Buffer, PQGen
    from psycopg.adapt import Loader
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
    from psycopg.pq import Format
    from psycopg.rows import tuple_row
    from psycopg_pool import ConnectionPool

T = TypeVar("T")

PLACE = "PostgreSQL"

SILENCE = 6
"""A server that has not answered a statement in this many timeouts is given up for lost."""

# One statement is one transaction and one round trip, where separate ones would take six.
_APPEND = f"""
    WITH claimed AS (
        {CLAIM} AND NOT EXISTS (SELECT FROM ckt_erased WHERE mark IN ($4, $12)) RETURNING student),
    added AS (INSERT INTO ckt_events SELECT student, $7, $8, $9, $10, $11 FROM claimed)
    INSERT INTO ckt_states SELECT student, $5, $7::bigint + 1, $6 FROM claimed {REPLACE_STATE}"""
# Nobody waits long for a lock, and a worker of ours that is suspended loses the locks it holds.
_LIMITS = """
    SELECT set_config('lock_timeout', $1, $3),
        set_config('idle_in_transaction_session_timeout', $2, $3)"""
_DURABLE = """
    SELECT set_config('synchronous_commit', 'on', $1)
    WHERE current_setting('synchronous_commit') = 'off'"""

_SCHEMA_LOCK = int.from_bytes(b"ckt")

_TABLES = (
    FORMAT_TABLE,
    "CREATE TABLE ckt_learners (student TEXT NOT NULL PRIMARY KEY, version BIGINT NOT NULL)",
    """CREATE TABLE ckt_events (
        student TEXT NOT NULL, position BIGINT NOT NULL, event_id TEXT,
        event TEXT NOT NULL, result TEXT, amendment TEXT,
        PRIMARY KEY (student, position), UNIQUE (student, event_id))""",
    """CREATE TABLE ckt_states (
        student TEXT NOT NULL, fingerprint TEXT NOT NULL,
        covered BIGINT NOT NULL, state BYTEA NOT NULL, PRIMARY KEY (student, fingerprint))""",
)
_FROM_FORMAT_1 = (
    "ALTER TABLE ckt_students RENAME TO ckt_learners",
    f"UPDATE ckt_learners SET version = ((version | (1::bigint << 62)) & ~{MAX_LENGTH}) + events",
    "ALTER TABLE ckt_learners ALTER events DROP NOT NULL",  # A view of the host's may depend on it.
    "ALTER TABLE ckt_events DROP CONSTRAINT ckt_events_amendment_check",
)
_NEW_IN_FORMAT_2 = (
    "CREATE INDEX ckt_roster_order ON ckt_learners ({name})",
    f"CREATE TABLE ckt_erased (mark TEXT NOT NULL PRIMARY KEY, {ERASED_TIME})",
    COURSES_TABLE,
    """CREATE OR REPLACE FUNCTION ckt_refuse(notice TEXT) RETURNS TEXT
        STABLE STRICT LANGUAGE plpgsql AS 'BEGIN RAISE USING MESSAGE = notice; END'""",
    """CREATE VIEW ckt_students AS SELECT student, version, {length} AS events FROM ckt_learners
        WHERE (SELECT ckt_refuse(notice) FROM ckt_format) IS NULL""",
)
_FROM_FORMAT_2 = (
    "ALTER TABLE ckt_roster RENAME TO ckt_learners",
    f"ALTER TABLE ckt_erased ADD COLUMN {ERASED_TIME}",
    f"""CREATE VIEW ckt_roster AS SELECT * FROM ckt_learners
        WHERE (SELECT ckt_refuse('{NOTICE}')) IS NULL OFFSET 0""",  # OFFSET makes it read-only.
)
# Which store a connection leads to. The table's comment is random, and tells two servers apart.
_IDENTITY = """
    SELECT current_database()::text, relnamespace::regnamespace::text,
        obj_description(oid, 'pg_class')
    FROM pg_class WHERE oid = to_regclass('ckt_format')"""
_ADD = """
    INSERT INTO ckt_events SELECT $1, *
    FROM unnest($2::bigint[], $3::text[], $4::text[], $5::text[], $6::text[])"""

_HOLD_ANY_TEXT = ("UTF8", "SQL_ASCII")
_ESCAPE = "\x1e"
_TO_ESCAPE, _ESCAPED = re.compile(f"[^\0-\x7f]|{_ESCAPE}"), re.compile(f"{_ESCAPE}(.{{6}})")


class _TextLoader(Loader):
    """Where the client's encoding is SQL_ASCII, the driver would give text as bytes."""

    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return bytes(data).decode()


class PostgresSession(Session):
    """`prepare` is for a connection that keeps its server process, as none does behind a pooler."""

    words: ClassVar = {
        "records": "ckt_events",
        # OFFSET makes it a look-up for each student. For a class, a plain join scans every event.
        "pending": """LATERAL (
            SELECT * FROM ckt_events
            WHERE student = s.student AND position >= coalesce(c.covered, 0) OFFSET 0)""",
        "name": 'student COLLATE "C"',
        "secret": "NULL",
        "among": "= ANY($1)",
        "pairs": "json_each_text($1::text::json)",
    }

    def __init__(self, connection: psycopg.Connection[Any], prepare: bool = False) -> None:
        self.connection = connection
        self._prepare = None if prepare else False
        self._escapes = connection.info.parameter_status("server_encoding") not in _HOLD_ANY_TEXT
        # A cursor that repeats its statement reuses its adapters.
        self._cursors: dict[str, psycopg.RawCursor[Any]] = {}

    def run(self, statement: str, *values: object) -> psycopg.RawCursor[Any]:
        if statement not in self._cursors:
            cursor = psycopg.RawCursor(self.connection, row_factory=tuple_row)
            if self.connection.info.encoding == "ascii":
                cursor.adapters.register_loader("text", _TextLoader)
            self._cursors[statement] = cursor
        cursor = self._cursors[statement]
        return cursor.execute(
            self.in_dialect(statement), values, prepare=self._prepare, binary=True
        )

    def many(self, values: Sequence[str] | Sequence[int]) -> object:
        return list(values)

    def spelled(self, name: str) -> str:
        """ASCII is all that every server encoding holds."""
        if not self._escapes:
            return name
        return _TO_ESCAPE.sub(lambda found: f"{_ESCAPE}{ord(found[0]):06x}", name)

    def name(self, spelled: str) -> str:
        if not self._escapes:
            return spelled
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), spelled)

    def enrol(self, student: str, version: int) -> bool:
        statement = "INSERT INTO ckt_learners VALUES ($1, $2) ON CONFLICT DO NOTHING"
        return bool(self.change(statement, self.key(student), version))

    def add(self, student: str, rows: Sequence[Row]) -> None:
        keyed = [row._replace(event_id=self.event_key(student, row.event_id)) for row in rows]
        if keyed:
            self.change(_ADD, self.key(student), *map(list, zip(*keyed, strict=True)))

    def drop(self, student: str, positions: Collection[int]) -> None:
        statement = "DELETE FROM ckt_events WHERE student = $2 AND position = ANY($1::bigint[])"
        self.change(statement, list(positions), self.key(student))

    def strike_off(self, student: str) -> bool:
        return bool(self.change("DELETE FROM ckt_learners WHERE student = $1", self.key(student)))

    def reserve(self, course: str) -> bool:
        statement = "SELECT pg_try_advisory_xact_lock('ckt_courses'::regclass::int, hashtext($1))"
        return bool(self.rows(statement, self.spelled(course))[0][0])

    def has_store(self) -> bool:
        statement = "SELECT 1 FROM pg_class WHERE relname = $1 AND pg_table_is_visible(oid)"
        return bool(self.rows(statement, "ckt_format"))

    @contextmanager
    def changing_tables(self) -> Iterator[None]:
        with self.connection.transaction():
            self.rows("SELECT pg_advisory_xact_lock($1)", _SCHEMA_LOCK)
            yield

    def lay_out(self, found: int | None) -> None:
        earlier = _FROM_FORMAT_1 if found else _TABLES
        for statement in _FROM_FORMAT_2 if found == 2 else (*earlier, *_NEW_IN_FORMAT_2):
            self.change(statement)
        self.change(f"COMMENT ON TABLE ckt_format IS '{secrets.token_hex(8)}'")
        # A state is mostly digests, which the server would try to compress at every answer.
        self.change("ALTER TABLE ckt_states ALTER state SET STORAGE EXTERNAL")
        if found == 1 and self._escapes:
            self._respell("ckt_learners", "student")
            self._respell("ckt_events", "student")
            self._respell("ckt_events", "event_id")

    def _respell(self, table: str, column: str) -> None:
        odd = rf"SELECT DISTINCT {column} FROM {table} WHERE {column} ~ '[^\x01-\x1d\x1f-\x7f]'"
        names = [name for (name,) in self.rows(odd)]
        statement = f"""
            UPDATE {table} SET {column} = new FROM unnest($1::text[], $2::text[]) AS n (old, new)
            WHERE {column} = old"""
        self.change(statement, names, list(map(self.spelled, names)))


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
        if isinstance(database, ConnectionPool) and database.closed:
            raise StoreError(
                "the pool is not open: call its open() first, in each worker process. Django opens "
                "its own in connection.ensure_connection(). Or else give PostgresStore the URL"
            )
        super().__init__(timeout)
        self._database = _settings_of(database, timeout) if isinstance(database, str) else database
        self._connections = connections
        self._lock_wait = f"{max(timeout * 500, 1):.0f}"
        self._pools: dict[int, ConnectionPool[Any]] = {}
        # A pool would hide why it cannot connect, and its threads would not survive a fork.
        with (
            _explained(),
            _Connection.connect(self._database)
            if isinstance(self._database, str)
            else self._database.connection(timeout) as connection,
            self._limited(PostgresSession(connection)) as session,
        ):
            set_up(session, PLACE, create)
            self._identity = session.rows(_IDENTITY)

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def _read(self, work: Callable[[Session], T]) -> T:
        if self._host is not None:
            with _explained():
                return work(self._hosts())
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
        with _explained():
            session = self._hosts()
            # This also opens the host's transaction, if any is to come, so ours is a savepoint.
            [(hosts,)] = session.rows("SELECT current_setting('lock_timeout')")
            limit = "SELECT set_config('lock_timeout', $1, true)"
            with session.connection.transaction():
                session.rows(limit, self._lock_wait if hosts == "0" else hosts)
                yield session
                session.rows(limit, hosts)

    def _check_host(self, connection: object) -> None:
        if not isinstance(connection, psycopg.Connection):
            raise unusable(connection, "psycopg.Connection")

    def _hosts(self) -> PostgresSession:
        """The host's connection, checked at each call, since a host may change its search path."""
        if self._host.pgconn.pipeline_status:
            raise InputError(
                "the connection is in pipeline mode, where a write cannot learn that another "
                "worker came first: call the engine outside the pipeline's block"
            )
        session = PostgresSession(self._host)
        if session.rows(_IDENTITY) != self._identity:
            database, schema, _ = self._identity[0]
            raise InputError(
                f"the connection does not lead to the engine's store, in the schema {schema} of "
                f"the database {database}: connect there, with that schema on the search path"
            )
        return session

    def _append(
        self, student: str, version: int, row: Row | None, marks: list[str], state: State
    ) -> bytes | None:
        if row is None or not version or self._host is not None:
            return super()._append(student, version, row, marks, state)
        sealed, (mark, earlier) = seal(state), marks or (None, None)
        with self._session() as session:
            row = row._replace(event_id=session.event_key(student, row.event_id))
            claim = session.key(student), version, version + 1, mark
            if session.change(_APPEND, *claim, state.fingerprint, sealed, *row, earlier):
                return sealed
        if marks and self.erased(marks):
            raise ErasedError
        return None

    @contextmanager
    def _session(self) -> Iterator[PostgresSession]:
        pool, connection = self._pool(), None
        try:
            with pool.connection(self._timeout) as connection:
                ours = isinstance(connection, _Connection)
                session = connection.session if ours else PostgresSession(connection)
                if ours and connection.direct:
                    yield session
                else:
                    with self._limited(session):
                        yield session
        except psycopg.Error as error:
            if connection is None or not connection.closed:
                raise _failure(error) from None
            logger.warning("Reconnecting: a connection to PostgreSQL was lost")
            pool.check()  # The idle connections are likely dead too.
            raise _DisconnectedError(*_failure(error).args) from None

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

    def _configure(self, connection: "_Connection") -> None:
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
                connection_class=_Connection,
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


class _SerializationError(StoreUnavailableError, psycopg.errors.SerializationFailure):
    """The host's transaction must be run again."""


class _DeadlockError(StoreUnavailableError, psycopg.errors.DeadlockDetected):
    """Likewise."""


_RETRIED = {kind.sqlstate: kind for kind in (_SerializationError, _DeadlockError)}


class _Connection(psycopg.Connection[Any]):
    """Its failures name no user and no password, for the pool logs them."""

    session: PostgresSession
    direct: bool
    """Whether it reaches the server itself. Behind a pooler, no setting outlasts a transaction."""
    silence: float | None = None

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        options["autocommit"] = True
        try:
            return super().connect(conninfo, **options)
        except psycopg.Error as error:
            settings, message = conninfo_to_dict(conninfo), str(error)
            if password := settings.get("password"):
                message = re.sub(rf"(?<!\w){re.escape(str(password))}(?!\w)", "...", message)
            message = message.replace(f'"{settings.get("user")}"', "...")
            raise psycopg.OperationalError(message) from None

    def wait(self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        return super().wait(self._impatient(gen), *args, **options)

    def _impatient(self, exchange: PQGen[T]) -> PQGen[T]:
        """The server's own limits are no help when the server is what hangs."""
        started = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                if self.silence is not None and time.monotonic() > started + self.silence:
                    self.pgconn.finish()
                    raise psycopg.OperationalError(f"no reply in {self.silence:g} seconds")
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        # The host's retry loop must know these two. The text of others can quote a student's row.
        if kind := _RETRIED.get(error.sqlstate):
            raise kind(*_failure(error).args) from error
        raise _failure(error) from None


def _settings_of(url: str, timeout: float) -> str:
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
    return make_conninfo("", **patience | settings | {"client_encoding": "UTF8"})


def _failure(error: psycopg.Error) -> StoreError:
    if isinstance(error, psycopg.errors.LockNotAvailable):
        logger.warning("Contention: gave up waiting for a lock that another session holds")
    passing = isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction)
    # Later lines can quote a student's row.
    cause = str(error).partition("\n")[0]
    return (StoreUnavailableError if passing else StoreError)(f"{PLACE}: {cause}")
