"""Whether a log shows forgetting."""

from typing import Self

import attrs
import numpy as np

from ckt_engine.fit.search import SPREAD, Search
from ckt_engine.model import Model
from ckt_engine.replay import Planned
from ckt_engine.replay.parameters import FORGET

FEWEST_BREAKS = 50
_BREAK = 1 / 24
"""In days. What fades within a sitting says too little of how K stands a week later."""
_LEAST_GAIN = 1e-3  # In log-likelihood for each step.


@attrs.frozen
class Forgetting:
    """Whether the fitted model forgets, and why.

    Attributes:
        gain: Where it was tried, what it takes off the log loss that new students can expect.
    """

    kept: bool
    reason: str
    gain: float | None = None

    @classmethod
    def weighed(cls, without: Search, fading: Search) -> Self:
        """From two searches on the same steps. Each number that the log had to settle flatters
        the fit by about a unit (Akaike 1974), and the gain must also stand clear of chance."""
        point, at = fading.point, fading.objective.space.names.index(FORGET)
        doubt = fading.objective.solver(point, fading.information, damped=False).inverse[:, at, at]
        settled, steps = 3 + np.sum(1 - doubt / SPREAD**2), point.terms.steps
        gain = float(without.point.terms.loss - point.terms.loss - settled) / steps
        if gain > max(_LEAST_GAIN, np.log(steps) / steps):
            return cls(True, f"it lowers the log loss by {gain:.4f}", gain)
        return cls(False, "it predicts no better", gain)

    def __str__(self) -> str:
        return f"The model has {'' if self.kept else 'no '}forgetting: {self.reason}."


def breaks(planned: Planned) -> int:
    """How often a student comes back to a KC after an hour or more."""
    return 0 if planned.log.time is None else int(np.sum(planned.elapsed >= _BREAK))


def has_times(planned: Planned) -> bool:
    return planned.log.time is not None


def lasting(model: Model) -> Model:
    """The model without forgetting."""
    if not model.forgets:
        return model
    kcs = {kc: attrs.evolve(params, forget=0.0) for kc, params in model.kcs.items()}
    default = model.default and attrs.evolve(model.default, forget=0.0)
    return model.evolve(kcs=kcs, default=default, forget_speed=1.0)
