"""Means over simulated students, with 95% intervals for the luck of the draw."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_Z = statistics.NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """A mean and its 95% interval. One student gives no interval: both ends are then None."""

    mean: float
    low: float | None
    high: float | None


def mean_of(values: Sequence[float], least: float = -math.inf, most: float = math.inf) -> Estimate:
    """The normal interval, cut to the values that are possible."""
    mean = statistics.fmean(values)
    if len(values) < 2:
        return Estimate(mean, None, None)
    reach = _Z * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(mean, max(mean - reach, least), min(mean + reach, most))


def share_of(hits: float, count: int) -> Estimate:
    """Wilson's interval, which stays honest when there are no hits at all."""
    share, centre = hits / count, (hits + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(hits * (1 - share) + _Z**2 / 4) / (count + _Z**2)
    return Estimate(share, max(min(centre - reach, share), 0), min(max(centre + reach, share), 1))
