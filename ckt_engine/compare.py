"""Ranking KC models by how well the tracer predicts, under each, answers that it has not seen."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, product, repeat
from typing import Any, NamedTuple, TypeAlias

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
from ckt_engine.mapping import StepMap
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.arrays import Flags, Floats, first_alike
from ckt_engine.numeric.intervals import bootstrap
from ckt_engine.progress import Progress, silent
from ckt_engine.remap.background import with_difficulty
from ckt_engine.remap.step_log import in_question, without_kcs
from ckt_engine.replay import Planned
from ckt_engine.rules import Conjunctive, Rule

Record: TypeAlias = dict[str, Any]
KCModel: TypeAlias = Log | Model | StepMap
KCs: TypeAlias = Coded[tuple[str, ...]]

_UNMAPPED = "not mapped by every KC model"
_MOST_STEPS = 0.8
_FLATTERED = (
    "Only parameters are fitted without the held-out answers. If a KC model was made from this "
    "log, its held-out students and steps helped to choose it, and flatter it."
)


@attrs.frozen(repr=False)
class Comparison:
    """KC models, scored on the same answers. The scores are the tracer's, and lower is better.

    Attributes:
        models: Plain records, best first. `rmse` and `log_loss` are on held-out students, each
            with its `_difference` from the first model and that difference's 95% `_interval`.
            With `item_` in front they are on held-out items, or None if there are too few items.
            The rank goes by both squared errors together. With `adjusted_` in front they are on
            held-out students, once every step has its own difficulty.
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
        name, doubts = shown(best["name"]), []
        if not others:
            return f"There is no different KC model to set against {name}."
        if self.students < FEWEST_STUDENTS:
            return f"{self.students} students are too few to rank by, though {name} predicts best."
        if close := [model["name"] for model in others if not _beaten(model)]:
            doubts.append(f"not surely better than {listed(close, 5)}")
        if level := listed([model["name"] for model in others if _only_by_difficulty(model)], 5):
            doubts.append(f"its lead over {level} is no more than step difficulty would give")
        if not doubts:
            return f"{name} predicts best, by more than chance."
        fairest = min(others, key=lambda model: model["adjusted_rmse_interval"][1])
        ending = f" With difficulty allowed for, {shown(fairest['name'])} predicts better."
        surely = fairest["adjusted_rmse_interval"][1] < 0
        return f"{name} predicts best, but {', and '.join(doubts)}.{ending * surely}"

    def to_dict(self) -> Record:
        return {"verdict": self.verdict, **attrs.asdict(self, recurse=False)}

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict}>"

    def _repr_html_(self) -> str:
        return notebook_html([self.verdict, *self.notes], {"models": self.models})


def _beaten(model: Record) -> bool:
    """Surely worse than the first on students or on items, and not surely better on the other."""
    intervals = list(filter(None, (model["rmse_interval"], model["item_rmse_interval"])))
    return any(low > 0 for low, _ in intervals) and all(high > 0 for _, high in intervals)


def _only_by_difficulty(model: Record) -> bool:
    """Whether the first model's lead goes, or stops being sure, once steps have difficulties."""
    gone = model["rmse_difference"] > 0 >= model["adjusted_rmse_difference"]
    return bool(gone or (_beaten(model) and model["adjusted_rmse_interval"][0] <= 0))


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
    rule, log = Conjunctive() if rule is None else rule, _answers(kc_models) if log is None else log
    columns = {name: _kcs(name, each, log) for name, each in kc_models.items()}
    maps = {name: kcs.where(len) for name, kcs in columns.items() if any(kcs.values)}
    common, notes = _in_common(maps, log)
    if empty := [name for name in columns if name not in maps]:
        notes.insert(0, f"Left out, since they map no step: {listed(empty)}.")
    unmapped = {} if common.all() else {_UNMAPPED: int((~common).sum())}
    log, alike = log.take(common, {**log.skipped, **unmapped}), defaultdict(list)
    for name in maps:
        alike[_structure(columns[name].take(common))].append(name)
    items = len(log.items().values)
    deals = [Folds.of(log, folds), *([Folds.of(log, folds, "items")] if items >= folds else [])]
    done, fits = count(1), len(alike) * (1 + folds * len(deals))

    def fitted(part: Log) -> Fit:
        progress("Comparing KC models, fit", next(done), fits)
        return fit(part, rule, calibration=False, forgetting=False)

    trials = [
        _tried(names, attrs.evolve(log, kcs=columns[names[0]].take(common)), deals, rule, fitted)
        for names in alike.values()
    ]
    # Items count too, since on students alone a KC for each step can win by memorising the steps.
    ranked_by = ["", "item_"][: len(deals)]
    trials.sort(key=lambda trial: sum(trial.errors[on][1].sum() for on in ranked_by))
    models = [
        {"name": name, "kcs": trial.kcs, "bic": trial.bic, **scores}
        | {"mapped": int(maps[name].sum()), "same_as": trial.names[0] if at else None}
        for trial, scores in zip(trials, _paired(trials), strict=True)
        for at, name in enumerate(trial.names)
    ]
    sizes = folds, len(log.student.values), items, len(log)
    return Comparison(rule_name(rule), *sizes, models, [*notes, _FLATTERED], dict(log.skipped))


def _answers(kc_models: Mapping[str, KCModel]) -> Log:
    """Of several KC models, none can be taken for the one that a model leaves its steps to."""
    if not (logs := [each for each in kc_models.values() if isinstance(each, Log)]):
        raise InputError("there is nothing to compare: give KC models, and a log to judge by")
    return logs[0] if len(logs) == 1 else without_kcs(logs[0])


def _kcs(name: str, kc_model: KCModel, log: Log) -> KCs:
    """Each answer's KCs, empty where it has none."""
    if isinstance(kc_model, Log):
        if not all(map(np.array_equal, (kc_model.line, kc_model.correct), (log.line, log.correct))):
            raise InputError(f"{shown(name)} is a log of other answers: read all from one source")
        return kc_model.kcs
    if not isinstance(kc_model, Model | StepMap):
        raise InputError(f"{shown(name)} must be a Log, a Model or a QMatrix: {shown(kc_model)}")
    try:
        if isinstance(kc_model, StepMap):
            return without_kcs(log).kcs_under(in_question(log, None, kc_model)[2])
        if not any((kcs := log.kcs_under(kc_model)).values):
            raise InputError(
                "it gives none of the log's steps a KC. If it is to take them from the log, "
                "choose one of the log's KC models",
                option="kc_model",
            )
    except InputError as error:
        raise InputError(f"{shown(name)}: {error}", option=error.option) from None
    return kcs


def _in_common(maps: Mapping[str, Flags], log: Log) -> tuple[Flags, list[str]]:
    """The answers that every KC model maps and, if those are few, which models to compare."""
    if not maps:
        raise nothing_to_trace({**log.skipped, NO_KC: len(log)})
    widest, *others = sorted(maps, key=lambda name: -maps[name].sum())
    common, shared, narrow = np.all(list(maps.values()), axis=0), maps[widest], []
    for name in others:
        if (shared & maps[name]).sum() >= _MOST_STEPS * maps[widest].sum():
            shared = shared & maps[name]
        else:
            narrow.append(name)
    advice = f"To judge by {shared.sum():,}, leave out {listed(narrow, len(narrow))}"
    if narrow == others:
        advice = f"No other maps most of what {shown(widest)} does: compare them two at a time"
        advice = advice if others[1:] else "Map the same steps in both to judge by more"
    if not common.any():
        raise InputError(f"no step is mapped by every KC model. {advice}", option="kc_model")
    note = f"Only {common.sum():,} answers are mapped by every KC model. {advice}."
    return common, [note] if narrow else []


def _structure(kcs: KCs) -> Hashable:
    """Which rows share their KCs, and which of those groups each KC is in, without its name."""
    first, groups = first_alike(kcs.codes), defaultdict(list)
    for row in np.unique(first).tolist():
        for kc in kcs[row]:
            groups[kc].append(row)
    return first.tobytes(), tuple(sorted(map(tuple, groups.values())))


class _Trial(NamedTuple):
    """How one mapping did, under all the names that it goes by.

    Attributes:
        errors: By the prefix of its scores, three rows of sums for each student or item: the
            held-out answers, their squared errors and their log losses.
    """

    names: Sequence[str]
    kcs: int
    bic: float
    errors: Mapping[str, Floats]


def _tried(
    names: Sequence[str], log: Log, deals: Sequence[Folds], rule: Rule, fitted: Callable[[Log], Fit]
) -> _Trial:
    whole, planned, step, errors = fitted(log), Planned.of(log), log.items().codes, {}
    for folds in deals:
        prefixes = ["", "adjusted_"] if folds.unit == "students" else ["item_"]
        unit, predicted = folds.numbers(log), np.empty((len(prefixes), len(log)))
        for fold in range(folds.count):
            # A held-out item is met among the student's other answers, so the whole log is traced.
            inside = folds.inside(log, fold)
            chances = planned.replay(fitted(log.take(~inside)).model, rule).predicted
            predicted[0, inside] = chances[inside]
            if folds.unit == "students":
                predicted[1, inside] = with_difficulty(chances, log.correct, step, ~inside)[inside]
        for prefix, chances in zip(prefixes, predicted, strict=True):
            amounts = None, (chances - log.correct) ** 2, log_losses(chances, log.correct)
            errors[prefix] = np.array([np.bincount(unit, each) for each in amounts], float)
    bic = len(whole.pooled) * len(whole.by_kc) * math.log(len(log)) - 2 * whole.log_likelihood
    return _Trial(names, len(whole.by_kc), bic, errors)


def _paired(trials: Sequence[_Trial]) -> list[Record]:
    """Each model's scores, less the first one's. All are scored on the same resamples."""

    def scores(drawn: Floats, errors: Floats) -> Floats:
        answers, squares, losses = (errors @ drawn).T
        return np.column_stack([np.sqrt(squares / answers), losses / answers])

    def differences(drawn: Floats, errors: Floats) -> Floats:
        return np.ravel((found := scores(drawn, errors)) - found[0])

    records: list[Record] = [{} for _ in trials]
    for prefix in "", "item_", "adjusted_":
        figures: Iterator[tuple[object, ...]] = repeat((None, None, None))
        if prefix in trials[0].errors:
            errors = np.array([trial.errors[prefix] for trial in trials])
            each_once = np.ones(errors.shape[2])
            intervals = bootstrap(partial(differences, errors=errors), len(each_once))
            values = (way(each_once, errors).ravel().tolist() for way in (scores, differences))
            figures = zip(*values, intervals, strict=True)
        for record, name in product(records, (f"{prefix}rmse", f"{prefix}log_loss")):
            record[name], record[f"{name}_difference"], record[f"{name}_interval"] = next(figures)
    return records
