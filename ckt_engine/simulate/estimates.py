"""Means over simulated students, with 95% intervals for the luck of the draw."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ckt_engine.numeric.bootstrap import bootstrap
from ckt_engine.numeric.intervals import wilson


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


def rate_of(hits: Sequence[float], counts: Sequence[float]) -> Estimate | None:
    """All students' hits over all their counts, or None if nothing was counted."""
    if not any(counts):
        return None
    above, below = np.array([hits, counts], float)
    [ends] = bootstrap(lambda drawn: np.array([above @ drawn / (below @ drawn)]), len(counts))
    return Estimate(sum(hits) / sum(counts), *(ends or (None, None)))


def share_of(hits: int, count: int) -> Estimate:
    return Estimate(hits / count, *wilson(hits, count))
