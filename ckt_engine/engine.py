"""The engine that a tutor embeds: the tracer and a selector over a store."""

import threading
from collections.abc import Iterable
from datetime import datetime

from ckt_engine import checks
from ckt_engine.checks import shown
from ckt_engine.errors import (
    EventConflictError,
    InputError,
    RuleError,
    StoreUnavailableError,
    UnknownIdError,
)
from ckt_engine.model import Model
from ckt_engine.rules import Rule
from ckt_engine.selection import Decision, Problem, Selector, Student, choose
from ckt_engine.selectors import FewestUnmastered
from ckt_engine.state import Event, State, Update
from ckt_engine.store import MemoryStore, Record, Store
from ckt_engine.tracer import Tracer

MAX_ATTEMPTS = 50
"""How often a write is tried while other processes keep changing the same student."""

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
        checks.identifier(student, "student")
        event = Event(
            problem,
            step,
            checks.outcome(correct),
            self.tracer.locate(problem, step, kcs, unit)[1],
            None if view is None else checks.view_name(view),
            unit,
            None if time is None else checks.timestamp(time),
            None if event_id is None else checks.identifier(event_id, "event_id"),
        )
        with self._locks[hash(student) % _LOCKS]:
            for _ in range(MAX_ATTEMPTS):
                # Loading comes first, so that the version check covers the look-up too.
                version, state = self._load(student)
                if event_id is not None and (first := self.store.find(student, event_id)):
                    return self._repeated(first, event, student)
                state, update = self.tracer.step(
                    state, problem, step, correct, view=view, kcs=event.kcs, unit=unit
                )
                if self.store.commit(student, version, [Record(event, update)], state):
                    return update
        raise StoreUnavailableError(
            f"student {shown(student)} was changed by others {MAX_ATTEMPTS} times in a row; "
            "nothing was stored, so send the answer again"
        )

    def state(self, student: str) -> State:
        """The student's state under this engine's model and rule."""
        return self._load(checks.identifier(student, "student"))[1]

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

    def _load(self, student: str) -> tuple[int, State]:
        version, state, pending = self.store.load(student, self.tracer.fingerprint)
        if state is None or pending:
            state = self.tracer.rebuild(pending, state)
        return version, state

    def _repeated(self, first: Record, again: Event, student: str) -> Update:
        # A retried request may be stamped afresh, and the model may have remapped the step.
        listed = self.model.listed_as(again.problem, again.unit)
        remapped = listed is not None and again.step in self.model.problems[listed]
        same = again._replace(time=first.event.time, kcs=first.event.kcs if remapped else again.kcs)
        for field, was, now in zip(Event._fields, first.event, same, strict=True):
            if was != now:
                raise EventConflictError(
                    f"event {shown(again.event_id)} of student {shown(student)} was stored with "
                    f"{field}={shown(was)}, not {shown(now)}; give each answer its own event_id"
                )
        return first.update

    def _candidates(self, names: Iterable[str] | None) -> list[Problem]:
        if names is None:
            problems = list(self._problems.values())
        else:
            try:
                problems = [
                    self._problems[name] for name in checks.identifiers(names, "candidates")
                ]
            except KeyError as error:
                raise UnknownIdError(
                    f"unknown problem {shown(error.args[0])} among the candidates: "
                    "add it to the model"
                ) from None
        if not problems:
            raise InputError("there is no problem to select from: list some in the model")
        return problems
