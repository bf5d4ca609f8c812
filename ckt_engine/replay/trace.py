"""Running a rule over a plan: its own code on arrays, and on floats for the tail.

A rule takes arrays unless it declares `arrays = False`. One of a user's that raises on them, or
gives other values than on floats, is traced a step at a time too, and cannot be fitted.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, TypeAlias

import attrs
import numpy as np

from ckt_engine.checked_rule import CheckedRule, check_count, within_margin
from ckt_engine.declarations import Declared
from ckt_engine.model import PARAMETERS, Model
from ckt_engine.numeric.arrays import CHUNK, Codes, Floats, chunks
from ckt_engine.numeric.autodiff import value_of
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

NOT_FOR_ARRAYS = (TypeError, ValueError)
"""What `if`, `min`, `math.exp` or a change in place raise when a rule is given arrays."""

_MAIN_RULES = (Standard, Conjunctive)
"""They treat each KC of a step alike, which allows short cuts."""

Parameters: TypeAlias = Mapping[str, Floats]
"""Each parameter as an array over the KCs, by name. Those of forgetting, only if it is on."""


def parameters_of(model: Model, kcs: Sequence[str], rule: Rule) -> Parameters:
    params, declared = list(map(model.params, kcs)), Declared.of(rule)
    columns = {name: [getattr(each, name) for each in params] for name in PARAMETERS}
    own = list(map(declared.values, params))
    columns |= {name: [values[name] for values in own] for name in declared.parameters}
    if model.forgets:
        columns[FORGET] = [each.forget for each in params]
        columns |= {name: [getattr(model, name)] * len(params) for name in SHARED}
    return {name: np.array(column, float) for name, column in columns.items()}


class ArrayRule(CheckedRule):
    """The live path's safeguards around a rule, for arrays and differentiable numbers."""

    def __init__(self, rule: Rule, model: Model) -> None:
        super().__init__(rule, model)
        self.on_floats = CheckedRule(rule, model)

    def predict(self, kcs: Sequence[KC]) -> Number:
        return self._chance(self.rule.predict(kcs), 0.0)

    def outputs(self, kcs: list[KC], correct: bool, score: Number) -> list[list[Number]]:
        """For each KC, its new K; then, likewise, each number that the rule remembers."""
        memory = self.declared.memory
        memories = self.remember(kcs, correct, score) if memory else []
        remembered = ([each[name] for each in memories] for name in memory)
        return [self.update(kcs, correct, score), *remembered]

    def agrees(self, kcs: list[KC]) -> bool:
        """Whether these steps come out as they do one at a time. The worst fault raises nothing:
        `np.mean` over the KCs also averages over students, and lets their outcomes leak in."""
        size = len(kcs[0].known)
        found = [np.broadcast_to(x, size) for x in _results(self, kcs)]
        expected = [_results(self.on_floats, step) for step in _as_floats(kcs)]
        return np.allclose(np.transpose(found), expected, rtol=0, atol=1e-9)

    def _update(self, kcs: Sequence[KC], correct: bool) -> list[Number]:
        values = self.rule.update(kcs, correct)
        check_count(values, len(kcs), self.rule)
        return [self._chance(value, self.margin) for value in values]

    def _memory(self, memory: Mapping[str, Number]) -> dict[str, Number]:
        for extreme in np.min, np.max:
            super()._memory({key: float(extreme(value_of(memory[key]))) for key in memory})
        return dict(memory)

    def _chance(self, chance: Number, margin: float) -> Number:
        values = np.asarray(value_of(chance))
        least, most = values.min(), values.max()
        if margin <= least and most <= 1 - margin:
            return chance
        for extreme in least, most:
            within_margin(extreme, margin, self.rule)
        return held(chance, margin)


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
        starts = held(parameters["prior"], rule.margin), *rule.declared.memory.values()
        for values, start in zip(self.values, starts, strict=True):
            values[: plan.kc_count] = start
        self._after = self.values[:, plan.kc_count :]
        self._rates = {name: x for name, x in parameters.items() if name != "prior"}
        self.fault = None if rule.declared.arrays else "it declares `arrays = False`"
        if type(rule.rule) in _MAIN_RULES:
            self._trace_ragged()
            _trace_singly(self, plan.tail)
        elif not self.fault:
            self.fault = self._tried_on_arrays()
        if self.fault:
            _trace_singly(self, 0)

    def some_steps(self, width: int) -> list[KC]:
        """A few steps of this width, made of entries from all over the plan."""
        entries = np.linspace(0, len(self.plan.kc) - 1, _CHECKED_STEPS).astype(int)
        return [_sealed(self.record(np.roll(entries, at))) for at in range(width)]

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
            return list(map(self.rule.on_floats.predict, _as_floats(kcs)))
        return self.rule.predict(list(map(_sealed, kcs)))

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
            kcs = [_sealed(self.record(entries)) for entries in positions]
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
    if type(trace.rule.rule) not in _MAIN_RULES or trace.plan.teaches is not None:
        return _singly(trace.record(span, trace.inputs(kc, kc)))
    reused = list(_singly(KC(*(trace.parameters[name] for name in PARAMETERS))))
    return map(reused.__getitem__, kc.tolist())


def _fading(trace: Trace, span: slice) -> Iterable[float | None]:
    """For each entry, how much of K forgetting leaves."""
    columns, kc, days = trace.parameters, trace.plan.kc[span], trace.plan.elapsed
    if FORGET not in columns or days is None or trace.plan.spaced is None:
        return repeat(None)
    speed = slowed(columns[SPEED][kc], trace.plan.spaced[span], columns[SPACING][kc])
    return list(faded(1.0, days[span], columns[FORGET][kc], speed).tolist())


def _ways(trace: Trace, nodes: slice) -> tuple[list[Any], list[Any]]:
    """For each entry, its formula, where a main rule updates it without regard to other KCs;
    and the answer, if it is the last of its step."""
    plan, kind = trace.plan, type(trace.rule.rule)
    widths, outcome = plan.widths[nodes], plan.outcome[nodes]
    right = (outcome == RIGHT) & (kind in _MAIN_RULES)
    wrong = (outcome == ERROR) & (kind in _MAIN_RULES) & ((widths == 1) | (kind is Standard))
    formulas = np.array([None, after_correct, after_error])[(right + 2 * wrong).repeat(widths)]
    answers, others = np.full(len(formulas), None), np.flatnonzero(~(right | wrong))
    answers[np.cumsum(widths)[others] - 1] = plan.answers(nodes.start + others)
    return formulas.tolist(), answers.tolist()


def _sealed(kc: KC) -> KC:
    """`x *= y` leaves a caller's float alone, and must not alter these arrays either."""
    for field in vars(kc).values():
        if isinstance(field, np.ndarray):
            field.flags.writeable = False
    return kc


def _singly(kc: KC) -> Iterator[KC]:
    """A record of arrays, as a record of floats for each of their values."""
    columns = {name: field.tolist() for name, field in vars(kc).items()}
    if len(columns) == len(attrs.fields(KC)):  # Nothing is declared, so no names are needed.
        return map(KC, *columns.values())
    rows = zip(*columns.values(), strict=True)
    return (KC(**dict(zip(columns, row, strict=True))) for row in rows)


def _as_floats(kcs: list[KC]) -> Iterator[list[KC]]:
    """The same steps, one at a time."""
    return map(list, zip(*map(_singly, kcs), strict=True))


def _results(rule: CheckedRule, kcs: list[KC]) -> list[Number]:
    results = [rule.predict(kcs)]
    for outcome in (True, None), (False, None), (False, 0.25):
        results += rule.update(kcs, *outcome)
        for memory in rule.remember(kcs, *outcome) if rule.declared.memory else ():
            results += [memory[name] for name in rule.declared.memory]
    return results
