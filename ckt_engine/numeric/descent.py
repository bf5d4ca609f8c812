"""Going downhill by L-BFGS (Nocedal 1980), from the caller's own estimate of the curvature.

SciPy's cannot be given one, or a fresher one on the way. Here each value of the objective is a
pass over a whole log, and a good estimate saves most of them.
"""

from collections import deque
from collections.abc import Callable
from typing import TypeVar

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Floats

_REMEMBERED = 20
_TRIALS = 5
_ENOUGH = 1e-4  # The share of the promised fall that a step must deliver.


@attrs.frozen(eq=False)
class Point:
    position: Floats
    objective: float
    gradient: Floats

    def promised(self, direction: Floats) -> float:
        """How far the objective would fall, were it the quadratic that the direction assumes."""
        return -float(np.vdot(self.gradient, direction)) / 2


P = TypeVar("P", bound=Point)


class Descent:
    """The latest moves, and how each changed the gradient.

    A `cautious` descent scales the estimate to agree with its latest move. It overshoots less, so
    it gets near a minimum in fewer steps; but it may take a plateau for one.
    """

    def __init__(self, *, cautious: bool) -> None:
        self._cautious = cautious
        self._moves: deque[tuple[Floats, Floats]] = deque(maxlen=_REMEMBERED)

    def direction(self, gradient: Floats, solve: Callable[[Floats], Floats]) -> Floats:
        """The step to the likely minimum. `solve` divides by the estimated curvature."""
        shares, rest = [], gradient
        for move, change in reversed(self._moves):
            shares.append(np.vdot(move, rest) / np.vdot(move, change))
            rest = rest - shares[-1] * change
        step = solve(rest)
        if self._cautious and self._moves:
            move, change = self._moves[-1]
            step = step * np.vdot(move, change) / np.vdot(change, solve(change))
        for (move, change), share in zip(self._moves, reversed(shares), strict=True):
            step = step + (share - np.vdot(change, step) / np.vdot(move, change)) * move
        return -step

    def step(self, at: Callable[[Floats], P], origin: P, direction: Floats) -> P:
        """A lower point along the direction; or `origin`, if none is found."""
        for _ in range(_TRIALS):
            point, slope = at(origin.position + direction), np.vdot(origin.gradient, direction)
            rise = point.objective - origin.objective
            if rise <= _ENOUGH * slope < 0:
                change = point.gradient - origin.gradient
                if np.vdot(direction, change) > -_ENOUGH * slope:
                    self._moves.append((direction, change))
                return point
            if slope >= 0:
                break
            direction = direction * max(0.1, -slope / (2 * (rise - slope)))  # A parabola's foot.
        return origin

    def forget(self) -> None:
        self._moves.clear()
