"""SQLite's tables, laid out so that erasing a student leaves no copy, and rewrites nobody else.

When SQLite moves a row between pages, it can leave the old bytes behind, even with `secure_delete`.
It moves rows only to make room or to close gaps. So the two tables that hold users' text only
ever grow at their end, and a row that goes is blanked, not deleted. Indexes, whose entries do
move, hold digests in place of ids. Cached states move too, and are masked with a secret that is
blanked with the student.
"""

import hashlib
import json
import secrets
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar

from ckt_adapters.stores.formats import COURSES_TABLE, ERASED_TIME, FORMAT_TABLE, NOTICE
from ckt_adapters.stores.rows import Row
from ckt_adapters.stores.session import Session
from ckt_engine.store.protocol import MAX_LENGTH, random_edition, version_of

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
    f"CREATE TABLE ckt_erased (mark TEXT NOT NULL PRIMARY KEY, {ERASED_TIME}) WITHOUT ROWID",
    COURSES_TABLE,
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
    f"ALTER TABLE ckt_erased ADD COLUMN {ERASED_TIME}",
    "DROP VIEW ckt_students",
    "DROP VIEW ckt_events",
    *_VIEWS,
    f"""CREATE VIEW ckt_roster AS SELECT * FROM ckt_learners
        WHERE (SELECT json_extract('[]', '{NOTICE}') FROM ckt_format) IS NULL""",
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
        "length": f"version & {MAX_LENGTH}",
        "among": "IN (SELECT value FROM json_each($1))",
        "pairs": "json_each($1)",
    }

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def rows(self, statement: str, *values: object) -> list[Any]:
        return self._run(statement, values).fetchall()

    def change(self, statement: str, *values: object) -> int:
        return self._run(statement, values).rowcount

    def many(self, values: Sequence[str] | Sequence[int]) -> str:
        return json.dumps(values)

    def key(self, name: str) -> str:
        return hashlib.blake2b(name.encode(), digest_size=16).hexdigest()

    def event_key(self, student: str, event_id: str | None) -> str | None:
        return None if event_id is None else self.key(f"{student}\0{event_id}")

    def spelled(self, name: str) -> str:
        return name

    def name(self, spelled: str) -> str:
        return spelled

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

    def reserve(self, course: str) -> bool:
        return True  # There is one writer at a time.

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

    def create(self) -> None:
        for statement in FORMAT_TABLE, *_TABLES, _STATES, *_VIEWS:
            self.change(statement)

    def migrate(self, found: int) -> None:
        for statement in _FROM_FORMAT_2 if found == 2 else _TABLES:
            self.change(statement)
        if found == 1:
            self._move_rows()

    def _move_rows(self) -> None:
        each = """
            SELECT position, event_id, event, result, amendment FROM ckt_events
            WHERE student = $1 ORDER BY position"""
        for student, events in self.rows("SELECT student, events FROM ckt_students"):
            self.enrol(student, version_of(random_edition(), events))
            self.add(student, [Row(*row) for row in self.rows(each, student)])
        self._wipe_free_pages()
        for table in "ckt_students", "ckt_events", "ckt_states":
            self.change(f"DROP TABLE {table}")
        for statement in _STATES, *_VIEWS:
            self.change(statement)

    def _wipe_free_pages(self) -> None:
        """Format 1 freed pages without clearing them, and relied on rewriting the file."""
        self.change("CREATE TABLE ckt_filler (zeros BLOB)")
        while self.rows("PRAGMA freelist_count")[0][0]:
            self.change("INSERT INTO ckt_filler VALUES (zeroblob(100000))")
        self.change("DROP TABLE ckt_filler")

    def _run(self, statement: str, values: Sequence[object]) -> sqlite3.Cursor:
        # To SQLite, $1 is a parameter named 1. A cursor made like this has no host's row factory.
        named = {str(number): value for number, value in enumerate(values, 1)}
        return sqlite3.Cursor(self.connection).execute(_in_dialect(statement), named)


@cache
def _in_dialect(statement: str) -> str:
    return statement.format_map(SQLiteSession.words)
