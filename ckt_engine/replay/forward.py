"""Running a rule over a plan: its own code on arrays, and on floats for the tail."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import attrs
import numpy as np

from ckt_engine.live.declarations import Declared
from ckt_engine.live.evidence import AT_FAULT, capped, faded, held, partly
from ckt_engine.model import PARAMETERS, Model
from ckt_engine.numeric.arrays import CHUNK, Codes, Flags, Floats, chunks
from ckt_engine.replay.arrays import ArrayRule, as_floats, sealed, singly
from ckt_engine.replay.plan import ERROR, RIGHT, Plan
from ckt_engine.rules import (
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

FORGET, SPEED = "forget", "forget_speed"
_MAIN_RULES = (Standard, Conjunctive)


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
            columns[SPEED] = [model.forget_speed] * len(params)
        return cls({name: np.array(column, float) for name, column in columns.items()})

    def record(self, known: Floats, kc: Codes) -> KC:
        return KC(known, *(self.columns[name][kc] for name in ("learn", "guess", "slip")))


class Trace:
    """A plan traced under some parameters.

    Attributes:
        fields: What is kept for a student and KC: `known`, then whatever the rule remembers.
        values: Indexed [field, slot].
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
        if type(rule.rule) in _MAIN_RULES:
            self._trace_ragged()
            self._trace_singly(plan.tail)
        elif self.fault:
            self._trace_singly(0)
        else:
            self._trace_even()
            self._trace_singly(plan.even_tail)

    @cached_property
    def fault(self) -> str | None:
        """Why the rule cannot take arrays, if it cannot."""
        return self.rule.fault({1, *(len(block.entries) for block in self.plan.blocks)})

    def inputs(self, slot: Codes, kc: Codes) -> dict[str, Number]:
        """By name, the fields in these slots, and these KCs' parameters."""
        found = {name: self.values[at][slot] for at, name in enumerate(self.fields)}
        return found | {name: column[kc] for name, column in self._rates.items()}

    def shown(self, inputs: Mapping[str, Number], days: Number, teaches: Number = None) -> KC:
        """The record that the rule is given, so many days after the last answer on the KC."""
        fields = dict(inputs)
        if FORGET in fields:
            known = faded(fields["known"], days, fields.pop(FORGET), fields.pop(SPEED))
            fields["known"] = held(known, self.rule.margin)
        if teaches is not None:
            fields["learn"] = fields["learn"] * teaches
        if "elapsed" in self.rule.declared.reads:
            fields["elapsed"] = days
        return KC(**fields)

    def record(self, entries: Codes | slice, inputs: Mapping[str, Number] | None = None) -> KC:
        """The record for some of the plan's entries: from their inputs, or from stand-ins."""
        plan = self.plan
        days, teaches = (None if x is None else x[entries] for x in (plan.elapsed, plan.teaches))
        inputs = inputs or self.inputs(plan.source[entries], plan.kc[entries])
        return self.shown(inputs, days, teaches)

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
        predicted, slots = (
            np.empty(len(self.plan.kc)),
            np.arange(self.plan.kc_count, self.values.shape[1]),
        )
        for entries in chunks(len(predicted), CHUNK):
            slot, kc = slots[entries], self.plan.kc[entries]
            predicted[entries] = self.predict(
                [self.shown(self.inputs(slot, kc), np.zeros(len(kc)))]
            )
        return predicted

    def judged(self) -> Flags:
        """For each entry, whether mastery is judged again: after an error, only if at fault."""
        judged = np.ones(len(self.plan.kc), bool)
        for nodes, entries in self.plan.blocks:
            if len(entries) > 1 and not self.plan.answer(nodes)[0]:
                judged[entries] = np.array(at_fault(list(map(self.record, entries)))) > AT_FAULT
        return judged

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
        widths, alone = self.plan.widths[nodes], after_error(kc)
        if type(self.rule.rule) is Standard or len(widths) == len(alone):
            return alone
        own, starts = success(kc), self.plan.starts[nodes]
        shared = after_error(kc, np.multiply.reduceat(own, starts - starts[0]).repeat(widths) / own)
        return capped(shared, kc.known, alone) if self.rule.guards_errors else shared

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

    def _trace_singly(self, first: int) -> None:
        """Trace the nodes from `first` on. Lists are several times faster to index than arrays."""
        plan, rule, margin = self.plan, self.rule.on_floats, self.rule.margin
        span = plan.span(slice(first, len(plan.outcome)))
        source, start = plan.source[span], plan.kc_count + span.start
        earlier = source < start
        known, *memories = kept = self.values[:, source[earlier]].tolist()
        ready, top, step = len(known), 1 - margin, []
        local = np.where(earlier, np.cumsum(earlier) - 1, source - start + ready)
        remembered = dict(zip(rule.declared.memory, memories, strict=True))
        for at, kc, left, formula, node in zip(local.tolist(), *self._singles(first)):  # noqa: B905
            kc.known = value if (value := known[at] * left) >= margin else held(value, margin)
            if formula:
                value = formula(kc)
                known.append(value if margin < value < top else held(value, margin))
                continue
            for name, values in remembered.items():
                setattr(kc, name, values[at])
            step.append(kc)
            if node is not None:
                for memory in rule.remember(step, *node) if remembered else ():
                    for name, values in remembered.items():
                        values.append(memory[name])
                known += rule.update(step, *node)
                step = []
        self._after[:, span] = [values[ready:] for values in kept]

    def _singles(self, first: int) -> list[Iterable[Any]]:
        """For each entry from the node `first` on: its record; how much of K forgetting leaves;
        its formula, where a main rule updates it alone; and, if it ends a step, the answer."""
        plan, rates, kind = self.plan, self._rates, type(self.rule.rule)
        nodes = slice(first, len(plan.outcome))
        span, widths, outcome = plan.span(nodes), plan.widths[nodes], plan.outcome[nodes]
        kc, left = plan.kc[span], repeat(1.0)
        if FORGET in rates and plan.elapsed is not None:
            left = faded(1.0, plan.elapsed[span], rates[FORGET][kc], rates[SPEED][kc]).tolist()
        formulas = np.full(len(widths), None)
        records: Iterable[KC]
        if kind in _MAIN_RULES:
            alone: Callable[..., Any] = after_error
            formulas[outcome == RIGHT] = after_correct
            formulas[(outcome == ERROR) & ((widths == 1) | (kind is Standard))] = alone
        if kind in _MAIN_RULES and plan.teaches is None:
            each_kc = np.arange(plan.kc_count)
            reused = list(singly(self.parameters.record(self.values[0, each_kc], each_kc)))
            records = map(reused.__getitem__, kc.tolist())
        else:
            records = singly(self.record(span, self.inputs(kc, kc)))
        answers, others = np.full(len(kc), None), first + np.flatnonzero(~formulas.astype(bool))
        answers[plan.starts[others + 1] - 1 - span.start] = plan.answers(others)
        return [records, left, formulas.repeat(widths).tolist(), answers.tolist()]
