"""A model after some of its KCs were split or merged."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import attrs

from ckt_engine.model import Lesson, Model

Problems: TypeAlias = Mapping[str, Mapping[str, tuple[str, ...]]]
Renamed: TypeAlias = Mapping[str, tuple[str, ...]]


def heirs(kcs: Iterable[str], renamed: Renamed) -> tuple[str, ...]:
    """These KCs, with those that took an old one's place standing where it stood."""
    return tuple(dict.fromkeys(new for kc in kcs for new in renamed.get(kc, [kc])))


def composed(earlier: Renamed, later: Renamed) -> dict[str, tuple[str, ...]]:
    both = {kc: heirs(earlier.get(kc, [kc]), later) for kc in (*earlier, *later)}
    return {kc: new for kc, new in both.items() if new != (kc,)}


def succeeded(model: Model, problems: Problems, renamed: Renamed) -> Model:
    """The model with these problems. New KCs inherit parameters, lessons and prerequisites."""
    problems = {
        problem: {step: heirs(kcs, renamed) for step, kcs in steps.items()}
        for problem, steps in problems.items()
    }
    inherited = {
        new: model.kcs[kc] for kc in reversed(list(model.kcs)) for new in heirs([kc], renamed)
    }
    prerequisites: dict[str, tuple[str, ...]] = {}
    for kc, earlier in model.prerequisites.items():
        for new in heirs([kc], renamed):
            needed = heirs([*prerequisites.get(new, ()), *earlier], renamed)
            prerequisites[new] = tuple(other for other in needed if other != new)
    return model.evolve(
        kcs={kc: model.kcs.get(kc, inherited[kc]) for kc in heirs(model.kcs, renamed)},
        problems=problems,
        lessons={name: _lesson(each, problems, renamed) for name, each in model.lessons.items()},
        prerequisites={kc: earlier for kc, earlier in prerequisites.items() if earlier},
        renamed=composed(model.renamed, renamed),
        calibration=None,
    )


def _lesson(lesson: Lesson, problems: Problems, renamed: Renamed) -> Lesson:
    """A side that the lesson does not practise is not its goal: it could never be finished."""
    practised = {kc for name in lesson.problems for kcs in problems[name].values() for kc in kcs}
    thresholds: dict[str, float] = {}
    for kc, threshold in lesson.thresholds.items():
        successors = heirs([kc], renamed)
        for new in [each for each in successors if each in practised] or successors:
            thresholds[new] = max(threshold, thresholds.get(new, 0))
    return attrs.evolve(lesson, thresholds=thresholds)
