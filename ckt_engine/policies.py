"""When should a tutor stop practising a skill? What each policy would have skipped in a log.

A policy never sees the answers to the problems that it skips. Those answers are its test.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import attrs
import numpy as np

from ckt_engine import validation
from ckt_engine.declarations import rule_for, rule_name
from ckt_engine.errors import InputError
from ckt_engine.evaluate.folds import Folds
from ckt_engine.evaluate.groups import Groups, Totals
from ckt_engine.evaluate.stopping import SAMPLE, Policy, Practice
from ckt_engine.fit import UNFITTED, fit, unfitted
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards, sample_of, sharded
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.arrays import Flags, distinct, pairs
from ckt_engine.progress import Progress, silent
from ckt_engine.replay.entries import Entries
from ckt_engine.rules import Rule

THRESHOLDS = 0.9, 0.95, 0.98
MIN_SUCCESSES = 0.0, 0.8, 0.85, 0.9
_LONG_PRACTICE = 10  # Attempts on a KC, after which a policy that has not stopped `never` does.
_TRAINING_STEPS = 125_000  # More adds little to a fit.
_FEW_STUDENTS = 50
_NEGLIGIBLE_SHARE = 0.01

Record: TypeAlias = dict[str, Any]


@attrs.frozen(repr=False)
class Policies:
    """Each policy's figures on some `students`, their `steps`, and the `seconds` that those took.

    Attributes:
        policies: Plain records of a `name`, any `threshold` and `min_success`, and these.
            `share` and `seconds`: the first attempts that it would have skipped. `success` on
            those, and `next_success` on the first for each student and KC. `never`: the share of
            the pairs of student and KC with ten attempts or more in which it skipped none. Each
            is None if it has nothing to count.
        chosen: The record of the settings that skip most and still reach the `wanted` success;
            if none do, of those that come nearest. Settings that confirm nothing are passed over.
        groups: With `by`, the default policy and learning in each group.
    """

    rule: str
    students: int
    steps: int
    seconds: float | None
    policies: list[Record]
    wanted: float
    chosen: Record
    groups: Groups | None
    notes: list[str]
    skipped: dict[str, int]

    @property
    def summary(self) -> str:
        (default, skippable, *_), chosen = self.policies, self.chosen
        if chosen["success"] is None:
            return "None of these settings would have skipped any practice in this log."
        settings = f"threshold {chosen['threshold']:g} and min_success {chosen['min_success']:g}"
        advice = f"Keep {settings}" if chosen is default else f"Use {settings}"
        if chosen["success"] < self.wanted:
            advice = f"No settings reach {self.wanted:.0%} success. The nearest are {settings}"
            if (skippable["success"] or 0) >= self.wanted:
                return (
                    f"No settings reach {self.wanted:.0%} success, but skipping only what is "
                    f"skippable does: {_outcome(skippable)}. The nearest settings are {settings}."
                )
        return f"{advice}: {_outcome(chosen)}."

    def to_dict(self) -> Record:
        fields = attrs.asdict(self, recurse=False)
        return {"summary": self.summary, **fields, "groups": self.groups and self.groups.to_dict()}

    def __repr__(self) -> str:
        return f"<Policies: {self.summary}>"

    def _repr_html_(self) -> str:
        return notebook_html([self.summary, *self.notes], {"policies": self.policies})


def policies(
    log: Log | Shards[Log],
    model: Model | None = None,
    rule: Rule | None = None,
    *,
    refit: bool = False,
    success: float = 0.8,
    by: str | None = None,
    sample: int = SAMPLE,
    progress: Progress = silent,
) -> Policies:
    """Replay each policy on students whom the model has not seen.

    Args:
        model: One that was not fitted to these students. Without it, each half of them is judged
            by a fit to the other half.
        refit: Fit in that way all the same, and take only the model's mapping and settings.
        success: The share of skipped answers that must be right under the `chosen` settings.
        by: One of the log's tags, whose groups to compare.
        sample: Students are drawn until they have this many steps.
    """
    wanted, refit = validation.probability(success, "success"), refit or model is None
    model = model or UNFITTED
    rule = rule_for(model, rule)
    shards, census = sharded(log, model, by=by)
    if refit and census.students < 2:
        raise InputError("one student cannot be judged by a fit to others: give a model")
    some = sample_of(shards, sample)
    judges = [(np.ones(len(some), bool), model)]
    if refit:
        judges = list(_cross_fitted(shards, some, model, rule, progress))
    else:
        shards.gather(partial(Log.check_kcs, model=model))
    parts = [(rows, Practice.of(some.take(rows), judge), judge) for rows, judge in judges]
    tried = _tried(model)
    skips = {policy: np.zeros(len(some), bool) for policy in tried.values()}
    for done, (policy, skipped) in enumerate(skips.items()):
        progress("Replaying policies", done, len(skips))
        for rows, practice, judge in parts:
            skipped[rows] = practice.skipped(policy, judge, rule)
    records = [
        {"name": name, "threshold": policy.threshold, "min_success": policy.min_success}
        | _figures(some, skips[policy])
        for name, policy in tried.items()
    ]

    notes = [
        "Each half of the students is judged by a fit to the other half."
        if refit
        else "The model is taken not to have seen these students. If it was fitted to them, these "
        "figures flatter it: have it refitted (--refit)."
    ]
    if len(some) < census.steps:
        notes.append(
            f"The figures are for a sample: {len(some.student.values):,} of {census.students:,} "
            f"students, with {len(some):,} of {census.steps:,} steps."
        )
    if len(some.student.values) < _FEW_STUDENTS:
        notes.append(
            f"With under {_FEW_STUDENTS} students, a few points' difference may be chance."
        )
    default, every = skips[tried["default"]], np.ones(len(some), bool)
    ratios = {"share": (default, every), "success": (default & some.correct, default)}
    return Policies(
        rule=rule_name(rule),
        students=len(some.student.values),
        steps=len(some),
        seconds=_seconds(some, every),
        policies=records,
        wanted=wanted,
        chosen=_chosen(records, wanted),
        groups=None if by is None else Groups.of(by, [Totals.of(some, by, **ratios)]),
        notes=notes,
        skipped=census.skipped,
    )


def _tried(model: Model) -> dict[str, Policy]:
    """By name, with the default first. A model's margin can put a threshold out of reach."""
    grid = product([each for each in THRESHOLDS if each < 1 - model.margin], MIN_SUCCESSES)
    return {
        "default": Policy(model.threshold, model.min_success),
        "skippable": Policy(model.threshold, model.min_success, skippable=True),
        **{f"{count}-in-a-row": Policy(in_a_row=count) for count in (3, 4, 5)},
        **{"threshold {:g}, min_success {:g}".format(*each): Policy(*each) for each in grid},
    }


def _cross_fitted(
    shards: Shards[Log], some: Log, model: Model, rule: Rule, progress: Progress
) -> Iterator[tuple[Flags, Model]]:
    """Each half of the rows of `some`, with a fit to students of the other half."""
    halves = Folds.of(shards, 2)
    for half in 0, 1:
        progress("Fitting to other students, half", half + 1, 2)
        others = sample_of(shards.map(partial(halves.rest, fold=half)), _TRAINING_STEPS)
        yield halves.inside(some, half), fit(others, rule, start=unfitted(model)).model


def _figures(log: Log, skipped: Flags) -> Record:
    entries = Entries.of(log, log.kc_names)
    cell, on_entry = pairs(log.student.codes[entries.row], entries.kc)[2], skipped[entries.row]
    firsts = np.unique(cell[on_entry], return_index=True)[1]
    never = np.bincount(cell, on_entry) == 0
    return {
        "share": float(skipped.mean()),
        "seconds": _seconds(log, skipped),
        "success": _mean(log.correct[skipped]),
        "next_success": _mean(log.correct[entries.row[on_entry][firsts]]),
        "never": _mean(never[np.bincount(cell) >= _LONG_PRACTICE]),
    }


def _chosen(records: list[Record], wanted: float) -> Record:
    """The default stays unless other settings skip a point more. Without confirmation, a student
    who guesses gets through, which a log's average would not show."""
    default = records[0]
    usable = [
        record
        for record in records
        if record["min_success"] and record["success"] is not None and record["name"] != "skippable"
    ]
    if enough := [record for record in usable if record["success"] >= wanted]:
        return max(enough, key=lambda it: it["share"] + _NEGLIGIBLE_SHARE * (it is default))
    return max(usable, key=lambda it: it["success"], default=default)


def _outcome(record: Record) -> str:
    return (
        f"a tutor would have skipped {record['share']:.1%} of first attempts, and "
        f"{record['success']:.1%} of those were right"
    )


def _seconds(log: Log, rows: Flags) -> float | None:
    if log.seconds is None:
        return None
    return float(np.nansum(log.seconds[distinct(log.serving[rows])[0]]))


def _mean(flags: Flags) -> float | None:
    return float(flags.mean()) if len(flags) else None
