"""The loss of a rule's one-step-ahead predictions, with its exact gradient.

Recording every round for automatic differentiation would be slow, as rounds are many and small.
So the log is traced first. Each step's local derivatives then come from the rule's own code, a
block at a time and in no order, and only a linear pass has to follow the rounds, backwards.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.declarations import rule_name
from ckt_engine.errors import RuleError
from ckt_engine.numeric.arrays import Codes, Floats, offsets
from ckt_engine.numeric.autodiff import Row, Var, jacobian, value_of
from ckt_engine.replay import Planned
from ckt_engine.replay.plan import Block, Plan
from ckt_engine.replay.trace import NOT_FOR_ARRAYS, ArrayRule, Parameters, Trace
from ckt_engine.rules import KC, Number

_LEAST_LIKELIHOOD = {True: 1e-100, False: 1e-12}
"""By outcome. An error's is 1 less the prediction, which has no more digits than this."""
_NEGLIGIBLE = 1e-7


@attrs.frozen(eq=False)
class Local:
    """The derivatives of a block of nodes, as `jacobian` gives them.

    A number that all of a step's KCs go into, such as their product, is kept as a *hub*. So the
    derivatives grow with the number of KCs, and not with its square.

    Rows are the prediction, each field's new value at each position, and the hubs. Columns are
    each field at each position, each fitted parameter at each position, and the hubs.

    Attributes:
        loss, on_prediction: The block's loss, and its slope by each node's prediction.
        reads, writes: Slots among the flattened values, which are followed by the hubs: where each
            column that is no parameter is read, and where each row after the prediction is written.
    """

    block: Block
    predicted: Floats
    loss: float
    on_prediction: Floats
    rows: list[Row]
    fields: int
    inputs: int
    reads: dict[int, Codes]
    writes: list[Codes]

    @classmethod
    def of(cls, trace: Trace, block: Block, fitted: Sequence[str], first_hub: int) -> Self:
        plan, names, (nodes, entries) = trace.plan, [*trace.fields, *fitted], block
        positions = [trace.inputs(plan.source[each], plan.kc[each]) for each in entries]
        for inputs in positions:
            inputs |= {name: Var(inputs[name]) for name in names}
        kcs = list(map(trace.record, entries, positions))
        predicted, new = _outputs(trace.rule, kcs, *plan.answer(nodes))
        leaves = [inputs[name] for name in names for inputs in positions]
        rows = jacobian([predicted, *(value for values in new for value in values)], leaves)
        chance = np.broadcast_to(value_of(predicted), len(nodes))
        loss, slope = _loss(chance, plan, nodes)

        fields = range(0, trace.values.size, trace.values.shape[1])
        reads = dict(enumerate(field + each for field in fields for each in plan.source[entries]))
        writes = [field + plan.kc_count + each for field in fields for each in entries]
        hubs = np.arange((len(rows) - 1 - len(writes)) * len(nodes)).reshape(-1, len(nodes))
        reads.update(enumerate(first_hub + hubs, len(leaves)))
        writes.extend(first_hub + hubs)
        return cls(block, chance, loss, slope, rows, len(fields), len(names), reads, writes)

    @property
    def width(self) -> int:
        return len(self.block.entries)

    @property
    def hubs(self) -> int:
        return len(self.rows) - 1 - self.fields * self.width

    def slope(self, row: int, name: int, position: int) -> Number:
        """A row's derivative by one input, through any hubs."""
        column, first_hub = name * self.width + position, self.inputs * self.width
        total = self.rows[row].get(column, 0.0)
        for hub, inner in enumerate(self.rows[len(self.rows) - self.hubs :], first_hub):
            if hub in self.rows[row] and column in inner:
                total = total + self.rows[row][hub] * inner[column]
        return total


def used_parameters(planned: Planned, parameters: Parameters, rule: ArrayRule) -> set[str]:
    """Those of the usual parameters that the rule's predictions are computed from."""
    trace = _traced(planned, parameters, rule)
    fields = trace.fields
    needs: dict[str, set[str]] = {name: set() for name in ["", *fields]}
    for width in 1, 2, 3:
        kcs = [
            KC(**{name: Var(x) for name, x in vars(kc).items()}) for kc in trace.some_steps(width)
        ]
        names, leaves = zip(*(pair for kc in kcs for pair in vars(kc).items()), strict=True)
        for correct in True, False:
            predicted, new = _outputs(rule, kcs, correct, None)
            for name, values in zip(needs, [[predicted], *new], strict=True):
                needs[name] |= {names[at] for x in values for at in jacobian([x], leaves)[0]}
    used = needs[""]
    for _ in fields:
        used = used.union(*(needs[field] for field in used.intersection(fields)))
    return {"prior" if name == "known" else name for name in used}


def _traced(planned: Planned, parameters: Parameters, rule: ArrayRule) -> Trace:
    trace = planned.trace(parameters, rule)
    if trace.fault:
        raise _unfit(rule, trace.fault)
    return trace


def _unfit(rule: ArrayRule, fault: str) -> RuleError:
    return RuleError(
        f"the rule {rule_name(rule.rule)} cannot be fitted, since it does not run on arrays "
        f"({fault}). Use arithmetic, sum, math.prod, ckt_engine.where and elementwise functions "
        "such as np.exp, in place of if, min, max and math.exp"
    )


def _outputs(
    rule: ArrayRule, kcs: list[KC], correct: bool, score: Number
) -> tuple[Number, list[list[Number]]]:
    try:
        return rule.predict(kcs), rule.outputs(kcs, correct, score)
    except NOT_FOR_ARRAYS as error:
        raise _unfit(rule, str(error)) from error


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


@np.errstate(over="ignore")  # Far from the best values, exp may overflow in a rule's logistic.
def terms(
    planned: Planned,
    parameters: Parameters,
    rule: ArrayRule,
    names: Sequence[str],
    curvature: bool = False,
) -> Terms:
    """One shard's terms, with derivatives by the named parameters."""
    trace = _traced(planned, parameters, rule)
    plan, rates = trace.plan, [name for name in names if name != "prior"]
    slots, blocks = trace.values.size, []
    for block in plan.blocks:
        blocks.append(Local.of(trace, block, rates, first_hub=slots))
        slots += blocks[-1].hubs * len(block.nodes)
    loss = sum((local.loss for local in blocks), 0.0)

    pull = np.zeros(slots)  # How the loss moves with the value in each slot.
    for local in blocks:
        for column in local.rows[0].keys() & local.reads:
            np.add.at(pull, local.reads[column], local.on_prediction * local.rows[0][column])
    _pull_back(pull, plan, blocks)

    gradient = np.zeros((1 + len(rates), plan.kc_count))
    within_margin = trace.values[0, : plan.kc_count] == parameters["prior"]
    gradient[0] = pull[: plan.kc_count] * within_margin
    for local in blocks:
        _add_rates(gradient[1:], local, pull, plan)
    if not np.isfinite(loss + gradient.sum()):
        raise RuleError(
            f"the rule {rule_name(rule.rule)} has a prediction or gradient that is not finite; "
            "the conformance kit finds the smallest input that shows this"
        )
    fisher = np.zeros((plan.kc_count, len(gradient), len(gradient)))
    if curvature:
        _add_fisher(fisher, trace, blocks)
    asked = [["prior", *rates].index(name) for name in names]
    return Terms(len(plan.node), loss, gradient[asked].T, fisher[:, asked][:, :, asked])


def _loss(predicted: Floats, plan: Plan, nodes: Codes) -> tuple[float, Floats]:
    (correct, score), weight = plan.answer(nodes), plan.weights[nodes]
    shares = (
        {correct: weight} if score is None else {True: weight * score, False: weight * (1 - score)}
    )
    loss, slope = 0.0, np.zeros(len(weight))
    for right, share in shares.items():
        likelihood = predicted if right else 1 - predicted
        held = np.maximum(likelihood, _LEAST_LIKELIHOOD[right])
        loss -= float(share @ np.log(held))
        slope += (-share if right else share) / held * (held == likelihood)
    return loss, slope


def _pull_back(pull: Floats, plan: Plan, blocks: list[Local]) -> None:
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


def _edges(plan: Plan, blocks: list[Local]) -> tuple[Codes, Codes, Floats, list[int]]:
    """An edge leads from a slot that is read to one that is written, with a slope.

    They are laid out by level: a round's edges into hubs, then its other edges. Each node of the
    tail is a round of its own. The last result is where each level before the tail starts.
    """
    sizes, in_tail = np.diff(plan.rounds), np.arange(plan.tail, len(plan.outcome))
    first = np.concatenate([plan.rounds[:-1].repeat(sizes), in_tail])
    size = np.concatenate([sizes.repeat(sizes), np.ones(len(in_tail), int)])
    counts, groups = np.zeros(2 * len(first), np.int32), []
    for local in blocks:
        nodes, rows = local.block.nodes, list(zip(local.rows[1:], local.writes, strict=True))
        place, outputs, sources = nodes + first[nodes], len(rows) - local.hubs, local.reads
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


def _add_rates(gradient: Floats, local: Local, pull: Floats, plan: Plan) -> None:
    """Add a block's part to the gradient, [parameter, KC], of all parameters but the prior."""
    totals = Row()
    on_rows = [local.on_prediction, *(pull[slots] for slots in local.writes)]
    for row, on_row in zip(local.rows, on_rows, strict=True):
        for column in row.keys() - local.reads.keys():
            amount = on_row * row[column]
            totals[column] = totals[column] + amount if column in totals else amount
    kcs = plan.kc[local.block.entries]
    for column, amounts in totals.items():
        name, position = divmod(column, local.width)
        np.add.at(gradient[name - local.fields], kcs[position], amounts)


def _add_fisher(fisher: Floats, trace: Trace, blocks: list[Local]) -> None:
    plan, fields = trace.plan, range(len(trace.fields))
    moves = [_moves(trace, blocks, field, len(fisher[0])) for field in fields]
    for local in blocks:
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


def _moves(trace: Trace, blocks: list[Local], field: int, parameters: int) -> Floats:
    """How a field moves with its own KC's parameters, [parameter, slot], by way of itself alone.

    That is the slot it was computed from, times a slope, plus a direct part. Each pass doubles how
    far back that has been followed.
    """
    plan = trace.plan
    moves, slope = np.zeros((parameters, trace.values.shape[1])), np.zeros(trace.values.shape[1])
    moves[0, : plan.kc_count] = field == 0
    for local in blocks:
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
