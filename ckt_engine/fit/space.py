"""The parameters that a fit may choose, and a smooth map onto them from unbounded numbers."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import attrs
import numpy as np

from ckt_engine.errors import InputError, shown
from ckt_engine.live import validation
from ckt_engine.model import PARAMETERS
from ckt_engine.numeric.arrays import Floats, logistic
from ckt_engine.numeric.autodiff import Var, gradients
from ckt_engine.rules import Number

Target: TypeAlias = str | tuple[str, str]
"""A parameter of every KC, such as "slip", or of one, such as ("add", "slip")."""

LEAST = 1e-3
MOST_NOISE = 0.499
_ROUNDING = 0.999  # Room for the rounding of the fitted values.


def settling_point(learn: Number, guess: Number, slip: Number) -> Number:
    """The value that a long run of errors tends to."""
    return learn * (1 - guess) / (1 - guess - slip)


@attrs.frozen(eq=False)
class Space:
    """Bounds, indexed [KC, parameter]. A last row stands for KCs that the fit does not see.

    Attributes:
        settles: The most that a run of errors may leave a KC at. It caps the learning rate.
    """

    low: Floats
    high: Floats
    settles: float

    @classmethod
    def of(
        cls,
        kcs: Sequence[str],
        threshold: float,
        bounds: Mapping[Target, tuple[float, float]],
        fixed: Mapping[Target, float],
    ) -> Self:
        rows = len(kcs) + 1
        low = np.tile([LEAST, LEAST / 10, LEAST, LEAST], (rows, 1))
        high = np.tile([threshold * 0.99, 1.0, MOST_NOISE, MOST_NOISE], (rows, 1))
        asked = [*bounds.items(), *((target, (value, value)) for target, value in fixed.items())]
        for target, ends in sorted(asked, key=lambda pair: not isinstance(pair[0], str)):
            at = _locate(target, kcs)
            low[at], high[at] = _range(ends, target)
        if (noisy := high[:, 2] + high[:, 3] >= 1).any():
            guess, slip = high[noisy][0, 2:]
            raise InputError(
                f"guess may reach {guess} and slip {slip}, but together they must stay under 1: "
                "lower a bound"
            )
        return cls(np.minimum(low, high), high, min(0.9, threshold * 0.9 / 0.95) * _ROUNDING)

    def ceiling(self, values: Floats) -> Floats:
        """The upper bounds, with the learning rate's as it is at these guesses and slips."""
        high = self.high.copy()
        high[:, 1] = self._most_learning(values[:, 2], values[:, 3])
        return high

    def values(self, free: Floats) -> tuple[Floats, Floats]:
        """The parameters at a point, and their derivatives, [KC, parameter, free number]."""
        inputs = [Var(column) for column in free.T]

        def within(at: int, high: Number) -> Any:
            return self.low[:, at] + (high - self.low[:, at]) * logistic(inputs[at])

        prior, guess, slip = (within(at, self.high[:, at]) for at in (0, 2, 3))
        outputs = [prior, within(1, self._most_learning(guess, slip)), guess, slip]
        derivatives = np.array([gradients([(output, 1.0)], inputs) for output in outputs])
        return np.array([output.value for output in outputs]).T, derivatives.transpose(2, 0, 1)

    def point(self, values: Floats) -> Floats:
        """The point of these parameters, moved inside the bounds if need be."""
        values = np.clip(values, self.low, self.high)
        span = self.ceiling(values) - self.low
        share = np.divide(values - self.low, span, out=np.full(span.shape, 0.5), where=span > 0)
        free: Floats = 2 * np.arctanh(2 * np.clip(share, 0.002, 0.998) - 1)
        return free

    def _most_learning(self, guess: Number, slip: Number) -> Number:
        safe = self.settles / settling_point(1.0, guess, slip)
        return np.maximum(np.minimum(safe, self.high[:, 1]), self.low[:, 1])


def _locate(target: Target, kcs: Sequence[str]) -> tuple[int | slice, int]:
    kc, parameter = (None, target) if isinstance(target, str) else target
    if parameter not in PARAMETERS:
        raise InputError(f"unknown parameter {shown(parameter)}: use {', '.join(PARAMETERS)}")
    if kc is not None and kc not in kcs:
        raise InputError(f"cannot bound or fix KC {shown(kc)}: no step of the log needs it")
    return slice(None) if kc is None else kcs.index(kc), PARAMETERS.index(parameter)


def _range(ends: tuple[float, float], target: Target) -> tuple[float, float]:
    low, high = (
        validation.probability(end, f"a bound or value of {shown(target)}") for end in ends
    )
    if low > high:
        raise InputError(f"the bounds of {shown(target)} are the wrong way round: {low}, {high}")
    return low, high
