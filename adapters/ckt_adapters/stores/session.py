"""What each database must provide to the shared store."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from ckt_adapters.stores.rows import Row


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
    def migrate(self, found: int) -> None:
        """Lay out the tables of an earlier format as today's."""
