"""A store in memory."""

import itertools
import os
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence

import attrs

from ckt_engine.state import State
from ckt_engine.store import erasure
from ckt_engine.store.protocol import (
    Record,
    Snapshot,
    Store,
    length,
    random_edition,
    same_edition,
    version_of,
)

_lock = threading.Lock()
if os.name == "posix":  # No fork may inherit the lock while another thread holds it.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@attrs.define
class _History:
    version: int = 0
    records: list[Record] = attrs.Factory(list)
    by_id: dict[str | None, Record] = attrs.Factory(dict)
    states: dict[str, tuple[State, int]] = attrs.Factory(dict)
    """For each fingerprint, a state and the number of records that it covers."""


class MemoryStore(Store):
    """A store for tests, simulations and single processes. It is lost when the process ends."""

    def __init__(self) -> None:
        self._students: dict[str, _History] = {}
        self._editions = itertools.count(1)
        self._erased: dict[str, float] = {}
        self._courses: dict[str, tuple[Sequence[str], str]] = {}

    def load(self, student: str, fingerprint: str, event_id: str | None = None) -> Snapshot:
        with _lock:
            history = self._students.get(student) or _History()
            state, covered = history.states.get(fingerprint, (None, 0))
            first = history.by_id.get(event_id)
            return Snapshot(history.version, state, history.records[covered:], first)

    def commit(self, student: str, version: int, record: Record | None, state: State) -> bool:
        with _lock:
            history = self._students.get(student) or _History()
            if history.version != version:
                return False
            if record is not None:
                if self._erased and self._erased.keys() & erasure.id_marks(student, record.event):
                    raise erasure.ErasedError
                history.records.append(record)
                if record.event.event_id is not None:
                    history.by_id[record.event.event_id] = record
            history.version = (version or version_of(next(self._editions), 0)) + (
                record is not None
            )
            history.states[state.fingerprint] = (state, len(history.records))
            self._students[student] = history
            return True

    def history(self, student: str) -> tuple[int, Sequence[Record]]:
        with _lock:
            history = self._students.get(student) or _History()
            return history.version, history.records[:]

    def rewrite(self, student: str, version: int, records: Sequence[Record], state: State) -> bool:
        with _lock:
            if (self._students.get(student) or _History()).version != version:
                return False
            self._students[student] = _History(
                version_of(next(self._editions), len(records)),
                list(records),
                {record.event.event_id: record for record in records if record.event.event_id},
                {state.fingerprint: (state, len(records))},
            )
            return True

    def erase(self, student: str) -> bool:
        with _lock:
            if history := self._students.pop(student, None):
                events = [record.event for record in history.records]
                self._erased |= erasure.marks(student, events, self.clock(), self._erased)
            return history is not None

    def students(self) -> Iterable[str]:
        with _lock:
            return list(self._students)

    def prune(self, keep: Collection[str]) -> int:
        with _lock:
            caches = [history.states for history in self._students.values()]
            stale = [(states, stamp) for states in caches for stamp in states if stamp not in keep]
            for states, stamp in stale:
                del states[stamp]
            return len(stale)

    def since(self, student: str, version: int) -> tuple[int, Sequence[Record]] | None:
        with _lock:
            history = self._students.get(student) or _History()
            added = history.records[length(version) :]
            return (history.version, added) if same_edition(version, history.version) else None

    def erased(self, among: Collection[str] | None = None) -> dict[str, float]:
        with _lock:
            marks = self._erased if among is None else self._erased.keys() & among
            return {mark: self._erased[mark] for mark in marks}

    def add_erased(self, marks: Mapping[str, float]) -> None:
        with _lock:
            if marks:  # They may stand for views that were made from another store's versions.
                self._editions = itertools.count(random_edition())
            self._erased |= {mark: max(marks[mark], self._erased.get(mark, 0)) for mark in marks}

    def courses(self) -> dict[str, Sequence[str]]:
        with _lock:
            return {course: stamps for course, (stamps, _) in self._courses.items()}

    def curriculum(self, course: str) -> str | None:
        return self._courses.get(course, ((), None))[1]

    def remember(
        self, course: str, was: Sequence[str], stamps: Sequence[str], curriculum: str
    ) -> bool:
        with _lock:
            if self._courses.get(course, ((), None))[0] != tuple(was):
                return False
            self._courses[course] = tuple(stamps), curriculum
            return True
