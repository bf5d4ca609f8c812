"""PostgreSQL's tables and dialect."""

import re
import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format
from psycopg.rows import tuple_row

from ckt_adapters.stores.formats import COURSES_TABLE, ERASED_TIME, FORMAT_TABLE, NOTICE
from ckt_adapters.stores.rows import Row
from ckt_adapters.stores.session import Session
from ckt_engine.store.protocol import MAX_LENGTH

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
        "length": f"version & {MAX_LENGTH}",
        "among": "= ANY($1)",
        "pairs": "json_each_text($1::text::json)",
    }

    def __init__(self, connection: psycopg.Connection[Any], prepare: bool = False) -> None:
        self.connection = connection
        self._prepare = None if prepare else False
        self._escapes = connection.info.parameter_status("server_encoding") not in _HOLD_ANY_TEXT
        # A cursor that repeats its statement reuses its adapters.
        self._cursors: dict[str, psycopg.RawCursor[Any]] = {}

    def rows(self, statement: str, *values: object) -> list[Any]:
        return self._run(statement, values).fetchall()

    def change(self, statement: str, *values: object) -> int:
        return self._run(statement, values).rowcount

    def many(self, values: Sequence[str] | Sequence[int]) -> object:
        return list(values)

    def key(self, name: str) -> str:
        return self.spelled(name)

    def event_key(self, student: str, event_id: str | None) -> str | None:
        return event_id and self.spelled(event_id)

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

    def secret(self, student: str) -> None:
        return None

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

    def create(self) -> None:
        self._lay_out(*_TABLES, *_NEW_IN_FORMAT_2)

    def migrate(self, found: int) -> None:
        self._lay_out(*_FROM_FORMAT_2 if found == 2 else (*_FROM_FORMAT_1, *_NEW_IN_FORMAT_2))
        if found == 1 and self._escapes:
            self._respell("ckt_learners", "student")
            self._respell("ckt_events", "student")
            self._respell("ckt_events", "event_id")

    def identity(self) -> list[Any]:
        """Which store the connection leads to. A random mark tells two servers apart."""
        return self.rows(_IDENTITY)

    def _lay_out(self, *statements: str) -> None:
        for statement in statements:
            self.change(statement)
        self.change(f"COMMENT ON TABLE ckt_format IS '{secrets.token_hex(8)}'")
        # A state is mostly digests, which the server would try to compress at every answer.
        self.change("ALTER TABLE ckt_states ALTER state SET STORAGE EXTERNAL")

    def _respell(self, table: str, column: str) -> None:
        odd = rf"SELECT DISTINCT {column} FROM {table} WHERE {column} ~ '[^\x01-\x1d\x1f-\x7f]'"
        names = [name for (name,) in self.rows(odd)]
        statement = f"""
            UPDATE {table} SET {column} = new FROM unnest($1::text[], $2::text[]) AS n (old, new)
            WHERE {column} = old"""
        self.change(statement, names, list(map(self.spelled, names)))

    def _run(self, statement: str, values: Sequence[object]) -> psycopg.RawCursor[Any]:
        if statement not in self._cursors:
            cursor = psycopg.RawCursor(self.connection, row_factory=tuple_row)
            if self.connection.info.encoding == "ascii":
                cursor.adapters.register_loader("text", _TextLoader)
            self._cursors[statement] = cursor
        cursor = self._cursors[statement]
        return cursor.execute(_in_dialect(statement), values, prepare=self._prepare, binary=True)


@cache
def _in_dialect(statement: str) -> str:
    return statement.format_map(PostgresSession.words)
