"""The engine that a tutor embeds: the tracer and a selector over a store."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ckt_engine.errors import InputError, UnknownIdError, shown
from ckt_engine.live import events, validation
from ckt_engine.live.events import Time
from ckt_engine.live.writing import attempts, logger
from ckt_engine.model import Model
from ckt_engine.rules import Rule
from ckt_engine.selection import Decision, Selector, check_selector
from ckt_engine.selectors import DEFAULT_SELECTOR
from ckt_engine.state import Change, Event, Standing, State, Update
from ckt_engine.store import (
    LOADED,
    RETRACTED,
    MemoryStore,
    Record,
    Snapshot,
    Store,
    counted,
    regrading,
)
from ckt_engine.tracer import Tracer

_NO_TURNS = nullcontext()


class Engine:
    """Traces students' answers and chooses their next problems. Threads may share one.

    Args:
        model: The curriculum and its parameters.
        rule: By default the model's rule, else `Conjunctive()`.
        selector: By default `DEFAULT_SELECTOR`.
        store: By default in memory.
        repeats: Whether `select` may choose a problem that the student has had, in every lesson.
        seed: Decides between problems that tie.
        clock: Gives the time to each call that has none. By default the store's, if it has one.
    """

    def __init__(
        self,
        model: Model,
        rule: Rule | None = None,
        selector: Selector | None = None,
        store: Store | None = None,
        *,
        repeats: bool = False,
        seed: int = 0,
        clock: Callable[[], Time] | None = None,
    ) -> None:
        self.model = model
        self.tracer = Tracer(model, rule)
        self.selector = check_selector(DEFAULT_SELECTOR if selector is None else selector)
        self.store = MemoryStore() if store is None else store
        self.repeats = repeats
        self.seed = seed
        self.clock = clock or getattr(self.store, "clock", None)

    def observe(
        self,
        student: str,
        problem: str,
        step: str,
        correct: bool | None = None,
        *,
        score: float | None = None,
        event_id: str | None = None,
        time: Time | None = None,
        view: str | int | None = None,
        kcs: Iterable[str] | None = None,
        unit: str | None = None,
        learn: bool = True,
        meta: Mapping[str, Any] | None = None,
    ) -> Update:
        """Record one answer, and return what it changed. A hint asked for first is an error.

        Args:
            score: Partial credit from 0 to 1, in place of `correct`.
            event_id: Makes delivery safe to repeat: the same id again returns the first result.
            time: When it was answered. Answers are traced in order of arrival.
            view: Names the serving, as `Decision.view` does. A step counts once in each.
            kcs: The step's KCs, where the model does not map it.
            unit: Where problem names repeat across units, the problem's unit.
            learn: False for a placement test, which is evidence but no practice.
            meta: The host's own tags, which come out as columns of an export.
        """
        model, time = self.model, self._now(time)
        event = events.answer(
            model, problem, step, correct, score, kcs, view, unit, time, learn, event_id, meta
        )
        return self._record(student, event)

    def assign(
        self,
        student: str,
        kc: str,
        *,
        mastered: bool | None = None,
        known: float | None = None,
        event_id: str | None = None,
        reason: str | None = None,
        time: Time | None = None,
    ) -> Update:
        """A teacher's word that a KC is mastered, or is not, or is known with this chance."""
        event = events.assignment(self.model, kc, mastered, known)
        return self._record(student, events.signed(event, event_id, reason, self._now(time)))

    def reset(
        self,
        student: str,
        kcs: Iterable[str] | None = None,
        *,
        event_id: str | None = None,
        reason: str | None = None,
        time: Time | None = None,
    ) -> Update:
        """Start these KCs afresh, or all, and let their problems be served again."""
        event = events.reset(self.model, kcs)
        return self._record(student, events.signed(event, event_id, reason, self._now(time)))

    def retract(self, student: str, event_id: str) -> None:
        """Trace the student as if this answer or override had never come. Its id stays taken."""
        self._amend(student, event_id, lambda event: RETRACTED)

    def regrade(
        self,
        student: str,
        event_id: str,
        correct: bool | None = None,
        *,
        score: float | None = None,
    ) -> None:
        """Count an answer, retracted or not, with this outcome, in its own place in the order."""
        outcome = validation.outcome(correct, score)

        def amendment(event: Event) -> str | None:
            if event.kind != "answer":
                raise InputError(
                    f"event {shown(event_id)} is an override: it can only be retracted"
                )
            return regrading(event, *outcome)

        self._amend(student, event_id, amendment)

    def erase(self, student: str) -> bool:
        """Remove a student's events and states for good, and say whether there were any."""
        return self.store.erase(validation.identifier(student, "student"))

    def state(self, student: str) -> State:
        """The student's state under this engine's model and rule."""
        validation.identifier(student, "student")
        return self._caught_up(self.store.load(student, self.tracer.fingerprint))

    def predict(
        self,
        student: str,
        problem: str,
        step: str,
        *,
        kcs: Iterable[str] | None = None,
        unit: str | None = None,
        time: Time | None = None,
    ) -> float:
        """The chance that the student's first attempt at a step is right."""
        state, time = self.state(student), self._now(time)
        return self.tracer.predict(state, problem, step, kcs=kcs, unit=unit, time=time)

    def mastery(
        self, student: str, *, lesson: str | None = None, time: Time | None = None
    ) -> dict[str, float]:
        """The chance that the student knows each KC, or each of a lesson's."""
        return self.tracer.mastery(self.state(student), lesson=lesson, time=self._now(time))

    def mastered(self, student: str, *, lesson: str | None = None) -> frozenset[str]:
        """The KCs that the student has mastered; of a lesson, only its own, by its thresholds."""
        return self.tracer.mastered(self.state(student), lesson=lesson)

    def progress(
        self, student: str, *, lesson: str | None = None, time: Time | None = None
    ) -> dict[str, Standing]:
        """Where the student stands on each KC, or each of a lesson's."""
        return self.tracer.progress(self.state(student), lesson=lesson, time=self._now(time))

    def overview(
        self,
        students: Iterable[str] | None = None,
        *,
        lesson: str | None = None,
        time: Time | None = None,
    ) -> dict[str, dict[str, Standing]]:
        """The `progress` of these students, or of all."""
        store, tracer, time = self.store, self.tracer, self._now(time)
        if lesson is not None:
            self.model.lesson(lesson)
        names = validation.identifiers(
            store.students() if students is None else students, "students"
        )
        if hasattr(store, "load_all"):
            found = store.load_all(names, tracer.fingerprint)
        else:
            found = {name: store.load(name, tracer.fingerprint) for name in names}
        return {
            name: tracer.progress(self._caught_up(found[name]), lesson=lesson, time=time)
            for name in names
        }

    def history(self, student: str, kc: str | None = None) -> list[Change]:
        """What each event that counts did to one KC, or to each, under today's model."""
        if kc is not None:
            self.model.params(validation.identifier(kc, "kc"))
        _, records = self.store.history(validation.identifier(student, "student"))
        return list(self.tracer.history(counted(records), kc))

    def select(
        self,
        student: str,
        candidates: Iterable[str] | None = None,
        *,
        lesson: str | None = None,
        selector: Selector | None = None,
        repeats: bool | None = None,
        resume: bool = False,
        review: bool = False,
        time: Time | None = None,
    ) -> Decision:
        """Choose the next problem. This reads and never writes: only answers count as servings.

        Args:
            candidates: The problems to choose from: by default the lesson's, else the model's.
            lesson: Work toward this lesson's KCs, at its thresholds.
            selector, repeats: Override the engine's settings.
            resume: First return to a problem that was left half done.
            review: First serve the most overdue KC, if any is due.
        """
        return self.tracer.select(
            self.state(student),
            candidates,
            student=student,
            lesson=lesson,
            selector=self.selector if selector is None else selector,
            repeats=(self.repeats or None) if repeats is None else repeats,
            resume=resume,
            review=review,
            time=self._now(time),
            seed=self.seed,
        )

    def _now(self, time: Time | None) -> Time | None:
        return self.clock() if time is None and self.clock else time

    def _turn(self, student: str) -> AbstractContextManager[object]:
        """A store may let threads take turns on a student, so that fewer writes are tried twice."""
        validation.identifier(student, "student")
        return self.store.turn(student) if hasattr(self.store, "turn") else _NO_TURNS

    def _caught_up(self, snapshot: Snapshot) -> State:
        if snapshot.state is not None and not snapshot.pending:
            return snapshot.state
        if snapshot.state is None and snapshot.pending:
            logger.info("Rebuilding a state from %d events", len(snapshot.pending))
        return self.tracer.rebuild(counted(snapshot.pending), snapshot.state)

    def _record(self, student: str, event: Event) -> Update:
        store, tracer = self.store, self.tracer
        with self._turn(student):
            for _ in attempts(student):
                snapshot = store.load(student, tracer.fingerprint, event.event_id)
                if snapshot.first is not None:
                    return self._first_result(student, snapshot.first, event)
                state, update = tracer.apply(self._caught_up(snapshot), event)
                record = Record(event, None if event.event_id is None else update)
                if store.commit(student, snapshot.version, record, state):
                    break
        return update

    def _first_result(self, student: str, first: Record, again: Event) -> Update:
        if first.event.view is not None and first.event.view.startswith(LOADED):
            again = again._replace(view=first.event.view)
        events.check_redelivery(self.model, student, first.event, again)
        assert first.update is not None
        return first.update

    def _amend(self, student: str, event_id: str, amendment: Callable[[Event], str | None]) -> None:
        validation.identifier(event_id, "event_id")
        with self._turn(student):
            for _ in attempts(student):
                version, stored = self.store.history(student)
                if all(record.event.event_id != event_id for record in stored):
                    raise UnknownIdError(f"student {shown(student)} has no event {shown(event_id)}")
                records = [
                    record._replace(amendment=amendment(record.event))
                    if record.event.event_id == event_id
                    else record
                    for record in stored
                ]
                state = self.tracer.rebuild(counted(records))
                if self.store.rewrite(student, version, records, state):
                    break
