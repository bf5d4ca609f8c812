"""Means over simulated students, with 95% intervals for the luck of the draw."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ckt_engine.numeric.bootstrap import bootstrap

_Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """A mean and its 95% interval. One student gives no interval: both ends are then None."""

    mean: float
    low: float | None
    high: float | None


def means_of(*measures: Sequence[float]) -> list[Estimate]:
    """Each measure has a value for every student."""
    values = np.array(measures, float)
    students = values.shape[1]
    intervals = bootstrap(lambda drawn: values @ drawn / students, students)
    means = values.mean(axis=1).tolist()
    return [
        Estimate(mean, *(ends or (None, None))) for mean, ends in zip(means, intervals, strict=True)
    ]


def share_of(hits: int, count: int) -> Estimate:
    """Wilson's interval. Unlike resampling, it stays honest when there are no hits at all."""
    share, centre = hits / count, (hits + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(hits * (1 - share) + _Z**2 / 4) / (count + _Z**2)
    return Estimate(share, centre - reach if hits else 0.0, centre + reach if hits < count else 1.0)
