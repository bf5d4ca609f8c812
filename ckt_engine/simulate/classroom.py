"""A seeded class of simulated students, and one pass of them through the tracer."""

import math
import random
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import attrs

from ckt_engine import validation
from ckt_engine.errors import InputError, ModelError, RuleError, UnknownIdError, shown
from ckt_engine.events import Event
from ckt_engine.model import Model
from ckt_engine.rules import Rule
from ckt_engine.safeguards import DAY
from ckt_engine.selection import Selector, stable_hash
from ckt_engine.simulate.learners import Kind, Learner, kind_of
from ckt_engine.tracer import Tracer

MAX_STUDENTS = 1_000_000
MAX_PROBLEMS = 100_000

_FIRST_LESSON = datetime(2024, 9, 2, 9, tzinfo=UTC).timestamp()
_SECONDS_PER_STEP, _SECONDS_PER_KC, _ERROR_SLOWDOWN, _SPREAD = 8, 7, 1.5, 0.35


class Outcome(NamedTuple):
    """How one simulated student fared.

    Attributes:
        student: Their id.
        answers: Their first attempt at each step, with its view and time.
        problems: How many they were served.
        wasted: Those that needed only KCs which the student truly knew.
        false_mastery: The share of the KCs to master that ended mastered but unknown.
        stopped_by: None if they reached mastery. Otherwise `limit`, or the status of the last
            decision: `exhausted`, `blocked` or `declined`.
    """

    student: str
    answers: list[Event]
    problems: int
    wasted: int
    false_mastery: float
    stopped_by: str | None


@attrs.frozen
class Classroom:
    """The same simulated students, ready to be taught under any rule and selector.

    Attributes:
        model: The tutor's model. It must list problems.
        students: How many there are. A larger class starts with the students of a smaller one.
        seed: Decides the students, their luck and the engine's ties.
        truth: The students' true parameters, if they are not the tutor's.
        max_problems: The most problems that one student is served.
        problems_per_day: After this many, a student stops until the next morning.
        repeats: Whether a problem may be served again.
        review: Whether KCs that fall due are served first.
        lesson: Teach only this lesson of the model.
    """

    model: Model
    students: int = attrs.field(default=200, kw_only=True)
    seed: int = attrs.field(default=0, kw_only=True)
    truth: Model | None = attrs.field(default=None, kw_only=True)
    max_problems: int = attrs.field(default=200, kw_only=True)
    problems_per_day: int = attrs.field(default=10, kw_only=True)
    repeats: bool = attrs.field(default=True, kw_only=True)
    review: bool = attrs.field(default=False, kw_only=True)
    lesson: str | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        _check_count(self.students, "students", MAX_STUDENTS)
        _check_count(self.max_problems, "problems a student", MAX_PROBLEMS)
        _check_count(self.problems_per_day, "problems a day", MAX_PROBLEMS)
        if not self.problems():
            raise ModelError(
                "there are no problems to serve: list some in the model, each with its steps' KCs"
            )
        for kc in sorted(self._practised()):
            try:
                (self.truth or self.model).params(kc)
            except UnknownIdError as error:
                raise ModelError(f"the true parameters: {error}") from None

    def problems(self) -> Sequence[str]:
        """The problems on offer."""
        model = self.model
        return list(model.problems) if self.lesson is None else model.lesson(self.lesson).problems

    def kcs(self) -> frozenset[str]:
        """The KCs to master: those that the problems practise, or the lesson's goals among them."""
        practised = self._practised()
        return practised if self.lesson is None else practised & {*self.model.goals(self.lesson)}

    def outcomes(
        self, rule: Rule, selector: Selector, learner: str | Kind = "independent"
    ) -> Iterator[Outcome]:
        """Teach each student until the tutor has nothing more for them, or the limit."""
        tracer, kind, kcs = Tracer(self.model, rule), kind_of(learner), self.kcs()
        for number in range(1, self.students + 1):
            student = kind(self.truth or self.model, stable_hash(self.seed, number))
            if not isinstance(student, Learner):
                raise RuleError(f"{shown(kind)} is not a learner: it needs knows and attempt")
            yield self._teach(tracer, selector, f"simulated-{number:04}", student, kcs)

    def answers(
        self, rule: Rule, selector: Selector, learner: str | Kind = "independent"
    ) -> Iterator[tuple[str, Event]]:
        """The same run as (student, event) pairs."""
        for outcome in self.outcomes(rule, selector, learner):
            yield from ((outcome.student, answer) for answer in outcome.answers)

    def _teach(
        self, tracer: Tracer, selector: Selector, name: str, student: Learner, kcs: frozenset[str]
    ) -> Outcome:
        desk, state = _Desk(student, stable_hash(self.seed, name)), tracer.start()
        answers, problems, wasted = [], 0, 0
        while True:
            decision = tracer.select(
                state,
                student=name,
                lesson=self.lesson,
                selector=selector,
                repeats=self.repeats,
                review=self.review,
                time=desk.time,
                seed=self.seed,
            )
            if decision.problem is None or problems == self.max_problems:
                break
            steps = self.model.problems[decision.problem]
            problems += 1
            wasted += all(student.knows(kc) for needed in steps.values() for kc in needed)
            for step, needed in steps.items():
                answers.append(desk.answer(decision.problem, step, needed, view=str(problems)))
                state, _ = tracer.apply(state, answers[-1])
            if problems % self.problems_per_day == 0:
                desk.wait_until_morning()
        mastered = tracer.mastered(state, lesson=self.lesson) & kcs
        false_mastery = sum(not student.knows(kc) for kc in sorted(mastered)) / (len(kcs) or 1)
        finished = decision.status == "mastered" or mastered == kcs  # Reviews need never end.
        stopped_by = None if finished else "limit" if decision.problem else decision.status
        return Outcome(name, answers, problems, wasted, false_mastery, stopped_by)

    def _practised(self) -> frozenset[str]:
        steps = (
            kcs for problem in self.problems() for kcs in self.model.problems[problem].values()
        )
        return frozenset().union(*steps)


class _Desk:
    """A student and their made-up clock. Wide steps take longer, and so do failed ones."""

    def __init__(self, student: Learner, seed: int) -> None:
        self.time = _FIRST_LESSON
        self._student = student
        self._pace = random.Random(seed).lognormvariate

    def answer(self, problem: str, step: str, kcs: tuple[str, ...], view: str) -> Event:
        credit = self._student.attempt(problem, step, kcs)
        try:
            correct, score = validation.outcome(None, credit + 0.0)
        except (InputError, TypeError):
            raise RuleError(
                f"the learner {type(self._student).__name__} answered {shown(credit)}, "
                "not True, False or a score from 0 to 1"
            ) from None
        usual = _SECONDS_PER_STEP + _SECONDS_PER_KC * len(kcs)
        self._wait(round(usual * (1 if correct else _ERROR_SLOWDOWN) * self._pace(0, _SPREAD)))
        return Event(problem, step, correct, kcs, view, time=self.time, score=score)

    def wait_until_morning(self) -> None:
        mornings = math.ceil((self.time - _FIRST_LESSON) / DAY)
        self._wait(_FIRST_LESSON + mornings * DAY - self.time)

    def _wait(self, seconds: float) -> None:
        self.time += seconds
        if hasattr(self._student, "wait"):
            self._student.wait(seconds / DAY)


def _check_count(count: int, what: str, most: int) -> None:
    if type(count) is not int or not 1 <= count <= most:
        raise InputError(f"the number of {what} must be from 1 to {most:,}, not {shown(count)}")
