"""What each database must provide to the shared store, and the format of the tables."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from ckt_adapters.stores.rows import Row
from ckt_engine.errors import StoreError, shown
from ckt_engine.store.enrolment import logger

STORE_FORMAT = 2

NOTICE = (
    "this store has moved to format 2, so upgrade ckt-engine in this worker. Nothing was changed. "
    "When no old worker is left, ckt store prune lifts this notice"
)
"""Every call of a format 1 worker begins at `ckt_students`, which is now a view that says this."""


class Session(ABC):
    """One connection, with its database's dialect. Parameters are written $1, $2 and so on."""

    words: ClassVar[Mapping[str, str]]
    """What stands for each {word} in a shared statement."""

    @abstractmethod
    def rows(self, statement: str, *values: object) -> list[Any]: ...

    @abstractmethod
    def change(self, statement: str, *values: object) -> int:
        """Run a statement, and count the rows that it changed."""

    @abstractmethod
    def many(self, values: Sequence[str] | Sequence[int]) -> object:
        """The values as the one parameter of an {among} test."""

    @abstractmethod
    def key(self, name: str) -> str:
        """What a student's id is indexed by."""

    @abstractmethod
    def event_key(self, student: str, event_id: str | None) -> str | None: ...

    @abstractmethod
    def spelled(self, name: str) -> str:
        """A name as a column can hold it. A name's beginning gives the beginning of this."""

    @abstractmethod
    def name(self, spelled: str) -> str:
        """The inverse of `spelled`."""

    @abstractmethod
    def enrol(self, student: str, version: int) -> bool:
        """Add the student to the roster, unless they are on it."""

    @abstractmethod
    def add(self, student: str, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def drop(self, student: str, positions: Collection[int]) -> None: ...

    @abstractmethod
    def strike_off(self, student: str) -> bool:
        """Take the student off the roster, if they are on it."""

    @abstractmethod
    def secret(self, student: str) -> bytes | None:
        """What the student's cached states are masked with, if they are."""

    @abstractmethod
    def reserve(self, course: str) -> bool:
        """Take the right to change a course's record, unless that would mean waiting."""

    @abstractmethod
    def has_store(self) -> bool: ...

    @abstractmethod
    def changing_tables(self) -> AbstractContextManager[None]:
        """A transaction that no other worker's setting up runs beside."""

    @abstractmethod
    def create(self) -> None: ...

    @abstractmethod
    def migrate(self) -> None:
        """From format 1. Its cached states go, since no fingerprint of today matches them."""

    def format(self, place: str, create: bool) -> int | None:
        """The store's format, if this version can use it; None if the store is yet to be made."""
        if not self.has_store():
            if create:
                return None
            raise no_store(place)
        formats = [number for (number,) in self.rows("SELECT format FROM ckt_format")]
        if formats not in ([1], [STORE_FORMAT]):
            raise StoreError(
                f"{place}: the store's format is {shown(max(formats, default=None))} and this "
                f"version reads up to format {STORE_FORMAT}; upgrade ckt-engine. "
                "Nothing was changed"
            )
        return int(formats[0])

    def set_up(self, place: str, create: bool) -> None:
        """Make the tables or bring them up to date, in one transaction."""
        if self.format(place, create) == STORE_FORMAT:
            return
        with self.changing_tables():
            found = self.format(place, create)
            if found is None:
                self.create()
                self.change("INSERT INTO ckt_format (format) VALUES ($1)", STORE_FORMAT)
            elif found < STORE_FORMAT:
                logger.warning("Migrating the store to format %d", STORE_FORMAT)
                self.change("ALTER TABLE ckt_format ADD COLUMN notice TEXT")
                self.migrate()
                self.change("UPDATE ckt_format SET format = $1, notice = $2", STORE_FORMAT, NOTICE)


FORMAT_TABLE = "CREATE TABLE ckt_format (format INTEGER NOT NULL, notice TEXT)"
COURSES_TABLE = """CREATE TABLE ckt_courses (
    course TEXT NOT NULL PRIMARY KEY, stamps TEXT NOT NULL, curriculum TEXT NOT NULL)"""


def no_store(place: str) -> StoreError:
    return StoreError(f"{place}: there is no store here; check the name, or load answers into it")
