"""A model's problems, and what comes before an ordinary choice among them: resuming and review."""

from collections.abc import Iterable, Sequence

import attrs

from ckt_engine import validation
from ckt_engine.errors import InputError, UnknownIdError, shown
from ckt_engine.model import IN_UNIT, Model
from ckt_engine.selection import Decision, Problem, Selector, Student, check_selector, choose
from ckt_engine.servings import Recent


class Catalogue:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._problems = {name: Problem.of(name, steps) for name, steps in model.problems.items()}

    def decide(
        self,
        selector: Selector,
        student: Student,
        recent: Recent,
        candidates: Iterable[str] | None,
        *,
        lesson: str | None,
        repeats: bool | None,
        resume: bool,
        seed: int,
    ) -> Decision:
        check_selector(selector)
        goals = None
        if lesson is not None:
            found = self._model.lesson(lesson)
            goals = found.thresholds.keys() or None
            candidates = found.problems if candidates is None else candidates
            repeats = (found.repeats or None) if repeats is None else repeats
        problems = self._named(candidates)
        aims = student.known.keys() if lesson is None else self._model.goals(lesson).keys()
        stuck = student.stuck.intersection(aims)
        if resume and (resumed := _unfinished(student, recent, problems)):
            return attrs.evolve(resumed, stuck=stuck)
        decision = _review(selector, student, problems, repeats, seed) or choose(
            selector, student, problems, goals=goals, repeats=bool(repeats), seed=seed
        )
        if decision.problem is None:
            kcs = decision.kcs.intersection(aims) if decision.status == "mastered" else decision.kcs
            return attrs.evolve(decision, kcs=kcs, stuck=stuck)
        view, steps = recent.next_view(decision.problem), self._problems[decision.problem].steps
        return attrs.evolve(decision, view=view, steps=tuple(steps), stuck=stuck)

    def _named(self, names: Iterable[str] | None) -> list[Problem]:
        if names is None:
            problems = list(self._problems.values())
        else:
            try:
                problems = [self._problems[n] for n in validation.identifiers(names, "candidates")]
            except KeyError as error:
                raise UnknownIdError(
                    f"unknown problem {shown(error.args[0])} among the candidates: "
                    "add it to the model"
                ) from None
        if not problems:
            where = "in the model" if names is None else "as candidates, or in the lesson"
            raise InputError(f"there is no problem to select from: list some {where}")
        return problems


def _unfinished(student: Student, recent: Recent, problems: Sequence[Problem]) -> Decision | None:
    """The latest serving, if it is of a candidate and some of its steps have no answer."""
    by_id = {problem.id: problem for problem in problems}
    in_a_unit = (by_id[bare] for bare in by_id if recent.problem.endswith(IN_UNIT + bare))
    problem = by_id.get(recent.problem) or next(in_a_unit, None)
    left = [step for step in problem.steps if not recent.has_answered(step)] if problem else []
    if not problem or not left:
        return None
    kcs = frozenset(kc for step in left for kc in problem.steps[step]) - student.mastered
    reason = f"it was left half done, with {len(left)} of its {len(problem.steps)} steps to go"
    return Decision(problem.id, "selected", reason, kcs, view=recent.view, steps=tuple(left))


def _review(
    selector: Selector,
    student: Student,
    problems: Sequence[Problem],
    repeats: bool | None,
    seed: int,
) -> Decision | None:
    """A problem for the most overdue KC that has one: a new one, else a repeat unless forbidden."""
    for kc in sorted(student.due, key=lambda kc: (-student.due[kc], kc)):
        rusty = attrs.evolve(student, mastered=student.mastered - {kc})
        for again in (False,) if repeats is False else (False, True):
            decision = choose(selector, rusty, problems, goals={kc}, repeats=again, seed=seed)
            if decision.problem is not None:
                return attrs.evolve(decision, reason=f"{kc} is due for review: {decision.reason}")
    return None
