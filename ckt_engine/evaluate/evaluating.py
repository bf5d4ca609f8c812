"""Scoring a model on a log, each step before its outcome is seen; and cross-validating rules."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence, Set
from functools import partial
from itertools import product
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.concatenate import concatenate_log
from ckt_engine.declarations import calibration_for, compared_rules, rule_for, rule_name
from ckt_engine.evaluate.folds import Folds
from ckt_engine.evaluate.groups import Groups, Totals
from ckt_engine.evaluate.scores import Scores, auc, log_losses, ranks
from ckt_engine.evaluate.stopping import SAMPLE, Policy, Practice
from ckt_engine.fit import UNFITTED, fit, unfitted
from ckt_engine.fit.diagnosis import FEW, LOW_THRESHOLD, OUT_OF_REACH
from ckt_engine.log import Coded, Log
from ckt_engine.log.shards import Shards, drawn, sharded
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.arrays import Codes, Flags, Floats
from ckt_engine.numeric.intervals import bootstrap
from ckt_engine.progress import Progress, silent
from ckt_engine.replay import Planned
from ckt_engine.replay.calibrated import offsets
from ckt_engine.rules import Rule, Standard

CONCATENATED = "concatenated"
_RESAMPLES = 200


class Forecasts(NamedTuple):
    """What a model made of each step before its outcome was seen, and that outcome.

    Attributes:
        calibrated: NaN where there is no calibration layer.
        at_threshold, at_low_threshold: Whether K was there beforehand, for all the step's KCs.
        sampled: Whether the student is among those on whom stopping was tried.
        mastered, three_in_a_row: Whether a tutor that stops there would have skipped the step.
    """

    correct: Flags
    multi_kc: Flags
    tracer: Floats
    calibrated: Floats
    unseen_kc: Flags
    unseen_step: Flags
    at_threshold: Flags
    at_low_threshold: Flags
    sampled: Flags
    mastered: Flags
    three_in_a_row: Flags

    @classmethod
    def of(cls, log: Log, model: Model, rule: Rule, sample: Set[str]) -> Self:
        replay, calibration = Planned.of(log).replay(model, rule), calibration_for(model, rule)
        sampled = log.student.where(sample.__contains__)
        practice, stops = Practice.of(log.take(sampled), model), np.zeros((2, len(log)), bool)
        stops[:, sampled] = [
            practice.skipped(it, model, rule) for it in (Policy(), Policy(in_a_row=3))
        ]
        unseen = np.isnan(offsets(log, calibration)) if calibration else np.zeros(len(log), bool)
        return cls(
            correct=log.correct,
            multi_kc=log.widths > 1,
            tracer=replay.predicted,
            calibrated=replay.calibrated if calibration else np.full(len(log), np.nan),
            unseen_kc=log.kcs.where(lambda kcs: any(kc not in model.kcs for kc in kcs)),
            unseen_step=unseen,
            at_threshold=replay.entries.on_all(replay.before >= model.threshold),
            at_low_threshold=replay.entries.on_all(replay.before >= LOW_THRESHOLD),
            sampled=sampled,
            mastered=stops[0],
            three_in_a_row=stops[1],
        )

    @property
    def best(self) -> Floats:
        """The layer's predictions if there are any, else the tracer's."""
        return np.where(np.isnan(self.calibrated), self.tracer, self.calibrated)


class Part(NamedTuple):
    """What one shard's students add to an evaluation. Without `by`, that is their forecasts."""

    forecasts: Forecasts
    totals: Totals
    group: Coded[str]

    @classmethod
    def of(cls, log: Log, model: Model, rule: Rule, sample: Set[str], by: str | None) -> Self:
        found, every = Forecasts.of(log, model, rule, sample), np.ones(len(log))
        if by is None:
            return cls(found, Totals([], {}), Coded.of([]))
        totals = Totals.of(
            log,
            by,
            bias=(found.best - log.correct, every),
            log_loss=(log_losses(found.best, log.correct), every),
            share=(found.mastered, found.sampled),
            success=(found.mastered & log.correct, found.mastered),
        )
        return cls(found, totals, log.tag(by))


@attrs.frozen
class Accuracy:
    """Scores on some steps. `calibrated` is None if the model has no layer for the rule."""

    steps: int
    tracer: Scores
    calibrated: Scores | None

    @classmethod
    def of(cls, forecasts: Forecasts, rows: Flags | slice) -> Self:
        correct, calibrated = forecasts.correct[rows], forecasts.calibrated[rows]
        return cls(
            len(correct),
            Scores.of(forecasts.tracer[rows], correct),
            None if np.isnan(calibrated[0]) else Scores.of(calibrated, correct),
        )


@attrs.frozen
class Stopped:
    """The share of steps that a tutor would have skipped, and the success on them, if any."""

    share: float
    success: float | None


@attrs.frozen
class Mastery(Stopped):
    """Stopping at the model's mastery, and after three right in a row, tried on so many `steps`."""

    three_in_a_row: Stopped
    steps: int

    @classmethod
    def of(cls, forecasts: Forecasts) -> Self:
        steps, correct = int(forecasts.sampled.sum()), forecasts.correct
        ours, rival = (
            (int(rows.sum()) / steps, float(correct[rows].mean()) if rows.any() else None)
            for rows in (forecasts.mastered, forecasts.three_in_a_row)
        )
        return cls(*ours, Stopped(*rival), steps)


@attrs.frozen
class Evaluation:
    """Scores on all steps and, if there are any, on those with several KCs.

    Attributes:
        fallbacks: Steps with a KC on the model's default parameters (`default_kc`), and steps
            for which the calibration layer has no offset of their own (`unseen_step`).
    """

    rule: str
    steps: int
    tracer: Scores
    calibrated: Scores | None
    multi_kc: Accuracy | None
    mastery: Mastery
    fallbacks: dict[str, int]
    skipped: dict[str, int]
    notes: list[str]
    groups: Groups | None

    @classmethod
    def of(cls, parts: Sequence[Part], rule: str, skipped: dict[str, int], by: str | None) -> Self:
        forecasts = _joined(parts)
        overall, multi_kc = Accuracy.of(forecasts, slice(None)), forecasts.multi_kc
        reached, nearly = forecasts.at_threshold.mean(), forecasts.at_low_threshold.mean()
        note = (
            f"Under {rule}, K is at the threshold before only {reached:.0%} of steps, against "
            f"{nearly:.0%} at {LOW_THRESHOLD}: {OUT_OF_REACH}."
        )
        return cls(
            rule=rule,
            steps=overall.steps,
            tracer=overall.tracer,
            calibrated=overall.calibrated,
            multi_kc=Accuracy.of(forecasts, multi_kc) if multi_kc.any() else None,
            mastery=Mastery.of(forecasts),
            fallbacks={
                "default_kc": int(forecasts.unseen_kc.sum()),
                "unseen_step": int(forecasts.unseen_step.sum()),
            },
            skipped=skipped,
            notes=[note] if reached < FEW * nearly and nearly >= 0.05 else [],
            groups=None if by is None else _groups(parts, forecasts, by),
        )

    def to_dict(self) -> dict[str, Any]:
        return attrs.asdict(self) | {"groups": self.groups and self.groups.to_dict()}

    def records(self) -> list[dict[str, Any]]:
        """A plain record for each scope (`all`, `multi_kc`) and predictor that has scores."""
        return [
            {"scope": scope, "predictor": predictor, "steps": found.steps}
            | {"auc": scores.auc, "rmse": scores.rmse, "log_loss": scores.log_loss}
            for scope, found in (("all", self), ("multi_kc", self.multi_kc))
            if found
            for predictor, scores in (("tracer", found.tracer), ("calibrated", found.calibrated))
            if scores
        ]

    def _repr_html_(self) -> str:
        sentences = [f"Scores under the {self.rule} rule.", *self.notes]
        return notebook_html(sentences, {"records()": self.records()})


def evaluate(
    log: Log | Shards[Log],
    model: Model,
    rule: Rule | None = None,
    *,
    by: str | None = None,
    sample: int = SAMPLE,
) -> Evaluation:
    """Score the model's predictions. For an honest figure, use students new to it.

    `by` is one of the log's tags, whose groups to compare. Stopping at mastery is tried on students
    who are drawn until they have `sample` steps.
    """
    rule = rule_for(model, rule)
    shards, census = sharded(log, model, by=by)
    part = partial(Part.of, model=model, rule=rule, sample=set(drawn(shards, sample)), by=by)
    return Evaluation.of(shards.gather(part), rule_name(rule), census.skipped, by)


@attrs.frozen(repr=False)
class CrossValidation:
    """Each way of tracing, scored on students that its fit never saw.

    Attributes:
        models: By rule; `concatenated` treats each combination of KCs as one KC.
        comparison: Plain records of the tracers' scores, for each model, scope (`all` or
            `multi_kc`) and measure (`auc` or `log_loss`): the `value`, its `difference` from the
            conjunctive one, and a 95% interval over students for each.
    """

    folds: int
    students: int
    models: dict[str, Evaluation]
    comparison: list[dict[str, Any]]

    @property
    def verdict(self) -> str:
        """What the log losses show, in words: on steps with several KCs, where the usual ways
        differ, and on all steps for any further rule."""
        further = [name for name in self.models if name not in {*compared_rules(), CONCATENATED}]
        if rivals := self._against("multi_kc", self.models.keys() - {"conjunctive"}):
            verdict = f"On steps with several KCs, conjunctive tracing predicts {rivals}."
        else:
            ways = "standard and conjunctive tracing" if further else "the rules"
            verdict = f"No step needs two KCs, so {ways} cannot differ on this log."
        if further:
            verdict += (
                f" On all steps, conjunctive tracing predicts {self._against('all', further)}."
            )
        return verdict

    def _against(self, scope: str, names: Container[str]) -> str:
        return ", and ".join(
            f"{_compared(*row['difference_interval'])} {row['model']}"
            for row in self.comparison
            if (row["scope"], row["measure"]) == (scope, "log_loss") and row["model"] in names
        )

    def __repr__(self) -> str:
        return f"<CrossValidation: {self.verdict}>"

    def to_dict(self) -> dict[str, Any]:
        """At the top level, the conjunctive model's evaluation."""
        return {
            **self.models["conjunctive"].to_dict(),
            "verdict": self.verdict,
            **attrs.asdict(self, recurse=False),
            "models": {name: scored.to_dict() for name, scored in self.models.items()},
        }

    def _repr_html_(self) -> str:
        return notebook_html([self.verdict], {"comparison": self.comparison})


def cross_validate(
    log: Log | Shards[Log],
    folds: int = 5,
    *,
    start: Model | None = None,
    rules: Iterable[Rule] = (),
    forgetting: bool | None = None,
    by: str | None = None,
    sample: int = SAMPLE,
    progress: Progress = silent,
) -> CrossValidation:
    """Fit and score standard, conjunctive, concatenated and any further `rules`, fold by fold.

    `start` gives the mapping and settings only: its values may have seen the held-out students.
    `forgetting` is as for `fit`, and `by` and `sample` as for `evaluate`.
    """
    shards, census = sharded(log, start, by=by)
    dealt, some = Folds.of(shards, folds), set(drawn(shards, sample))
    # The shards are mapped already, and concatenated KCs must not be mapped back.
    blank = unfitted(start or UNFITTED).evolve(problems={}, lessons={}, renamed={})
    ways = {name: (rule, shards) for name, rule in compared_rules(rules).items()}
    ways[CONCATENATED] = (Standard(), shards.map(concatenate_log))

    parts: dict[str, list[Part]] = {name: [] for name in ways}
    students = []
    for fold in range(folds):
        held_out, rest = partial(dealt.held_out, fold=fold), partial(dealt.rest, fold=fold)
        for at, (name, (rule, logs)) in enumerate(ways.items()):
            progress("Cross-validating, fit", fold * len(ways) + at + 1, folds * len(ways))
            model = fit(logs.map(rest), rule, start=blank, forgetting=forgetting).model
            part = partial(Part.of, model=model, rule=rule, sample=some, by=by)
            parts[name] += logs.map(held_out).gather(part)
        students += shards.map(held_out).gather(dealt.numbers)
    for joint, apart in zip(parts[CONCATENATED], parts["conjunctive"], strict=True):
        joint.forecasts.multi_kc[:] = apart.forecasts.multi_kc
    scored = {name: Evaluation.of(found, name, census.skipped, by) for name, found in parts.items()}
    forecasts, student = {name: _joined(parts[name]) for name in parts}, np.concatenate(students)
    comparison = list(_comparison(forecasts, student, "all", np.ones(len(student), bool)))
    if (multi_kc := forecasts["conjunctive"].multi_kc).any():
        comparison += _comparison(forecasts, student, "multi_kc", multi_kc)
    return CrossValidation(folds, census.students, scored, comparison)


def _joined(parts: Sequence[Part]) -> Forecasts:
    return Forecasts(*map(np.concatenate, zip(*(part.forecasts for part in parts), strict=True)))


def _groups(parts: Sequence[Part], forecasts: Forecasts, by: str) -> Groups:
    groups = Groups.of(by, [part.totals for part in parts])
    group, predicted = Coded.concatenate([part.group for part in parts]), forecasts.best
    members = np.split(np.argsort(group.codes), np.bincount(group.codes).cumsum())
    rows = dict(zip(group.values, members, strict=False))
    for record in groups.records:
        own = rows[record["group"]]
        record["auc"] = Scores.of(predicted[own], forecasts.correct[own]).auc
    return groups


def _comparison(
    forecasts: Mapping[str, Forecasts], student: Codes, scope: str, rows: Flags
) -> Iterator[dict[str, Any]]:
    """The records of `CrossValidation.comparison` for one scope, which has these rows."""
    students, reference = int(student.max()) + 1, list(forecasts).index("conjunctive")
    who, correct = student[rows], forecasts["conjunctive"].correct[rows]
    predicted = [found.tracer[rows] for found in forecasts.values()]
    losses = np.array([np.bincount(who, log_losses(p, correct), students) for p in predicted])
    ranked = list(map(ranks, predicted))

    def statistics(drawn: Floats) -> Floats:
        """Flat, from [model, measure, value or difference]."""
        weights = drawn[who]
        areas = [auc(rank, correct, weights) for rank in ranked]
        values = np.column_stack([areas, losses @ drawn / weights.sum()])
        return np.stack([values, values - values[reference]], axis=-1).ravel()

    values = statistics(np.ones(students)).tolist()
    found = zip(values, bootstrap(statistics, students, _RESAMPLES), strict=True)
    for name, measure in product(forecasts, ["auc", "log_loss"]):
        (value, interval), (difference, its_interval) = next(found), next(found)
        if not np.isnan(value):
            yield (
                {"model": name, "scope": scope, "measure": measure}
                | {"value": value, "interval": interval}
                | {"difference": difference, "difference_interval": its_interval}
            )


def _compared(low: float, high: float) -> str:
    """From the interval of a rival's log loss less the conjunctive one."""
    return "better than" if low > 0 else "worse than" if high < 0 else "no differently from"
