"""The parameters that a fit may choose, and a smooth map onto them from unbounded numbers."""

from collections.abc import Mapping, Sequence
from typing import Self, TypeAlias

import attrs
import numpy as np

from ckt_engine import validation
from ckt_engine.errors import InputError, listed, shown
from ckt_engine.model import PARAMETERS
from ckt_engine.numeric.arrays import Floats, log_odds, logistic
from ckt_engine.numeric.autodiff import Var, gradients
from ckt_engine.replay.trace import FORGET, SHARED, SPACING, SPEED
from ckt_engine.rules import Number, Parameter

Target: TypeAlias = str | tuple[str, str]
"""A parameter of every KC, such as "slip", or of one, such as ("add", "slip")."""
Bounds: TypeAlias = Mapping[Target, tuple[float, float]]

USUAL = {
    "prior": Parameter(0.4, 1e-3, 1.0),
    "learn": Parameter(0.12, 1e-4, 1.0),
    "guess": Parameter(0.25, 1e-3, 0.499),
    "slip": Parameter(0.1, 1e-3, 0.499),
}
"""`start` is also what the pooled values lean on when a whole log says little."""
FORGETTING = {
    FORGET: Parameter(0.1, 0.0, 2.0),
    SPEED: Parameter(100.0, 0.01, 10_000.0),
    SPACING: Parameter(2.0, 0.0, 5.0),
}
"""Real logs have speeds near 1,000. From 10, a search can end on a plateau near 1 instead."""
_ROUNDING = 0.999  # Room for the rounding of the fitted values.
_NEAREST = 0.002  # To a bound, as a share of the range, that a search starts.


def settling_point(learn: Number, guess: Number, slip: Number) -> Number:
    """The value that a long run of errors tends to."""
    return learn * (1 - guess) / (1 - guess - slip)


@attrs.frozen(eq=False)
class Space:
    """Bounds, indexed [KC, parameter]. A last row stands for KCs that the fit does not see.

    The speed of forgetting is the same in every row, and is searched on a logarithmic scale.

    Attributes:
        typical: The declared start of each parameter.
        thresholds: For each row, the lowest at which the KC may be called mastered.
    """

    names: list[str]
    low: Floats
    high: Floats
    typical: Floats
    thresholds: Floats

    @classmethod
    def of(
        cls,
        parameters: Mapping[str, Parameter],
        kcs: Sequence[str],
        thresholds: Sequence[float],
        bounds: Bounds,
    ) -> Self:
        names = list(parameters)
        typical, *ends = np.array(list(parameters.values()), float).reshape(-1, 3).T
        low, high = (np.tile(end, (len(thresholds), 1)) for end in ends)
        if "prior" in names:
            high[:, names.index("prior")] = np.multiply(thresholds, 0.99)
        for target in sorted(bounds, key=lambda target: not isinstance(target, str)):
            at = _locate(target, kcs, names)
            low[at], high[at] = _range(bounds[target], target, parameters[names[at[1]]])
        space = cls(names, np.minimum(low, high), high, typical, np.array(thresholds))
        guess, slip = space._noise(dict(zip(names, high.T, strict=True)))
        if np.any(noisy := guess + slip >= 1):
            raise InputError(
                f"guess may reach {guess[noisy][0]} and slip {slip[noisy][0]}, but together they "
                "must stay under 1: lower a bound"
            )
        return space

    def ceiling(self, values: Floats) -> Floats:
        """The upper bounds, with the learning rate's as it is at these guesses and slips."""
        found, high = dict(zip(self.names, values.T, strict=True)), self.high.copy()
        for at in range(len(self.names)):
            high[:, at] = self._highest(at, found)
        return high

    def values(self, free: Floats) -> tuple[Floats, Floats]:
        """The parameters at a point, and their derivatives, [KC, parameter, free number]."""
        inputs, found = list(map(Var, free.T)), dict[str, Var]()
        values, chain = np.empty(free.shape), np.empty((*free.shape, len(inputs)))
        for at, name in sorted(enumerate(self.names), key=lambda pair: pair[1] == "learn"):
            low, high, share = self.low[:, at], self._highest(at, found), logistic(inputs[at])
            found[name] = (
                low * (high / low) ** share if name == SPEED else low + (high - low) * share
            )
            values[:, at] = found[name].value
            chain[:, at] = np.transpose(gradients([(found[name], 1.0)], inputs))
        return values, chain

    def point(self, values: Floats) -> Floats:
        """The point of these parameters, moved inside the bounds if need be."""
        values = np.clip(values, self.low, self.high)
        scaled = np.array([values, self.low, self.ceiling(values)])
        values, low, high = np.log(scaled, out=scaled, where=np.array(self.names, str) == SPEED)
        share = np.divide(values - low, high - low, out=np.full(low.shape, 0.5), where=high > low)
        return log_odds(share, _NEAREST)

    def _highest(self, at: int, values: Mapping[str, Number]) -> Number:
        if self.names[at] != "learn":
            return self.high[:, at]
        # A run of errors must leave a KC well under its threshold.
        settles = np.minimum(0.9, self.thresholds * 0.9 / 0.95) * _ROUNDING
        safe = settles / settling_point(1.0, *self._noise(values))
        return np.maximum(np.minimum(safe, self.high[:, at]), self.low[:, at])

    def _noise(self, values: Mapping[str, Number]) -> list[Number]:
        """Guess and slip, or 0 for one that the rule does not use."""
        return [values.get(name, np.zeros(len(self.low))) for name in ("guess", "slip")]


def name_in(target: Target) -> str:
    return target if isinstance(target, str) else target[1]


def _locate(target: Target, kcs: Sequence[str], names: list[str]) -> tuple[int | slice, int]:
    if (name := name_in(target)) not in names:
        raise InputError(
            f"cannot bound or fix {shown(name)}: this fit's parameters are {listed(names)}"
        )
    if isinstance(target, str):
        return slice(None), names.index(name)
    if name in SHARED:
        raise InputError(f"{name} is the whole model's: bound or fix it without a KC")
    if target[0] not in kcs:
        raise InputError(f"cannot bound or fix KC {shown(target[0])}: no step of the log needs it")
    return kcs.index(target[0]), names.index(name)


def _range(ends: tuple[float, float], target: Target, declared: Parameter) -> tuple[float, float]:
    name, what = name_in(target), f"a bound or value of {shown(target)}"
    if np.shape(ends) != (2,):
        raise InputError(f"the bounds of {shown(target)} must be (low, high), not {shown(ends)}")
    read = validation.probability if name in PARAMETERS else validation.number
    low, high = (read(end, what) for end in ends)
    if low > high:
        raise InputError(f"the bounds of {shown(target)} are the wrong way round: {low}, {high}")
    if name not in PARAMETERS and not declared.low <= low <= high <= declared.high:
        raise InputError(f"{what} must be from {declared.low} to {declared.high}")
    return low, high
