"""95% intervals. One student's answers are not independent, so it is students who are resampled."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from ckt_engine.numeric.arrays import Floats

Z = NormalDist().inv_cdf(0.975)


def bootstrap(
    statistics: Callable[[Floats], Floats], students: int, resamples: int = 1000
) -> list[tuple[float, float] | None]:
    """A seeded 95% percentile interval for each statistic; None where there can be none.

    `statistics` is given the number of times that each student was drawn.
    """
    random = np.random.default_rng(0)
    draws = (random.integers(students, size=students) for _ in range(resamples))
    with np.errstate(invalid="ignore", divide="ignore"):
        found = np.array([statistics(np.bincount(d, None, students).astype(float)) for d in draws])
    defined = [values[np.isfinite(values)] for values in found.T]
    return [_middle(values) if students > 1 and len(values) else None for values in defined]


def _middle(values: Floats) -> tuple[float, float]:
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


def wilson(hits: float, count: float) -> tuple[float, float]:
    """Of a share. Unlike resampling, it stays honest when there are no hits at all."""
    centre = (hits + Z**2 / 2) / (count + Z**2)
    reach = Z * math.sqrt(hits * (1 - hits / count) + Z**2 / 4) / (count + Z**2)
    return centre - reach if hits else 0.0, centre + reach if hits < count else 1.0
