"""Running a rule over a plan: its own code on arrays, and on floats for the tail."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ckt_engine.live.checked_rule import check_count, within_margin
from ckt_engine.model import PARAMETERS, Model
from ckt_engine.numeric.arrays import Codes, Floats
from ckt_engine.replay.arrays import array_fault, as_floats, as_records
from ckt_engine.replay.plan import Plan
from ckt_engine.rules import (
    KC,
    Conjunctive,
    Number,
    Rule,
    Standard,
    after_correct,
    after_error,
    success,
)

_MAIN_RULES = (Standard, Conjunctive)


class Parameters(NamedTuple):
    """Each parameter as an array over the KCs."""

    prior: Floats
    learn: Floats
    guess: Floats
    slip: Floats

    @classmethod
    def of(cls, model: Model, kcs: Sequence[str]) -> Self:
        params = list(map(model.params, kcs))
        return cls(*(np.array([getattr(p, name) for p in params]) for name in PARAMETERS))

    def record(self, known: Floats, kc: Codes) -> KC:
        return KC(known, self.learn[kc], self.guess[kc], self.slip[kc])

    def records(self, known: Floats, kc: Codes) -> list[KC]:
        """What a rule is given for steps of one width; the arrays have a row for each position."""
        return as_records(known, self.learn[kc], self.guess[kc], self.slip[kc])


def trace(plan: Plan, parameters: Parameters, rule: Rule, margin: float) -> Floats:
    """The value in each of the plan's slots. A rule that cannot take arrays runs on floats."""
    values = np.empty(plan.kc_count + len(plan.kc))
    values[: plan.kc_count] = np.clip(parameters.prior, margin, 1 - margin)
    traced = plan.tail
    if type(rule) in _MAIN_RULES:
        _trace_ragged(plan, parameters, type(rule) is Conjunctive, margin, values)
    elif array_fault(rule, plan):
        traced = 0
    else:
        _trace_even(plan, parameters, rule, margin, values)
    _trace_singly(plan, parameters, rule, margin, values, traced)
    return values


def predictions(plan: Plan, parameters: Parameters, rule: Rule, values: Floats) -> Floats:
    """For each node, the rule's chance of a right answer, before the outcome is seen."""
    predicted, singly = np.empty(len(plan.correct)), array_fault(rule, plan)
    for nodes, entries, _ in plan.blocks:
        kcs = parameters.records(values[plan.source[entries]], plan.kc[entries])
        predicted[nodes] = list(map(rule.predict, as_floats(kcs))) if singly else rule.predict(kcs)
    for extreme in predicted.min(initial=0), predicted.max(initial=1):
        within_margin(extreme, 0, rule)
    return held(predicted, 0)  # type: ignore[no-any-return]


def held(known: Number, margin: float) -> Number:
    """The tracer's margin, for arrays."""
    return np.minimum(np.maximum(known, margin), 1 - margin)


def _trace_ragged(
    plan: Plan, parameters: Parameters, conjunctive: bool, margin: float, values: Floats
) -> None:
    """The two main rules treat each KC alike, so steps of all widths can share one operation."""
    after, starts = values[plan.kc_count :], plan.starts
    for first, last in plan.batches:
        span = slice(starts[first], starts[last])
        kc = parameters.record(values[plan.source[span]], plan.kc[span])
        if plan.correct[first]:
            known = after_correct(kc)
        elif conjunctive and len(kc.known) > last - first:
            own = success(kc)
            whole = np.multiply.reduceat(own, starts[first:last] - span.start)
            known = after_error(kc, whole.repeat(plan.widths[first:last]) / own)
        else:
            known = after_error(kc)
        after[span] = held(known, margin)


def _trace_even(
    plan: Plan, parameters: Parameters, rule: Rule, margin: float, values: Floats
) -> None:
    after = values[plan.kc_count :]
    for first, last in plan.even_batches:
        span = slice(plan.starts[first], plan.starts[last])
        shape = last - first, -1
        source, kc = plan.source[span].reshape(shape).T, plan.kc[span].reshape(shape).T
        out = after[span].reshape(shape).T
        results = rule.update(parameters.records(values[source], kc), bool(plan.correct[first]))
        check_count(results, len(out), rule)
        for position, known in enumerate(results):
            out[position] = known
        for extreme in out.min(), out.max():
            within_margin(extreme, margin, rule)
        out[:] = held(out, margin)


def _trace_singly(
    plan: Plan, parameters: Parameters, rule: Rule, margin: float, values: Floats, first: int
) -> None:
    """Trace the nodes from `first` on. Lists are several times faster to index than arrays."""
    start = plan.starts[first]
    source = plan.source[start:]
    earlier = source < plan.kc_count + start
    known: list[float] = values[source[earlier]].tolist()
    ready = len(known)
    local = np.where(earlier, np.cumsum(earlier) - 1, source - (plan.kc_count + start) + ready)
    step: list[KC] = []
    top = 1 - margin
    for at, kc, formula, width, correct in zip(
        local.tolist(), *_singles(plan, parameters, rule, first), strict=True
    ):
        kc.known = known[at]
        if formula:
            value = formula(kc)
            known.append(margin if value < margin else top if value > top else value)
            continue
        step.append(kc)
        if len(step) == width:
            results, step = rule.update(step, correct), []
            check_count(results, width, rule)
            for value in results:
                known.append(value if margin < value < top else within_margin(value, margin, rule))
    values[plan.kc_count + start :] = known[ready:]


def _singles(plan: Plan, parameters: Parameters, rule: Rule, first: int) -> list[Iterable[Any]]:
    """For each entry from the node `first` on: its record, formula, and step's width and outcome.

    The formula is given where one of the two main rules updates the KC without regard to others.
    """
    widths, kc = plan.widths[first:], plan.kc[plan.starts[first] :]
    width, correct = widths.repeat(widths), plan.correct[first:].repeat(widths)
    formulas = np.where(correct, np.array(after_correct), np.array(after_error))
    if type(rule) in _MAIN_RULES:
        reused = list(map(KC, *(column.tolist() for column in parameters)))
        records = map(reused.__getitem__, kc.tolist())
        formulas[(type(rule) is Conjunctive) & ~correct & (width > 1)] = None
    else:
        records = map(KC, *(column[kc].tolist() for column in parameters))
        formulas[:] = None
    return [records, formulas.tolist(), width.tolist(), correct.tolist()]
