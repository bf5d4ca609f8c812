"""A traced log, and `replay`, which makes one."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Self

import attrs
import numpy as np

from ckt_engine import mastery
from ckt_engine.calibration import Familiarity
from ckt_engine.declarations import calibration_for, rule_for
from ckt_engine.log import Coded, Log
from ckt_engine.log.shards import Census, sharded
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, Floats
from ckt_engine.replay.calibrated import Effects
from ckt_engine.replay.entries import Entries, days_between
from ckt_engine.replay.mastery import nothing_new_left, of_records, proven_along, records
from ckt_engine.replay.plan import SMALLEST_BLOCK, Plan
from ckt_engine.replay.trace import FORGET, ArrayRule, Parameters, Trace, parameters_of
from ckt_engine.rules import KC, Rule
from ckt_engine.safeguards import GAP

COLUMNS = (
    *("student", "problem", "step", "kc", "correct"),
    *("predicted", "before", "after", "calibrated", "mastered"),
)
PIECE = 500_000
"""The steps, or their KCs, that are worked on at once. Memory follows this, not the log."""


@attrs.frozen(eq=False)
class Planned:
    """A mapped log, ready to be traced under any parameters and rule."""

    log: Log
    entries: Entries

    @classmethod
    def of(cls, log: Log, kcs: Sequence[str] | None = None) -> Self:
        return cls(log, Entries.of(log, log.kc_names if kcs is None else kcs))

    @classmethod
    def pieces(cls, log: Log, kcs: Sequence[str] | None = None) -> Iterator[Self]:
        """The log a few students at a time."""
        # Single-KC steps weigh half, since many of them are traced as one.
        size = log.widths.sum() - np.sum(log.widths == 1) / 2
        count = min(math.ceil(size / PIECE), math.ceil(len(log) / (2 * SMALLEST_BLOCK)))
        if count == 1:
            yield cls.of(log, kcs)
        elif count:
            for rows in log.student.blocks(math.ceil(len(log) / count)):
                yield cls.of(log.take(rows), kcs)

    @cached_property
    def plan(self) -> Plan:
        """For tracing that does not read the time."""
        return Plan.of(self.log, self.entries)

    @cached_property
    def timed_plan(self) -> Plan:
        return Plan.of(self.log, self.entries, self.elapsed, self.entries.before(self.spaced, 0))

    @property
    def times(self) -> Floats:
        return np.full(len(self.log), np.nan) if self.log.time is None else self.log.time

    @cached_property
    def clock(self) -> Floats:
        """For each entry, its KC's time once it has been traced."""
        return self.entries.clock(self.times)

    @property
    def elapsed(self) -> Floats:
        """For each entry, the days since the student's last answer on the KC."""
        return days_between(self.entries.before(self.clock, np.nan), self.times[self.entries.row])

    @cached_property
    def spaced(self) -> Codes:
        """Just after each entry, the successes after a gap since the KC's last error of its own."""
        entries, order = self.entries, self.entries.by_cell
        right, alone = (x[entries.row[order]] for x in (self.log.correct, self.log.widths == 1))
        first = entries.previous[order] < 0
        gained = right & (first | (self.elapsed[order] >= GAP))
        total, spaced = np.cumsum(gained, dtype=np.int32), np.empty(len(entries), np.int32)
        spaced[order] = total - np.maximum.accumulate((total - gained) * (first | (alone & ~right)))
        return spaced

    def trace(self, parameters: Parameters, rule: ArrayRule) -> Trace:
        timed = FORGET in parameters or "elapsed" in rule.declared.reads
        return Trace(self.timed_plan if timed else self.plan, parameters, rule)

    def replay(self, model: Model, rule: Rule) -> "Replay":
        self.log.check_kcs(model)
        trace = self.trace(parameters_of(model, self.entries.kcs, rule), ArrayRule(rule, model))
        return Replay(self.log, self.entries, model, rule, self, trace)


@attrs.frozen(eq=False, repr=False)
class Replay:
    """Every value that a live engine would have had. Columns are computed on first use.

    `predicted` and `calibrated` have a value for each row of `log`. The other columns
    have one for each of `entries`: a row's KCs, side by side.
    """

    log: Log
    entries: Entries
    model: Model
    rule: Rule
    _planned: Planned
    _trace: Trace
    _by_known: bool = False

    def __repr__(self) -> str:
        return f"<Replay of {len(self.log):,} steps; records() gives a row for each step and KC>"

    @cached_property
    def predicted(self) -> Floats:
        """The rule's chance of a right answer, before the outcome was seen."""
        return self._trace.predictions()[self._trace.plan.node]

    @cached_property
    def effects(self) -> Effects | None:
        """What the students' form adds in the model's layer, if it has one for the rule."""
        layer = calibration_for(self.model, self.rule)
        return Effects.of(self.log, self.entries, self.predicted, layer) if layer else None

    @cached_property
    def calibrated(self) -> Floats:
        """What `Engine.predict` would have said: `predicted`, through the model's layer if any."""
        if self.effects is None:
            return self.predicted
        return self.effects.calibrated(self.log, self.entries, self.predicted)

    @cached_property
    def before(self) -> Floats:
        """The chance of knowing the KC just before the step, forgetting included."""
        trace = self._trace
        if FORGET in trace.parameters:
            return np.asarray(trace.record(slice(None)).known[self._in_plan])
        return np.asarray(trace.values[0][trace.plan.source][self._in_plan])

    @cached_property
    def after(self) -> Floats:
        return np.asarray(self._trace.values[0, len(self.entries.kcs) :][self._in_plan])

    @cached_property
    def expected(self) -> Floats:
        """Just after the step, the expected success on a typical problem of the KC alone."""
        met = nothing_new_left(self.log, self.entries, self.model)
        return self.expected_with(
            Familiarity(met, met * of_records(mastery.share_right, self.record))
        )

    def expected_with(self, familiarity: Familiarity) -> Floats:
        alone = self._trace.predictions_alone()[self._in_plan]
        if self.effects is None or self.effects.layer.typical is None:
            return alone
        return self.effects.typical(self.entries, alone, familiarity)

    @cached_property
    def record(self) -> Codes:
        """The KC's latest outcomes just after the step, as `replay.mastery.records` spells them."""
        return records(self.entries, self.log.correct[self.entries.row])

    @cached_property
    def proven(self) -> Floats:
        """The highest threshold at which the KC is mastered after the step."""
        entries, model, after = self.entries, self.model, self.after
        right = self.log.correct[entries.row]
        confirmed = promotes = right | model.promote_on_error
        priors = self._trace.values[0, : len(entries.kcs)]
        if self._by_known or model.is_textbook:
            top = after if self._trace.plan.elapsed is None else 1.0  # Only fading can undercut it.
            by_known = partial(
                mastery.proven_by_known, before=self.before, after=after, promotes=promotes
            )
            return proven_along(entries, priors, lambda end: np.minimum(by_known(end), top))
        if model.min_success and self.effects and self.effects.layer.typical is not None:
            confirmed = promotes & (self.expected >= model.min_success)
            confirmed &= of_records(mastery.is_credible, self.record)
        elif model.min_success:
            confirmed = promotes & of_records(mastery.is_convincing, self.record)
        sure_run = of_records(mastery.has_sure_run, self.record)
        return proven_along(
            entries,
            priors,
            lambda end: mastery.proven_after(end, after, right, confirmed, sure_run),
        )

    @cached_property
    def stuck(self) -> Flags:
        """Whether the student is stuck on the KC after the step."""
        entries, log = self.entries, self.log
        highest = np.array([max(self.model.thresholds(kc)) for kc in entries.kcs])[entries.kc]
        done = self.proven_at(entries.previous, entries.kc) >= highest
        at_fault, blamed = self._trace.at_fault()[self._in_plan], np.ones(len(entries), bool)
        for width in np.unique(log.widths[log.widths > 1]).tolist():
            rows = np.flatnonzero((log.widths == width) & ~log.correct)
            each = entries.starts[rows] + np.arange(width)[:, None]
            blamed[each] = mastery.to_blame(list(at_fault[each]), list(done[each]))
        if log.learn is not None:
            blamed &= log.learn[entries.row]
        right = log.correct[entries.row]
        struggling = of_records(mastery.is_struggling, records(entries, right, right | blamed))
        return np.asarray(struggling & ~self.mastered)

    def by_known(self) -> "Replay":
        """The same trace, with mastery as a tutor that goes by K alone would judge it."""
        return attrs.evolve(self, by_known=True)

    def kc_at(self, kc: Codes, rows: Codes, times: Floats | None = None) -> KC:
        """What the rule would be shown of each KC just before each row, needed there or not.

        `times` take the place of the rows' own.
        """
        entry, trace = self.entries.latest(kc, rows), self._trace
        slot = np.where(entry < 0, kc, len(self.entries.kcs) + self._in_plan[entry])
        days = spaced = None
        if trace.plan.elapsed is not None:
            last = np.where(entry < 0, np.nan, self._planned.clock[entry])
            days = days_between(last, self._planned.times[rows] if times is None else times)
            spaced = np.where(entry < 0, 0, self._planned.spaced[entry])
        return trace.shown(trace.inputs(slot, np.broadcast_to(kc, slot.shape)), days, spaced)

    def predict(self, kcs: Sequence[KC]) -> Floats:
        """The rule's chance of a right answer to steps with these KCs, as `kc_at` gives them."""
        return np.asarray(self._trace.predict(list(kcs)))

    def known_at(self, entry: Codes, kc: Codes) -> Floats:
        """The value after each entry, or the KC's prior where the entry is -1."""
        return np.where(entry < 0, self._trace.values[0, kc], self.after[entry])

    def proven_at(self, entry: Codes, kc: Codes) -> Floats:
        """`proven` after each entry, or the KC's prior where the entry is -1."""
        return np.where(entry < 0, self._trace.values[0, kc], self.proven[entry])

    def mastered_at(self, entry: Codes, kc: Codes) -> Flags:
        """Whether the KC is mastered after each entry, or from the start where the entry is -1."""
        return self.proven_at(entry, kc) >= self.model.threshold

    @property
    def mastered(self) -> Flags:
        """Whether the KC is mastered after the step."""
        return self.proven >= self.model.threshold

    @property
    def kept(self) -> dict[str, Coded[str]]:
        """The log's tags. One that has the name of one of `COLUMNS` gets `meta.` in front."""
        return {"meta." * (name in COLUMNS) + name: tag for name, tag in self.log.tags.items()}

    def records(self) -> list[dict[str, Any]]:
        """A plain record of `COLUMNS` and `kept` for each step and KC, for a data frame."""
        log, row, kept = self.log, self.entries.row, self.kept
        names = log.student, log.problem.map(lambda problem: problem.id), log.step
        columns: list[Any] = [name.take(row) for name in names]
        columns += Coded(self.entries.kc, self.entries.kcs), log.correct[row].astype(int)
        columns += self.predicted[row], self.before, self.after, self.calibrated[row]
        columns += self.mastered.astype(int), *(tag.take(row) for tag in kept.values())
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [dict(zip([*COLUMNS, *kept], values, strict=True)) for values in rows]

    @cached_property
    def _in_plan(self) -> Codes:
        return self._trace.plan.entries_of_log()


def replay(log: Log, model: Model, rule: Rule | None = None) -> Replay:
    """Trace a whole log as the live engine would have, under `rule` or else the model's."""
    [whole] = sharded(log, model, split=False)[0].gather(Planned.of)
    return whole.replay(model, rule_for(model, rule))


def replays(log: Log, model: Model, rule: Rule) -> tuple[Iterator[Replay], Census]:
    """As `replay`, but a few students at a time, which takes far less memory on a large log."""
    shards, census = sharded(log, model, split=False)
    shards.gather(partial(Log.check_kcs, model=model))  # Before any result is used.
    [pieces] = shards.gather(Planned.pieces)
    return (piece.replay(model, rule) for piece in pieces), census
