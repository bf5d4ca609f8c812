"""The measures of one run: a class of one kind of learner, under one selector and rule."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import attrs

from ckt_engine.simulate.classroom import Outcome
from ckt_engine.simulate.estimates import Estimate, means_of, share_of

TOLERATED = 0.05
"""A run is marked if more of its students end unfinished, or more of their KCs falsely mastered."""

MEASURES = (
    *("problems", "problems_saved", "steps", "wasted"),
    *("success", "false_mastery", "unfinished"),
)


@attrs.define
class Tally:
    """Each student's figures, without their answers, which would fill memory in a large class."""

    problems: list[int] = attrs.Factory(list)
    steps: list[int] = attrs.Factory(list)
    right: list[int] = attrs.Factory(list)
    wasted: list[int] = attrs.Factory(list)
    false_mastery: list[float] = attrs.Factory(list)
    stops: Counter[str] = attrs.Factory(Counter)

    def add(self, outcome: Outcome) -> None:
        self.problems.append(outcome.problems)
        self.steps.append(len(outcome.answers))
        self.right.append(sum(answer.correct for answer in outcome.answers))
        self.wasted.append(outcome.wasted)
        self.false_mastery.append(outcome.false_mastery)
        if outcome.stopped_by is not None:
            self.stops[outcome.stopped_by] += 1


@attrs.frozen
class Run:
    """The means per student under one learner, selector and rule.

    Attributes:
        problems: Problems served.
        problems_saved: How many fewer problems the same students were served than under the first
            rule, with the same learner and selector. None for the first rule itself.
        steps: The steps of the problems served.
        wasted: The problems that needed only KCs which the student truly knew.
        success: The share of all steps that were answered rightly. None if there were none.
        false_mastery: The share of all KCs that ended mastered but unknown.
        unfinished: The share of students who never reached mastery.
        stopped_by: What stopped most of those, as in `Outcome`. None if all finished.
    """

    learner: str
    selector: str
    rule: str
    problems: Estimate
    problems_saved: Estimate | None
    steps: Estimate
    wasted: Estimate
    success: Estimate | None
    false_mastery: Estimate
    unfinished: Estimate
    stopped_by: str | None

    @classmethod
    def of(cls, tally: Tally, first: Tally, *, learner: str, selector: str, rule: str) -> Self:
        """Sum a run up. `first` is the same students' run under the first rule."""
        students = len(tally.problems)
        problems, saved, steps, wasted, false_mastery = means_of(
            tally.problems,
            savings(first.problems, tally.problems),
            tally.steps,
            tally.wasted,
            tally.false_mastery,
        )
        return cls(
            learner=learner,
            selector=selector,
            rule=rule,
            problems=problems,
            problems_saved=None if first is tally else saved,
            steps=steps,
            wasted=wasted,
            success=means_of(tally.right, per=tally.steps)[0] if steps.mean else None,
            false_mastery=_allowing_for_few(false_mastery, students),
            unfinished=share_of(tally.stops.total(), students),
            stopped_by=max(tally.stops, key=tally.stops.__getitem__, default=None),
        )

    @property
    def warnings(self) -> list[str]:
        """Which of `false_mastery` and `unfinished` are above what is tolerated."""
        risks = {"false_mastery": self.false_mastery, "unfinished": self.unfinished}
        return [name for name, share in risks.items() if share.mean > TOLERATED]

    def to_dict(self) -> dict[str, Any]:
        """Each measure as its mean, with its two ends under `intervals`."""
        fields = attrs.asdict(self, recurse=False)
        measures = {name: fields[name] for name in MEASURES if fields[name] is not None}
        means = {name: value.mean for name, value in measures.items()}
        intervals = {name: [value.low, value.high] for name, value in measures.items()}
        return {**fields, **means, "warnings": self.warnings, "intervals": intervals}


def _allowing_for_few(share: Estimate, students: int) -> Estimate:
    """A few cases have little spread to go by, yet they cannot rule out more than none would."""
    none = share_of(0, students)
    if not share.mean:
        return none
    return share._replace(high=share.high and max(share.high, none.high or 0))


def savings(before: Iterable[float], now: Iterable[float]) -> Sequence[float]:
    """Student by student, since a paired difference is far sharper than two separate means."""
    return [old - new for old, new in zip(before, now, strict=True)]
