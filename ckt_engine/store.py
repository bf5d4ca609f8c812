"""Where events and cached states are kept: the protocol, and a store in memory."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

import attrs

from ckt_engine import validation
from ckt_engine.live.storage import erasure
from ckt_engine.live.storage.forking import memory_lock
from ckt_engine.live.storage.versions import length, same_edition, version_of
from ckt_engine.state import Event, State, Update

RETRACTED, REGRADED = "retracted", "regraded"

LOADED = "log:"
"""Begins the ids and views that are made up for answers loaded from a log."""


class Record(NamedTuple):
    """An event as it arrived, which is never altered, so that a redelivery is still known.

    Attributes:
        update: The first result, kept for an event with an id, and for a retry.
        amendment: `retracted` if the event does not count; `regraded` if the opposite answer
            does; and `regraded to 0.6` if that score does.
    """

    event: Event
    update: Update | None
    amendment: str | None = None


class Snapshot(NamedTuple):
    """One student at one instant.

    Attributes:
        version: 0 for a student with nothing stored. Otherwise it changes whenever the records
            do, and is never used again, not even after an erasure.
        state: The state cached under the fingerprint asked for, if there is one.
        pending: The records, in order, that `state` does not cover.
        first: The record with the event id asked for, if there is one.
    """

    version: int
    state: State | None
    pending: Sequence[Record]
    first: Record | None


class Store(Protocol):
    """Records are the truth. A state is a cache, kept apart for each fingerprint.

    Each call is one transaction. Observing and reading need only `load` and `commit`. A write
    returns False, having changed nothing, if the student is no longer at `version`.

    A store may have more methods, and the engine uses those that it finds. `MemoryStore` explains
    most; the SQL stores add `clock`, `turn`, `load_all`, `students_after`, `using` and
    `lock_ahead`.
    """

    def load(self, student: str, fingerprint: str, event_id: str | None = None) -> Snapshot:
        """Read a student, without writing anything."""

    def commit(self, student: str, version: int, record: Record | None, state: State) -> bool:
        """Append the record, if any, and cache the state, which covers all records."""

    def history(self, student: str) -> tuple[int, Sequence[Record]]:
        """The student's version, and all their records in order."""

    def rewrite(self, student: str, version: int, records: Sequence[Record], state: State) -> bool:
        """Put these in place of all the student's records and all their cached states."""

    def erase(self, student: str) -> bool:
        """Remove all that is kept about a student, and say whether there was anything."""

    def students(self) -> Iterable[str]:
        """Each student once. The caller may write to the store while it iterates."""

    def prune(self, keep: Collection[str]) -> int:
        """Drop the states cached under any other fingerprint than these, and count them."""


def counted(records: Iterable[Record]) -> list[Event]:
    """The events to trace: without those retracted, and with each regrade applied."""
    return [_as_it_counts(record) for record in records if record.amendment != RETRACTED]


def regrading(event: Event, correct: bool, score: float | None, explicit: bool) -> str | None:
    """The amendment that gives an answer this outcome; if `explicit`, even its first outcome."""
    if (correct, score) == (event.correct, event.score) and not explicit:
        return None
    if score is None and event.score is None and correct != event.correct:
        return REGRADED
    return f"{REGRADED} to {float(correct) if score is None else score}"


def _as_it_counts(record: Record) -> Event:
    event = record.event
    if event.may_retry is None:  # Stored without the field, as in format 1: count it as it was.
        event = event._replace(may_retry=record.update is not None and record.update.retry)
    if record.amendment is None:
        return event
    credit = record.amendment.partition(" to ")[2] or not event.correct
    correct, score = validation.outcome(None, float(credit))
    return event._replace(correct=correct, score=score)


@attrs.define
class _History:
    version: int = 0
    records: list[Record] = attrs.Factory(list)
    by_id: dict[str | None, Record] = attrs.Factory(dict)
    states: dict[str, tuple[State, int]] = attrs.Factory(dict)
    """For each fingerprint, a state and the number of records that it covers."""


class MemoryStore:
    """A store for tests, simulations and single processes. It is lost when the process ends."""

    def __init__(self) -> None:
        self._students: dict[str, _History] = {}
        self._editions = itertools.count(1)
        self._erased: set[str] = set()
        self._courses: dict[str, tuple[Sequence[str], str]] = {}

    def load(self, student: str, fingerprint: str, event_id: str | None = None) -> Snapshot:
        with memory_lock:
            history = self._students.get(student) or _History()
            state, covered = history.states.get(fingerprint, (None, 0))
            first = history.by_id.get(event_id)
            return Snapshot(history.version, state, history.records[covered:], first)

    def commit(self, student: str, version: int, record: Record | None, state: State) -> bool:
        with memory_lock:
            history = self._students.get(student) or _History()
            if history.version != version:
                return False
            if record is not None:
                if self._erased and erasure.id_mark(student, record.event) in self._erased:
                    raise erasure.ErasedError
                history.records.append(record)
                if record.event.event_id is not None:
                    history.by_id[record.event.event_id] = record
            history.version = (version or version_of(next(self._editions), 0)) + bool(record)
            history.states[state.fingerprint] = (state, len(history.records))
            self._students[student] = history
            return True

    def history(self, student: str) -> tuple[int, Sequence[Record]]:
        with memory_lock:
            history = self._students.get(student) or _History()
            return history.version, history.records[:]

    def rewrite(self, student: str, version: int, records: Sequence[Record], state: State) -> bool:
        with memory_lock:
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
        with memory_lock:
            if history := self._students.pop(student, None):
                self._erased.update(erasure.marks(student, (r.event for r in history.records)))
            return history is not None

    def students(self) -> Iterable[str]:
        with memory_lock:
            return list(self._students)

    def prune(self, keep: Collection[str]) -> int:
        with memory_lock:
            caches = [history.states for history in self._students.values()]
            stale = [(states, stamp) for states in caches for stamp in states if stamp not in keep]
            for states, stamp in stale:
                del states[stamp]
            return len(stale)

    def since(self, student: str, version: int) -> tuple[int, Sequence[Record]] | None:
        """The version now and the records added since; None if any was changed or removed."""
        with memory_lock:
            history = self._students.get(student) or _History()
            added = history.records[length(version) :]
            return (history.version, added) if same_edition(version, history.version) else None

    def erased(self, among: Collection[str] | None = None) -> set[str]:
        """The marks of erased answers: all, or those among these. `commit` refuses such answers."""
        with memory_lock:
            return set(self._erased) if among is None else self._erased.intersection(among)

    def add_erased(self, marks: Collection[str]) -> None:
        with memory_lock:
            self._erased.update(marks)

    def courses(self) -> dict[str, Sequence[str]]:
        """The stamps that each course was last remembered with."""
        with memory_lock:
            return {course: stamps for course, (stamps, _) in self._courses.items()}

    def curriculum(self, course: str) -> str | None:
        """The text that the course was last remembered with."""
        return self._courses.get(course, ((), None))[1]

    def remember(
        self, course: str, was: Sequence[str], stamps: Sequence[str], curriculum: str
    ) -> bool:
        """Keep these for the course, unless its stamps are no longer as they were."""
        with memory_lock:
            if self._courses.get(course, ((), None))[0] != tuple(was):
                return False
            self._courses[course] = tuple(stamps), curriculum
            return True
