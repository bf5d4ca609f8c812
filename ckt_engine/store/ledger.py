"""Reading and writing a course's students under one model, beside any number of other workers."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, Self

from ckt_engine import events
from ckt_engine.errors import InputError, StoreUnavailableError, shown
from ckt_engine.events import AnyEvent, Event
from ckt_engine.mastery import Fact
from ckt_engine.state import State, Update
from ckt_engine.store.course import Course
from ckt_engine.store.enrolment import CourseTracer, Enrolment, Traced, logger
from ckt_engine.store.erasure import ErasedError
from ckt_engine.store.protocol import LOADED, Record, Store
from ckt_engine.tracer import Tracer

MAX_ATTEMPTS = 500
"""How often a write is tried while other processes keep changing the same student.

Each round has a winner, so among n busy processes a write takes about n tries, and some far more.
"""


def attempts(student: str) -> Iterator[None]:
    """Loop over this, and leave the loop once a write succeeds. It raises if none does."""
    for tries in range(1, MAX_ATTEMPTS + 1):
        yield
        logger.debug("Contention: try %d of a write lost to another writer", tries)
    raise StoreUnavailableError(
        f"student {shown(student)} was changed by others {MAX_ATTEMPTS} times in a row; "
        "nothing was stored, so try again"
    )


class _Read(NamedTuple):
    """A student at one version, and their record with the event id asked for, if there is one."""

    version: int
    traced: Traced
    first: Record | None


class Ledger:
    """A write reads, traces, and commits if the student is unchanged; else it tries again.

    A second try traces only what was added meanwhile. Otherwise a long rebuild would lose every
    race against a student who keeps answering.
    """

    def __init__(self, tracer: Tracer, store: Store) -> None:
        if Store not in type(store).__mro__:
            raise InputError(
                f"{shown(store)} is not a store: pass an instance of a subclass of "
                "ckt_engine.Store, such as MemoryStore()"
            )
        self.tracer, self.store, self.course = tracer, store, Course(store, tracer.model.course)
        self._enrolment, self._tentative = Enrolment(tracer), False

    def within(self, transaction: Store) -> Self:
        """Over a view of the same store, whose writes may yet be undone."""
        other = copy.copy(self)
        other.store, other._tentative = transaction, True
        other.course = Course(transaction, self.course.name)
        return other

    def tracing(self) -> CourseTracer:
        return self._enrolment.tracing(self.course, self._tentative)

    def enrol(self) -> None:
        """Put the model on the course's record, if this ledger has not yet."""
        if not self._enrolment.recorded:
            for _ in attempts("the course"):
                if self._enrolment.record(self.course, self._tentative):
                    break

    def state(self, student: str) -> State:
        return self._read(self.course.key(student), self.tracing()).traced.state

    def states(self, students: Sequence[str]) -> Iterator[State]:
        tracing = self.tracing()
        snapshots = self.store.load_all(list(map(self.course.key, students)), tracing.stamp)
        return (tracing.caught_up(snapshot).state for snapshot in snapshots)

    def moment(self, student: str) -> tuple[State, str]:
        """The student's state, and a name for this point in their history that never recurs."""
        read = self._read(self.course.key(student), self.tracing())
        occasion = read.version or f"after {self.store.epoch()} erasures"
        return read.traced.state, f"{self.course.key(student)} {occasion}"

    def record(self, student: str, event: AnyEvent) -> Update:
        """Append an event, unless it is a redelivery or was erased."""
        self._lock_ahead()
        key, tracing = self.course.key(student), self.tracing()
        event = tracing.curriculum.admitted(event)
        read = self._read(key, tracing, event.event_id)  # No other write is to wait for a rebuild.
        with self.store.turn(key):
            for _ in attempts(student):
                if read.first is not None:
                    break
                record, state, update = self._applied(read.traced, event)
                self.enrol()
                try:
                    if self.store.commit(key, read.version, record, tracing.stamped(state)):
                        return update
                except ErasedError:
                    logger.info("An erased event was delivered again, and not stored")
                    return Update(
                        update.before, {**update.before}, {}, update.serving, True, "erased"
                    )
                read = self._again(key, tracing, read, event.event_id)
        assert read.first is not None
        return self._first_result(student, read.first, event)

    def rehearsal(self) -> Callable[[str, AnyEvent], None]:
        """A function that raises where `record` would, after all that it has been given before."""
        self._lock_ahead()
        tracing, students = self.tracing(), dict[str, Traced]()
        records: dict[tuple[str, str | None], Record] = {}

        def rehearse(student: str, event: AnyEvent) -> None:
            event = tracing.curriculum.admitted(event)
            read = self._read(self.course.key(student), tracing, event.event_id)
            if first := read.first or records.get((student, event.event_id)):
                self._first_result(student, first, event)
            else:
                record, state, _ = self._applied(students.get(student, read.traced), event)
                records[student, event.event_id], students[student] = record, Traced(state)

        return rehearse

    def cache(self, student: str, force: bool = False) -> bool:
        """Store the student's state, and say whether it was behind. `force` trusts no cache."""
        key, tracing = self.course.key(student), self.tracing()
        snapshot = self.store.load(key, "" if force else tracing.stamp)
        if not snapshot.pending:
            return False
        read = _Read(snapshot.version, tracing.caught_up(snapshot), None)
        for _ in attempts(student):
            if not read.version:
                return False  # The student has just been erased.
            if read.traced.unrecorded:
                return self.rewrite(student, lambda stored: list(stored) or None, "as they are")
            if self.store.commit(key, read.version, None, tracing.stamped(read.traced.state)):
                break
            read = self._again(key, tracing, read)
        return True

    def rewrite(
        self,
        student: str,
        change: Callable[[Sequence[Record]], list[Record] | None],
        verdicts: Literal["follow", "as they are", "afresh"] = "follow",
    ) -> bool:
        """Replace the student's records by what `change` makes of them, unless that is None.

        Args:
            verdicts: Whether mastery follows the change, stays as recorded, or is judged afresh by
                this model alone.
        """
        self._lock_ahead()
        key, tracing = self.course.key(student), self.tracing()
        records: list[Record] | None = None
        for _ in attempts(student):
            if records is None:
                version, stored = self.store.history(key)
                if (records := change(stored)) is None:
                    return False
                carried = None if verdicts == "as they are" else set[Fact]()
                if verdicts == "follow" and stored:
                    carried = tracing.carried(stored, records)
                records, state = tracing.completed(records, carried)
            self.enrol()
            with self.store.turn(key):
                if self.store.rewrite(key, version, records, tracing.stamped(state)):
                    break
            found, ids = self.store.since(key, version), {r.event.event_id for r in records}
            if found and (ids - {None}).isdisjoint(r.event.event_id for r in found[1]):
                version, added = found
                added, state = tracing.completed(added, carried, state)
                records += added
            else:
                records = None
        return True

    def prune(self) -> int:
        """Drop the states that other models of this course have cached, and count them."""
        self.enrol()
        courses = self.store.courses()
        others = (each for name in courses.keys() - {self.course.name} for each in courses[name])
        return self.store.prune([self.tracing().stamp, *others])

    def _lock_ahead(self) -> None:
        if self._tentative:
            self.store.lock_ahead()

    def _read(self, key: str, tracing: CourseTracer, event_id: str | None = None) -> _Read:
        snapshot = self.store.load(key, tracing.stamp, event_id)
        if snapshot.first is not None:  # A redelivery needs no state.
            snapshot = snapshot._replace(pending=())
        return _Read(snapshot.version, tracing.caught_up(snapshot), snapshot.first)

    def _again(
        self, key: str, tracing: CourseTracer, read: _Read, event_id: str | None = None
    ) -> _Read:
        """The student after a lost race."""
        if (found := self.store.since(key, read.version)) is None:
            return self._read(key, tracing, event_id)
        version, added = found
        first = next((r for r in added if event_id and r.event.event_id == event_id), None)
        return _Read(version, tracing.traced(added, read.traced), first)

    def _applied(self, before: Traced, event: AnyEvent) -> tuple[Record, State, Update]:
        state, update = self.tracer.apply(before.state, event)
        result = update if event.event_id or update.retry else None
        return Record(event, result, None, before.verdict(state)), state, update

    def _first_result(self, student: str, first: Record, again: AnyEvent) -> Update:
        event = first.event
        if isinstance(event, Event) and isinstance(again, Event):
            loaded = event.view is not None and event.view.startswith(LOADED)
            again = again._replace(view=event.view, meta=event.meta) if loaded else again
        if self.tracing().curriculum.admitted(event).kcs == again.kcs:
            again = again._replace(kcs=event.kcs)
        events.check_redelivery(self.tracer.model, student, event, again)
        assert first.update is not None
        return first.update._replace(unstored="redelivered")
