"""Whether a model's problems can teach what it sets out to, even to a student who never errs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

import attrs

from ckt_engine.errors import listed, shown
from ckt_engine.model import Lesson, Model
from ckt_engine.rules import Rule
from ckt_engine.tracer import Tracer

_HOPELESS = 100  # Right answers. Only a textbook model can withstand more than eight in a row.
_CAUSES = {
    "unpractised": "none of its problems practises {}",
    "exhausted": "it has too few problems for {}, and repeats are off",
    "blocked": "prerequisites that are out of reach hold up {}",
    "hopeless": "right answers do not lift {} to the threshold",
}


@attrs.frozen
class Obstacle:
    """The KCs that one cause keeps from mastery in a lesson. None stands for the whole model."""

    lesson: str | None
    cause: str
    kcs: list[str]

    def __str__(self) -> str:
        place = "the course" if self.lesson is None else f"the lesson {shown(self.lesson)}"
        return f"{place}: {_CAUSES[self.cause].format(listed(self.kcs))}"


def unfinishable(model: Model, rule: Rule | None = None) -> list[Obstacle]:
    """What stops a student who answers everything right, and takes the lessons in order.

    A model without lessons is taken as one, with repeats.
    """
    student, whole = _Flawless(model, rule), Lesson(tuple(model.problems), {}, repeats=True)
    lessons: dict[str | None, Lesson] = dict(model.lessons.items()) or {None: whole}
    left, obstacles = student.finish(lessons), defaultdict(list)
    for name, lesson in lessons.items():
        gaps = lesson.thresholds.keys() - model.practised(lesson.problems)
        for kc, cause in sorted((dict.fromkeys(gaps, "unpractised") | left[name]).items()):
            obstacles[name, cause].append(kc)
    return [Obstacle(*key, kcs) for key, kcs in obstacles.items()]


def summary(obstacles: Sequence[Obstacle]) -> str:
    """The first of some obstacles, in a sentence."""
    more = f" (`ckt model check` lists {len(obstacles) - 1:,} more)" if obstacles[1:] else ""
    return f"a student who answers everything right could not finish {obstacles[0]}{more}"


@attrs.frozen
class Coverage:
    """The gaps in a model.

    Attributes:
        unfinishable: What would keep even a student who never errs from finishing.
        unpractised: The KCs that no problem practises. Selection passes over them.
        lesson_gaps, lesson_blocked: The `unpractised` and the `blocked` obstacles, by lesson.
        blocked: The KCs whose problems all wait for ever, each with the prerequisites in the way.
        too_few_steps: The KCs that a right answer to each of their steps, once, does not master.
        mastered_at_start: The KCs whose prior is at the threshold, so that they are not taught.
        never_apart: The groups of KCs that have the same steps, so that no answer tells them apart.
    """

    unfinishable: list[Obstacle]
    unpractised: list[str]
    lesson_gaps: Mapping[str, list[str]]
    blocked: Mapping[str, list[str]]
    lesson_blocked: Mapping[str, list[str]]
    too_few_steps: list[str]
    mastered_at_start: list[str]
    never_apart: list[list[str]]

    @property
    def teachable(self) -> bool:
        return not (self.unfinishable or self.unpractised or self.blocked)


def coverage(model: Model, rule: Rule | None = None) -> Coverage:
    obstacles, everything = unfinishable(model, rule), tuple(model.problems)
    patient, hasty = _Flawless(model, rule), _Flawless(model.evolve(prerequisites={}), rule)
    at_start = sorted(patient.state.earned.mastered)
    held_up = patient.finish({None: Lesson(everything, {}, repeats=True)})[None]
    short = hasty.finish({None: Lesson(everything, {})})[None]
    blocked = {kc: set[str]() for kc in sorted(held_up) if held_up[kc] == "blocked"}
    for problem in everything if blocked else ():
        for kc in blocked.keys() & model.practised([problem]):
            blocked[kc] |= patient.lacking(problem, None)

    def by_lesson(cause: str) -> dict[str, list[str]]:
        return {it.lesson: it.kcs for it in obstacles if it.lesson and it.cause == cause}

    return Coverage(
        unfinishable=obstacles,
        unpractised=sorted(model.kcs.keys() - model.practised(everything)),
        lesson_gaps=by_lesson("unpractised"),
        blocked={kc: sorted(needed) for kc, needed in blocked.items()},
        lesson_blocked=by_lesson("blocked"),
        too_few_steps=sorted(short.keys() - hasty.state.earned.mastered),
        mastered_at_start=at_start,
        never_apart=_never_apart(model),
    )


class _Flawless:
    """A student who never errs. They go KC by KC, since `select` scores every problem each time."""

    def __init__(self, model: Model, rule: Rule | None) -> None:
        self._model, self._tracer = model, Tracer(model, rule)
        self.state = self._tracer.start()
        order = TopologicalSorter(model.prerequisites).static_order()
        self._rank = {kc: at for at, kc in enumerate(order)}

    def finish(self, lessons: Mapping[str | None, Lesson]) -> dict[str | None, dict[str, str]]:
        """Do all that can be done. Gives each lesson's KCs that are left, each with the cause."""
        while True:
            before = self.state
            left = {name: self._work(name, lesson) for name, lesson in lessons.items()}
            if self.state is before:
                return left
            lessons = dict(reversed([*lessons.items()]))  # A later one may have opened an earlier.

    def lacking(self, problem: str, lesson: str | None) -> set[str]:
        """The prerequisites that a problem waits for. Those of other lessons count from there."""
        model, anywhere = self._model, self.state.earned.mastered
        own = anywhere if lesson is None else self._tracer.goals.by_lesson[lesson]

        def met(kc: str) -> bool:
            return self._mastered(kc, lesson) if kc in own else kc in anywhere

        waiting = (kc for kc in model.practised([problem]) if not met(kc))
        return {it for kc in waiting for it in model.prerequisites.get(kc, ()) if not met(it)}

    def _work(self, name: str | None, lesson: Lesson) -> dict[str, str]:
        problems = defaultdict(list)
        for problem in lesson.problems:
            for kc in self._model.practised([problem]):
                problems[kc].append(problem)
        goals = (kc for kc in problems if kc in (lesson.thresholds or problems))
        left = {}
        for kc in sorted(goals, key=lambda kc: self._rank.get(kc, 0)):
            while not self._mastered(kc, name) and kc not in left:
                served = self.state.served
                unused = [it for it in problems[kc] if lesson.repeats or it not in served]
                ready = [it for it in unused if not self.lacking(it, name)]
                if not ready:
                    left[kc] = "blocked" if unused else "exhausted"
                elif sum(served.get(it, 0) for it in ready) >= _HOPELESS:
                    left[kc] = "hopeless"
                else:
                    problem = min(ready, key=lambda it: served.get(it, 0))
                    for step in self._model.problems[problem]:
                        self.state, _ = self._tracer.step(self.state, problem, step, True)
        return left

    def _mastered(self, kc: str, lesson: str | None) -> bool:
        return self._tracer.goals.place(kc, lesson) in self.state.earned.mastered.get(kc, ())


def _never_apart(model: Model) -> list[list[str]]:
    steps, groups = defaultdict(list), defaultdict(list)
    for number, kcs in enumerate(kcs for each in model.problems.values() for kcs in each.values()):
        for kc in kcs:
            steps[kc].append(number)
    for kc in sorted(steps):
        groups[tuple(steps[kc])].append(kc)
    return [kcs for kcs in groups.values() if len(kcs) > 1]
