"""Whether a model's problems can teach what it sets out to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set

import attrs

from ckt_engine.model import Model
from ckt_engine.rules import Rule
from ckt_engine.selection import needed_first
from ckt_engine.tracer import Tracer


@attrs.frozen
class Coverage:
    """The gaps in a model.

    Attributes:
        unpractised: The KCs that no problem practises. Selection passes over them.
        lesson_gaps: For each lesson that has any, its KCs that none of its problems practises.
        blocked: The KCs whose problems all wait for ever, each with the prerequisites in the way.
        lesson_blocked: For each lesson, its other KCs that wait for ever within that lesson.
        too_few_steps: The KCs that a right answer to each of their steps, once, does not master.
        mastered_at_start: The KCs whose prior is at the threshold, so that they are not taught.
        never_apart: The groups of KCs that have the same steps, so that no answer tells them apart.
    """

    unpractised: list[str]
    lesson_gaps: Mapping[str, list[str]]
    blocked: Mapping[str, list[str]]
    lesson_blocked: Mapping[str, list[str]]
    too_few_steps: list[str]
    mastered_at_start: list[str]
    never_apart: list[list[str]]

    @property
    def teachable(self) -> bool:
        return not (self.unpractised or self.lesson_gaps or self.blocked or self.lesson_blocked)


def coverage(model: Model, rule: Rule | None = None) -> Coverage:
    practised = _practised(model, model.problems)
    thresholds = {kc: model.lowest_threshold(kc) for kc in practised.union(model.kcs)}
    tracer = Tracer(model, rule)
    state = tracer.start()
    at_start = tracer.mastered(state, thresholds)
    for problem, steps in model.problems.items():
        for step in steps:
            state, _ = tracer.step(state, problem, step, True)

    reached = _within_reach(model, model.problems, at_start)
    gaps, held_up, earlier = {}, {}, set(at_start)
    for name, lesson in model.lessons.items():
        goals, taught = model.goals(name).keys(), _practised(model, lesson.problems)
        gaps[name] = sorted(goals - taught)
        # What is not this lesson's own to teach may have been mastered in another.
        brought = earlier | (reached - (goals & taught))
        held_up[name] = sorted(
            (goals & taught & reached) - _within_reach(model, lesson.problems, brought)
        )
        earlier |= (goals & taught & reached).difference(held_up[name])
    return Coverage(
        unpractised=sorted(model.kcs.keys() - practised),
        lesson_gaps={name: kcs for name, kcs in gaps.items() if kcs},
        blocked=_in_the_way(model, reached),
        lesson_blocked={name: kcs for name, kcs in held_up.items() if kcs},
        too_few_steps=sorted(practised - tracer.mastered(state, thresholds)),
        mastered_at_start=sorted(at_start),
        never_apart=_never_apart(model),
    )


def _practised(model: Model, problems: Iterable[str]) -> set[str]:
    return {kc for name in problems for kcs in model.problems[name].values() for kc in kcs}


def _within_reach(model: Model, problems: Iterable[str], mastered: Set[str]) -> set[str]:
    """The KCs of a student who masters every problem that prerequisites let them be served."""
    reached, closed = set(mastered), [_practised(model, [name]) for name in problems]
    while True:
        waiting = needed_first(model.prerequisites, reached, reached).keys()
        opened = [kcs for kcs in closed if waiting.isdisjoint(kcs)]
        if not opened:
            return reached
        reached.update(*opened)
        closed = [kcs for kcs in closed if not waiting.isdisjoint(kcs)]


def _in_the_way(model: Model, reached: Set[str]) -> dict[str, list[str]]:
    waiting = needed_first(model.prerequisites, reached, reached)
    lacking = defaultdict[str, set[str]](set)
    for problem in model.problems:
        kcs = _practised(model, [problem]) - reached
        needed = {first for kc in kcs for first in waiting.get(kc, ())}
        for kc in kcs:
            lacking[kc] |= needed
    return {kc: sorted(lacking[kc]) for kc in sorted(lacking)}


def _never_apart(model: Model) -> list[list[str]]:
    steps = defaultdict(list)
    for number, kcs in enumerate(kcs for each in model.problems.values() for kcs in each.values()):
        for kc in kcs:
            steps[kc].append(number)
    groups = defaultdict(list)
    for kc in sorted(steps):
        groups[tuple(steps[kc])].append(kc)
    return [kcs for kcs in groups.values() if len(kcs) > 1]
