"""Whether a model's problems can teach what it sets out to."""

from collections.abc import Iterable, Mapping

import attrs

from ckt_engine.model import Model
from ckt_engine.rules import Rule
from ckt_engine.tracer import Tracer


@attrs.frozen
class Coverage:
    """The gaps in a model. Selection passes over the first two, and reports `mastered`.

    Attributes:
        unpractised: The KCs that no problem practises.
        lesson_gaps: For each lesson that has any, its KCs that none of its problems practises.
        too_few_steps: The KCs that a right answer to each of their steps, once, does not master.
        mastered_at_start: The KCs whose prior is at the threshold, so that they are not taught.
    """

    unpractised: list[str]
    lesson_gaps: Mapping[str, list[str]]
    too_few_steps: list[str]
    mastered_at_start: list[str]


def coverage(model: Model, rule: Rule | None = None) -> Coverage:
    gaps = {
        name: sorted(lesson.thresholds.keys() - _practised(model, lesson.problems))
        for name, lesson in model.lessons.items()
    }
    # A KC is held to the lowest threshold that any lesson asks of it, else to the model's.
    thresholds: dict[str, float] = {}
    for lesson in model.lessons.values():
        thresholds |= {kc: min(at, thresholds.get(kc, at)) for kc, at in lesson.thresholds.items()}
    tracer = Tracer(model, rule)
    at_start = tracer.mastered(tracer.start(), thresholds)
    state, practised = tracer.start(), _practised(model, model.problems)
    for problem, steps in model.problems.items():
        for step in steps:
            state, _ = tracer.step(state, problem, step, True)
    return Coverage(
        unpractised=sorted(model.kcs.keys() - practised),
        lesson_gaps={name: kcs for name, kcs in gaps.items() if kcs},
        too_few_steps=sorted(practised - tracer.mastered(state, thresholds)),
        mastered_at_start=sorted(at_start),
    )


def _practised(model: Model, problems: Iterable[str]) -> set[str]:
    return {kc for name in problems for kcs in model.problems[name].values() for kc in kcs}
