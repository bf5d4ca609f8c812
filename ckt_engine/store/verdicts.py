"""What a model makes of stored records: K by its own tracing, and mastery by their verdicts too."""

import math
from collections import deque
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from typing import NamedTuple, Self

import attrs

from ckt_engine import mastery
from ckt_engine.declarations import calibration_for
from ckt_engine.events import AnyEvent, Assignment, Credit, Event, Reset, heirs, split_off
from ckt_engine.mastery import Earned, Fact
from ckt_engine.state import State
from ckt_engine.store.curriculum import Curriculum
from ckt_engine.store.protocol import Record, Snapshot, Verdict, counted, logger
from ckt_engine.tracer import Tracer


class Traced(NamedTuple):
    """A student's state, and the facts in it that no stored verdict holds yet.

    Those come from the start, or from a new model's view of old answers. The next write puts them
    on record, so a cached state never has any.
    """

    state: State
    unrecorded: Set[Fact] = frozenset()

    @property
    def recorded(self) -> set[Fact]:
        return self.state.earned.facts() - self.unrecorded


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
        if self.curriculum.retired or self.curriculum.links:
            return list(map(self.curriculum.applied, counted(records)))
        return counted(records)

    def start(self) -> Traced:
        state = self.tracer.start()
        return Traced(state, state.earned.facts())

    def caught_up(self, snapshot: Snapshot) -> Traced:
        """The cached state, if any, carried through the records that it does not cover."""
        state = snapshot.state
        if state is None:
            if snapshot.pending:
                logger.info("Rebuilding a state from %d events", len(snapshot.pending))
            return self.traced(snapshot.pending)
        if state.fingerprint != self.tracer.fingerprint:
            state = state._replace(fingerprint=self.tracer.fingerprint)
        return self.traced(snapshot.pending, Traced(state)) if snapshot.pending else Traced(state)

    def traced(self, records: Sequence[Record], start: Traced | None = None) -> Traced:
        """K by this model, and mastery by this model or by the verdicts of earlier ones."""
        start = start or self.start()
        if not records:
            return start
        state = self.tracer.rebuild(self.events(records), start.state)
        return self.upheld(state, records, start.recorded)

    def upheld(self, state: State, records: Sequence[Record], facts: set[Fact]) -> Traced:
        """A state traced from these records, with what their verdicts make of earlier facts."""
        for gained, lost in (self.facts(record) for record in records if record.verdict):
            facts = (facts - lost) | gained
        awaited = self.earned_by_known(records) if is_awaited(records) else set()
        state = self.tracer.keeping(state, Earned.of(facts | awaited))
        return Traced(state, state.earned.facts() - facts)

    def facts(self, record: Record) -> tuple[set[Fact], set[Fact]]:
        """What a record's verdict gained and lost, under today's names."""
        verdict, links = record.verdict or Verdict(), self.curriculum.links
        gained, lost = (
            {
                fact._replace(kc=kc)
                for fact in facts
                for kc in heirs([fact.kc], verdict.apart, links)
            }
            if links
            else set(facts)
            for facts in (verdict.gained, verdict.lost)
        )
        return gained, lost

    def verdict(self, gained: Set[Fact], lost: Set[Fact]) -> Verdict | None:
        links = self.curriculum.links
        apart = split_off({fact.kc for fact in gained | lost}, links) if links else ()
        return (
            Verdict(tuple(sorted(gained)), tuple(sorted(lost)), apart) if gained or lost else None
        )

    def verdict_between(
        self, before: Traced, after: State, kcs: Iterable[str] | None = None
    ) -> Verdict | None:
        """What takes the record from one state to the next, which may differ only in `kcs`."""
        had, has, unrecorded = before.state.earned, after.earned, before.unrecorded
        if has is had and not unrecorded:
            return None
        was, now = had.facts(kcs), has.facts(kcs)
        lost = was - now
        return self.verdict((now - was).union(unrecorded - lost), lost - unrecorded)

    def on_record(self, records: Sequence[Record], unrecorded: Set[Fact]) -> list[Record]:
        """The records, with these facts added to the last one's verdict."""
        if not records or not (unrecorded or is_awaited(records)):
            return list(records)
        gained, lost = self.facts(records[-1])
        return [
            *records[:-1],
            records[-1]._replace(verdict=self.verdict(gained | unrecorded, lost)),
        ]

    def earned_by_known(self, records: Iterable[Record]) -> set[Fact]:
        """What the records earned before format 3: mastery went by K, unless a layer doubted it."""
        tracer, model = self.tracer, self.tracer.model
        state, vouched = tracer.start(), dict[str, float]()
        proven = {kc: model.prior(kc) for kc in self.curriculum.kcs}
        for event in self.events(records):
            state, update = tracer.retrace(state, event)
            for kc, known in ({} if update.retry else update.after).items():
                if isinstance(event, Event):
                    promotes = event.correct or model.promote_on_error
                    was = proven.get(kc, model.prior(kc))
                    proven[kc] = mastery.proven_by_known(was, update.before[kc], known, promotes)
                    vouched[kc] = min(vouched.get(kc, 0.0), proven[kc])
                    if update.at_fault.get(kc, 1) > mastery.AT_FAULT and self._doubts(state, kc):
                        proven[kc] = vouched[kc]
                else:
                    vouched[kc] = state.beliefs[kc].proven if kc in state.beliefs else 0.0
                    proven[kc] = vouched[kc] if kc in state.beliefs else model.prior(kc)
        return tracer.goals.settled(Earned(), proven).facts()

    def _doubts(self, state: State, kc: str) -> bool:
        """Whether the layer expects too little success on a typical step of the KC alone."""
        model = self.tracer.model
        if (layer := calibration_for(model, self.tracer.rule)) is None or layer.typical is None:
            return False
        unseen = self.tracer.predict(state, "an unseen problem", "its step", kcs=[kc])
        odds = unseen * math.exp(layer.typical)
        return odds / (odds + 1 - unseen) < model.min_success


class _Debt:
    """What a student owes to earlier models, as their records are gone through, unamended.

    Attributes:
        unaided: The state that this model alone makes of the records so far.
        owed: The facts that their verdicts hold, and that `unaided` lacks.
        revoked: Those that were owed until the latest record's verdict took them away.
    """

    def __init__(self, tracing: CourseTracer, start: State) -> None:
        self._tracing, self._recorded = tracing, set[Fact]()
        self.unaided, self.owed, self.revoked = start, set[Fact](), set[Fact]()

    def advance(self, record: Record, unaided: State | None) -> bool:
        """Go past a record, and say whether the debt may have changed.

        Args:
            unaided: The state after the record, if the caller has traced it already.
        """
        tracing, before = self._tracing, self.unaided
        self.unaided = unaided or tracing.tracer.rebuild(tracing.events([record]), before)
        if not record.verdict and self.unaided.earned is before.earned:
            self.revoked = set()
            return False
        gained, lost = tracing.facts(record)
        self.revoked, self._recorded = self.owed & lost, (self._recorded - lost) | gained
        self.owed = self._recorded - self.unaided.earned.facts()
        return True


class Revision:
    """Judges a student's records again, once some have been amended or others put among them.

    Under one model the result is as if the records had always been so. What earlier models decided
    stands, with two exceptions. A gain does not, if it came after an event on its KC that is now
    amended for the worse. A loss does not, if it came after one that is amended for the better.
    A new error after the last stored record can lose mastery, as a live one can.
    """

    def __init__(self, tracing: CourseTracer) -> None:
        self._tracing, self._now = tracing, tracing.start()
        self._records: list[Record] = []
        self._debt = _Debt(tracing, self._now.state)
        # The KCs of the records that have been amended for the worse, and for the better.
        self._undermined, self._helped = set[str](), set[str]()
        self._paid_up: Earned | None = None  # The latest earnings known to hold all that is owed.

    def extend(self, stored: Sequence[Record], changed: Sequence[Record]) -> None:
        """Go on with these records. The events of `stored` are among `changed`, in order."""
        waiting, tracing = deque(stored), self._tracing
        for record in changed:
            state = self._now.state
            for event in tracing.events([record]):
                state, update = tracing.tracer.retrace(state, event)
                if record.update is None and event.event_id is not None:
                    record = record._replace(update=update)
            if waiting and waiting[0].event is record.event:
                state = self._upheld(waiting.popleft(), record, state)
            self._records.append(record._replace(verdict=tracing.verdict_between(self._now, state)))
            self._now = Traced(state)

    def result(self) -> tuple[list[Record], State]:
        state = self._tracing.tracer.keeping(self._now.state, self._now.state.earned)
        unrecorded = state.earned.facts() - self._now.recorded
        return self._tracing.on_record(self._records, unrecorded), state

    def _upheld(self, earlier: Record, record: Record, state: State) -> State:
        """The state after a record that was stored as `earlier`, with what its verdict decided."""
        debt, amended = self._debt, record.amendment != earlier.amendment
        if amended and (change := _worth(record) - _worth(earlier)):
            kcs = self._tracing.curriculum.applied(record.event).kcs
            (self._helped if change > 0 else self._undermined).update(kcs)
        # Until the two histories part, one tracing serves both.
        alike = not amended and debt.unaided is self._now.state
        changed = debt.advance(earlier, state if alike else None)
        if (debt.owed or debt.revoked) and (changed or state.earned is not self._paid_up):
            resting_on = self._tracing.tracer.goals.resting_on
            kept = debt.owed - resting_on(debt.owed, self._undermined)
            lost = set() if amended else debt.revoked - resting_on(debt.revoked, self._helped)
            state = state._replace(earned=Earned.of((state.earned.facts() - lost) | kept))
            self._paid_up = state.earned
        return state


def is_awaited(records: Sequence[Record]) -> bool:
    return bool(records and records[-1].verdict and records[-1].verdict.awaited)


def _worth(record: Record) -> float:
    """Above 0 for a success, below for a setback, and 0 for an event that was retracted."""
    if not (events := counted([record])):
        return 0
    match event := events[0]:
        case Event():
            return event.credit if event.correct else event.credit - 1
        case Credit() | Assignment(mastered=True):
            return 1
        case Assignment():
            return -1 if event.known is None else event.known - 0.5
        case Reset():
            return -1
