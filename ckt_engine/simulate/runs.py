"""The measures of one run: a class of one kind of learner, under one selector and rule."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from ckt_engine.numeric.intervals import bootstrap, wilson
from ckt_engine.simulate.classroom import Outcome

TOLERATED, TOLERATED_LUCK = 0.05, 0.2
"""The most false mastery, or students unfinished; and the most false mastery for a guesser."""


class Estimate(NamedTuple):
    """A mean and its 95% interval. One student gives no interval: both ends are then None."""

    mean: float
    low: float | None
    high: float | None


def means_of(*measures: ArrayLike, per: ArrayLike = 1) -> list[Estimate]:
    """Each measure has a value for every student. Its mean is per student, or per unit of `per`."""
    values, units = np.broadcast_arrays(np.array(measures, float), np.array(per, float))
    ends = bootstrap(lambda drawn: values @ drawn / (units @ drawn), values.shape[1])
    means = (values.sum(axis=1) / units.sum(axis=1)).tolist()
    return [Estimate(mean, *(it or (None, None))) for mean, it in zip(means, ends, strict=True)]


def share_of(hits: int, count: int) -> Estimate:
    return Estimate(hits / count, *wilson(hits, count))


@attrs.frozen(kw_only=True)
class Run:
    """The means per student under one learner, selector and rule.

    Attributes:
        learns: False for a guesser, who is not meant to finish.
        answers: All that a student gave, those of a placement test included.
        problems, steps: The problems that they practised, and the steps of those.
        answers_saved, problems_saved: How many fewer the same students needed than under the first
            rule, with the same learner and selector. None for the first rule itself.
        days: The days on which they answered anything.
        wasted: The problems that needed only KCs which the student truly knew.
        repeats, twice_running: The problems that they had practised before; and just before.
        most_of_one: The most times that they were served any one problem.
        errors_running: Their longest run of errors.
        success: The share of all answers that were right. None if there were none.
        credited: The share of all KCs that a placement test credited.
        false_mastery: The share of all KCs that ended mastered but unknown.
        stuck, unfinished: The shares of students who were ever stuck, and who never finished.
        stopped_by: What stopped most of the latter, as in `Outcome`. None if all finished.
    """

    learner: str
    selector: str
    rule: str
    learns: bool
    answers: Estimate
    answers_saved: Estimate | None = None
    problems: Estimate
    problems_saved: Estimate | None = None
    steps: Estimate
    days: Estimate
    wasted: Estimate
    repeats: Estimate
    twice_running: Estimate
    most_of_one: Estimate
    errors_running: Estimate
    success: Estimate | None = None
    credited: Estimate
    false_mastery: Estimate
    stuck: Estimate
    unfinished: Estimate
    stopped_by: str | None

    @classmethod
    def of(cls, taught: Sequence[Outcome], first: Sequence[Outcome], **names: Any) -> Self:
        """Sum a run up. `first` is the same students' run under the first rule."""
        each = {name: np.array([it.figures[name] for it in taught]) for name in taught[0].figures}
        right, stuck, answers = each.pop("right"), int(each.pop("stuck").sum()), each["answers"]
        # Student by student, since a paired difference is far sharper than two separate means.
        for name in () if first is taught else ("answers", "problems"):
            each[f"{name}_saved"] = [it.figures[name] for it in first] - each[name]
        each |= {"success": right} if answers.any() else {}
        per = [answers if name == "success" else np.ones(len(taught)) for name in each]
        means: dict[str, Any] = dict(zip(each, means_of(*each.values(), per=per), strict=True))
        means["false_mastery"] = _allowing_for_few(means["false_mastery"], len(taught))
        stops = Counter(it.stopped_by for it in taught if it.stopped_by)
        return cls(
            **names | means,
            stuck=share_of(stuck, len(taught)),
            unfinished=share_of(stops.total(), len(taught)),
            stopped_by=max(stops, key=stops.__getitem__, default=None),
        )

    @property
    def risks(self) -> dict[str, tuple[Estimate, float]]:
        """The shares that decide whether the run is safe, each with the most that is tolerated."""
        if not self.learns:
            return {"false_mastery": (self.false_mastery, TOLERATED_LUCK)}
        shares = {"false_mastery": self.false_mastery, "unfinished": self.unfinished}
        return {name: (share, TOLERATED) for name, share in shares.items()}

    @property
    def warnings(self) -> list[str]:
        return [name for name, (share, most) in self.risks.items() if share.mean > most]

    def to_dict(self) -> dict[str, Any]:
        """Each measure as its mean, with its two ends under `intervals`."""
        fields = attrs.asdict(self, recurse=False)
        measures = {name: fields[name] for name in MEASURES if fields[name] is not None}
        means = {name: value.mean for name, value in measures.items()}
        intervals = {name: [value.low, value.high] for name, value in measures.items()}
        return {**fields, **means, "warnings": self.warnings, "intervals": intervals}


MEASURES = [field.name for field in attrs.fields(Run) if field.type in (Estimate, Estimate | None)]


def _allowing_for_few(share: Estimate, students: int) -> Estimate:
    """A few cases have little spread to go by, yet they cannot rule out more than none would."""
    none = share_of(0, students)
    if not share.mean:
        return none
    return share._replace(high=share.high and max(share.high, none.high or 0))
