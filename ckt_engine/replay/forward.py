"""Running a rule over a plan: its own code on arrays, and on floats for the tail."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ckt_engine.numeric.arrays import CHUNK, Codes, Floats, chunks
from ckt_engine.replay.arrays import MAIN_RULES, ArrayRule, as_floats, sealed
from ckt_engine.replay.parameters import FORGET, SPACING, SPEED, Parameters
from ckt_engine.replay.plan import ERROR, RIGHT, Plan
from ckt_engine.replay.tail import trace_singly
from ckt_engine.rules import (
    KC,
    Number,
    Standard,
    after_correct,
    after_error,
    at_fault,
    success,
)
from ckt_engine.safeguards import capped, faded, held, partly, slowed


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
        if type(rule.rule) in MAIN_RULES:
            self._trace_ragged()
            trace_singly(self, plan.tail)
        elif self.fault:
            trace_singly(self, 0)
        else:
            self._trace_even()
            trace_singly(self, plan.even_tail)

    @cached_property
    def fault(self) -> str | None:
        """Why the rule cannot take arrays, if it cannot."""
        return self.rule.fault({1, *(len(block.entries) for block in self.plan.blocks)})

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
