"""Means over simulated students, with 95% intervals for the luck of the draw."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ckt_engine.numeric.intervals import bootstrap, wilson


class Estimate(NamedTuple):
    """A mean and its 95% interval. One student gives no interval: both ends are then None."""

    mean: float
    low: float | None
    high: float | None


def means_of(*measures: Sequence[float], per: Sequence[float] | None = None) -> list[Estimate]:
    """Each measure has a value for every student. A mean is per student, or per unit of `per`."""
    values = np.array(measures, float)
    units = np.ones(values.shape[1]) if per is None else np.array(per, float)
    intervals = bootstrap(lambda drawn: values @ drawn / (units @ drawn), len(units))
    means = (values.sum(axis=1) / units.sum()).tolist()
    return [
        Estimate(mean, *(ends or (None, None))) for mean, ends in zip(means, intervals, strict=True)
    ]


def share_of(hits: int, count: int) -> Estimate:
    return Estimate(hits / count, *wilson(hits, count))
