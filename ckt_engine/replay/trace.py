"""Running a rule over a plan: its own code on arrays, and on floats for the tail."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, Self

import attrs
import numpy as np

from ckt_engine.declarations import Declared
from ckt_engine.model import PARAMETERS, Model
from ckt_engine.numeric.arrays import CHUNK, Codes, Floats, chunks
from ckt_engine.replay.arrays import (
    MAIN_RULES,
    NOT_FOR_ARRAYS,
    ArrayRule,
    as_floats,
    sealed,
    singly,
)
from ckt_engine.replay.plan import ERROR, RIGHT, Plan
from ckt_engine.rules import (
    BUILT_IN_RULES,
    KC,
    Conjunctive,
    Number,
    Rule,
    Standard,
    after_correct,
    after_error,
    at_fault,
    success,
)
from ckt_engine.safeguards import capped, faded, held, partly, slowed

FORGET, SPEED, SPACING = "forget", "forget_speed", "spacing"
SHARED = (SPEED, SPACING)
"""These belong to the whole model, and are the same for every KC."""
_CHECKED_STEPS = 12


@attrs.frozen(eq=False)
class Parameters:
    """Each parameter as an array over the KCs, by name. Those of forgetting, only if it is on."""

    columns: Mapping[str, Floats]

    @classmethod
    def of(cls, model: Model, kcs: Sequence[str], rule: Rule | None = None) -> Self:
        params = list(map(model.params, kcs))
        columns = {name: [getattr(each, name) for each in params] for name in PARAMETERS}
        declared = Declared.of(rule or Conjunctive())
        own = list(map(declared.values, params))
        columns |= {name: [values[name] for values in own] for name in declared.parameters}
        if model.forgets:
            columns[FORGET] = [each.forget for each in params]
            columns |= {name: [getattr(model, name)] * len(params) for name in SHARED}
        return cls({name: np.array(column, float) for name, column in columns.items()})

    def record(self, known: Floats, kc: Codes) -> KC:
        return KC(known, *(self.columns[name][kc] for name in ("learn", "guess", "slip")))


class Trace:
    """A plan traced under some parameters.

    Attributes:
        fields: What is kept for a student and KC: `known`, then whatever the rule remembers.
        values: Indexed [field, slot].
        fault: Why the rule does not take arrays, if it does not.
    """

    def __init__(self, plan: Plan, parameters: Parameters, rule: ArrayRule) -> None:
        self.plan, self.parameters, self.rule = plan, parameters, rule
        self.fields = ["known", *rule.declared.memory]
        self.values = np.empty((len(self.fields), plan.kc_count + len(plan.kc)))
        starts = held(parameters.columns["prior"], rule.margin), *rule.declared.memory.values()
        for values, start in zip(self.values, starts, strict=True):
            values[: plan.kc_count] = start
        self._after = self.values[:, plan.kc_count :]
        self._rates = {name: x for name, x in parameters.columns.items() if name != "prior"}
        self.fault = None if rule.declared.arrays else "it declares `arrays = False`"
        if type(rule.rule) in MAIN_RULES:
            self._trace_ragged()
            _trace_singly(self, plan.tail)
        elif not self.fault:
            self.fault = self._tried_on_arrays()
        if self.fault:
            _trace_singly(self, 0)

    def some_steps(self, width: int) -> list[KC]:
        """A few steps of this width, made of entries from all over the plan."""
        entries = np.linspace(0, len(self.plan.kc) - 1, _CHECKED_STEPS).astype(int)
        return [sealed(self.record(np.roll(entries, at))) for at in range(width)]

    def inputs(self, slot: Codes, kc: Codes) -> dict[str, Number]:
        """By name, the fields in these slots, and these KCs' parameters."""
        found = {name: self.values[at][slot] for at, name in enumerate(self.fields)}
        return found | {name: column[kc] for name, column in self._rates.items()}

    def shown(
        self, inputs: Mapping[str, Number], days: Number, spaced: Number = 0, teaches: Number = None
    ) -> KC:
        """The record that the rule is given, so many days after the last answer on the KC."""
        fields = dict(inputs)
        if FORGET in fields:
            speed = slowed(fields.pop(SPEED), spaced, fields.pop(SPACING))
            known = faded(fields["known"], days, fields.pop(FORGET), speed)
            fields["known"] = held(known, self.rule.margin)
        if teaches is not None:
            fields["learn"] = fields["learn"] * teaches
        if "elapsed" in self.rule.declared.reads:
            fields["elapsed"] = days
        return KC(**fields)

    def record(self, entries: Codes | slice, inputs: Mapping[str, Number] | None = None) -> KC:
        """The record for some of the plan's entries: from their inputs, or from stand-ins."""
        plan = self.plan
        columns = plan.elapsed, plan.spaced, plan.teaches
        inputs = inputs or self.inputs(plan.source[entries], plan.kc[entries])
        return self.shown(inputs, *(None if x is None else x[entries] for x in columns))

    def predict(self, kcs: list[KC]) -> Number:
        if self.fault:
            return list(map(self.rule.on_floats.predict, as_floats(kcs)))
        return self.rule.predict(list(map(sealed, kcs)))

    def predictions(self) -> Floats:
        """For each node, the rule's chance of a right answer, before the outcome is seen."""
        predicted = np.empty(len(self.plan.outcome))
        for block in self.plan.blocks:
            predicted[block.nodes] = self.predict(list(map(self.record, block.entries)))
        return predicted

    def predictions_alone(self) -> Floats:
        """Just after each entry, the rule's chance of a right answer to a step with only its KC."""
        predicted = np.empty(len(self.plan.kc))
        slots = self.plan.kc_count + np.arange(len(predicted))
        for entries in chunks(len(predicted), CHUNK):
            slot, kc = slots[entries], self.plan.kc[entries]
            alone = self.shown(self.inputs(slot, kc), days=np.zeros(len(kc)))
            predicted[entries] = self.predict([alone])
        return predicted

    def at_fault(self) -> Floats:
        """For each entry of an error, the chance that its KC was executed wrongly."""
        chances = np.ones(len(self.plan.kc))
        for nodes, entries in self.plan.blocks:
            if len(entries) > 1 and not self.plan.answer(nodes).correct:
                chances[entries] = at_fault(list(map(self.record, entries)))
        return chances

    def _trace_ragged(self) -> None:
        """The two main rules treat each KC alike, so steps of all widths can share an operation."""
        plan, after, margin = self.plan, self._after[0], self.rule.margin
        for nodes in plan.batches:
            span, outcome = plan.span(nodes), plan.outcome[nodes.start]
            kc = self.record(span)
            if outcome == RIGHT:
                after[span] = held(after_correct(kc), margin)
                continue
            known = held(self._after_errors(kc, nodes), margin)
            if outcome != ERROR:
                score = plan.credit[nodes].repeat(plan.widths[nodes])
                known = partly(score, held(after_correct(kc), margin), known)
            after[span] = known

    def _after_errors(self, kc: KC, nodes: slice) -> Number:
        widths = self.plan.widths[nodes]
        if type(self.rule.rule) is Standard or len(widths) == len(kc.known):
            return after_error(kc)
        own, starts = success(kc), self.plan.starts[nodes]
        shared = after_error(kc, np.multiply.reduceat(own, starts - starts[0]).repeat(widths) / own)
        if self.rule.guards_errors and (shared > kc.known).any():
            return capped(shared, kc.known, after_error(kc))
        return shared

    def _tried_on_arrays(self) -> str | None:
        """Trace the plan, and say what was wrong with giving the rule arrays, if anything."""
        try:
            self._trace_even()
            _trace_singly(self, self.plan.even_tail)
            if type(self.rule.rule) in BUILT_IN_RULES.values() or not len(self.plan.kc):
                return None
            widths = {1, 2, *np.unique(self.plan.widths).tolist()}
            if all(map(self.rule.agrees, map(self.some_steps, widths))):
                return None
        except NOT_FOR_ARRAYS as error:
            return str(error)
        return "it gives other values than on floats, as np.mean, np.sum or np.prod would"

    def _trace_even(self) -> None:
        plan = self.plan
        for nodes in plan.even_batches:
            span, width = plan.span(nodes), plan.widths[nodes.start]
            positions = [slice(span.start + at, span.stop, width) for at in range(width)]
            kcs = [sealed(self.record(entries)) for entries in positions]
            outputs = self.rule.outputs(kcs, *plan.answer(nodes))
            for after, values in zip(self._after, outputs, strict=True):
                for entries, value in zip(positions, values, strict=True):
                    after[entries] = value


def _trace_singly(trace: Trace, first: int) -> None:
    """Fill in the nodes from `first` on. Lists are several times faster to index than arrays."""
    plan, rule, margin = trace.plan, trace.rule.on_floats, trace.rule.margin
    nodes = slice(first, len(plan.outcome))
    span = plan.span(nodes)
    source, start = plan.source[span], plan.kc_count + span.start
    earlier = source < start
    known, *memories = kept = trace.values[:, source[earlier]].tolist()
    ready, top, step = len(known), 1 - margin, list[KC]()
    local = np.where(earlier, np.cumsum(earlier) - 1, source - start + ready).tolist()
    remembered = list(zip(rule.declared.memory, memories, strict=True))
    columns = _records(trace, span), _fading(trace, span), *_ways(trace, nodes)
    for at, kc, left, formula, answer in zip(local, *columns, strict=False):
        kc.known = known[at] if left is None else held(known[at] * left, margin)
        if formula:  # A call of `held` here would add a fifth to a long history's time.
            value = formula(kc)
            known.append(margin if value < margin else top if value > top else value)
            continue
        step.append(kc)
        if remembered:
            vars(kc).update((name, values[at]) for name, values in remembered)
        if answer is None:
            continue
        if remembered:
            for memory in rule.remember(step, answer.correct, answer.score):
                for name, values in remembered:
                    values.append(memory[name])
        known += rule.update(step, answer.correct, answer.score)
        step = []
    trace.values[:, start:] = [values[ready:] for values in kept]


def _records(trace: Trace, span: slice) -> Iterable[KC]:
    """For each entry, a record that lacks only what the student's cell holds."""
    kc = trace.plan.kc[span]
    if type(trace.rule.rule) not in MAIN_RULES or trace.plan.teaches is not None:
        return singly(trace.record(span, trace.inputs(kc, kc)))
    each_kc = np.arange(trace.plan.kc_count)
    reused = list(singly(trace.parameters.record(trace.values[0, each_kc], each_kc)))
    return map(reused.__getitem__, kc.tolist())


def _fading(trace: Trace, span: slice) -> Iterable[float | None]:
    """For each entry, how much of K forgetting leaves."""
    columns, kc, days = trace.parameters.columns, trace.plan.kc[span], trace.plan.elapsed
    if FORGET not in columns or days is None or trace.plan.spaced is None:
        return repeat(None)
    speed = slowed(columns[SPEED][kc], trace.plan.spaced[span], columns[SPACING][kc])
    return list(faded(1.0, days[span], columns[FORGET][kc], speed).tolist())


def _ways(trace: Trace, nodes: slice) -> tuple[list[Any], list[Any]]:
    """For each entry, its formula, where a main rule updates it without regard to other KCs;
    and the answer, if it is the last of its step."""
    plan, kind = trace.plan, type(trace.rule.rule)
    widths, outcome = plan.widths[nodes], plan.outcome[nodes]
    right = (outcome == RIGHT) & (kind in MAIN_RULES)
    wrong = (outcome == ERROR) & (kind in MAIN_RULES) & ((widths == 1) | (kind is Standard))
    formulas = np.array([None, after_correct, after_error])[(right + 2 * wrong).repeat(widths)]
    answers, others = np.full(len(formulas), None), np.flatnonzero(~(right | wrong))
    answers[np.cumsum(widths)[others] - 1] = plan.answers(nodes.start + others)
    return formulas.tolist(), answers.tolist()
