"""Reading and writing a course's students under one model, beside any number of other workers."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from ckt_engine import events
from ckt_engine.errors import StoreError
from ckt_engine.live.storage.course import Course, recorded_courses
from ckt_engine.live.storage.enrolment import Enrolment
from ckt_engine.live.storage.erasure import ErasedError
from ckt_engine.live.storage.tracing import Tracing, stamp_in
from ckt_engine.live.storage.writing import attempts, logger, lost_race
from ckt_engine.state import Event, State, Update
from ckt_engine.store import LOADED, Record, Snapshot, Store
from ckt_engine.tracer import Tracer


class Ledger:
    """A write reads, traces, and commits if the student is unchanged; else it tries again.

    A second try traces only what was added meanwhile. Otherwise a long rebuild would lose every
    race against a student who keeps answering.
    """

    def __init__(self, tracer: Tracer, store: Store) -> None:
        self.tracer = tracer
        self._enrolment = Enrolment(tracer)
        self._attach(store, tentative=False)

    def within(self, transaction: Store) -> Self:
        """Over a view of the same store, whose writes may yet be undone."""
        other = copy.copy(self)
        other._attach(transaction, tentative=True)
        return other

    def tracing(self) -> Tracing:
        return self._enrolment.tracing(self.course, self._tentative)

    def enrol(self) -> None:
        """Put the model on the course's record, if this ledger has not yet."""
        self._enrolment.record(self.course, self._tentative)

    def lock_ahead(self) -> None:
        """Tell the store that a write will follow what is read next in the host's transaction."""
        if self._tentative and hasattr(self.store, "lock_ahead"):
            self.store.lock_ahead()

    def state(self, student: str) -> State:
        tracing = self.tracing()
        return tracing.caught_up(self.course.load(student, tracing.stamp))

    def states(self, students: Sequence[str]) -> Iterator[State]:
        tracing = self.tracing()
        return map(tracing.caught_up, self.course.load_all(students, tracing.stamp))

    def record(self, student: str, event: Event) -> Update:
        """Append an event, unless it is a redelivery."""
        self.lock_ahead()
        key, tracing = self.course.key(student), self.tracing()
        event = tracing.curriculum.admitted(event)
        snapshot = self.store.load(key, tracing.stamp, event.event_id)
        if snapshot.pending and snapshot.first is None:  # No other write is to wait for a rebuild.
            snapshot = snapshot._replace(state=tracing.caught_up(snapshot), pending=())
        if not self.course.takes_turns:
            return self._append(student, key, tracing, snapshot, event)
        with self.course.turn(student):
            return self._append(student, key, tracing, snapshot, event)

    def cache(self, student: str, force: bool = False) -> bool:
        """Store the student's state, and say whether it was behind. `force` trusts no cache."""
        course, tracing = self.course, self.tracing()
        snapshot = course.load(student, "" if force else tracing.stamp)
        if not snapshot.pending:
            return False
        for _ in attempts(student):
            state = tracing.caught_up(snapshot)
            if not snapshot.version:
                return False  # The student has just been erased.
            if course.commit(student, snapshot.version, None, tracing.stamped(state)):
                break
            snapshot = self._again(student, tracing, snapshot.version, state)
        return True

    def rewrite(
        self, student: str, change: Callable[[Sequence[Record]], list[Record] | None]
    ) -> bool:
        """Replace the student's records by what `change` makes of them, unless that is None."""
        self.lock_ahead()
        course, tracing = self.course, self.tracing()
        records: list[Record] | None = None
        for _ in attempts(student):
            if records is None:
                version, stored = course.history(student)
                if (records := change(stored)) is None:
                    return False
                records, state = tracing.completed(records)
            self.enrol()
            with course.turn(student):
                if course.rewrite(student, version, records, tracing.stamped(state)):
                    break
            found, ids = course.since(student, version), {r.event.event_id for r in records}
            if found and (ids - {None}).isdisjoint(r.event.event_id for r in found[1]):
                version, added = found
                records, state = [*records, *added], tracing.traced(added, state)
            else:
                records = None
        return True

    def prune(self) -> int:
        """Drop the states that other models of this course have cached, and count them."""
        self.enrol()
        courses = recorded_courses(self.store)
        others = (each for name in courses.keys() - {self.course.name} for each in courses[name])
        return self.store.prune([self.tracing().stamp, *map(stamp_in, others)])

    def _attach(self, store: Store, tentative: bool) -> None:
        self.store, self._tentative = store, tentative
        self.course = Course(store, self.tracer.model.course)
        self._keeps_all = self.course.remembers or tentative
        self.clock: Callable[[], float] | None = getattr(store, "clock", None)

    def _append(
        self, student: str, key: str, tracing: Tracing, snapshot: Snapshot, event: Event
    ) -> Update:
        tries = 0
        while snapshot.first is None:
            before = tracing.caught_up(snapshot)
            state, update = self.tracer.apply(before, event)
            record = Record(event, update if event.event_id or update.retry else None)
            self.enrol()
            try:
                if self.store.commit(key, snapshot.version, record, tracing.stamped(state)):
                    if not self._keeps_all:
                        self._check_kept(student, event)
                    return update
            except ErasedError:
                logger.info("An erased event was delivered again, and not stored")
                return Update(update.before, dict(update.before), {}, update.serving, True)
            tries = lost_race(student, tries)
            snapshot = self._again(student, tracing, snapshot.version, before, event.event_id)
        return self._first_result(student, snapshot.first, event)

    def _again(
        self,
        student: str,
        tracing: Tracing,
        version: int,
        state: State,
        event_id: str | None = None,
    ) -> Snapshot:
        """The student after a lost race, given their state at `version`."""
        if (found := self.course.since(student, version)) is None:
            return self.course.load(student, tracing.stamp, event_id)
        version, added = found
        first = next((r for r in added if event_id and r.event.event_id == event_id), None)
        return Snapshot(version, state, added, first)

    def _check_kept(self, student: str, event: Event) -> None:
        """A store of the host's may have columns for plain answers only. Then take this back."""
        plain = event.kind == "answer" and event.learn and (event.score, event.meta) == (None, None)
        if plain:
            return
        records = self.course.history(student)[1]
        if any(record.event._replace(time=event.time) == event for record in records):
            self._keeps_all = True
            return
        remains = event.problem, event.step, event.event_id

        def without_it(stored: Sequence[Record]) -> list[Record]:
            kept = [(r.event.problem, r.event.step, r.event.event_id) for r in stored]
            last = max(at for at, each in enumerate(kept) if each == remains)
            return [*stored[:last], *stored[last + 1 :]]

        self.rewrite(student, without_it)
        raise StoreError(
            f"{type(self.store).__name__} does not give back every field of an Event, so it cannot "
            "hold scores, placements, meta or overrides. Nothing was stored"
        )

    def _first_result(self, student: str, first: Record, again: Event) -> Update:
        event = first.event
        if event.view is not None and event.view.startswith(LOADED):
            again = again._replace(view=event.view, meta=event.meta)
        if self.tracing().curriculum.admitted(event).kcs == again.kcs:
            again = again._replace(kcs=event.kcs)
        events.check_redelivery(self.tracer.model, student, event, again)
        assert first.update is not None
        return first.update
