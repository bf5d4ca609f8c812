"""Ranking KC models by how well the tracer predicts, under each, answers that it has not seen."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from ckt_engine.compare.candidates import Candidates, KCModel
from ckt_engine.declarations import rule_name
from ckt_engine.errors import listed, shown
from ckt_engine.evaluate.folds import Folds
from ckt_engine.evaluate.scores import log_losses
from ckt_engine.fit import Fit, fit
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.log import Log
from ckt_engine.log.shards import LocalShards
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.arrays import Floats
from ckt_engine.numeric.intervals import bootstrap
from ckt_engine.progress import Progress, silent
from ckt_engine.replay import Planned
from ckt_engine.rules import Conjunctive, Rule

Record: TypeAlias = dict[str, Any]


@attrs.frozen(repr=False)
class Comparison:
    """KC models, scored on the same answers. The scores are the tracer's, and lower is better.

    Attributes:
        models: Plain records, best first. `rmse` and `log_loss` are on held-out students, each
            with its `_difference` from the first model and that difference's 95% `_interval`.
            With `item_` in front they are on held-out items, or None if there are too few items.
            The rank goes by both squared errors together.
            `same_as` names an earlier model that differs only in what it calls its KCs.
    """

    rule: str
    folds: int
    students: int
    items: int
    steps: int
    models: list[Record]
    notes: list[str]
    skipped: dict[str, int]

    @property
    def verdict(self) -> str:
        best, *others = (model for model in self.models if model["same_as"] is None)
        name = shown(best["name"])
        if not others:
            return f"There is no different KC model to set against {name}."
        if self.students < FEWEST_STUDENTS:
            return f"{self.students} students are too few to rank by, though {name} predicts best."
        if close := [model["name"] for model in others if not _beaten(model)]:
            return f"{name} predicts best, but not surely better than {listed(close, 5)}."
        return f"{name} predicts best, by more than chance."

    def to_dict(self) -> Record:
        return {"verdict": self.verdict, **attrs.asdict(self, recurse=False)}

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict}>"

    def _repr_html_(self) -> str:
        return notebook_html([self.verdict, *self.notes], {"models": self.models})


def compare(
    kc_models: Mapping[str, KCModel],
    log: Log | None = None,
    *,
    folds: int = 5,
    rule: Rule | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Fit and cross-validate each KC model, over students and over items, on the steps all map.

    Args:
        kc_models: By name: logs of the same answers, as `read_kc_models` gives them, models or
            Q-matrices. Only a model's mapping counts, since its values may have seen the answers.
        log: The answers, if no KC model is a log. A step that a model does not list keeps its KCs
            from here, or from the only log among the KC models.
    """
    rule = Conjunctive() if rule is None else rule
    candidates = Candidates.of(kc_models, log)
    log, groups = candidates.log, candidates.alike()
    by_students, items = Folds.of(LocalShards([log]), folds), len(log.items().values)
    by_items = Folds.of(LocalShards([log]), folds, "items") if items >= folds else None
    fits = len(groups) * (1 + folds * (2 if by_items else 1))
    judge = _Judge(rule, by_students, by_items, progress, fits)
    trials = [judge.trial(names, candidates.under(names[0])) for names in groups]
    trials.sort(key=lambda trial: trial.squares)
    on_students = _paired([trial.students for trial in trials])
    on_items = [dict.fromkeys(scores) for scores in on_students]
    if by_items:
        on_items = _paired([trial.items for trial in trials if trial.items])
    models = [
        {"name": name, "kcs": trial.kcs, "bic": trial.bic, **scores}
        | {f"item_{key}": value for key, value in item_scores.items()}
        | {"mapped": candidates.mapped[name], "same_as": trial.names[0] if at else None}
        for trial, scores, item_scores in zip(trials, on_students, on_items, strict=True)
        for at, name in enumerate(trial.names)
    ]
    return Comparison(
        rule=rule_name(rule),
        folds=folds,
        students=len(by_students.number),
        items=items,
        steps=len(log),
        models=models,
        notes=candidates.notes,
        skipped=dict(log.skipped),
    )


class _Errors(NamedTuple):
    """Sums over the held-out answers of each student, or of each item."""

    steps: Floats
    squares: Floats
    log_losses: Floats


class _Trial(NamedTuple):
    """How one mapping did, under all the names that it goes by."""

    names: Sequence[str]
    kcs: int
    bic: float
    students: _Errors
    items: _Errors | None

    @property
    def squares(self) -> float:
        """What ranks it. On students alone a KC for each step can win, by memorising the steps."""
        return float(sum(each.squares.sum() for each in (self.students, self.items) if each))


@attrs.define
class _Judge:
    """Tries every mapping on the same folds."""

    rule: Rule
    by_students: Folds
    by_items: Folds | None
    progress: Progress
    fits: int
    done: int = 0

    def trial(self, names: Sequence[str], log: Log) -> _Trial:
        whole = self._fit(log)
        parameters = len(whole.pooled) * len(whole.by_kc)
        return _Trial(
            names=names,
            kcs=len(whole.by_kc),
            bic=parameters * math.log(len(log)) - 2 * whole.log_likelihood,
            students=self._errors(log, self.by_students),
            items=self._errors(log, self.by_items) if self.by_items else None,
        )

    def _errors(self, log: Log, folds: Folds) -> _Errors:
        # A held-out item is met among the student's other answers, so the whole log is traced.
        planned, predicted = Planned.of(log), np.empty(len(log))
        for fold in range(folds.count):
            model, inside = self._fit(folds.rest(log, fold)).model, folds.inside(log, fold)
            predicted[inside] = planned.replay(model, self.rule).predicted[inside]
        errors = None, (predicted - log.correct) ** 2, log_losses(predicted, log.correct)
        return _Errors(*(np.bincount(folds.numbers(log), each).astype(float) for each in errors))

    def _fit(self, log: Log) -> Fit:
        self.done += 1
        self.progress("Comparing KC models, fit", self.done, self.fits)
        return fit(log, self.rule, calibration=False, forgetting=False)


def _beaten(model: Record) -> bool:
    """Surely worse than the first on students or on items, and not surely better on the other."""
    intervals = list(filter(None, (model["rmse_interval"], model["item_rmse_interval"])))
    return any(low > 0 for low, _ in intervals) and all(high > 0 for _, high in intervals)


def _paired(errors: Sequence[_Errors]) -> list[Record]:
    """Each model's scores, less the first one's. All are scored on the same resamples."""
    steps, squares, losses = (np.array(column) for column in zip(*errors, strict=True))

    def scores(drawn: Floats) -> Floats:
        answers = steps @ drawn
        return np.column_stack([np.sqrt(squares @ drawn / answers), losses @ drawn / answers])

    def differences(drawn: Floats) -> Floats:
        found = scores(drawn)
        return np.ravel(found - found[0])

    units = steps.shape[1]
    values, intervals = scores(np.ones(units)).tolist(), iter(bootstrap(differences, units))
    records: list[Record] = [{} for _ in errors]
    for record, its_values in zip(records, values, strict=True):
        for name, value, first in zip(("rmse", "log_loss"), its_values, values[0], strict=True):
            record[name], record[f"{name}_difference"] = value, value - first
            record[f"{name}_interval"] = next(intervals)
    return records
