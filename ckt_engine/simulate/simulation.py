"""Teach one simulated class under several rules and selectors, and compare the results."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import attrs

from ckt_engine.declarations import calibration_for, rule_for, rule_name, unfitted_rules
from ckt_engine.errors import InputError, listed
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.progress import Progress, silent
from ckt_engine.rules import BUILT_IN_RULES, Conjunctive, Rule, Standard
from ckt_engine.selection import Selector
from ckt_engine.selectors import (
    ExpectedGain,
    FewestUnmastered,
    MaximizeUnmastered,
    Random,
    selector_name,
)
from ckt_engine.simulate.advice import Policy, Recommendation
from ckt_engine.simulate.classroom import Classroom
from ckt_engine.simulate.learners import Kind, kind_of, learner_name, learns
from ckt_engine.simulate.runs import MEASURES, TOLERATED, TOLERATED_LUCK, Run

T = TypeVar("T")

USUAL_RULES: tuple[Rule, ...] = (Standard(), Conjunctive())
USUAL_SELECTORS: tuple[Selector, ...] = (FewestUnmastered(), MaximizeUnmastered(), ExpectedGain())
USUAL_LEARNERS = ("independent", "gradual", "strong", "weak", "guesser")


@attrs.frozen
class Simulation:
    """What became of one class.

    Attributes:
        classroom: The class that was taught.
        learners, selectors: What each does, in the first line of its docstring.
        notes: What about the model may skew the comparison, a sentence each.
        runs: One for each learner, selector and rule, in that order.
        ranking: Each selector with each rule, best first.
    """

    classroom: Classroom
    learners: Mapping[str, str]
    selectors: Mapping[str, str]
    notes: tuple[str, ...]
    runs: tuple[Run, ...]
    ranking: tuple[Policy, ...] = attrs.field(repr=False)

    @property
    def recommendation(self) -> Recommendation:
        return Recommendation.of(self.ranking)

    def run(
        self, rule: str, selector: str = "fewest-unmastered", learner: str = "independent"
    ) -> Run:
        """The run with these names."""
        runs = {(run.rule, run.selector, run.learner): run for run in self.runs}
        if (rule, selector, learner) not in runs:
            raise InputError(f"there is no run {(rule, selector, learner)}, only {list(runs)}")
        return runs[rule, selector, learner]

    def to_dict(self) -> dict[str, Any]:
        room = self.classroom
        settings = attrs.asdict(room, recurse=False)
        del settings["model"], settings["truth"]
        return {
            "simulated": True,
            **settings,
            "max_problems": room.limit,
            "lessons": None if room.lessons is None else room.course,
            "curriculum": {"kcs": len(room.kcs()), "problems": len(room.problems())},
            "learners": dict(self.learners),
            "selectors": dict(self.selectors),
            "notes": list(self.notes),
            "tolerated": TOLERATED,
            "tolerated_luck": TOLERATED_LUCK,
            "runs": [run.to_dict() for run in self.runs],
            "ranking": [policy.to_dict() for policy in self.ranking],
            "recommendation": attrs.asdict(self.recommendation),
        }

    def records(self) -> list[dict[str, Any]]:
        """A flat record for each run, with each measure's interval in `_low` and `_high`."""
        records = [run.to_dict() for run in self.runs]
        for record in records:
            intervals = record.pop("intervals")
            for name in MEASURES:
                record[f"{name}_low"], record[f"{name}_high"] = intervals.get(name, (None, None))
        return records

    def _repr_html_(self) -> str:
        about = f"Means over {self.classroom.students:,} simulated students, with 95% intervals."
        best = self.recommendation
        return notebook_html(
            [best.advice, *best.risks, *self.notes, about], {"records()": self.records()}
        )


def simulate(
    model: Model,
    rules: Iterable[Rule] | Mapping[str, Rule] = USUAL_RULES,
    selectors: Iterable[Selector] | Mapping[str, Selector] = USUAL_SELECTORS,
    learners: Iterable[str | Kind] | Mapping[str, str | Kind] = USUAL_LEARNERS,
    *,
    baseline: bool = True,
    progress: Progress = silent,
    **settings: Any,
) -> Simulation:
    """Teach the same students under every learner, selector and rule.

    Args:
        rules, selectors, learners: Each a list, or a mapping from the names to report them under.
            A learner is a built-in's name, or a class. Learners can rank selectors oppositely.
        baseline: Whether to add a selector that chooses at random.
        settings: The other fields of `Classroom`, such as students, seed and truth.
    """
    classroom = Classroom(model, **settings)
    named_rules = _named(rules, rule_name, "rules")
    named_selectors = _named(selectors, selector_name, "selectors")
    if baseline:
        named_selectors.setdefault("random", Random(classroom.seed))
    given = _named([learners] if isinstance(learners, str) else learners, learner_name, "learners")
    kinds = {name: kind_of(learner) for name, learner in given.items()}
    notes = tuple(_notes(classroom, named_rules))

    done = itertools.count(1)
    total = len(kinds) * len(named_selectors) * len(named_rules) * classroom.students
    runs, answers = {}, defaultdict[tuple[str, str], dict[str, list[float]]](dict)
    for (learner, kind), selector in itertools.product(kinds.items(), named_selectors):
        first = None
        for rule in named_rules:
            taught = []
            for outcome in classroom.outcomes(named_rules[rule], named_selectors[selector], kind):
                taught.append(outcome._replace(answers=[]))  # They would fill memory.
                progress("simulated students", next(done), total)
            first, names = first or taught, {"learner": learner, "selector": selector, "rule": rule}
            runs[learner, selector, rule] = Run.of(taught, first, learns=learns(kind), **names)
            answers[selector, rule][learner] = [it.figures["answers"] for it in taught]

    policies = [Policy(tuple(runs[kind, *it] for kind in kinds), answers[it]) for it in answers]
    ranking = tuple(sorted(policies, key=lambda policy: policy.rank))
    about = _about(kinds), _about(named_selectors)
    return Simulation(classroom, *about, notes, tuple(runs.values()), ranking)


def _about(plug_ins: Mapping[str, object]) -> dict[str, str]:
    return {name: (it.__doc__ or "").strip().split("\n")[0] for name, it in plug_ins.items()}


def _notes(classroom: Classroom, rules: Mapping[str, Rule]) -> Iterator[str]:
    model, truth = classroom.model, classroom.truth or classroom.model
    bare = [name for name in rules if not calibration_for(model, rule_for(model, rules[name]))]
    if model.calibration and model.min_success and bare:
        yield (
            f"Under {listed(bare)}, mastery is confirmed only by the student's recent record, "
            "since the model's calibration layer was fitted for another rule."
        )
    yield from unfitted_rules(model, rules)
    if truth.rule is not None and truth.rule not in BUILT_IN_RULES:
        yield (
            "The built-in learners answer by prior, learn, guess and slip, which a fit under a "
            "plug-in rule may not have estimated. Give their true parameters as well."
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
