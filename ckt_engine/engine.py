"""The engine that a tutor embeds: the tracer and a selector over a store."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any, Self

from ckt_engine import events, validation
from ckt_engine.errors import InputError, UnknownIdError, shown
from ckt_engine.events import Event, Time
from ckt_engine.model import Model
from ckt_engine.rules import Rule
from ckt_engine.safeguards import DAY
from ckt_engine.selection import Decision, Selector, check_selector
from ckt_engine.selectors import DEFAULT_SELECTOR
from ckt_engine.sequencing import LessonStatus
from ckt_engine.servings import digest
from ckt_engine.state import Change, Standing, State, Update
from ckt_engine.store import MemoryStore, Record, Store
from ckt_engine.store.ledger import Ledger
from ckt_engine.store.protocol import RETRACTED, regrading
from ckt_engine.tracer import Tracer

MAX_DAYS_AHEAD = 400
"""An event that is dated further past the engine's clock is refused, since its KCs would not fade
until then. With no clock, as in a simulation, it may be twenty times as far past today."""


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
        self.ledger = Ledger(self.tracer, MemoryStore() if store is None else store)
        self.repeats = repeats
        self.seed = seed
        self.clock = clock

    @property
    def store(self) -> Store:
        return self.ledger.store

    @store.setter
    def store(self, store: Store) -> None:
        self.ledger = Ledger(self.tracer, store)

    def using(self, connection: object) -> Self:
        """This engine inside the host's open psycopg or sqlite3 transaction.

        What it writes is committed or rolled back by the host, with the host's own rows.
        """
        joined = copy.copy(self)
        joined.ledger = self.ledger.within(self.store.using(connection))
        return joined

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
        model, time = self.model, self.dated(time)
        event = events.answer(
            model, problem, step, correct, score, kcs, view, unit, time, learn, event_id, meta
        )
        return self.ledger.record(student, event)

    def observe_all(self, answers: Sequence[Mapping[str, Any]]) -> list[Update]:
        """Observe in order. Each answer holds the arguments of `observe`, with an `event_id`.

        Bad input stores nothing. If the store fails midway, send the whole batch again.
        """
        rehearse, checked = self.ledger.rehearsal(), []
        for number, given in enumerate(answers, 1):
            try:
                if given.get("event_id") is None:
                    raise InputError(
                        "in a batch each answer needs an event_id, so it can be resent"
                    )
                fields = {**given, "time": self.dated(given.get("time"))}
                checked.append((fields.pop("student"), events.answer(self.model, **fields)))
                rehearse(*checked[-1])
            except InputError as error:
                raise type(error)(f"answer {number} of {len(answers)}: {error}") from None
        return [self.ledger.record(student, event) for student, event in checked]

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
        return self.ledger.record(student, events.signed(event, event_id, reason, self.dated(time)))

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
        return self.ledger.record(student, events.signed(event, event_id, reason, self.dated(time)))

    def place(self, student: str, *, time: Time | None = None) -> frozenset[str]:
        """End the placement test, credit what it found, and return the KCs now mastered.

        A second call changes nothing, until everything is reset or the credit is retracted.
        """
        state, occasion = self.ledger.moment(student)
        if state.placement is not None:
            credit = self.tracer.credit(state, time=self.dated(time))
            # Workers that race here send the same id, so one of them is a redelivery.
            event_id = f"placement-{digest(occasion, *credit.kcs).hex()}"
            self.ledger.record(student, credit._replace(event_id=event_id))
        return self.mastered(student)

    def retract(self, student: str, event_id: str) -> None:
        """Trace the student as if this answer or override had never come. Its id stays taken."""
        self._amend(student, event_id, lambda record: RETRACTED)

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

        def amendment(record: Record) -> str | None:
            if not isinstance(record.event, Event):
                raise InputError(
                    f"event {shown(event_id)} is an override: it can only be retracted"
                )
            # An amendment that is undone leaves a trace, so that a later copy cannot redo it.
            return regrading(record.event, *outcome, explicit=record.amendment is not None)

        self._amend(student, event_id, amendment)

    def erase(self, student: str) -> bool:
        """Remove a student from this course for good, and say whether anything was stored."""
        return self.ledger.course.erase(student)

    def students(self, after: str | None = None, limit: int | None = None) -> list[str]:
        """This course's students in order of their ids, or a page of those after one of them."""
        if limit is not None and (type(limit) is not int or limit < 0):
            raise InputError(f"limit must be a whole number from 0 up, not {shown(limit)}")
        return list(islice(self.ledger.course.students(after), limit))

    def records(self, student: str) -> Sequence[Record]:
        """A student's answers and overrides as they arrived, with retries and amendments."""
        return self.ledger.course.history(student)[1]

    def state(self, student: str) -> State:
        """The student's state under this engine's model and rule."""
        return self.ledger.state(student)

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

    def skippable(self, student: str, problem: str, *, time: Time | None = None) -> bool:
        """Whether the student can safely skip this problem: the audit's policy, live."""
        return self.tracer.skippable(self.state(student), problem, time=self._now(time))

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

    def lessons(self, student: str) -> dict[str, LessonStatus]:
        """Whether each lesson is `locked` by prerequisites, `open` or `finished`."""
        return self.tracer.lessons(self.state(student))

    def overview(
        self,
        students: Iterable[str] | None = None,
        *,
        lesson: str | None = None,
        time: Time | None = None,
    ) -> dict[str, dict[str, Standing]]:
        """The `progress` of these students, or of all."""
        if lesson is not None:
            self.model.lesson(lesson)
        names = (
            self.students() if students is None else validation.identifiers(students, "students")
        )
        states, time = self.ledger.states(names), self._now(time)
        return {
            name: self.tracer.progress(state, lesson=lesson, time=time)
            for name, state in zip(names, states, strict=True)
        }

    def history(self, student: str, kc: str | None = None) -> list[Change]:
        """What each event that counts did to one KC, or to each, under today's model."""
        if kc is not None:
            self.model.params(validation.identifier(kc, "kc"))
        tracing = self.ledger.tracing(refresh=True)
        return list(self.tracer.history(tracing.events(self.records(student)), kc))

    def select(
        self,
        student: str,
        candidates: Iterable[str] | None = None,
        *,
        lesson: str | None = None,
        lessons: Iterable[str] | None = None,
        selector: Selector | None = None,
        repeats: bool | None = None,
        resume: bool = False,
        review: bool = False,
        persist: bool = False,
        placement: bool = False,
        limit: int = 25,
        time: Time | None = None,
    ) -> Decision:
        """Choose the next problem. This reads and never writes: only answers count as servings.

        Args:
            candidates: The problems to choose from: by default the lesson's, else the model's.
            lesson: Work toward this lesson's KCs, at its thresholds.
            lessons: Work through these in order. One that has nothing to serve gives way.
            selector, repeats: Override the engine's settings.
            resume: First return to a problem that was left half done.
            review: First serve the most overdue KC of any lesson, if one is due.
            persist: Serve a KC on which the student is stuck, even while it should rest.
            placement, limit: Ask a placement test of at most so many problems. Observe its answers
                with `learn=False`, and call `place` when the status is `placed`.
        """
        state, occasion = self.ledger.moment(student)
        choose = partial(
            self.tracer.select,
            state,
            candidates,
            student=student,
            lesson=lesson,
            lessons=lessons,
            selector=self.selector if selector is None else selector,
            repeats=(self.repeats or None) if repeats is None else repeats,
            review=review,
            persist=persist,
            placement=placement,
            limit=limit,
            time=self._now(time),
            seed=self.seed,
            occasion=occasion,
        )
        decision = choose(resume=resume)
        # The ids that a host makes from a view stay taken, so a retraction ends its serving.
        resumed = decision.view is not None and decision.view == state.recent.view
        return choose() if resumed and self.ledger.retracted(student, decision.view) else decision

    def _now(self, time: Time | None) -> Time | None:
        return (self.clock or self.store.clock)() if time is None else time

    def dated(self, time: Time | None) -> Time | None:
        """The time for a new event: now, or the one given unless it is too far ahead."""
        if time is None:
            return (self.clock or self.ledger.store.clock)()
        given, now, days = validation.timestamp(time), self._now(None), MAX_DAYS_AHEAD
        if now is None:
            now, days = datetime.now(UTC).timestamp(), 20 * days
        if given > validation.timestamp(now) + days * DAY:
            raise InputError(
                f"the time {shown(time)} is more than {days:,} days from now: check the clock of "
                "the device that sent it, or leave the time out"
            )
        return given

    def _amend(
        self, student: str, event_id: str, amendment: Callable[[Record], str | None]
    ) -> None:
        validation.identifier(event_id, "event_id")

        def amended(stored: Sequence[Record]) -> list[Record]:
            if all(record.event.event_id != event_id for record in stored):
                raise UnknownIdError(f"student {shown(student)} has no event {shown(event_id)}")
            return [
                record._replace(amendment=amendment(record))
                if record.event.event_id == event_id
                else record
                for record in stored
            ]

        self.ledger.rewrite(student, amended)
