"""Finding the most probable parameters: L-BFGS, in coordinates scaled by each KC's curvature."""

from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np

from ckt_engine.display.progress import Progress
from ckt_engine.errors import needs_extra
from ckt_engine.fit.likelihood import Likelihood, Terms
from ckt_engine.fit.space import Space
from ckt_engine.log.shards import Shards, summed
from ckt_engine.numeric.arrays import Floats
from ckt_engine.replay.forward import Parameters

with needs_extra("analysis"):
    from scipy.optimize import minimize

TYPICAL = (0.4, 0.12, 0.25, 0.1)
"""Where a search starts, and what the pooled values lean on when a whole log says little."""
SPREAD = 1.25
"""How far KCs are expected to differ, in log-odds between a parameter's bounds."""
_POOL_SPREAD = 1.5
_LONGEST_STRIDE = 2.0
_STAGES = (2, 2, 3, 4, 6, 8)


class Found(NamedTuple):
    """Where a search ended. `values` is [KC, parameter], and its last row holds the pooled ones."""

    values: Floats
    loss: float
    information: Floats
    iterations: int
    converged: bool


class _Point(NamedTuple):
    """The objective around a point, with derivatives in the unbounded numbers."""

    free: Floats
    values: Floats
    terms: Terms
    objective: float
    gradient: Floats
    curvature: Floats


@attrs.frozen(eq=False)
class Objective:
    """The log's loss, plus a penalty that draws each KC toward the pooled values."""

    shards: Shards[Likelihood]
    space: Space

    def at(self, free: Floats, *, curvature: bool = False) -> _Point:
        typical = self.space.point(np.tile(TYPICAL, (len(free) + 1, 1)))[-1]
        # For any KCs' values, the best pooled ones are this weighted mean.
        lean = (SPREAD / _POOL_SPREAD) ** 2
        pooled = (free.sum(axis=0) + lean * typical) / (len(free) + lean)
        penalty = (np.sum((free - pooled) ** 2) + lean * np.sum((pooled - typical) ** 2)) / 2

        values, chain = self.space.values(np.vstack([free, pooled]))
        parameters = Parameters(*values[:-1].T.copy())
        parts = self.shards.gather(
            partial(Likelihood.terms, parameters=parameters, curvature=curvature)
        )
        terms, chain = Terms(*summed(parts)), chain[:-1]
        return _Point(
            free,
            values,
            terms,
            terms.loss + penalty / SPREAD**2,
            np.einsum("kp,kpf->kf", terms.gradient, chain) + (free - pooled) / SPREAD**2,
            chain.mT @ terms.curvature @ chain + np.eye(4) / SPREAD**2,
        )


def search(
    objective: Objective, start: Floats, tolerance: float, max_iterations: int, progress: Progress
) -> Found:
    """Minimise in stages, measuring the curvature afresh for each.

    The search has converged when a Newton step would gain, or a stage did gain, under `tolerance`.
    """
    point = objective.at(objective.space.point(start)[:-1], curvature=True)
    iterations, stage, gain = 0, 0, np.inf
    while not (converged := min(gain, _newton_gain(point)) < tolerance):
        if iterations >= max_iterations:
            break
        progress("Fitting, iteration", iterations + 1, None)
        length = min(_STAGES[min(stage, len(_STAGES) - 1)], max_iterations - iterations)
        last, (point, taken) = point, _descend(objective, point, length)
        iterations, stage, gain = (
            iterations + max(taken, 1),
            stage + 1,
            last.objective - point.objective,
        )
    return Found(point.values, point.terms.loss, point.terms.curvature, iterations, bool(converged))


def _newton_gain(point: _Point) -> float:
    step = np.linalg.solve(point.curvature, point.gradient[..., None])[..., 0]
    return float(np.sum(step * point.gradient)) / 2


def _descend(objective: Objective, origin: _Point, iterations: int) -> tuple[_Point, int]:
    """Where some iterations lead, with the curvature there, and how many were taken."""
    # Damping keeps a KC that is far from its best values from leaping past them.
    damping = np.linalg.norm(origin.gradient, axis=1) / _LONGEST_STRIDE
    axes = np.linalg.cholesky(np.linalg.inv(origin.curvature + damping[:, None, None] * np.eye(4)))
    # L-BFGS first tries a step of length 1. Scaled like this, that is the Newton step.
    scale = np.linalg.norm(np.einsum("kf,kfa->ka", origin.gradient, axes))

    def moved(offset: Floats) -> Any:
        return origin.free + scale * np.einsum("kfa,ka->kf", axes, offset.reshape(-1, 4))

    tried: list[_Point] = []

    def scaled(offset: Floats) -> tuple[float, Floats]:
        # An iteration seldom takes a second trial, so the curvature is likely needed at this one.
        likely_last = len(tried) == iterations
        point = objective.at(moved(offset), curvature=likely_last) if tried else origin
        tried.append(point)
        gradient = np.einsum("kf,kfa->ka", point.gradient, axes).ravel()
        return (point.objective - origin.objective) / scale**2, gradient / scale

    result = minimize(
        scaled,
        np.zeros(origin.free.size),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": iterations, "maxls": 8, "ftol": 0, "gtol": 1e-3},
    )
    end = moved(result.x)
    measured = len(tried) == iterations + 1 and np.array_equal(tried[-1].free, end)
    return tried[-1] if measured else objective.at(end, curvature=True), result.nit
