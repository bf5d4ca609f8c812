"""KC models from any source, laid over the same answers."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Self, TypeAlias

import attrs
import numpy as np

from ckt_engine.errors import InputError, listed, shown
from ckt_engine.log import Coded, Log
from ckt_engine.log.log import NO_KC, nothing_to_trace
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import first_alike
from ckt_engine.refinement import StepMap
from ckt_engine.remap.steps import in_question

KCModel: TypeAlias = Log | Model | StepMap
KCs: TypeAlias = Coded[tuple[str, ...]]

_UNMAPPED = "not mapped by every KC model"
_MOST_STEPS = 0.8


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
