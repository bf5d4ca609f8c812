"""A model's place in its course: what it inherits, and what it makes of the stored records."""

import logging
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from typing import NamedTuple, Self

import attrs

from ckt_engine.events import AnyEvent, Assignment, Credit, Event
from ckt_engine.mastery import Earned, Fact
from ckt_engine.state import State
from ckt_engine.store.course import Course
from ckt_engine.store.curriculum import Curriculum
from ckt_engine.store.protocol import Record, Snapshot, Verdict, counted
from ckt_engine.tracer import Tracer

REMEMBERED_MODELS = 32

logger = logging.getLogger("ckt_engine")


class Traced(NamedTuple):
    """A student's state, and the facts in it that no stored verdict holds yet.

    Those come from the start, or from a new model's view of old answers. The next write puts them
    on record, so a cached state never has any.
    """

    state: State
    unrecorded: Set[Fact] = frozenset()

    def verdict(self, after: State) -> Verdict | None:
        """What takes the record from here to the state after one more event."""
        before, earned = self.state.earned, after.earned
        if earned is before and not self.unrecorded:
            return None
        was, now = before.apart_from(earned).facts(), earned.apart_from(before).facts()
        lost = was - now
        return Verdict.of((now - was).union(self.unrecorded - lost), lost - self.unrecorded)


@attrs.frozen
class CourseTracer:
    """A tracer, with the course's record as its model sees it."""

    tracer: Tracer
    curriculum: Curriculum

    @classmethod
    def after(cls, recorded: Curriculum, tracer: Tracer) -> Self:
        return cls(tracer, recorded.after(tracer.model))

    @cached_property
    def stamp(self) -> str:
        """What states are cached under: the fingerprint, and a digest of anything inherited."""
        return "+".join(filter(None, [self.tracer.fingerprint, self.curriculum.inherited]))

    def is_among(self, stamps: Iterable[str]) -> bool:
        """Whether this model has written before, whatever it inherited then."""
        return any(stamp.startswith(self.tracer.fingerprint) for stamp in stamps)

    def stamped(self, state: State) -> State:
        """The state as it is cached. A store files it under its fingerprint."""
        return state._replace(fingerprint=self.stamp) if self.curriculum.inherited else state

    def events(self, records: Iterable[Record]) -> list[AnyEvent]:
        """The events that count, each with the KCs that it counts for."""
        if self.curriculum.retired or self.curriculum.renamed:
            return list(map(self.curriculum.applied, counted(records)))
        return counted(records)

    def caught_up(self, snapshot: Snapshot) -> Traced:
        """The cached state, if any, carried through the records that it does not cover."""
        state = snapshot.state
        if state is None:
            if snapshot.pending:
                logger.info("Rebuilding a state from %d events", len(snapshot.pending))
            return self.traced(snapshot.pending)
        if state.fingerprint != self.tracer.fingerprint:
            state = state._replace(fingerprint=self.tracer.fingerprint)
        return self.traced(snapshot.pending, Traced(state))

    def traced(self, records: Sequence[Record], start: Traced | None = None) -> Traced:
        """K by this model, and mastery by this model or by the verdicts of earlier ones."""
        start = start or self._start()
        if not records:
            return start
        state = self.tracer.rebuild(self.events(records), start.state)
        return self._upheld(state, start.state.earned.facts() - start.unrecorded, records)

    def completed(
        self, records: Iterable[Record], carried: Set[Fact] | None, start: State | None = None
    ) -> tuple[list[Record], State]:
        """The records as they are to be stored, and the state that they lead to from `start`.

        Each new one gains its first result. Unless `carried` is None, all are judged again, and
        their earlier verdicts hold only for those facts.
        """
        before, completed = self._start() if start is None else Traced(start), []
        facts = before.state.earned.facts() - before.unrecorded
        for record in records:
            state = before.state
            for event in self.events([record]):
                state, update = self.tracer.retrace(state, event)
                if record.update is None and event.event_id is not None:
                    record = record._replace(update=update)
            if carried is not None:
                gained, lost = before.verdict(state) or Verdict()
                upheld = carried & self._verdict(record)[0]
                record = record._replace(verdict=Verdict.of(upheld | {*gained}, {*lost} - carried))
            completed.append(record)
            before = Traced(state)
        state, unrecorded = self._upheld(before.state, facts, completed)
        if unrecorded and completed:
            gained, lost = completed[-1].verdict or Verdict()
            completed[-1] = completed[-1]._replace(verdict=Verdict.of({*gained, *unrecorded}, lost))
        return completed, state

    def carried(self, stored: Sequence[Record], changed: Sequence[Record]) -> set[Fact]:
        """What the student owes to earlier models, and keeps when their records are changed.

        They lose what came after a success that is taken back, on its KCs. They regain what a
        setback cost them if it is taken back, unless another one followed.
        """
        goals, was = self.tracer.goals, {record.event.event_id: record for record in stored}
        facts, regained, undermined = set[Fact](), set[Fact](), set[str]()
        for record in changed:
            gained, lost = self._verdict(record)
            earlier = was.get(record.event.event_id, record) if record.event.event_id else record
            worth, worth_before = (_worth(self.events([each])) for each in (record, earlier))
            kcs = self.curriculum.applied(record.event).kcs
            if worth < worth_before:
                undermined.update(kcs)
            if worth < 0:
                regained -= goals.resting_on(regained, kcs) if kcs else regained
            elif worth > worth_before:
                regained |= lost
            facts = (facts - lost) | (gained - goals.resting_on(gained, undermined))
        return regained | (facts - self.tracer.rebuild(self.events(stored)).earned.facts())

    def _start(self) -> Traced:
        state = self.tracer.start()
        return Traced(state, state.earned.facts())

    def _verdict(self, record: Record) -> tuple[set[Fact], set[Fact]]:
        gained, lost = record.verdict or Verdict()
        renaming = self.curriculum.renaming
        return renaming(gained, record.event), renaming(lost, record.event)

    def _upheld(self, state: State, facts: set[Fact], records: Iterable[Record]) -> Traced:
        for gained, lost in (self._verdict(record) for record in records if record.verdict):
            facts = (facts - lost) | gained
        state = self.tracer.keeping(state, Earned.of(facts))
        return Traced(state, state.earned.facts() - facts)


def _worth(events: Sequence[AnyEvent]) -> float:
    """Above 0 for a success, below for a setback, and 0 for an event that was retracted."""
    match events:
        case []:
            return 0
        case [Event() as answer]:
            return answer.credit if answer.correct else answer.credit - 1
        case [Credit() | Assignment(mastered=True)]:
            return 1
        case [Assignment(known=float(known))]:
            return known - 0.5
        case _:
            return -1


class Enrolment:
    """Until a model is known to have written, each call asks whether the course's record changed.

    What a call sees inside a host's transaction is `tentative`, since it may be rolled back.
    """

    def __init__(self, tracer: Tracer) -> None:
        self._alone = self._tracing = CourseTracer.after(Curriculum(), tracer)
        self._stamps: Sequence[str] = ()
        self._known = False  # The model is on record, through this engine or another.
        self.recorded = False  # This engine has put it there.

    def tracing(self, course: Course, tentative: bool) -> CourseTracer:
        if not self._known:
            stamps = course.signatures()
            # A model that has written keeps its view, so a newer one costs it none of its caches.
            both = self._stamps, stamps
            if stamps != self._stamps and not all(map(self._alone.is_among, both)):
                self._tracing, self._stamps = self._read(course), stamps
            self._known = not tentative and self._alone.is_among(stamps)
        return self._tracing

    def record(self, course: Course, tentative: bool) -> bool:
        """Make this the course's latest model. False if another came first, so try again."""
        was = course.signatures()
        if tentative and self._alone.is_among(was):
            return True  # Else an old and a new worker would take turns at being the latest.
        tracing = self._read(course) if was else self._alone
        stamps = (
            *[each for each in was if each != tracing.stamp][1 - REMEMBERED_MODELS :],
            tracing.stamp,
        )
        written = stamps == was or course.remember(was, stamps, tracing.curriculum)
        if written and not tentative:
            self._tracing, self._known, self.recorded = tracing, True, True
        # None means that the record is busy. The answer need not wait, and the next will try again.
        return written is not False

    def _read(self, course: Course) -> CourseTracer:
        tracer, recorded = self._alone.tracer, course.curriculum()
        if not course.name:
            recorded.check_same_course(tracer.model)
        return CourseTracer.after(recorded, tracer)
