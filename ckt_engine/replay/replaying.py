"""A traced log, and `replay`, which makes one."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np

from ckt_engine.live.fingerprint import calibration_for, rule_for
from ckt_engine.log import Coded, Log
from ckt_engine.log.shards import sharded
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, Floats
from ckt_engine.replay.calibrated import calibrated
from ckt_engine.replay.entries import Entries
from ckt_engine.replay.forward import Parameters, predictions, trace
from ckt_engine.replay.plan import Plan
from ckt_engine.rules import Rule

COLUMNS = ("student", "problem", "step", "kc", "correct", "predicted", "before", "after")


@attrs.frozen(eq=False)
class Planned:
    """A mapped log with its plan, ready to be traced under any parameters and rule."""

    log: Log
    entries: Entries
    plan: Plan

    @classmethod
    def of(cls, log: Log, kcs: Sequence[str] | None = None) -> Self:
        entries = Entries.of(log, log.kc_names if kcs is None else kcs)
        return cls(log, entries, Plan.of(entries, log.correct))

    def replay(self, model: Model, rule: Rule) -> "Replay":
        self.log.check_kcs(model)
        parameters = Parameters.of(model, self.entries.kcs)
        values = trace(self.plan, parameters, rule, model.margin)
        return Replay(self.log, self.entries, model, rule, self.plan, parameters, values)


@attrs.frozen(eq=False, repr=False)
class Replay:
    """Every value that a live engine would have had. Columns are computed on first use.

    `predicted` and `calibrated` have a value for each row of `log`. `before`, `after` and `proven`
    have one for each of `entries`: a row's KCs, side by side.
    """

    log: Log
    entries: Entries
    model: Model
    rule: Rule
    _plan: Plan
    _parameters: Parameters
    _values: Floats

    def __repr__(self) -> str:
        return f"<Replay of {len(self.log):,} steps; records() gives a row for each step and KC>"

    @cached_property
    def predicted(self) -> Floats:
        """The rule's chance of a right answer, before the outcome was seen."""
        return predictions(self._plan, self._parameters, self.rule, self._values)[self._plan.node]

    @cached_property
    def calibrated(self) -> Floats:
        """What `Engine.predict` would have said: `predicted`, through the model's layer if any."""
        layer = calibration_for(self.model, self.rule)
        return (
            calibrated(self.log, self.entries, self.predicted, layer) if layer else self.predicted
        )

    @cached_property
    def before(self) -> Floats:
        return self._values[self._plan.source][self._in_plan]

    @cached_property
    def after(self) -> Floats:
        return self._values[self._plan.kc_count :][self._in_plan]

    @cached_property
    def proven(self) -> Floats:
        """The highest threshold at which the KC is mastered after the step."""
        if self.model.promote_on_error:
            return self.after
        plan, proven = self._plan, self._values.copy()
        # The least value since the last right answer. Each pass doubles how far back it reaches.
        errors = np.flatnonzero(~plan.correct.repeat(plan.widths))
        back = np.full(len(proven), -1, np.int32)
        back[errors + plan.kc_count] = plan.source[errors]
        slots: Codes = errors + plan.kc_count
        while len(slots):
            proven[slots] = np.minimum(proven[slots], proven[back[slots]])
            back[slots] = back[back[slots]]
            slots = slots[back[slots] >= 0]
        return proven[plan.kc_count :][self._in_plan]

    def known_at(self, entry: Codes, kc: Codes) -> Floats:
        """The value after each entry, or the KC's prior where the entry is -1."""
        return np.where(entry < 0, self._values[kc], self.after[entry])

    def mastered_at(self, entry: Codes, kc: Codes, threshold: float | None = None) -> Flags:
        """Whether the KC is mastered after each entry, or from the start where the entry is -1."""
        proven = np.where(entry < 0, self._values[kc], self.proven[entry])
        return proven >= (self.model.threshold if threshold is None else threshold)

    def records(self) -> list[dict[str, Any]]:
        """A plain record of `COLUMNS` for each step and KC, for a data frame."""
        log, row = self.log, self.entries.row
        columns = [
            Coded(log.student.codes[row], log.student.values),
            Coded(log.problem.codes[row], [problem.id for problem in log.problem.values]),
            Coded(log.step.codes[row], log.step.values),
            Coded(self.entries.kc, self.entries.kcs),
        ]
        numbers = log.correct[row].astype(int), self.predicted[row], self.before, self.after
        rows = zip(*(c.tolist() for c in columns), *(n.tolist() for n in numbers), strict=True)
        return [dict(zip(COLUMNS, values, strict=True)) for values in rows]

    @cached_property
    def _in_plan(self) -> Codes:
        return self._plan.entries_of_log()


def replay(log: Log, model: Model, rule: Rule | None = None) -> Replay:
    """Trace a whole log as the live engine would have, under `rule` or else the model's."""
    [whole] = sharded(log, model, split=False)[0].gather(Planned.of)
    return whole.replay(model, rule_for(model, rule))
