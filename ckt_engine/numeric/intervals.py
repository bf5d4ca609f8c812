"""95% intervals that need only sums, and so no resampling."""

import math
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)


def wilson(hits: int, count: int) -> tuple[float, float]:
    """Of a share. Unlike resampling, it stays honest when there are no hits at all."""
    centre = (hits + Z**2 / 2) / (count + Z**2)
    reach = Z * math.sqrt(hits * (1 - hits / count) + Z**2 / 4) / (count + Z**2)
    return centre - reach if hits else 0.0, centre + reach if hits < count else 1.0
