"""One course's students within a store."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Self

from ckt_engine import validation
from ckt_engine.errors import InputError, UnknownIdError, listed, shown
from ckt_engine.events import AnyEvent
from ckt_engine.store import erasure
from ckt_engine.store.curriculum import Curriculum
from ckt_engine.store.protocol import Record, Store

_MARK = "\x1f"
"""In a store, a student of a course is this, the course's name, this again, and then their id."""


class Course:
    """The students of one course, by their own ids. The name is empty for a model without one."""

    def __init__(self, store: Store, name: str | None = None) -> None:
        self.store = store
        self.name = name or ""
        if _MARK in self.name:
            raise InputError(f"the course {shown(name)} has a control character in its name")
        self._prefix = f"{_MARK}{self.name}{_MARK}"

    @classmethod
    def chosen(cls, store: Store, name: str | None) -> Self:
        """The course with this name, or else the only one that has students."""
        if name in store.courses():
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

    def history(self, student: str) -> tuple[int, Sequence[Record]]:
        return self.store.history(self.key(student))

    def erase(self, student: str) -> bool:
        return self.store.erase(self.key(student))

    def epoch(self, student: str) -> float:
        """A number that grows each time the student is erased."""
        return max(self.store.erased([erasure.student_mark(self.key(student))]).values(), default=0)

    def erased(
        self, student: str, events: Sequence[AnyEvent], former: Iterable[str], by_time: bool = True
    ) -> list[bool]:
        """Whether each event was erased here, or from a course that this one has taken over.

        Any course may have taken over from the one without a name.

        Args:
            by_time: Also those dated before the erasure, and those with neither an id nor a time.
        """
        keys = [Course(self.store, name).key(student) for name in {self.name, "", *former}]
        kinds = [erasure.id_marks, erasure.time_marks] if by_time else [erasure.id_marks]
        each = [{m for key in keys for kind in kinds for m in kind(key, it)} for it in events]
        found = self.store.erased(
            set(map(erasure.student_mark, keys if by_time else ())).union(*each)
        )
        until = max(found.values(), default=0)  # Only a student's own mark has a time.

        def is_earlier(event: AnyEvent) -> bool:
            return until > 0 and (not event.event_id if event.time is None else event.time <= until)

        pairs = zip(events, each, strict=True)
        return [is_earlier(event) or not marks.isdisjoint(found) for event, marks in pairs]

    def students(self, after: str | None = None) -> Iterator[str]:
        """In order of their ids."""
        start = self.key(after) if after else self._prefix if self.name else ""
        keys = self.store.students_after(start)
        if self.name:
            keys = takewhile(lambda key: key.startswith(self._prefix), keys)
        return (student for name, student in map(split, keys) if name == self.name)

    def curriculum(self) -> Curriculum:
        return Curriculum.from_json(self.store.curriculum(self.name))

    def stamps(self) -> tuple[str, ...]:
        """Of the models that have written to this course, latest last."""
        return tuple(self.store.courses().get(self.name, ()))

    def remember(
        self, was: Sequence[str], stamps: Sequence[str], curriculum: Curriculum
    ) -> bool | None:
        return self.store.remember(self.name, was, stamps, curriculum.json)


def split(key: str) -> tuple[str, str]:
    """The course and the student that a store's key stands for."""
    name, marked, student = key[1:].partition(_MARK)
    return (name, student) if marked and key[0] == _MARK else ("", key)
