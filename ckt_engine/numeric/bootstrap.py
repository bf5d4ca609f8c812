"""Intervals over students. One student's answers are not independent, so students are resampled."""

from collections.abc import Callable

import numpy as np

from ckt_engine.numeric.arrays import Floats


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
