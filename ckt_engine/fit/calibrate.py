"""Fitting the calibration layer: a logistic regression with shrunk offsets for steps and KCs."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from ckt_engine.display.progress import Progress
from ckt_engine.errors import needs_extra
from ckt_engine.live.calibration import WEIGHTS, Calibration
from ckt_engine.live.fingerprint import rule_identity
from ckt_engine.log import Coded
from ckt_engine.log.shards import Shards, summed
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import CHUNK, Floats, logistic, pairs
from ckt_engine.replay import Planned
from ckt_engine.replay.calibrated import inputs
from ckt_engine.rules import Rule

with needs_extra("analysis"):
    from scipy.optimize import minimize
    from scipy.sparse import csr_array

_PENALTY = 2.0  # On the weights and the KCs' offsets, toward the tracer's own prediction.
_STEP_VARIANCES = 0.01, 4.0
_OPTIONS: Any = {"maxiter": 100, "ftol": 1e-6}


class _Design:
    """One shard's inputs. Rows with the same step and KCs form a group, and share their offsets.

    The numbers to fit are the weights, then the KCs' offsets, then the steps'.
    """

    def __init__(
        self, planned: Planned, model: Model, rule: Rule, steps: dict[tuple[str, str], int]
    ) -> None:
        log, entries = planned.log, planned.entries
        self.predicted, self.correct = planned.replay(model, rule).predicted, log.correct
        self.inputs = inputs(log, entries, self.predicted)
        items = log.items()
        item, kcs, group = pairs(items.codes, log.kcs.codes)
        self.group = group.astype(np.intp)
        sets = Coded(kcs, log.kcs.values).tolist()
        widths, groups = np.array(list(map(len, sets)), int), np.arange(len(sets))
        step_columns = np.array([steps[problem.id, step] for problem, step in items.values], int)
        kc_columns = np.array([entries.code[kc] for names in sets for kc in names], int)
        cells = (
            np.concatenate([groups.repeat(widths), groups]),
            np.concatenate([kc_columns, len(entries.kcs) + step_columns[item]]),
        )
        shares = np.concatenate([(1 / widths).repeat(widths), np.ones(len(sets))])
        self.offsets: Any = csr_array((shares, cells), (len(sets), len(entries.kcs) + len(steps)))

    def moments(self) -> tuple[Floats, Floats]:
        """At the tracer's predictions: the curvature among the weights, and for each offset the
        sums of the variances, the residuals, and the squares of both."""
        variance, residual = self.predicted * (1 - self.predicted), self.correct - self.predicted
        amounts = variance, residual, variance**2, residual**2
        sums = np.array([np.bincount(self.group, x, self.offsets.shape[0]) for x in amounts])
        among_weights = np.zeros((WEIGHTS, WEIGHTS))
        for rows in self._chunks():
            among_weights += (self.inputs[:, rows] * variance[rows]) @ self.inputs[:, rows].T
        return among_weights, sums @ self.offsets.power(2)

    def loss(self, numbers: Floats) -> tuple[float, Floats]:
        """The negative log-likelihood and its gradient."""
        weights, offsets = numbers[:WEIGHTS], self.offsets @ numbers[WEIGHTS:]
        loss, on_weights, on_groups = 0.0, np.zeros(WEIGHTS), np.zeros(len(offsets))
        for rows in self._chunks():
            values, group = self.inputs[:, rows], self.group[rows]
            miss = logistic(weights @ values + offsets[group]) - self.correct[rows]
            loss -= np.log(np.maximum(1 - np.abs(miss), 1e-300)).sum()
            on_weights += values @ miss
            np.add.at(on_groups, group, miss)
        return loss, np.concatenate([on_weights, on_groups @ self.offsets])

    def _chunks(self) -> list[slice]:
        return [slice(start, start + CHUNK) for start in range(0, len(self.group), CHUNK)]


def calibrate(
    shards: Shards[Planned], model: Model, rule: Rule, kcs: list[str], progress: Progress
) -> Calibration:
    """Fit the layer over the model's predictions. How far steps differ is learnt from the log."""
    steps = sorted(set().union(*shards.gather(_steps)))
    columns = {step: at for at, step in enumerate(steps)}
    designs = shards.map(partial(_Design, model=model, rule=rule, steps=columns))
    among_weights, by_offset = summed(designs.gather(_Design.moments))
    penalty = np.full(WEIGHTS + len(kcs) + len(steps), _PENALTY)
    penalty[-len(steps) :] = 1 / _step_variance(*by_offset[:, -len(steps) :])

    # The search runs in coordinates where the curvature is about 1 every way.
    axes = np.linalg.cholesky(np.linalg.inv(among_weights + np.diag(penalty[:WEIGHTS])))
    scales = (by_offset[0] + penalty[WEIGHTS:]) ** -0.5
    unchanged = np.eye(1, len(penalty), 1)[0]  # The tracer's log-odds, times 1.
    passes = 0

    def change(point: Floats) -> Floats:
        return np.concatenate([axes @ point[:WEIGHTS], scales * point[WEIGHTS:]])

    def objective(point: Floats) -> tuple[float, Floats]:
        nonlocal passes
        progress("Calibrating, pass", passes := passes + 1, None)
        moved = change(point)
        loss, gradient = summed(designs.gather(partial(_Design.loss, numbers=unchanged + moved)))
        gradient = gradient + penalty * moved
        scaled = np.concatenate([gradient[:WEIGHTS] @ axes, scales * gradient[WEIGHTS:]])
        return loss + penalty @ moved**2 / 2, scaled

    found = minimize(objective, 0 * penalty, jac=True, method="L-BFGS-B", options=_OPTIONS)
    numbers = ((unchanged + change(found.x)).round(6) + 0.0).tolist()  # 0.0 turns -0.0 into 0.0.
    by_problem: dict[str, dict[str, float]] = defaultdict(dict)
    for (problem, step), offset in zip(steps, numbers[-len(steps) :], strict=True):
        by_problem[problem][step] = offset
    by_kc = dict(zip(kcs, numbers[WEIGHTS : -len(steps)], strict=True))
    fields = {"weights": numbers[:WEIGHTS], "kcs": by_kc, "steps": by_problem}
    return Calibration.from_dict({"rule": rule_identity(rule), **fields})


def _step_variance(
    variance: Floats, residual: Floats, variance_squares: Floats, residual_squares: Floats
) -> float:
    """How much steps differ in log-odds, from how alike two residuals on the same step are."""
    weight = (variance + 1) ** -2  # So that a few much-used steps do not speak for all.
    alike = weight @ (residual**2 - residual_squares)
    expected = weight @ (variance**2 - variance_squares)
    return float(np.clip(alike / (expected + 1e-3), *_STEP_VARIANCES))


def _steps(planned: Planned) -> set[tuple[str, str]]:
    return {(problem.id, step) for problem, step in planned.log.items().values}
