"""Tracing one step at a time: for a plan's tail, and for a rule that cannot take arrays."""

from collections.abc import Iterable
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from ckt_engine.replay.arrays import MAIN_RULES, singly
from ckt_engine.replay.parameters import FORGET, SPACING, SPEED
from ckt_engine.replay.plan import ERROR, RIGHT
from ckt_engine.rules import KC, Standard, after_correct, after_error
from ckt_engine.safeguards import faded, held, slowed

if TYPE_CHECKING:
    from ckt_engine.replay.forward import Trace


def trace_singly(trace: "Trace", first: int) -> None:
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


def _records(trace: "Trace", span: slice) -> Iterable[KC]:
    """For each entry, a record that lacks only what the student's cell holds."""
    kc = trace.plan.kc[span]
    if type(trace.rule.rule) not in MAIN_RULES or trace.plan.teaches is not None:
        return singly(trace.record(span, trace.inputs(kc, kc)))
    each_kc = np.arange(trace.plan.kc_count)
    reused = list(singly(trace.parameters.record(trace.values[0, each_kc], each_kc)))
    return map(reused.__getitem__, kc.tolist())


def _fading(trace: "Trace", span: slice) -> Iterable[float | None]:
    """For each entry, how much of K forgetting leaves."""
    columns, kc, days = trace.parameters.columns, trace.plan.kc[span], trace.plan.elapsed
    if FORGET not in columns or days is None or trace.plan.spaced is None:
        return repeat(None)
    speed = slowed(columns[SPEED][kc], trace.plan.spaced[span], columns[SPACING][kc])
    return list(faded(1.0, days[span], columns[FORGET][kc], speed).tolist())


def _ways(trace: "Trace", nodes: slice) -> tuple[list[Any], list[Any]]:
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
