"""Reading and writing a course's students under one model, beside any number of other workers."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, Self

import attrs

from ckt_engine import events
from ckt_engine.errors import InputError, StoreUnavailableError, shown
from ckt_engine.events import AnyEvent, Event
from ckt_engine.state import State, Update
from ckt_engine.store.course import Course
from ckt_engine.store.curriculum import Curriculum
from ckt_engine.store.erasure import ErasedError
from ckt_engine.store.protocol import LOADED, RETRACTED, Record, Store, logger
from ckt_engine.store.verdicts import CourseTracer, Revision, Traced, is_awaited
from ckt_engine.tracer import Tracer

REMEMBERED_MODELS = 32
SERVING_RECORDS = 100
"""The records of a serving that is left half done are among this many latest ones."""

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


class _Enrolment:
    """A model's place in its course. It reads the course's record until the model is on it.

    What a call sees inside a host's transaction is `tentative`, since it may be rolled back.
    """

    def __init__(self, tracer: Tracer) -> None:
        self._alone = self.tracing = CourseTracer.after(Curriculum(), tracer)
        self._stamps: Sequence[str] = ()
        self.enrolled = False

    def refresh(self, course: Course, tentative: bool) -> None:
        stamps = course.stamps()
        if stamps != self._stamps:
            tracing = self._under(course.curriculum(), course, stamps)
            # A model that has written keeps its view, and so its caches, unless KCs were renamed.
            if not self.enrolled or tracing.curriculum.links != self.tracing.curriculum.links:
                self.tracing = tracing
            self._stamps = stamps
        self.enrolled |= not tentative and self._alone.is_among(stamps)

    def enrol(self, course: Course, tentative: bool, lead: bool) -> bool:
        """Put the model on the record. False if another came first, so try again.

        It becomes the course's latest model if it is to `lead`, or else only on its first write,
        so that no old worker turns the record back. Bare parameters never displace content.
        """
        was = course.stamps()
        if self._alone.is_among(was) and not lead:
            return True
        recorded = course.curriculum()
        tracing = self._under(recorded, course, was)
        others = [stamp for stamp in was if stamp != tracing.stamp][1 - REMEMBERED_MODELS :]
        if lead or tracing.curriculum.kcs or not recorded.kcs:
            stamps, recorded = (*others, tracing.stamp), tracing.curriculum
        else:
            stamps = (tracing.stamp, *others)
        written = stamps == was or course.remember(was, stamps, recorded)
        if written and not tentative:
            self.tracing, self._stamps, self.enrolled = tracing, stamps, True
        # None means that the record is busy. The answer need not wait, and the next will try again.
        return written is not False

    def _under(self, recorded: Curriculum, course: Course, stamps: Sequence[str]) -> CourseTracer:
        if not course.name and not self._alone.is_among(stamps):
            recorded.check_same_course(self._alone.tracer.model)
        return CourseTracer.after(recorded, self._alone.tracer)


@attrs.define
class _Read:
    """A student at one version, and their record with the event id asked for, if there is one."""

    tracing: CourseTracer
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
        self._enrolment, self._tentative = _Enrolment(tracer), False

    def within(self, transaction: Store) -> Self:
        """Over a view of the same store, whose writes may yet be undone."""
        other = copy.copy(self)
        other.store, other._tentative = transaction, True
        other.course = Course(transaction, self.course.name)
        return other

    def tracing(self, refresh: bool = False) -> CourseTracer:
        """`refresh` asks for news of other models, as is needed to trace what they have stored."""
        if refresh or not self._enrolment.enrolled:
            self._enrolment.refresh(self.course, self._tentative)
        return self._enrolment.tracing

    def enrol(self, lead: bool = False) -> None:
        """Put the model on the course's record; with `lead`, as its latest model in any case."""
        if lead or not self._enrolment.enrolled:
            for _ in attempts("the course"):
                if self._enrolment.enrol(self.course, self._tentative, lead):
                    break

    def state(self, student: str) -> State:
        return self._read(self.course.key(student)).traced.state

    def states(self, students: Sequence[str]) -> Iterator[State]:
        tracing = self.tracing(refresh=True)
        snapshots = self.store.load_all(list(map(self.course.key, students)), tracing.stamp)
        return (tracing.caught_up(snapshot).state for snapshot in snapshots)

    def moment(self, student: str) -> tuple[State, str]:
        """The student's state, and a name for this point in their history that never recurs."""
        read = self._read(key := self.course.key(student))
        occasion = read.version or f"since {self.course.epoch(student)}"
        return read.traced.state, f"{key} {occasion}"

    def retracted(self, student: str, view: str | None) -> bool:
        """Whether an answer of this serving, which is the student's latest, was retracted."""
        return any(
            amendment == RETRACTED and isinstance(event, Event) and event.view == view
            for event, _, amendment, _ in self.store.latest(
                self.course.key(student), SERVING_RECORDS
            )
        )

    def record(self, student: str, event: AnyEvent) -> Update:
        """Append an event, unless it is a redelivery or was erased."""
        if self._tentative:
            self.store.lock_ahead()
        key = self.course.key(student)
        read = self._read(key, event.event_id)  # No other write is to wait for a rebuild.
        with self.store.turn(key):
            update = self._append(student, key, read, event)
            if update is None:
                for _ in attempts(student):
                    read = self._again(key, read, event.event_id)
                    if update := self._append(student, key, read, event):
                        break
        assert update is not None
        return update

    def rehearsal(self) -> Callable[[str, AnyEvent], None]:
        """A function that raises where `record` would, after all that it has been given before."""
        self._lock_ahead()
        students = dict[str, Traced]()
        records: dict[tuple[str, str | None], Record] = {}

        def rehearse(student: str, event: AnyEvent) -> None:
            read = self._read(self.course.key(student), event.event_id)
            if first := read.first or records.get((student, event.event_id)):
                self._first_result(student, first, event)
            else:
                before = students.get(student, read.traced)
                record, state, _ = self._applied(read.tracing, before, event)
                records[student, event.event_id], students[student] = record, Traced(state)

        return rehearse

    def cache(self, student: str, force: bool = False) -> bool:
        """Store the student's state, and say whether it was behind. `force` trusts no cache."""
        key, tracing = self.course.key(student), self.tracing()
        snapshot = self.store.load(key, "" if force else tracing.stamp)
        if not snapshot.pending:
            return False
        read = _Read(tracing, snapshot.version, tracing.caught_up(snapshot), None)
        if snapshot.state is None and (read.traced.unrecorded or is_awaited(snapshot.pending)):
            records = tracing.on_record(snapshot.pending, read.traced.unrecorded)
            if self.store.rewrite(key, read.version, records, tracing.stamped(read.traced.state)):
                return True  # All the records were at hand, so they need no second tracing.
        for _ in attempts(student):
            if not read.version:
                return False  # The student has just been erased.
            if read.traced.unrecorded or is_awaited(snapshot.pending):
                return self.rewrite(student, verdicts="as they are")
            if self.store.commit(key, read.version, None, read.tracing.stamped(read.traced.state)):
                break
            read = self._again(key, read)
        return True

    def rewrite(
        self,
        student: str,
        change: Callable[[Sequence[Record]], list[Record] | None] = list,
        verdicts: Literal["follow", "as they are", "afresh"] = "follow",
    ) -> bool:
        """Replace the student's records by what `change` makes of them, unless that is nothing.

        Args:
            verdicts: Whether mastery follows the change, stays as recorded, or is judged afresh by
                this model alone. To follow, `change` must keep every event, and in order.
        """
        self._lock_ahead()
        key, tracing = self.course.key(student), self.tracing(refresh=True)
        added: Sequence[Record] | None = None
        for _ in attempts(student):
            if added is None:
                version, stored = self.store.history(key)
                if not (changed := change(stored)):
                    return False
                revision, traced, records = Revision(tracing), tracing.start(), list[Record]()
            else:
                stored = changed = list(added)
            if verdicts == "as they are":
                state, unrecorded = traced = tracing.traced(changed, traced)
                records, traced = tracing.on_record([*records, *changed], unrecorded), Traced(state)
            else:
                if verdicts == "afresh":
                    stored = [record._replace(verdict=None) for record in stored]
                elif is_awaited(stored):
                    stored = tracing.on_record(stored, tracing.earned_by_known(stored))
                revision.extend(stored, changed)
                records, state = revision.result()
            self.enrol()
            with self.store.turn(key):
                if self.store.rewrite(key, version, records, tracing.stamped(state)):
                    break
            version, added = self.store.since(key, version) or (0, None)
            delivered = {record.event.event_id for record in added or ()} - {None}
            if any(record.event.event_id in delivered for record in records):
                added = None  # What is being loaded has just been delivered live.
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

    def _read(self, key: str, event_id: str | None = None) -> _Read:
        tracing = self._enrolment.tracing if self._enrolment.enrolled else self.tracing()
        snapshot = self.store.load(key, tracing.stamp, event_id)
        if snapshot.first is not None:  # A redelivery needs no state.
            snapshot = snapshot._replace(pending=())
        if snapshot.pending and self.tracing(refresh=True) is not tracing:
            return self._read(key, event_id)
        return _Read(tracing, snapshot.version, tracing.caught_up(snapshot), snapshot.first)

    def _again(self, key: str, read: _Read, event_id: str | None = None) -> _Read:
        """The student after a lost race."""
        found = self.store.since(key, read.version)
        if found is None or self.tracing(refresh=True).stamp != read.tracing.stamp:
            return self._read(key, event_id)
        version, added = found
        first = next((r for r in added if event_id and r.event.event_id == event_id), None)
        return _Read(read.tracing, version, read.tracing.traced(added, read.traced), first)

    def _append(self, student: str, key: str, read: _Read, event: AnyEvent) -> Update | None:
        """None if another writer came first."""
        tracing, version, before, first = read.tracing, read.version, read.traced, read.first
        if first is not None:
            return self._first_result(student, first, event)
        record, state, update = self._applied(tracing, before, event)
        try:
            if not version:
                self._check_not_erased(student, read, event)
            if not self._enrolment.enrolled:
                self.enrol()
            return (
                update if self.store.commit(key, version, record, tracing.stamped(state)) else None
            )
        except ErasedError:
            logger.info("An erased event was delivered again, and not stored")
            return Update(update.before, {**update.before}, {}, update.serving, True, "erased")

    def _applied(
        self, tracing: CourseTracer, before: Traced, event: AnyEvent
    ) -> tuple[Record, State, Update]:
        event = tracing.curriculum.admitted(event)
        state, update = self.tracer.apply(before.state, event)
        result = update if event.event_id or update.retry else None
        verdict = None
        if state.earned is not before.state.earned or before.unrecorded:
            verdict = tracing.verdict_between(before, state, event.kcs or None)
        return Record(event, result, None, verdict), state, update

    def _check_not_erased(self, student: str, read: _Read, event: AnyEvent) -> None:
        """The store knows this course's erasures. A newcomer may have been erased from another."""
        former = read.tracing.curriculum.former
        if (self.course.name or former) and any(
            self.course.erased(student, [event], former, by_time=False)
        ):
            raise ErasedError

    def _first_result(self, student: str, first: Record, again: AnyEvent) -> Update:
        event = first.event
        if isinstance(event, Event) and isinstance(again, Event):
            loaded = event.view is not None and event.view.startswith(LOADED)
            again = again._replace(view=event.view, meta=event.meta) if loaded else again
        admitted = self.tracing().curriculum.admitted
        if admitted(event).kcs == admitted(again).kcs:
            again = again._replace(kcs=event.kcs)
        events.check_redelivery(self.tracer.model, student, event, again)
        assert first.update is not None
        return first.update._replace(unstored="redelivered")
