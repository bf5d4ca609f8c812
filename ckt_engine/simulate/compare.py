"""Teach one simulated class under several rules and selectors, and compare the results."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import attrs

from ckt_engine.display.notebook import notebook_html
from ckt_engine.display.progress import Progress, silent
from ckt_engine.errors import InputError
from ckt_engine.live.fingerprint import rule_name
from ckt_engine.model import Model
from ckt_engine.rules import Conjunctive, Rule, Standard
from ckt_engine.selection import Selector
from ckt_engine.selectors import FewestUnmastered, MaximizeUnmastered, Random, selector_name
from ckt_engine.simulate.classroom import Classroom, Outcome, check_learner
from ckt_engine.simulate.estimates import Estimate, means_of, share_of
from ckt_engine.simulate.learners import LEARNERS

T = TypeVar("T")


@attrs.frozen
class Run:
    """The means per student under one learner, selector and rule.

    Attributes:
        problems: Problems served.
        wasted: Those that needed only KCs which the student truly knew.
        false_mastery: The share of all KCs that ended mastered but unknown.
        unfinished: The share of students who never reached mastery.
        problems_saved: How many fewer problems the same students were served than under the first
            rule, with the same learner and selector. None for the first rule itself.
    """

    learner: str
    selector: str
    rule: str
    problems: Estimate
    wasted: Estimate
    false_mastery: Estimate
    unfinished: Estimate
    problems_saved: Estimate | None

    def to_dict(self) -> dict[str, Any]:
        """Each measure as its mean, with its two ends under `intervals`."""
        fields = attrs.asdict(self, recurse=False)
        measures = {name: value for name, value in fields.items() if isinstance(value, Estimate)}
        means = {name: value.mean for name, value in measures.items()}
        intervals = {name: [value.low, value.high] for name, value in measures.items()}
        return {**fields, **means, "intervals": intervals}


@attrs.frozen
class Simulation:
    """The class that was taught, and a run for each learner, selector and rule, in that order."""

    classroom: Classroom
    runs: tuple[Run, ...]

    def run(
        self, rule: str, selector: str = "fewest-unmastered", learner: str = "independent"
    ) -> Run:
        """The run with these names."""
        runs = {(run.rule, run.selector, run.learner): run for run in self.runs}
        if (rule, selector, learner) not in runs:
            raise InputError(f"there is no run {(rule, selector, learner)}, only {list(runs)}")
        return runs[rule, selector, learner]

    def to_dict(self) -> dict[str, Any]:
        settings = attrs.asdict(self.classroom, recurse=False)
        del settings["model"], settings["truth"]
        return {"simulated": True, **settings, "runs": [run.to_dict() for run in self.runs]}

    def records(self) -> list[dict[str, Any]]:
        """A flat record for each run, with each measure's interval in `_low` and `_high`."""
        records = [run.to_dict() for run in self.runs]
        for record in records:
            intervals = record.pop("intervals")
            for name in "problems", "problems_saved", "wasted", "false_mastery", "unfinished":
                record[f"{name}_low"], record[f"{name}_high"] = intervals.get(name, (None, None))
        return records

    def _repr_html_(self) -> str:
        about = f"Means over {self.classroom.students:,} simulated students, with 95% intervals."
        return notebook_html([about], {"records()": self.records()})


def simulate(
    model: Model,
    rules: Iterable[Rule] | Mapping[str, Rule] = (Standard(), Conjunctive()),
    selectors: Iterable[Selector] | Mapping[str, Selector] = (
        FewestUnmastered(),
        MaximizeUnmastered(),
    ),
    learners: Iterable[str] = tuple(LEARNERS),
    *,
    baseline: bool = True,
    progress: Progress = silent,
    **settings: Any,
) -> Simulation:
    """Teach the same students under every learner, selector and rule.

    Args:
        rules, selectors: A list, or a mapping from the names to report them under.
        learners: Of `independent` and `gradual`. They can rank selectors oppositely.
        baseline: Whether to add a selector that chooses at random.
        settings: Those of `Classroom`: students, seed, truth, max_problems, repeats and lesson.
    """
    classroom = Classroom(model, **settings)
    named_rules = _named(rules, rule_name, "rules")
    named_selectors = _named(selectors, selector_name, "selectors")
    if baseline:
        named_selectors.setdefault("random", Random(classroom.seed))
    kinds = _named([learners] if isinstance(learners, str) else learners, str, "learners")
    for kind in kinds:
        check_learner(kind)

    done = itertools.count(1)
    total = len(kinds) * len(named_selectors) * len(named_rules) * classroom.students
    runs = []
    for kind, (selector_label, selector) in itertools.product(kinds, named_selectors.items()):
        first = None
        for rule_label, rule in named_rules.items():
            rows = []
            for outcome in classroom.outcomes(rule, selector, kind):
                rows.append(_measured(outcome))
                progress("simulated students", next(done), total)
            runs.append(_summed_up((kind, selector_label, rule_label), rows, first))
            first = first or rows
    return Simulation(classroom, tuple(runs))


_Row = tuple[int, int, float, bool]


def _measured(outcome: Outcome) -> _Row:
    return len(outcome.servings), outcome.wasted, outcome.false_mastery, outcome.unfinished


def _summed_up(names: tuple[str, str, str], rows: list[_Row], first: list[_Row] | None) -> Run:
    *measures, unfinished = zip(*rows, strict=True)
    savings = [before[0] - now[0] for before, now in zip(first or rows, rows, strict=True)]
    problems, wasted, false_mastery, saved = means_of(*measures, savings)
    return Run(
        *names,
        problems=problems,
        wasted=wasted,
        # With no case at all there is no spread to go by, yet the true share need not be 0.
        false_mastery=false_mastery if false_mastery.mean else share_of(0, len(rows)),
        unfinished=share_of(sum(unfinished), len(rows)),
        problems_saved=saved if first else None,
    )


def _named(
    given: Iterable[T] | Mapping[str, T], name_of: Callable[[T], str], what: str
) -> dict[str, T]:
    """Two of one class, with different settings, are told apart by number."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"{what} must be a list, even of one")
    if isinstance(given, Mapping):
        named = dict(given)
    else:
        named, seen = {}, Counter[str]()
        for item in given:
            name = name_of(item)
            seen[name] += 1
            named[name if seen[name] == 1 else f"{name} #{seen[name]}"] = item
    if not named:
        raise InputError(f"there are no {what} to simulate: give at least one")
    return named
