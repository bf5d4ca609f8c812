"""The loss of a rule's one-step-ahead predictions, with its exact gradient.

Recording every round for automatic differentiation would be slow, as rounds are many and small.
So the log is traced first. Each step's local derivatives then come from the rule's own code, a
block at a time and in no order, and only a linear pass has to follow the rounds, backwards.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ckt_engine.declarations import rule_name
from ckt_engine.errors import RuleError
from ckt_engine.fit.derivatives import Local, unfit
from ckt_engine.numeric.arrays import Codes, Floats, offsets
from ckt_engine.numeric.autodiff import Row
from ckt_engine.replay import Planned
from ckt_engine.replay.arrays import ArrayRule
from ckt_engine.replay.forward import Trace
from ckt_engine.replay.parameters import Parameters
from ckt_engine.replay.plan import Plan

_LEAST_LIKELIHOOD = {True: 1e-100, False: 1e-12}
"""By outcome. An error's is 1 less the prediction, which has no more digits than this."""
_NEGLIGIBLE = 1e-7


class Terms(NamedTuple):
    """Sums over steps, so those of several shards add up.

    Attributes:
        loss: The negative log-likelihood. A partial score counts as so much of a right answer.
        gradient: Indexed [KC, parameter].
        curvature: Each KC's Fisher information, [KC, parameter, parameter], leaving out what it
            learns through other KCs. It only steers the search. Zero unless asked for.
    """

    steps: int
    loss: float
    gradient: Floats
    curvature: Floats


class _Linked(NamedTuple):
    """A block's derivatives, with the slots that they join, and the loss's slope by prediction."""

    local: Local
    reads: dict[int, Codes]
    writes: list[Codes]
    on_prediction: Floats


@np.errstate(over="ignore")  # Far from the best values, exp may overflow in a rule's logistic.
def terms(
    planned: Planned,
    parameters: Parameters,
    rule: ArrayRule,
    names: Sequence[str],
    curvature: bool = False,
) -> Terms:
    """One shard's terms, with derivatives by the named parameters."""
    trace = planned.trace(parameters, rule)
    if trace.fault:
        raise unfit(rule, trace.fault)
    plan, rates = trace.plan, [name for name in names if name != "prior"]
    loss, slots, blocks = 0.0, trace.values.size, []
    for block in plan.blocks:
        local = Local.of(trace, block, rates)
        own_loss, on_prediction = _loss(local, plan)
        blocks.append(_Linked(local, *local.slots(trace, slots), on_prediction))
        loss, slots = loss + own_loss, slots + local.hubs * len(block.nodes)

    pull = np.zeros(slots)  # How the loss moves with the value in each slot.
    for local, reads, _, on_prediction in blocks:
        for column in local.rows[0].keys() & reads:
            np.add.at(pull, reads[column], on_prediction * local.rows[0][column])
    _pull_back(pull, plan, blocks)

    gradient = np.zeros((1 + len(rates), plan.kc_count))
    gradient[0] = pull[: plan.kc_count] * _prior_moves(trace)
    for linked in blocks:
        _add_rates(gradient[1:], linked, pull, plan)
    if not np.isfinite(loss + gradient.sum()):
        raise RuleError(
            f"the rule {rule_name(rule.rule)} has a prediction or gradient that is not finite; "
            "the conformance kit finds the smallest input that shows this"
        )
    fisher = np.zeros((plan.kc_count, len(gradient), len(gradient)))
    if curvature:
        _add_fisher(fisher, trace, [linked.local for linked in blocks])
    asked = [["prior", *rates].index(name) for name in names]
    return Terms(len(plan.node), loss, gradient[asked].T, fisher[:, asked][:, :, asked])


def _prior_moves(trace: Trace) -> Floats:
    """0 for a prior that the margin holds."""
    return np.asarray(
        1.0 * (trace.values[0, : trace.plan.kc_count] == trace.parameters.columns["prior"])
    )


def _loss(local: Local, plan: Plan) -> tuple[float, Floats]:
    """A block's loss, and its slope by each node's prediction."""
    correct, score = plan.answer(local.block.nodes)
    weight = plan.weights[local.block.nodes]
    shares = (
        {correct: weight} if score is None else {True: weight * score, False: weight * (1 - score)}
    )
    loss, slope = 0.0, np.zeros(len(weight))
    for right, share in shares.items():
        likelihood = local.predicted if right else 1 - local.predicted
        held = np.maximum(likelihood, _LEAST_LIKELIHOOD[right])
        loss -= float(share @ np.log(held))
        slope += (-share if right else share) / held * (held == likelihood)
    return loss, slope


def _pull_back(pull: Floats, plan: Plan, blocks: list[_Linked]) -> None:
    """Add to each slot what it does to the loss through the values computed from it."""
    reads, writes, slopes, levels = _edges(plan, blocks)
    if (tail := slice(levels[-1], None)).start < len(reads):
        slots, local = np.unique(np.stack([reads[tail], writes[tail]]), return_inverse=True)
        pulls = pull[slots].tolist()
        edges = zip(
            *local.reshape(2, -1)[:, ::-1].tolist(), slopes[tail][::-1].tolist(), strict=True
        )
        for read, written, slope in edges:
            pulls[read] += slope * pulls[written]
        pull[slots] = pulls
    for end, start in pairwise(reversed(levels)):
        np.add.at(pull, reads[start:end], slopes[start:end] * pull[writes[start:end]])


def _edges(plan: Plan, blocks: list[_Linked]) -> tuple[Codes, Codes, Floats, list[int]]:
    """An edge leads from a slot that is read to one that is written, with a slope.

    They are laid out by level: a round's edges into hubs, then its other edges. Each node of the
    tail is a round of its own. The last result is where each level before the tail starts.
    """
    sizes, in_tail = np.diff(plan.rounds), np.arange(plan.tail, len(plan.outcome))
    first = np.concatenate([plan.rounds[:-1].repeat(sizes), in_tail])
    size = np.concatenate([sizes.repeat(sizes), np.ones(len(in_tail), int)])
    counts, groups = np.zeros(2 * len(first), np.int32), []
    for local, sources, targets, _ in blocks:
        nodes, rows = local.block.nodes, list(zip(local.rows[1:], targets, strict=True))
        place, outputs = nodes + first[nodes], len(rows) - local.hubs
        for at, some in (place, rows[outputs:]), (place + size[nodes], rows[:outputs]):
            edges = [(sources[c], to, row[c]) for row, to in some for c in row if c in sources]
            counts[at] = len(edges)
            groups.append((at, edges))
    starts = offsets(counts)
    reads, writes, slopes = (np.empty(starts[-1], kind) for kind in (np.intp, np.intp, float))
    for at, edges in groups:
        edge = starts[at].astype(np.intp)
        for read, written, slope in edges:
            reads[edge], writes[edge], slopes[edge] = read, written, slope
            edge += 1
    levels = starts[np.concatenate([2 * plan.rounds, 2 * plan.rounds[:-1] + sizes])]
    return reads, writes, slopes, np.unique(levels).tolist()


def _add_rates(gradient: Floats, linked: _Linked, pull: Floats, plan: Plan) -> None:
    """Add a block's part to the gradient, [parameter, KC], of all parameters but the prior."""
    local, totals = linked.local, Row()
    on_rows = [linked.on_prediction, *(pull[slots] for slots in linked.writes)]
    for row, on_row in zip(local.rows, on_rows, strict=True):
        for column in row.keys() - linked.reads.keys():
            amount = on_row * row[column]
            totals[column] = totals[column] + amount if column in totals else amount
    kcs = plan.kc[local.block.entries]
    for column, amounts in totals.items():
        name, position = divmod(column, local.width)
        np.add.at(gradient[name - local.fields], kcs[position], amounts)


def _add_fisher(fisher: Floats, trace: Trace, locals_: list[Local]) -> None:
    plan, fields = trace.plan, range(len(trace.fields))
    moves = [_moves(trace, locals_, field, len(fisher[0])) for field in fields]
    for local in locals_:
        nodes, entries = local.block
        variance = np.maximum(local.predicted * (1 - local.predicted), 1e-9)
        on_prediction = np.zeros((len(fisher[0]), *entries.shape))
        for position, source in enumerate(plan.source[entries]):
            for field in fields:
                moved = moves[field].take(source, axis=1)
                on_prediction[:, position] += local.slope(0, field, position) * moved
            for rate, name in enumerate(range(local.fields, local.inputs), 1):
                on_prediction[rate, position] += local.slope(0, name, position)
        on_prediction *= np.sqrt(plan.weights[nodes] / variance)
        kc = plan.kc[entries].ravel()
        for a, b in zip(*np.triu_indices(len(on_prediction)), strict=True):
            products = on_prediction[a] * on_prediction[b]
            fisher[:, a, b] += np.bincount(kc, products.ravel(), len(fisher))
            fisher[:, b, a] = fisher[:, a, b]


def _moves(trace: Trace, locals_: list[Local], field: int, parameters: int) -> Floats:
    """How a field moves with its own KC's parameters, [parameter, slot], by way of itself alone.

    That is the slot it was computed from, times a slope, plus a direct part. Each pass doubles how
    far back that has been followed.
    """
    plan = trace.plan
    moves, slope = np.zeros((parameters, trace.values.shape[1])), np.zeros(trace.values.shape[1])
    moves[0, : plan.kc_count] = field == 0
    for local in locals_:
        for position, slots in enumerate(plan.kc_count + local.block.entries):
            row = 1 + field * local.width + position
            slope[slots] = local.slope(row, field, position)
            for rate, name in enumerate(range(local.fields, local.inputs), 1):
                moves[rate, slots] = local.slope(row, name, position)
    back = np.concatenate([np.arange(plan.kc_count), plan.source])
    while np.abs(slope).max() > _NEGLIGIBLE:
        for of_parameter in moves:
            of_parameter += slope * of_parameter[back]
        slope, back = slope * slope[back], back[back]
    return moves
