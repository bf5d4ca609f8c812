"""Which policy to use, and at what risk. A policy is a selector with a rule."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, Self

import attrs

from ckt_engine.errors import listed
from ckt_engine.selectors import DEFAULT_SELECTOR, selector_name
from ckt_engine.simulate.estimates import Estimate, means_of
from ckt_engine.simulate.learners import LEARNERS
from ckt_engine.simulate.runs import TOLERATED, Run, Tally, savings

_FEWER_STEPS = 0.9  # A rival is worth naming if it takes under this share of the steps.
_STOPS = {
    "limit": "reached the limit on problems",
    "exhausted": "had been served every problem",
    "blocked": "were held back by prerequisites",
    "declined": "had every problem declined by the selector",
}


@attrs.frozen
class Policy:
    """How one selector and rule did for all the learners.

    Attributes:
        runs: One for each learner.
        served: For each student, the mean of their problems over those runs.
    """

    runs: tuple[Run, ...]
    served: Sequence[float] = attrs.field(repr=False)

    @classmethod
    def of(cls, runs: Sequence[Run], tallies: Sequence[Tally]) -> Self:
        by_student = zip(*(tally.problems for tally in tallies), strict=True)
        return cls(tuple(runs), list(map(fmean, by_student)))

    @property
    def name(self) -> str:
        return f"{self.runs[0].selector} with the {self.runs[0].rule} rule"

    @property
    def problems(self) -> float:
        return fmean(self.served)

    @property
    def steps(self) -> float:
        return fmean(run.steps.mean for run in self.runs)

    @property
    def departures(self) -> int:
        """How many of its selector and rule are not an engine's defaults."""
        run = self.runs[0]
        return (run.selector != selector_name(DEFAULT_SELECTOR)) + (run.rule != "conjunctive")

    @property
    def most_false(self) -> Run:
        return max(self.runs, key=lambda run: run.false_mastery.mean)

    @property
    def most_unfinished(self) -> Run:
        return max(self.runs, key=lambda run: run.unfinished.mean)

    @property
    def excess(self) -> float:
        """How far its worst shares lie above what is tolerated. For a safe policy, 0."""
        worst = self.most_false.false_mastery, self.most_unfinished.unfinished
        return sum(max(share.mean - TOLERATED, 0) for share in worst)

    def to_dict(self) -> dict[str, Any]:
        """Its mean of problems over the learners, and its worst on every other count."""
        return {
            "selector": self.runs[0].selector,
            "rule": self.runs[0].rule,
            "problems": self.problems,
            "success": min((run.success.mean for run in self.runs if run.success), default=None),
            "false_mastery": self.most_false.false_mastery.mean,
            "unfinished": self.most_unfinished.unfinished.mean,
            "warnings": sorted({warning for run in self.runs for warning in run.warnings}),
        }


def ranked(policies: Sequence[Policy]) -> tuple[Policy, ...]:
    """The safe ones by fewest problems, then the others by least excess. Defaults win a tie."""
    return tuple(sorted(policies, key=lambda one: (one.excess, one.problems, one.departures)))


@attrs.frozen
class Recommendation:
    """The best of the policies tried.

    Attributes:
        safe: Whether it is free of warnings for every learner. If not, no policy was.
        advice: What to use and why, in words.
        risks: What could go wrong with it, a sentence each.
    """

    selector: str
    rule: str
    safe: bool
    advice: str
    risks: tuple[str, ...]

    @classmethod
    def of(cls, ranking: Sequence[Policy]) -> Self:
        best = ranking[0]
        serves = f"{best.problems:,.1f} problems a student"
        if best.excess:
            advice = f"No policy tried is safe. The nearest is {best.name}, at {serves}."
        else:
            advice = f"Use {best.name}. It reaches mastery safely in {serves}."
        risks = (*_failures(best), *_doubts(ranking))
        return cls(best.runs[0].selector, best.runs[0].rule, not best.excess, advice, risks)


def _failures(policy: Policy) -> Iterator[str]:
    run = policy.most_false
    yield (
        f"At worst, for the {run.learner} learner, {_share(run.false_mastery)} of KCs end "
        "mastered but unknown."
    )
    run = policy.most_unfinished
    if run.stopped_by is not None:
        yield (
            f"For the {run.learner} learner, {_share(run.unfinished)} of students never reached "
            f"mastery. Most of those {_STOPS[run.stopped_by]}."
        )
    successes = {run.learner: run.success.mean for run in policy.runs if run.success}
    if successes:
        learner = min(successes, key=successes.__getitem__)
        yield f"The {learner} learner gets {successes[learner]:.0%} of steps right."


def _doubts(ranking: Sequence[Policy]) -> Iterator[str]:
    best, *others = ranking
    ends = [share.high for run in best.runs for share in (run.false_mastery, run.unfinished)]
    if not best.excess and any(high is None or high > TOLERATED for high in ends):
        yield "It may be safe only by luck: simulate more students."
    safe = [other for other in others if not other.excess]
    if tied := [other for other in safe if other.served == best.served]:
        yield f"It ties with {tied[0].name}: these problems do not tell them apart."
    if behind := [other for other in safe if other.served != best.served]:
        [lead] = means_of(savings(behind[0].served, best.served))
        if lead.low is None or lead.low <= 0:
            yield f"Its lead over {behind[0].name} may be luck: simulate more students."
    shortest = min(safe, key=lambda other: other.steps, default=best)
    if shortest.steps < _FEWER_STEPS * best.steps:
        yield (
            f"Its problems are long: it takes {best.steps:,.1f} steps a student, where "
            f"{shortest.name} takes {shortest.steps:,.1f}."
        )
    untried = [name for name in LEARNERS if all(run.learner != name for run in best.runs)]
    if untried:
        yield f"Learners not tried: {listed(untried, spell=str)}."


def _share(estimate: Estimate) -> str:
    upper = "" if estimate.high in (None, estimate.mean) else f" (up to {estimate.high:.1%})"
    return f"{estimate.mean:.1%}{upper}"
