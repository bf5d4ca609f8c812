"""Which policy to use, and at what risk. A policy is a selector with a rule."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, Self

import attrs
import numpy as np

from ckt_engine.errors import listed
from ckt_engine.selectors import DEFAULT_SELECTOR, selector_name
from ckt_engine.simulate.learners import LEARNERS
from ckt_engine.simulate.runs import Estimate, Run, means_of

_STOPS = {
    "limit": "ran out of time",
    "exhausted": "had been served every problem",
    "blocked": "were held back by prerequisites",
    "declined": "had every problem declined by the selector",
}


@attrs.frozen
class Policy:
    """One selector and rule: its run for each learner, and each student's answers in each run."""

    runs: tuple[Run, ...]
    answers: Mapping[str, Sequence[float]] = attrs.field(repr=False)

    @property
    def taught(self) -> Sequence[Run]:
        """The runs of those who can learn, if any can. How long a guesser stays means nothing."""
        return [run for run in self.runs if run.learns] or self.runs

    @property
    def given(self) -> list[float]:
        """For each student, the mean of their answers over those runs."""
        each = (self.answers[run.learner] for run in self.taught)
        return list(map(fmean, zip(*each, strict=True)))

    @property
    def name(self) -> str:
        return f"{self.runs[0].selector} with the {self.runs[0].rule} rule"

    @property
    def warnings(self) -> list[str]:
        runs = self.runs
        return sorted({it if run.learns else "guessing" for run in runs for it in run.warnings})

    @property
    def rank(self) -> tuple[float, bool, float, int]:
        """Lowest first: harm to learners, guessers let through, answers, and not being default."""
        risks = (risk for run in self.runs if run.learns for risk in run.risks.values())
        harm = sum(max(share.mean - most, 0) for share, most in risks)
        run = self.runs[0]
        unusual = (run.selector != selector_name(DEFAULT_SELECTOR)) + (run.rule != "conjunctive")
        return harm, "guessing" in self.warnings, fmean(self.given), unusual

    def to_dict(self) -> dict[str, Any]:
        """Over those who learn: its mean of answers and of problems, and its worst on the rest."""
        taught, guessers = self.taught, [run for run in self.runs if not run.learns]
        return {
            "selector": self.runs[0].selector,
            "rule": self.runs[0].rule,
            "answers": fmean(self.given),
            "problems": fmean(run.problems.mean for run in taught),
            "success": min((run.success.mean for run in taught if run.success), default=None),
            "false_mastery": max(run.false_mastery.mean for run in taught),
            "unfinished": max(run.unfinished.mean for run in taught),
            "guessed": max((run.false_mastery.mean for run in guessers), default=None),
            "warnings": self.warnings,
        }


@attrs.frozen
class Recommendation:
    """The best of the policies tried.

    Attributes:
        safe: Whether its risks are tolerable for every learner, even at the top of their intervals.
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
        risks = [risk for run in best.runs for risk in run.risks.values()]
        safe = all(share.high is not None and share.high <= most for share, most in risks)
        cost = f"{fmean(best.given):,.1f} answers a student"
        if safe:
            advice = f"Use {best.name}. It reaches mastery safely in {cost}."
        elif best.warnings:
            advice = f"No policy tried is safe. The nearest is {best.name}, at {cost}."
        else:
            advice = f"The best was {best.name}, at {cost}. Simulate more to tell if it is safe."
        run = best.runs[0]
        return cls(run.selector, run.rule, safe, advice, (*_hardships(best), *_doubts(ranking)))


def _hardships(policy: Policy) -> Iterator[str]:
    falsest = max(policy.taught, key=lambda run: run.false_mastery.mean)
    for run in falsest, *(run for run in policy.runs if run not in policy.taught):
        share = _share(run.false_mastery)
        yield f"For the {run.learner} learner, {share} of skills end mastered but unknown."
    run = max(policy.taught, key=lambda run: run.unfinished.mean)
    if run.stopped_by is not None:
        yield (
            f"For the {run.learner} learner, {_share(run.unfinished)} of students never finished. "
            f"Most of those {_STOPS[run.stopped_by]}."
        )
    run = max(policy.taught, key=lambda run: run.errors_running.mean)
    if run.success:
        yield (
            f"The {run.learner} learner gets {run.success.mean:.0%} of answers right, makes "
            f"{run.errors_running.mean:.1f} errors running at worst, and meets one problem "
            f"{run.most_of_one.mean:.1f} times. Of these students, {run.stuck.mean:.0%} get stuck."
        )


def _doubts(ranking: Sequence[Policy]) -> Iterator[str]:
    best, *others = ranking
    rivals = [other for other in others if other.rank[:2] == best.rank[:2]]
    if tied := [other for other in rivals if other.given == best.given]:
        yield f"It ties with {tied[0].name}: these problems do not tell them apart."
    if behind := [other for other in rivals if other.given != best.given]:
        [lead] = means_of(np.subtract(behind[0].given, best.given))
        if lead.low is None or lead.low <= 0:
            yield f"Its lead over {behind[0].name} may be luck: simulate more students."
    untried = [name for name in LEARNERS if all(run.learner != name for run in best.runs)]
    if untried:
        yield f"Learners not tried: {listed(untried, len(LEARNERS), str)}."


def _share(estimate: Estimate) -> str:
    upper = "" if estimate.high in (None, estimate.mean) else f" (up to {estimate.high:.1%})"
    return f"{estimate.mean:.1%}{upper}"
