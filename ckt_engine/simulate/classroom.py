"""A seeded class of simulated students, and one pass of them through the engine."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import attrs

from ckt_engine.engine import Engine
from ckt_engine.errors import InputError, ModelError, UnknownIdError, shown
from ckt_engine.model import Model
from ckt_engine.rules import Rule
from ckt_engine.selection import Selector, stable_hash
from ckt_engine.simulate.learners import LEARNERS, Learner
from ckt_engine.state import Event
from ckt_engine.store import MemoryStore

MAX_STUDENTS = 1_000_000
MAX_PROBLEMS = 100_000

_FIRST_LESSON = datetime(2024, 9, 2, 9, tzinfo=UTC).timestamp()
_SECONDS_PER_STEP, _SECONDS_PER_KC, _ERROR_SLOWDOWN, _SPREAD = 8, 7, 1.5, 0.35


class Outcome(NamedTuple):
    """How one simulated student fared.

    Attributes:
        student: Their id.
        servings: Each problem served, with whether each of its steps was answered correctly.
        wasted: The problems served that needed only KCs which the student truly knew.
        false_mastery: The share of all KCs that ended mastered but unknown.
        unfinished: Whether the problems, or the limit on them, ran out before mastery.
    """

    student: str
    servings: list[tuple[str, list[bool]]]
    wasted: int
    false_mastery: float
    unfinished: bool


@attrs.frozen
class Classroom:
    """The same simulated students, ready to be taught under any rule and selector.

    Attributes:
        model: The tutor's model. It must list problems.
        students: How many there are. A larger class starts with the students of a smaller one.
        seed: Decides the students, their luck and the engine's ties.
        truth: The students' true parameters, if they are not the tutor's.
        max_problems: The most problems that one student is served.
        repeats: Whether a problem may be served again.
        lesson: Teach only this lesson of the model.
    """

    model: Model
    students: int = attrs.field(default=200, kw_only=True)
    seed: int = attrs.field(default=0, kw_only=True)
    truth: Model | None = attrs.field(default=None, kw_only=True)
    max_problems: int = attrs.field(default=200, kw_only=True)
    repeats: bool = attrs.field(default=True, kw_only=True)
    lesson: str | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        _check_count(self.students, "students", MAX_STUDENTS)
        _check_count(self.max_problems, "problems a student", MAX_PROBLEMS)
        if not self.model.problems or not self._kcs():
            raise ModelError(
                "there are no problems to serve: list some in the model, each with its steps' KCs"
            )
        for kc in self._kcs():
            try:
                (self.truth or self.model).params(kc)
            except UnknownIdError as error:
                raise ModelError(f"the true parameters: {error}") from None

    def outcomes(
        self, rule: Rule, selector: Selector, learner: str = "independent"
    ) -> Iterator[Outcome]:
        """Teach each student until the engine has nothing more for them, or the limit."""
        check_learner(learner)
        engine = Engine(self.model, rule, selector, repeats=self.repeats, seed=self.seed)
        truth, kcs = self.truth or self.model, self._kcs()
        for number in range(1, self.students + 1):
            engine.store = MemoryStore()  # Memory must not grow with the class.
            student = Learner(learner, truth, stable_hash(self.seed, number))
            yield self._teach(engine, f"simulated-{number:04}", student, kcs)

    def answers(
        self, rule: Rule, selector: Selector, learner: str = "independent"
    ) -> Iterator[tuple[str, Event]]:
        """The same run as (student, event) pairs, with a view for each serving.

        The times are made up: a step takes longer the more KCs it has, and longer if it is failed.
        """
        for outcome in self.outcomes(rule, selector, learner):
            pace = random.Random(stable_hash(self.seed, outcome.student)).lognormvariate
            time = _FIRST_LESSON
            for view, (problem, answers) in enumerate(outcome.servings, 1):
                steps = self.model.problems[problem].items()
                for (step, kcs), correct in zip(steps, answers, strict=True):
                    usual = _SECONDS_PER_STEP + _SECONDS_PER_KC * len(kcs)
                    time += round(usual * (1 if correct else _ERROR_SLOWDOWN) * pace(0, _SPREAD))
                    yield outcome.student, Event(problem, step, correct, kcs, str(view), time=time)

    def _teach(self, engine: Engine, name: str, student: Learner, kcs: frozenset[str]) -> Outcome:
        servings: list[tuple[str, list[bool]]] = []
        wasted = 0
        while True:
            decision = engine.select(name, lesson=self.lesson)
            problem = decision.problem
            if problem is None or len(servings) == self.max_problems:
                break
            steps = self.model.problems[problem]
            wasted += all(student.knows(kc) for needed in steps.values() for kc in needed)
            answers = list(map(student.attempt, steps.values()))
            servings.append((problem, answers))
            for step, correct in zip(steps, answers, strict=True):
                engine.observe(name, problem, step, correct)
        mastered = engine.mastered(name, lesson=self.lesson) & kcs
        false_mastery = sum(not student.knows(kc) for kc in mastered) / len(kcs)
        return Outcome(name, servings, wasted, false_mastery, decision.status != "mastered")

    def _kcs(self) -> frozenset[str]:
        """The KCs that the problems on offer practise."""
        model = self.model
        problems = model.problems if self.lesson is None else model.lesson(self.lesson).problems
        return frozenset(kc for p in problems for kcs in model.problems[p].values() for kc in kcs)


def check_learner(learner: str) -> None:
    if learner not in LEARNERS:
        raise InputError(f"unknown learner {shown(learner)}: use {' or '.join(LEARNERS)}")


def _check_count(count: int, what: str, most: int) -> None:
    if type(count) is not int or not 1 <= count <= most:
        raise InputError(f"the number of {what} must be from 1 to {most:,}, not {shown(count)}")
