"""Where the next problem comes from: a half-done serving, a test, a review, or the lessons."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import attrs

from ckt_engine import validation
from ckt_engine.errors import InputError, UnknownIdError, shown
from ckt_engine.mastery import REST_PROBLEMS, WRONG
from ckt_engine.model import IN_UNIT, Model
from ckt_engine.placement import Placement
from ckt_engine.selection import (
    Decision,
    Problem,
    Selector,
    Student,
    choose,
    resting_decision,
    sift,
)
from ckt_engine.standing import Reader
from ckt_engine.state import State

LessonStatus: TypeAlias = Literal["locked", "open", "finished"]

_MOST_TELLING = ("stuck", "exhausted", "declined", "blocked", "mastered")
"""When no lesson has anything to serve, the first of these is the cause of the others."""


class Request(NamedTuple):
    """The arguments of `select`, checked. The one lesson None stands for no lesson."""

    student: str
    candidates: tuple[str, ...] | None
    lessons: Sequence[str | None]
    selector: Selector
    repeats: bool | None
    resume: bool
    review: bool
    persist: bool
    now: float | None
    seed: int
    questions: int | None = None  # The limit of a placement test, and None for practice.


def lesson_names(
    model: Model, lesson: str | None, lessons: Iterable[str] | None
) -> Sequence[str | None]:
    names: tuple[str, ...]
    if lessons is None:
        names = () if lesson is None else (lesson,)
    elif lesson is not None:
        raise InputError("give either lesson or lessons, and not both")
    elif not (names := validation.identifiers(_keys(lessons), "lessons")):
        raise InputError("lessons is empty: name some of the model's lessons, or leave it out")
    for name in names:
        model.lesson(name)
    return names or [None]


class Sequencer:
    def __init__(self, model: Model, reader: Reader) -> None:
        self._model, self._reader = model, reader
        self._problems = {name: Problem.of(name, steps) for name, steps in model.problems.items()}

    @cached_property
    def placement(self) -> Placement:
        named = self._reader.problems_of
        return Placement(
            self._model, {kc: [self._problems[it] for it in named[kc]] for kc in named}
        )

    def decide(self, state: State, request: Request, occasion: str) -> Decision:
        student = self._reader.student(state, request.student, request.now, request.persist)
        if request.resume and (resumed := self._unfinished(state, student, request)):
            return resumed
        if request.questions is None:
            decision = self._practice(state, student, request)
        else:
            among, seed = None, (request.seed, request.student)
            if request.candidates is not None or None not in request.lessons:
                among = {
                    it.id for name in request.lessons for it in self._candidates(request, name)
                }
            decision = self.placement.question(state, among, request.questions, seed)
        if decision.problem is None:
            return decision
        view = state.recent.next_view(decision.problem, occasion)
        return attrs.evolve(
            decision, view=view, steps=tuple(self._model.problems[decision.problem])
        )

    def _practice(self, state: State, student: Student, request: Request) -> Decision:
        if request.review:
            student = attrs.evolve(student, due=self._reader.due(state, request.now))
        # A review that goes badly takes turns with the lesson, so that it holds nobody up.
        last = self._problems.get(state.lately[-1]) if state.lately else None
        review_waits = last is not None and _just_failed(state, last.id, last.kcs & {*student.due})
        decision = None if review_waits else self._review(state, student, request)
        decision = decision or self._first_lesson(state, student, request)
        if review_waits and decision.problem is None:
            decision = self._review(state, student, request) or decision
        # With over ten stuck KCs, some rest is always over, and they would take turns for ever.
        failed = {state.rests[kc].serving for kc in student.resting}
        if len(failed) >= REST_PROBLEMS and decision.problem and decision.kcs & decision.stuck:
            stop = resting_decision(decision.stuck)
            return attrs.evolve(stop, stuck=decision.stuck, lesson=decision.lesson)
        return decision

    def lessons(self, state: State) -> dict[str, LessonStatus]:
        statuses: dict[str, LessonStatus] = {}
        goals, anywhere = self._reader.goals, self._reader.student(state, "", None, persist=True)
        for name, lesson in self._model.lessons.items():
            if goals.is_finished(state.earned, name):
                statuses[name] = "finished"
            elif self._out_of_reach(state, name):
                statuses[name] = "locked"
            else:
                student = self._reader.in_lesson(state, anywhere, name)
                problems = map(self._problems.__getitem__, lesson.problems)
                left = sift(problems, student, goals.taught[name] - student.mastered, repeats=True)
                statuses[name] = "open" if left.eligible else "locked"
        return statuses

    def _out_of_reach(self, state: State, lesson: str) -> bool:
        """A quick way past most locked lessons: each goal has a prerequisite that was never met."""

        def never_met(kc: str) -> bool:
            return kc not in state.earned.mastered and kc not in state.earned.slipped

        needs, goals = self._model.prerequisites, self._reader.goals.taught[lesson]
        return all(never_met(kc) and any(map(never_met, needs.get(kc, ()))) for kc in goals)

    def _first_lesson(self, state: State, student: Student, request: Request) -> Decision:
        """A problem from the first lesson that has one to serve, or else why none has."""
        refusals, far = [], []
        for lesson in request.lessons:
            if lesson and lesson in state.earned.finished:
                done = frozenset(self._reader.goals.taught[lesson])
                refusals.append(Decision(None, "mastered", "the lesson is finished", done))
            elif lesson and request.candidates is None and self._out_of_reach(state, lesson):
                far.append(lesson)
            elif (decision := self._in_lesson(state, student, request, lesson)).problem:
                return decision
            else:
                refusals.append(decision)
        if all(refusal.status in ("blocked", "mastered") for refusal in refusals):
            refusals += [self._in_lesson(state, student, request, lesson) for lesson in far]
        cause = min(refusals, key=lambda refusal: _MOST_TELLING.index(refusal.status))
        if len(refusals) == 1:
            return cause
        alike = [refusal.kcs for refusal in refusals if refusal.status == cause.status]
        return attrs.evolve(
            cause,
            reason="every lesson is finished" if cause.status == "mastered" else cause.reason,
            kcs=frozenset().union(*alike),
            stuck=frozenset().union(*(refusal.stuck for refusal in refusals)),
        )

    def _in_lesson(
        self, state: State, student: Student, request: Request, lesson: str | None
    ) -> Decision:
        student, repeats = self._reader.in_lesson(state, student, lesson), request.repeats
        aims, goals = self._reader.thresholds(state, lesson).keys(), None
        if lesson is not None:
            found = self._model.lessons[lesson]
            goals = found.thresholds.keys() or None
            repeats = found.repeats if repeats is None else repeats
        problems = self._candidates(request, lesson)
        decision = choose(
            request.selector,
            student,
            problems,
            goals=goals,
            repeats=bool(repeats),
            seed=request.seed,
        )
        stuck = student.stuck.intersection(aims)
        if decision.status == "mastered":
            return attrs.evolve(decision, kcs=decision.kcs.intersection(aims), stuck=stuck)
        if (resting := student.resting & stuck) and _just_failed(
            state, decision.problem, decision.kcs
        ):
            decision = resting_decision(resting)  # All else rests, and asking again is no help.
        return attrs.evolve(decision, stuck=stuck, lesson=lesson)

    def _review(self, state: State, student: Student, request: Request) -> Decision | None:
        """A problem for the most overdue KC that has one: a new one, else a repeat if allowed.

        Problems that need nothing unmastered besides come first.
        """
        if not student.due:
            return None
        due, earned = student.due, state.earned
        seen = self._reader.in_lesson(state, student, request.lessons[0])
        among = request.candidates and {problem.id for problem in self._candidates(request, None)}
        for kc in sorted(due.keys() - student.resting, key=lambda kc: (-due[kc], kc)):
            names = self._reader.problems_of.get(kc, ())
            problems = [self._problems[name] for name in names if not among or name in among]
            gentle = [each for each in problems if not each.kcs.difference(earned.mastered, [kc])]
            rusty = attrs.evolve(seen, mastered=seen.mastered - {kc})
            for again in (False,) if request.repeats is False else (False, True):
                decision = choose(
                    request.selector,
                    rusty,
                    gentle or problems,
                    goals={kc},
                    repeats=again,
                    seed=request.seed,
                )
                if decision.problem is not None:
                    reason = f"{kc} is due for review: {decision.reason}"
                    lesson = self._lesson_with(decision.problem, request)
                    return attrs.evolve(decision, reason=reason, stuck=seen.stuck, lesson=lesson)
        return None

    def _unfinished(self, state: State, student: Student, request: Request) -> Decision | None:
        """The latest serving, if it is of a candidate and some of its steps have no answer."""
        recent = state.recent
        name = state.lately[-1] if state.lately else recent.problem
        if name not in self._problems or not f"{IN_UNIT}{recent.problem}".endswith(IN_UNIT + name):
            return None
        problem, lesson = self._problems[name], self._lesson_with(name, request)
        if request.candidates is not None:
            offered = name in request.candidates
        else:
            offered = request.review or None in request.lessons or lesson in request.lessons
        left = [step for step in problem.steps if not recent.has_answered(step)]
        if request.questions is not None:  # A test resumes only its own questions.
            offered = any(serving == recent.number for serving, _, _ in state.placement or ())
        if not offered or not left:
            return None
        student = self._reader.in_lesson(state, student, lesson)
        kcs = frozenset(kc for step in left for kc in problem.steps[step]) - student.mastered
        reason = f"it was left half done, with {len(left)} of its {len(problem.steps)} steps to go"
        stuck = student.stuck.intersection(self._reader.thresholds(state, lesson))
        return Decision(name, "selected", reason, kcs, recent.view, tuple(left), stuck, lesson)

    def _lesson_with(self, problem: str, request: Request) -> str | None:
        """The first lesson that lists a problem, of those asked for if any does."""
        lessons = self._model.lessons
        names = [] if None in request.lessons else [*request.lessons, *lessons]
        return next((name for name in names if name and problem in lessons[name].problems), None)

    def _candidates(self, request: Request, lesson: str | None) -> list[Problem]:
        names = request.candidates
        if names is None and lesson is not None:
            names = self._model.lessons[lesson].problems
        if names is None:
            problems = list(self._problems.values())
        else:
            problems = [self._problems[name] for name in names]
        if not problems:
            where = "in the model" if names is None else "as candidates, or in the lesson"
            raise InputError(f"there is no problem to select from: list some {where}")
        return problems


def candidate_names(model: Model, candidates: Iterable[str] | None) -> tuple[str, ...] | None:
    names = None if candidates is None else validation.identifiers(candidates, "candidates")
    for name in names or ():
        if name not in model.problems:
            raise UnknownIdError(
                f"unknown problem {shown(name)} among the candidates: add it to the model"
            )
    return names


def _keys(lessons: Iterable[str]) -> Iterable[str]:
    """`model.lessons` is a mapping, which stands for its names."""
    return lessons.keys() if isinstance(lessons, Mapping) else lessons


def _just_failed(state: State, problem: str | None, kcs: Iterable[str]) -> bool:
    """Whether this problem was the last served, and one of these KCs last met an error."""
    records = (state.beliefs[kc].record for kc in kcs if kc in state.beliefs)
    return state.lately[-1:] == (problem,) and any(record.endswith(WRONG) for record in records)
