"""Finding the most probable parameters: L-BFGS, steered by each KC's Fisher information."""

from functools import partial

import attrs
import numpy as np

from ckt_engine.fit.likelihood import Terms, terms
from ckt_engine.fit.samples import Sample
from ckt_engine.fit.space import Space
from ckt_engine.log.shards import summed
from ckt_engine.numeric.arrays import Floats, log_odds, logistic
from ckt_engine.numeric.descent import Descent, Point
from ckt_engine.numeric.intervals import Z
from ckt_engine.progress import Progress
from ckt_engine.replay.trace import SHARED, ArrayRule, Parameters

SPREAD = 1.25
"""How far KCs are expected to differ, in log-odds between a parameter's bounds."""
_POOL_SPREAD = 1.5
_LONGEST_STRIDE = 2.0
_FAR = 2.0  # In log-likelihood still to gain, for each KC.
_REFRESH = 6  # Iterations from one measurement of the curvature to the next.
_PATIENCE = 3
_TOLERANCE, _LARGE_LOG_TOLERANCE = 0.005, 0.1
"""In log-likelihood for each KC. The noise in its estimates costs half a unit a parameter."""
_ENTRY_TOLERANCE = 1e-5
"""The same for each KC of each step. Thin KCs move together, along a ridge where every iteration
gains little, so a count of KCs would end the search early just where its passes are cheapest."""


@attrs.frozen(eq=False)
class Estimate(Point):
    """The objective at a position in the unbounded numbers, with its gradient there.

    Attributes:
        values: The parameters, [KC, parameter]. The last row holds the pooled ones.
        chain: Their derivatives by the position, [KC, parameter, free number].
    """

    values: Floats
    chain: Floats
    terms: Terms


@attrs.frozen(eq=False)
class Objective:
    """A log's loss, plus a penalty that draws each KC toward the pooled values.

    Attributes:
        given: The values of the parameters that are not in the space.
    """

    space: Space
    rule: ArrayRule
    given: Parameters

    def at(self, free: Floats, sample: Sample, progress: Progress, curvature: bool) -> Estimate:
        names = self.space.names
        typical = self.space.point(self.space.typical)[-1]
        # For any KCs' values, the best pooled ones are this weighted mean.
        lean = (SPREAD / _POOL_SPREAD) ** 2
        pooled = (free.sum(axis=0) + lean * typical) / (len(free) + lean)
        pooled = np.where(self.shared, free[0], pooled)
        apart = free - pooled + self.shared * lean * (pooled - typical) / len(free)
        penalty = (np.sum((free - pooled) ** 2) + lean * np.sum((pooled - typical) ** 2)) / 2

        values, chain = self.space.values(np.vstack([free, pooled]))
        columns = {**self.given, **dict(zip(names, values[:-1].T.copy(), strict=True))}
        of_piece = partial(
            terms, parameters=columns, rule=self.rule, names=names, curvature=curvature
        )
        total = None
        for part in sample.pieces.each(of_piece):
            total = part if total is None else Terms(*summed([total, part]))
            progress("Fitting", total.steps, sample.steps)
        assert total is not None
        gradient = np.einsum("kp,kpf->kf", total.gradient, chain[:-1]) + apart / SPREAD**2
        return Estimate(free, total.loss + penalty / SPREAD**2, gradient, values, chain[:-1], total)

    @property
    def shared(self) -> Floats:
        """1 for a parameter that all KCs have in common, else 0."""
        return np.array([name in SHARED for name in self.space.names], float)

    def solver(self, point: Estimate, information: Floats, damped: bool) -> "_Solver":
        """Division by the curvature, if the log holds this information about each KC."""
        kcs, size = point.gradient.shape
        own = np.full((kcs, size), SPREAD**-2)
        if damped:  # So that a KC that is far from its best values does not leap past them.
            own += (
                np.linalg.norm(point.gradient * (1 - self.shared), axis=1, keepdims=True)
                / _LONGEST_STRIDE
            )
        own /= np.where(self.shared, kcs, 1)
        curvature = point.chain.mT @ information @ point.chain + own[:, None] * np.eye(size)
        return _Solver(np.linalg.inv(curvature), np.flatnonzero(self.shared).tolist())


@attrs.frozen(eq=False)
class _Solver:
    inverse: Floats
    shared: list[int]

    def __call__(self, gradient: Floats) -> Floats:
        step, shared = self.inverse @ gradient[..., None], self.shared
        # Each KC takes the common step in the shared parameters, and makes up for it elsewhere.
        precision = np.linalg.inv(self.inverse[:, shared][..., shared])
        common = np.linalg.solve(precision.sum(axis=0), (precision @ step[:, shared]).sum(axis=0))
        step += self.inverse[..., shared] @ precision @ (common - step[:, shared])
        step[:, shared] = common
        return step[..., 0]


class Search:
    """One search, which may go on from a sample of the log to a larger one.

    Attributes:
        information: Each KC's Fisher information, as last measured, for the present sample.
    """

    point: Estimate
    information: Floats

    def __init__(self, objective: Objective, start: Floats, progress: Progress) -> None:
        self.objective, self._progress = objective, progress
        self.iterations, self.converged = 0, False
        self._position, self._steps = objective.space.point(start)[:-1], 0

    def run(self, sample: Sample, max_iterations: int) -> None:
        """Go on until a step would gain under the tolerance, or the last few together did."""
        tolerance = _tolerance(sample, kcs=len(self._position))
        far, descent, gains = not self._steps, Descent(cautious=sample.of_large_log), list[float]()
        point = self._at(self._position, sample, curvature=far)
        information = (
            point.terms.curvature if far else self.information * sample.steps / self._steps
        )
        while True:
            solver = self.objective.solver(point, information, damped=far or not gains)
            direction = descent.direction(point.gradient, solver)
            ahead = point.promised(direction)
            stalled = len(gains) >= _PATIENCE and sum(gains[-_PATIENCE:]) < tolerance
            self.converged = ahead < tolerance or stalled
            if self.converged or self.iterations >= max_iterations:
                break
            self.iterations += 1
            # Far from the end, the curvature changes too fast for earlier moves to say much.
            far = far and ahead > _FAR * len(direction)
            measure = far or len(gains) % _REFRESH == _REFRESH - 1
            at = partial(self._at, sample=sample, curvature=measure)
            direction = direction.clip(-2 * _LONGEST_STRIDE, 2 * _LONGEST_STRIDE)
            last, point = point, descent.step(at, point, direction)
            gains.append(last.objective - point.objective)
            if far or point is last:
                descent.forget()
            if measure and point is not last:
                information = point.terms.curvature
        self.point, self.information = point, information
        self._position, self._steps = point.position, sample.steps

    def rounded(self) -> list[dict[str, float]]:
        """Each KC's parameters as a model file will have them; and last, the pooled ones."""
        space = self.objective.space
        values = np.clip(self.point.values.round(6), space.low, space.high).tolist()
        return [dict(zip(space.names, row, strict=True)) for row in values]

    def intervals(self) -> Floats:
        """95% intervals, [KC, parameter, end], from the curvature at the best values (Laplace).

        They are even in the log-odds between a parameter's bounds, and so never cross one.
        """
        point, space = self.point, self.objective.space
        covariance = self.objective.solver(point, self.information, damped=False).inverse
        error = np.sqrt(np.einsum("kpa,kab,kpb->kp", point.chain, covariance, point.chain))
        low, width = space.low[:-1], np.maximum(space.high - space.low, 1e-12)[:-1]
        middle = log_odds((point.values[:-1] - low) / width, 1e-9)
        reach = Z * error / (width * logistic(middle) * logistic(-middle))
        return np.stack([low + width * logistic(middle + x) for x in (-reach, reach)], axis=-1)

    def _at(self, free: Floats, sample: Sample, curvature: bool) -> Estimate:
        def progress(stage: str, done: int, total: int | None) -> None:
            self._progress(f"{stage}, iteration {self.iterations}, steps", done, total)

        return self.objective.at(free, sample, progress, curvature)


def _tolerance(sample: Sample, kcs: int) -> float:
    if sample.of_large_log:
        return kcs * _LARGE_LOG_TOLERANCE
    return min(kcs * _TOLERANCE, sample.entries * _ENTRY_TOLERANCE)
