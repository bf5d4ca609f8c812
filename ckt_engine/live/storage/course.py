"""One course's part of a store. It also stands in for the optional methods that a store lacks."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import takewhile
from typing import Any, Self

from ckt_engine import validation
from ckt_engine.errors import InputError, UnknownIdError, listed, shown
from ckt_engine.live.storage.curriculum import Curriculum
from ckt_engine.state import State
from ckt_engine.store import Record, Snapshot, Store

_MARK = "\x1f"
"""In a store, a student of a course is this, the course's name, this again, and then their id."""


class Course:
    """The students of one course, by their own ids. The name is empty for a model without one."""

    def __init__(self, store: Store, name: str | None = None) -> None:
        self.store: Any = store
        self.name = name or ""
        if _MARK in self.name:
            raise InputError(f"the course {shown(name)} has a control character in its name")
        self._prefix = f"{_MARK}{self.name}{_MARK}"
        self.remembers, self.takes_turns = hasattr(store, "courses"), hasattr(store, "turn")

    @classmethod
    def chosen(cls, store: Store, name: str | None) -> Self:
        """The course with this name, or else the only one that has students."""
        if name in recorded_courses(store):
            return cls(store, name)
        held = sorted({split(key)[0] for key in store.students()})
        if name is None and len(held) > 1:
            raise InputError(
                f"the store holds the courses {listed(held)}: say which", option="course"
            )
        if name is not None and held and name not in held:
            raise UnknownIdError(f"unknown course {shown(name)}: the store holds {listed(held)}")
        return cls(store, held[0] if name is None and held else name)

    def key(self, student: str) -> str:
        validation.identifier(student, "student")
        looks_like_a_key = student[0] == _MARK and _MARK in student[1:]
        return self._prefix + student if self.name or looks_like_a_key else student

    def turn(self, student: str) -> AbstractContextManager[object]:
        return self.store.turn(self.key(student)) if self.takes_turns else nullcontext()

    def load(self, student: str, stamp: str, event_id: str | None = None) -> Snapshot:
        found: Snapshot = self.store.load(self.key(student), stamp, event_id)
        return found

    def load_all(self, students: Sequence[str], stamp: str) -> Iterator[Snapshot]:
        if hasattr(self.store, "load_all"):
            yield from self.store.load_all(list(map(self.key, students)), stamp)
        else:
            yield from (self.load(student, stamp) for student in students)

    def commit(self, student: str, version: int, record: Record | None, state: State) -> bool:
        return bool(self.store.commit(self.key(student), version, record, state))

    def history(self, student: str) -> tuple[int, Sequence[Record]]:
        version, records = self.store.history(self.key(student))
        return version, records

    def since(self, student: str, version: int) -> tuple[int, Sequence[Record]] | None:
        return (
            self.store.since(self.key(student), version) if hasattr(self.store, "since") else None
        )

    def rewrite(self, student: str, version: int, records: Sequence[Record], state: State) -> bool:
        return bool(self.store.rewrite(self.key(student), version, records, state))

    def erase(self, student: str) -> bool:
        return bool(self.store.erase(self.key(student)))

    def erased(self, among: Collection[str] | None = None) -> set[str]:
        return set(self.store.erased(among)) if hasattr(self.store, "erased") else set()

    def students(self, after: str | None = None) -> Iterator[str]:
        """In order of their ids."""
        start = self.key(after) if after else self._prefix if self.name else ""
        if hasattr(self.store, "students_after"):
            keys = self.store.students_after(start)
        else:
            keys = sorted(key for key in self.store.students() if key > start)
        if self.name:
            keys = takewhile(lambda key: key.startswith(self._prefix), keys)
        return (student for name, student in map(split, keys) if name == self.name)

    def curriculum(self) -> Curriculum:
        return Curriculum.from_json(self.store.curriculum(self.name) if self.remembers else None)

    def signatures(self) -> tuple[str, ...]:
        """Of the models that have written to this course, latest last."""
        return recorded_courses(self.store).get(self.name, ())

    def remember(
        self, was: Sequence[str], signatures: Sequence[str], curriculum: Curriculum
    ) -> bool | None:
        """False if the signatures are no longer as they were; None if the record is busy."""
        written: bool | None = self.store.remember(self.name, was, signatures, curriculum.json)
        return written


def recorded_courses(store: Store) -> dict[str, tuple[str, ...]]:
    """The `signatures` of each course, if the store keeps them."""
    return dict(store.courses()) if hasattr(store, "courses") else {}


def split(key: str) -> tuple[str, str]:
    """The course and the student that a store's key stands for."""
    name, marked, student = key[1:].partition(_MARK)
    return (name, student) if marked and key[0] == _MARK else ("", key)
