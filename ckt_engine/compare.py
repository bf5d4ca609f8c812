"""Ranking KC models by how well the tracer predicts, under each, answers that it has not seen."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import attrs
import numpy as np

from ckt_engine.declarations import rule_name
from ckt_engine.errors import InputError, listed, shown
from ckt_engine.evaluate.folds import Folds
from ckt_engine.evaluate.scores import log_losses
from ckt_engine.fit import Fit, fit
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.log import Coded, Log
from ckt_engine.log.log import NO_KC, nothing_to_trace
from ckt_engine.log.shards import LocalShards
from ckt_engine.mapping import StepMap
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.arrays import Floats, first_alike
from ckt_engine.numeric.intervals import bootstrap
from ckt_engine.progress import Progress, silent
from ckt_engine.remap.step_log import in_question
from ckt_engine.replay import Planned
from ckt_engine.rules import Conjunctive, Rule

Record: TypeAlias = dict[str, Any]

KCModel: TypeAlias = Log | Model | StepMap
KCs: TypeAlias = Coded[tuple[str, ...]]

_UNMAPPED = "not mapped by every KC model"
_MOST_STEPS = 0.8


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


@attrs.frozen(eq=False)
class Candidates:
    """The answers that every KC model maps.

    Attributes:
        kcs: For each KC model, those answers' KCs.
        mapped: For each KC model, how many of all the log's answers it maps.
    """

    log: Log
    kcs: Mapping[str, KCs]
    mapped: Mapping[str, int]
    notes: list[str]

    @classmethod
    def of(cls, kc_models: Mapping[str, KCModel], log: Log | None) -> Self:
        if log is None:
            log = _answers_in([each for each in kc_models.values() if isinstance(each, Log)])
        columns = {name: _kcs(name, each, log) for name, each in kc_models.items()}
        has_kc = {name: column.where(len) for name, column in columns.items()}
        mapped = {name: int(rows.sum()) for name, rows in has_kc.items() if rows.any()}
        if not mapped:
            raise nothing_to_trace({**log.skipped, NO_KC: len(log)})
        common = np.logical_and.reduce([has_kc[name] for name in mapped])
        steps, widest = int(common.sum()), max(mapped.values())
        narrowest = listed(sorted(mapped, key=mapped.__getitem__), 3)
        if not steps:
            raise InputError(
                f"no step is mapped by every KC model: leave some out. The narrowest: {narrowest}",
                option="kc_model",
            )
        notes = []
        if empty := [name for name in columns if name not in mapped]:
            notes.append(f"Left out, since they map no step: {listed(empty)}.")
        if steps < _MOST_STEPS * widest:
            notes.append(
                f"Only {steps:,} answers are mapped by every KC model, where one maps {widest:,}. "
                f"To judge by more, leave out those that map fewest: {narrowest}."
            )
        skipped = {**log.skipped, _UNMAPPED: len(log) - steps} if steps < len(log) else log.skipped
        kcs = {name: columns[name].take(common) for name in mapped}
        return cls(log.take(common, skipped), kcs, mapped, notes)

    def alike(self) -> list[list[str]]:
        """The KC models in groups that differ in their KCs' names alone."""
        groups = defaultdict(list)
        for name, kcs in self.kcs.items():
            groups[_structure(kcs)].append(name)
        return list(groups.values())

    def under(self, name: str) -> Log:
        return attrs.evolve(self.log, kcs=self.kcs[name])


def _kcs(name: str, kc_model: KCModel, log: Log) -> KCs:
    """Each answer's KCs, empty where it has none."""
    if isinstance(kc_model, Log):
        if not _same_answers(kc_model, log):
            raise InputError(f"{shown(name)} is a log of other answers: read all from one source")
        return kc_model.kcs
    if not isinstance(kc_model, Model | StepMap):
        raise InputError(f"{shown(name)} must be a Log, a Model or a QMatrix: {shown(kc_model)}")
    try:
        if isinstance(kc_model, StepMap):
            _, _, model = in_question(log, None, kc_model)
            return without_kcs(log).kcs_under(model)
        if not any((kcs := log.kcs_under(kc_model)).values):
            raise InputError(
                "it gives none of the log's steps a KC. If it is to take them from the log, "
                "choose one of the log's KC models",
                option="kc_model",
            )
    except InputError as error:
        raise InputError(f"{shown(name)}: {error}", option=error.option) from None
    return kcs


def _answers_in(logs: Sequence[Log]) -> Log:
    """Of several KC models, none can be taken for the one that a model leaves its steps to."""
    if not logs:
        raise InputError("there is nothing to compare: give KC models, and a log to judge by")
    return logs[0] if len(logs) == 1 else without_kcs(logs[0])


def without_kcs(log: Log) -> Log:
    return attrs.evolve(log, kcs=Coded.constant((), len(log)))


def _same_answers(one: Log, other: Log) -> bool:
    return np.array_equal(one.line, other.line) and np.array_equal(one.correct, other.correct)


def _structure(kcs: KCs) -> Hashable:
    """Which rows share their KCs, and which of those groups each KC is in, without its name."""
    first = first_alike(kcs.codes)
    groups = defaultdict(list)
    for row in np.unique(first).tolist():
        for kc in kcs[row]:
            groups[kc].append(row)
    return first.tobytes(), tuple(sorted(map(tuple, groups.values())))
