"""The engine that a tutor embeds: the tracer and a selector over a store."""

import threading
from collections.abc import Callable, Iterable
from datetime import datetime

from ckt_engine.errors import (
    EventConflictError,
    InputError,
    RuleError,
    StoreUnavailableError,
    UnknownIdError,
    shown,
)
from ckt_engine.live import validation
from ckt_engine.model import Model
from ckt_engine.rules import Rule
from ckt_engine.selection import Decision, Problem, Selector, Student, choose
from ckt_engine.selectors import FewestUnmastered
from ckt_engine.state import Event, State, Update
from ckt_engine.store import LOADED, MemoryStore, Record, Store, counted
from ckt_engine.tracer import Tracer

MAX_ATTEMPTS = 500
"""How often a write is tried while other processes keep changing the same student.

Each round has a winner, so among n busy processes a write takes about n tries, and some far more.
"""

_ATTEMPTS = range(MAX_ATTEMPTS)
_LOCKS = 64


class Engine:
    """Traces students' answers and chooses their next problems. Threads may share one.

    Args:
        model: The curriculum and its parameters.
        rule: By default the model's rule, else `Conjunctive()`.
        selector: By default `FewestUnmastered()`.
        store: By default in memory.
        repeats: Whether `select` may choose a problem that the student has had.
        seed: Decides between problems that tie.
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
    ) -> None:
        self.model = model
        self.tracer = Tracer(model, rule)
        self.selector = FewestUnmastered() if selector is None else selector
        if isinstance(self.selector, type) or not isinstance(self.selector, Selector):
            raise RuleError(
                f"{shown(selector)} is not a selector: pass an instance with a score method, "
                "such as FewestUnmastered()"
            )
        self.store = MemoryStore() if store is None else store
        self.repeats = repeats
        self.seed = seed
        self._problems = {name: Problem.of(name, steps) for name, steps in model.problems.items()}
        # Threads take turns on a student, so that only other processes can cost a retry.
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    def observe(
        self,
        student: str,
        problem: str,
        step: str,
        correct: bool,
        *,
        event_id: str | None = None,
        time: datetime | float | str | None = None,
        view: str | int | None = None,
        kcs: Iterable[str] | None = None,
        unit: str | None = None,
    ) -> Update:
        """Record one answer, and return what it changed. A hint asked for first is an error.

        Args:
            event_id: Makes delivery safe to repeat: the same id again returns the first result.
            time: Kept with the event. Answers are traced in order of arrival.
            view: Names the serving; later attempts at a step in it are retries, not evidence.
            kcs: The step's KCs, where the model does not map it.
            unit: Where problem names repeat across units, the problem's unit.
        """
        validation.identifier(student, "student")
        if correct is not True and correct is not False:
            correct = validation.outcome(correct)
        if event_id is not None:
            validation.identifier(event_id, "event_id")
        view = None if view is None else validation.view_name(view)
        time = None if time is None else validation.timestamp(time)
        tracer, store = self.tracer, self.store
        with self._locks[hash(student) % _LOCKS]:
            for _ in _ATTEMPTS:
                version, state, pending, first = store.load(student, tracer.fingerprint, event_id)
                if first is not None:
                    again = Event(problem, step, correct, (), view, unit, time, event_id)
                    return self._repeated(student, first, again, kcs)
                if state is None or pending:
                    state = tracer.rebuild(counted(pending), state)
                state, update = tracer.step(
                    state, problem, step, correct, view=view, kcs=kcs, unit=unit
                )
                kcs = tuple(update.before)
                # This builds a named tuple in half the time of calling its class.
                fields = problem, step, correct, kcs, view, unit, time, event_id
                event = tuple.__new__(Event, fields)
                record = tuple.__new__(Record, (event, None if event_id is None else update, None))
                if store.commit(student, version, record, state):
                    return update
        raise _contended(student)

    def retract(self, student: str, event_id: str) -> None:
        """Trace the student as if this answer had never come. Its id stays taken."""
        self._amend(student, event_id, None)

    def regrade(self, student: str, event_id: str, correct: bool) -> None:
        """Count an answer, retracted or not, with this outcome, in its own place in the order."""
        self._amend(student, event_id, validation.outcome(correct))

    def erase(self, student: str) -> bool:
        """Remove a student's events and states for good, and say whether there were any."""
        return self.store.erase(validation.identifier(student, "student"))

    def state(self, student: str) -> State:
        """The student's state under this engine's model and rule."""
        validation.identifier(student, "student")
        _, state, pending, _ = self.store.load(student, self.tracer.fingerprint)
        return self.tracer.rebuild(counted(pending), state)

    def predict(
        self,
        student: str,
        problem: str,
        step: str,
        *,
        kcs: Iterable[str] | None = None,
        unit: str | None = None,
    ) -> float:
        """The chance that the student's first attempt at a step is right."""
        return self.tracer.predict(self.state(student), problem, step, kcs=kcs, unit=unit)

    def mastery(self, student: str) -> dict[str, float]:
        """The chance that the student knows each KC."""
        return self.tracer.mastery(self.state(student))

    def mastered(self, student: str, *, lesson: str | None = None) -> frozenset[str]:
        """The KCs that the student has mastered, by the lesson's thresholds if one is named."""
        thresholds = None if lesson is None else self.model.lesson(lesson).thresholds
        return self.tracer.mastered(self.state(student), thresholds)

    def select(
        self,
        student: str,
        candidates: Iterable[str] | None = None,
        *,
        lesson: str | None = None,
        repeats: bool | None = None,
    ) -> Decision:
        """Choose the next problem. This reads and never writes: only answers count as servings.

        Args:
            candidates: The problems to choose from: by default the lesson's, else the model's.
            lesson: Work toward this lesson's KCs, at its thresholds.
            repeats: Overrides the engine's setting.
        """
        thresholds = None
        if lesson is not None:
            found = self.model.lesson(lesson)
            thresholds = found.thresholds or None
            candidates = found.problems if candidates is None else candidates
        problems = self._candidates(candidates)
        tracer, state = self.tracer, self.state(student)
        standing = Student(
            id=student,
            known=tracer.mastery(state),
            mastered=tracer.mastered(state, thresholds),
            served=state.served.to_dict(),
            predict=lambda problem, step: tracer.predict(state, problem, step),
        )
        return choose(
            self.selector,
            standing,
            problems,
            goals=None if thresholds is None else thresholds.keys(),
            repeats=self.repeats if repeats is None else repeats,
            seed=self.seed,
        )

    def _amend(self, student: str, event_id: str, correct: bool | None) -> None:
        validation.identifier(student, "student")
        validation.identifier(event_id, "event_id")

        def amended(record: Record) -> Record:
            if record.event.event_id != event_id:
                return record
            if correct is None:
                return record._replace(amendment="retracted")
            return record._replace(
                amendment=None if correct == record.event.correct else "regraded"
            )

        def attempt() -> bool:
            version, stored = self.store.history(student)
            if all(record.event.event_id != event_id for record in stored):
                raise UnknownIdError(f"student {shown(student)} has no event {shown(event_id)}")
            records = list(map(amended, stored))
            state = self.tracer.rebuild(counted(records))
            return self.store.rewrite(student, version, records, state)

        with self._locks[hash(student) % _LOCKS]:
            until_written(student, attempt)

    def _repeated(
        self, student: str, first: Record, again: Event, kcs: Iterable[str] | None
    ) -> Update:
        """The first result. The time may differ, and the model may have remapped the step since."""
        event = first.event
        again = again._replace(time=event.time, kcs=event.kcs)
        if event.view is not None and event.view.startswith(LOADED):
            again = again._replace(view=event.view)
        if again == event and kcs is not None:
            listed = self.model.listed_as(event.problem, event.unit)
            if listed is None or event.step not in self.model.problems[listed]:
                again = again._replace(kcs=validation.kc_set(kcs))
        check_same(student, event, again)
        assert first.update is not None
        return first.update

    def _candidates(self, names: Iterable[str] | None) -> list[Problem]:
        if names is None:
            problems = list(self._problems.values())
        else:
            try:
                problems = [
                    self._problems[name] for name in validation.identifiers(names, "candidates")
                ]
            except KeyError as error:
                raise UnknownIdError(
                    f"unknown problem {shown(error.args[0])} among the candidates: "
                    "add it to the model"
                ) from None
        if not problems:
            raise InputError("there is no problem to select from: list some in the model")
        return problems


def until_written(student: str, attempt: Callable[[], bool]) -> None:
    """Repeat a read and a write until nobody else has changed the student between the two."""
    if not any(attempt() for _ in _ATTEMPTS):
        raise _contended(student)


def check_same(student: str, first: Event, again: Event) -> None:
    """Raise, naming the difference, if one event id stands for two answers."""
    for field, was, now in zip(Event._fields, first, again, strict=True):
        if was != now:
            raise EventConflictError(
                f"event {shown(first.event_id)} of student {shown(student)} was stored with "
                f"{field}={shown(was)}, not {shown(now)}; give each answer its own event_id"
            )


def _contended(student: str) -> StoreUnavailableError:
    return StoreUnavailableError(
        f"student {shown(student)} was changed by others {MAX_ATTEMPTS} times in a row; "
        "nothing was stored, so try again"
    )
