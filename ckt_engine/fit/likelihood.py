"""The loss of a rule's one-step-ahead predictions, with its exact gradient.

Recording every round for automatic differentiation would be slow, as rounds are many and small.
So the log is traced first. Each step's local derivatives then come from the rule's own code, a
block at a time and in no order, and only a linear pass has to follow the rounds, backwards.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ckt_engine.errors import RuleError
from ckt_engine.live.fingerprint import rule_name
from ckt_engine.numeric.arrays import Codes, Floats, offsets
from ckt_engine.numeric.autodiff import Var, gradients, value_of
from ckt_engine.replay import Planned
from ckt_engine.replay.arrays import NOT_FOR_ARRAYS, array_fault
from ckt_engine.replay.forward import Parameters, held, trace
from ckt_engine.replay.plan import Block
from ckt_engine.rules import KC, Rule

_LEAST_LIKELIHOOD = 1e-100


class Terms(NamedTuple):
    """Sums over steps, so those of several shards add up.

    Attributes:
        loss: The negative log-likelihood.
        gradient: Indexed [KC, parameter].
        curvature: Each KC's Fisher information, [KC, parameter, parameter], leaving out what it
            learns through other KCs. It only steers the search. Zero unless asked for.
    """

    loss: float
    gradient: Floats
    curvature: Floats


class _Local(NamedTuple):
    """A block's derivatives, [output, field, position, node].

    The outputs are the prediction and then each KC's new value. The fields are those of `KC`.
    """

    block: Block
    weight: Floats
    predicted: Floats
    derivatives: Floats


class Likelihood:
    """One shard's likelihood, as a function of the parameters."""

    def __init__(self, planned: Planned, rule: Rule, margin: float) -> None:
        plan = planned.plan
        if fault := array_fault(rule, plan):
            raise _unfit(rule, fault)
        self._plan, self._rule, self._margin = plan, rule, margin
        weight = np.bincount(plan.node, minlength=len(plan.correct)).astype(float)
        self._weights = [weight[block.nodes] for block in plan.blocks]
        # An edge leads from the slot of each value that a step reads to each one that it writes.
        self._starts = offsets(plan.widths**2)
        self._reads = np.empty(self._starts[-1], np.intp)
        self._writes = np.empty(self._starts[-1], np.intp)
        self._edges = [self._connect(block) for block in plan.blocks]

    def terms(self, parameters: Parameters, *, curvature: bool = False) -> Terms:
        plan = self._plan
        values = trace(plan, parameters, self._rule, self._margin)
        slopes = np.empty(len(self._reads))
        pull = np.zeros(len(values))  # How the loss moves with the value in each slot.
        loss, locals_, on_predictions = 0.0, [], []
        for block, weight, edges in zip(plan.blocks, self._weights, self._edges, strict=True):
            source = plan.source[block.entries]
            kcs = parameters.records(values[source], plan.kc[block.entries])
            local = _Local(block, weight, *self._differentiate(kcs, block))
            likelihood = local.predicted if block.correct else 1 - local.predicted
            likelihood = np.maximum(likelihood, _LEAST_LIKELIHOOD)
            loss -= float(weight @ np.log(likelihood))
            on_prediction = (-weight if block.correct else weight) / likelihood
            np.add.at(pull, source.ravel(), (on_prediction * local.derivatives[0, 0]).ravel())
            slopes[edges] = local.derivatives[1:, 0]
            locals_.append(local)
            on_predictions.append(on_prediction)
        self._pull_back(pull, slopes)

        gradient = np.zeros((plan.kc_count, 4))
        prior_moves = values[: plan.kc_count] == parameters.prior
        gradient[:, 0] = pull[: plan.kc_count] * prior_moves
        for (block, *_, derivatives), on_prediction in zip(locals_, on_predictions, strict=True):
            on_outputs = np.vstack([on_prediction, pull[plan.kc_count + block.entries]])
            on_rates = np.einsum("on,ofpn->fpn", on_outputs, derivatives[:, 1:])
            kc = plan.kc[block.entries].ravel()
            for rate, amounts in enumerate(on_rates, 1):
                gradient[:, rate] += np.bincount(kc, amounts.ravel(), plan.kc_count)
        if not np.isfinite(loss + gradient.sum()):
            raise RuleError(
                f"the rule {rule_name(self._rule)} has a prediction or gradient that is not "
                "finite; `ckt check` finds the smallest input that shows this"
            )
        fisher = self._fisher(locals_) if curvature else np.zeros((plan.kc_count, 4, 4))
        return Terms(loss, gradient, fisher)

    def _connect(self, block: Block) -> Codes:
        width = len(block.entries)
        edges: Codes = self._starts[block.nodes] + np.arange(width**2).reshape(width, width, 1)
        self._reads[edges] = self._plan.source[block.entries]
        self._writes[edges] = self._plan.kc_count + block.entries[:, None]
        return edges

    def _differentiate(self, plain: list[KC], block: Block) -> tuple[Floats, Floats]:
        kcs = [KC(Var(kc.known), Var(kc.learn), Var(kc.guess), Var(kc.slip)) for kc in plain]
        inputs = [getattr(kc, field) for field in ("known", "learn", "guess", "slip") for kc in kcs]
        try:
            predicted = self._rule.predict(kcs)
            after = self._rule.update(kcs, block.correct)
        except NOT_FOR_ARRAYS as error:
            raise _unfit(self._rule, str(error)) from error
        seeds = [np.ones(len(block.nodes))]
        seeds += [1.0 * (held(value_of(new), self._margin) == value_of(new)) for new in after]
        outputs = zip([predicted, *after], seeds, strict=True)
        derivatives = np.array([gradients([output], inputs) for output in outputs])
        return value_of(predicted) * seeds[0], derivatives.reshape(len(seeds), 4, len(kcs), -1)

    def _pull_back(self, pull: Floats, slopes: Floats) -> None:
        """Add to each slot what it does to the loss through the values computed from it."""
        reads, writes = self._reads, self._writes
        bounds = self._starts[self._plan.rounds].tolist()
        if (tail := slice(bounds[-1], None)).start < len(reads):
            slots, local = np.unique(np.stack([reads[tail], writes[tail]]), return_inverse=True)
            pulls = pull[slots].tolist()
            edges = zip(*local[:, ::-1].tolist(), slopes[tail][::-1].tolist(), strict=True)
            for read, written, slope in edges:
                pulls[read] += slope * pulls[written]
            pull[slots] = pulls
        for end, start in pairwise(reversed(bounds)):
            np.add.at(pull, reads[start:end], slopes[start:end] * pull[writes[start:end]])

    def _fisher(self, locals_: list[_Local]) -> Floats:
        plan, kc_count = self._plan, self._plan.kc_count
        # How each slot moves with its own KC's parameters: the slot it was computed from, times
        # a slope, plus a direct part. Each pass doubles how far back that has been followed.
        moves = np.zeros((4, kc_count + len(plan.kc)))
        moves[0, :kc_count] = 1
        slope = np.zeros(moves.shape[1])
        for block, _, _, derivatives in locals_:
            own = np.einsum("pfpn->fpn", derivatives[1:])
            slope[kc_count + block.entries] = own[0]
            moves[1:, kc_count + block.entries] = own[1:]
        back = np.concatenate([np.arange(kc_count), plan.source])
        while slope.any():
            for of_parameter in moves:
                of_parameter += slope * of_parameter[back]
            slope, back = slope * slope[back], back[back]

        fisher = np.zeros((kc_count, 4, 4))
        for block, weight, predicted, derivatives in locals_:
            on_prediction = derivatives[0, 0] * moves.take(plan.source[block.entries], axis=1)
            on_prediction[1:] += derivatives[0, 1:]
            on_prediction *= np.sqrt(weight / np.maximum(predicted * (1 - predicted), 1e-9))
            kc = plan.kc[block.entries].ravel()
            for a, b in zip(*np.triu_indices(4), strict=True):
                products = (on_prediction[a] * on_prediction[b]).ravel()
                fisher[:, a, b] += np.bincount(kc, products, kc_count)
                fisher[:, b, a] = fisher[:, a, b]
        return fisher


def _unfit(rule: Rule, fault: str) -> RuleError:
    return RuleError(
        f"the rule {rule_name(rule)} cannot be fitted, since it does not run on arrays ({fault}). "
        "Use arithmetic, sum, math.prod, ckt_engine.where and elementwise functions such as "
        "np.exp, in place of if, min, max and math.exp"
    )
