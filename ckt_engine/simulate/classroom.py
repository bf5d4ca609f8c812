"""A seeded class of simulated students, and what each lives through with a tutor, day by day."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import NamedTuple

import attrs

from ckt_engine import validation
from ckt_engine.errors import InputError, ModelError, RuleError, UnknownIdError, shown
from ckt_engine.events import Event
from ckt_engine.model import Model
from ckt_engine.rules import Rule
from ckt_engine.safeguards import DAY
from ckt_engine.selection import Decision, Selector, stable_hash
from ckt_engine.sequencing import lesson_names
from ckt_engine.simulate.learners import Kind, Learner, kind_of, learns
from ckt_engine.tracer import Tracer

MAX_STUDENTS, MAX_PROBLEMS, MAX_DAYS = 1_000_000, 100_000, 3650
USUAL_LIMIT, LIMIT_PER_KC = 200, 50
GUESSES_PER_KC = 30
"""A student who cannot learn leaves after so many answers. In the end, luck passes any test."""

_FIRST_MORNING = datetime(2024, 9, 2, 9, tzinfo=UTC).timestamp()
_SECONDS_PER_STEP, _SECONDS_PER_KC, _ERROR_SLOWDOWN, _SPREAD = 8, 7, 1.5, 0.35


class Outcome(NamedTuple):
    """How one simulated student fared.

    Attributes:
        answers: Their first attempt at each step, with its view and time.
        figures: Their own value of each measure of a `Run`, and the number of `right` answers.
        stopped_by: None if they finished. Otherwise `limit`, or the status of the last decision:
            `exhausted`, `blocked` or `declined`.
    """

    student: str
    answers: list[Event]
    figures: dict[str, float]
    stopped_by: str | None


@attrs.frozen
class Classroom:
    """The same simulated students, ready to be taught under any rule and selector.

    Attributes:
        model: The tutor's model. It must list problems.
        students: How many there are. A larger class starts with the students of a smaller one.
        seed: Decides the students, their luck and the engine's ties.
        truth: The students' true parameters, if they are not the tutor's.
        max_problems: The most problems that one student is served, if not the usual `limit`.
        problems_per_day: After this many, or on being told `stuck`, a student goes home.
        days: The length of the term. Students then come every day, even once they have finished.
        repeats: Whether a problem may be served again.
        review: Whether KCs that fall due are served first.
        placement: Whether each student begins with a placement test.
        lesson, lessons: Teach only this lesson of the model, or these in order.
    """

    model: Model
    # With under 73, even no failure at all leaves a 5% risk possible.
    students: int = attrs.field(default=75, kw_only=True)
    seed: int = attrs.field(default=0, kw_only=True)
    truth: Model | None = attrs.field(default=None, kw_only=True)
    max_problems: int | None = attrs.field(default=None, kw_only=True)
    problems_per_day: int = attrs.field(default=10, kw_only=True)
    days: int | None = attrs.field(default=None, kw_only=True)
    repeats: bool = attrs.field(default=True, kw_only=True)
    review: bool = attrs.field(default=False, kw_only=True)
    placement: bool = attrs.field(default=False, kw_only=True)
    lesson: str | None = attrs.field(default=None, kw_only=True)
    lessons: Iterable[str] | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        _check_count(self.students, "students", MAX_STUDENTS)
        _check_count(self.problems_per_day, "problems a day", MAX_PROBLEMS)
        _check_count(self.limit, "problems a student", MAX_PROBLEMS)
        if self.days is not None:
            _check_count(self.days, "days", MAX_DAYS)
        if not self.problems():
            raise ModelError(
                "there are no problems to serve: list some in the model, each with its steps' KCs"
            )
        for kc in self.model.practised(self.problems()):
            try:
                (self.truth or self.model).params(kc)
            except UnknownIdError as error:
                raise ModelError(f"the true parameters: {error}") from None

    @cached_property
    def course(self) -> list[str]:
        """The lessons in order. With none, the whole model is taught."""
        return list(filter(None, lesson_names(self.model, self.lesson, self.lessons)))

    @cached_property
    def limit(self) -> int:
        """The most problems for one student. It grows with the course, unless that is textbook."""
        if self.max_problems is not None:
            return self.max_problems
        needed = LIMIT_PER_KC * len(self.kcs()) + self.problems_per_day * (self.days or 0)
        return min(max(0 if self.model.is_textbook else needed, USUAL_LIMIT), MAX_PROBLEMS)

    def problems(self) -> Sequence[str]:
        """The problems on offer."""
        listed = {it: None for name in self.course for it in self.model.lessons[name].problems}
        return list(listed if self.course else self.model.problems)

    def kcs(self) -> frozenset[str]:
        """The KCs to master: those that the problems practise, or the lessons' goals among them."""
        practised = frozenset(self.model.practised(self.problems()))
        goals = (kc for name in self.course for kc in self.model.goals(name))
        return practised.intersection(goals) if self.course else practised

    def outcomes(
        self, rule: Rule, selector: Selector, learner: str | Kind = "independent"
    ) -> Iterator[Outcome]:
        """Teach each student until the tutor has nothing more for them, or the limit."""
        tracer, kind, kcs = Tracer(self.model, rule), kind_of(learner), self.kcs()
        patience = math.inf if learns(kind) else GUESSES_PER_KC * len(kcs)
        for number in range(1, self.students + 1):
            student = kind(self.truth or self.model, stable_hash(self.seed, number))
            if not isinstance(student, Learner):
                raise RuleError(f"{shown(kind)} is not a learner: it needs knows and attempt")
            desk = _Desk(self, tracer, selector, student, f"simulated-{number:04}")
            if self.placement:
                desk.take_test()
            yield desk.outcome(desk.practise(patience), kcs)

    def answers(
        self, rule: Rule, selector: Selector, learner: str | Kind = "independent"
    ) -> Iterator[tuple[str, Event]]:
        """The same run as (student, event) pairs."""
        for outcome in self.outcomes(rule, selector, learner):
            yield from ((outcome.student, answer) for answer in outcome.answers)


class _Desk:
    """One student with the tutor, and their made-up clock."""

    def __init__(
        self, room: Classroom, tracer: Tracer, selector: Selector, student: Learner, name: str
    ) -> None:
        self._room, self._tracer, self._student, self._name = room, tracer, student, name
        self._select = partial(
            tracer.select,
            student=name,
            lessons=room.course or None,
            selector=selector,
            repeats=room.repeats,
            review=room.review,
            seed=room.seed,
        )
        self._pace = random.Random(stable_hash(room.seed, name)).lognormvariate
        self._state, self._seconds = tracer.start(), 0.0
        self._answers, self._served, self._credited = list[Event](), list[str](), set[str]()
        self._wasted, self._stuck, self._finished = 0, False, False

    def take_test(self) -> None:
        while problem := self._select(self._state, placement=True, time=self._now).problem:
            self._work(problem, learn=False)
        credit = self._tracer.credit(self._state, time=self._now)
        self._state, _ = self._tracer.apply(self._state, credit)
        self._credited.update(credit.kcs)

    def practise(self, patience: float) -> Decision:
        """Work day after day, for at most `patience` answers, and give the tutor's last word."""
        room, today = self._room, 0
        while True:
            decision = self._select(self._state, time=self._now)
            self._stuck |= bool(decision.stuck)
            self._finished |= decision.status == "mastered"  # A later lapse does not undo it.
            term_over = self._seconds >= (room.days or math.inf) * DAY
            if term_over or len(self._served) == room.limit or len(self._answers) >= patience:
                return decision
            if decision.problem is not None:
                needed = room.model.practised([decision.problem])
                self._wasted += all(map(self._student.knows, needed))
                self._served.append(decision.problem)
                self._work(decision.problem, learn=True)
                today += 1
            elif decision.status != "stuck" and room.days is None:
                return decision
            if decision.problem is None or today == room.problems_per_day:
                self._wait(DAY - self._seconds % DAY)
                today = 0

    def outcome(self, last: Decision, kcs: frozenset[str]) -> Outcome:
        tracer, state, answers, served = self._tracer, self._state, self._answers, self._served
        if course := self._room.course:
            mastered = {kc for name in course for kc in tracer.mastered(state, lesson=name)} & kcs
            finished = all(tracer.goals.is_finished(state.earned, name) for name in course)
        else:
            mastered = set(tracer.mastered(state) & kcs)
            finished = mastered == kcs
        unknown = [kc for kc in sorted(mastered) if not self._student.knows(kc)]
        runs = itertools.groupby(answer.correct for answer in answers)
        figures = {
            "answers": len(answers),
            "problems": len(served),
            "steps": sum(answer.learn for answer in answers),
            "days": len({((it.time or 0) - _FIRST_MORNING) // DAY for it in answers}),
            "wasted": self._wasted,
            "repeats": len(served) - len(set(served)),
            "twice_running": sum(one == other for one, other in itertools.pairwise(served)),
            "most_of_one": max(Counter(served).values(), default=0),
            "errors_running": max((len([*run]) for right, run in runs if not right), default=0),
            "right": sum(answer.correct for answer in answers),
            "stuck": self._stuck,
            "credited": len(self._credited & kcs) / (len(kcs) or 1),
            "false_mastery": len(unknown) / (len(kcs) or 1),
        }
        cause = "limit" if last.status in ("selected", "stuck") else last.status
        return Outcome(self._name, answers, figures, None if finished or self._finished else cause)

    def _work(self, problem: str, *, learn: bool) -> None:
        """Answer each step. Wide steps take longer, and so do failed ones."""
        student, view = self._student, str(self._state.servings + 1)
        attempt = student.attempt if learn else getattr(student, "answer", student.attempt)
        for step, kcs in self._room.model.problems[problem].items():
            credit = attempt(problem, step, kcs)
            try:
                right, score = validation.outcome(None, credit + 0.0)
            except (InputError, TypeError):
                raise RuleError(
                    f"the learner {type(student).__name__} answered {shown(credit)}, "
                    "not True, False or a score from 0 to 1"
                ) from None
            usual = _SECONDS_PER_STEP + _SECONDS_PER_KC * len(kcs)
            self._wait(round(usual * (1 if right else _ERROR_SLOWDOWN) * self._pace(0, _SPREAD)))
            event = Event(problem, step, right, kcs, view, time=self._now, score=score, learn=learn)
            self._answers.append(event)
            self._state, _ = self._tracer.apply(self._state, event)

    @property
    def _now(self) -> float:
        return _FIRST_MORNING + self._seconds

    def _wait(self, seconds: float) -> None:
        self._seconds += seconds
        if hasattr(self._student, "wait"):
            self._student.wait(seconds / DAY)


def _check_count(count: int, what: str, most: int) -> None:
    if type(count) is not int or not 1 <= count <= most:
        raise InputError(f"the number of {what} must be from 1 to {most:,}, not {shown(count)}")
