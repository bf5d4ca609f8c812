"""How good a set of predictions is."""

import math
from typing import Any, Self

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Codes, Flags, Floats

BINS = 10
_LEAST_LIKELIHOOD = 1e-15


@attrs.frozen
class Scores:
    """`auc` is None when all answers are alike. `calibration` has a record per tenth in use."""

    auc: float | None
    rmse: float
    log_loss: float
    calibration: list[dict[str, Any]] = attrs.field(repr=False)

    @classmethod
    def of(cls, predicted: Floats, correct: Flags) -> Self:
        area = auc(ranks(predicted), correct)
        return cls(
            auc=None if math.isnan(area) else area,
            rmse=math.sqrt(np.mean((predicted - correct) ** 2)),
            log_loss=float(log_losses(predicted, correct).mean()),
            calibration=_calibration_table(predicted, correct),
        )


def log_losses(predicted: Floats, correct: Flags) -> Floats:
    return -np.log(np.maximum(np.where(correct, predicted, 1 - predicted), _LEAST_LIKELIHOOD))


def ranks(predicted: Floats) -> Codes:
    """Dense ranks. Values that differ only by rounding are tied."""
    return np.unique(predicted.round(12), return_inverse=True)[1]


def auc(rank: Codes, correct: Flags, weights: Floats | None = None) -> float:
    """The chance that a right answer outranks a wrong one, ties counting half; else NaN."""
    counts = np.bincount(2 * rank + correct, weights, 2 * int(rank.max()) + 2)
    wrong, right = counts.reshape(-1, 2).T.astype(float)
    pairs = right.sum() * wrong.sum()
    return float(right @ (wrong.cumsum() - wrong / 2) / pairs) if pairs else math.nan


def tenth_of(predicted: Floats) -> Codes:
    return np.clip(predicted * BINS, 0, BINS - 1).astype(np.int8)


def _calibration_table(predicted: Floats, correct: Flags) -> list[dict[str, Any]]:
    tenth = tenth_of(predicted)
    steps, expected, observed = (np.bincount(tenth, x).tolist() for x in (None, predicted, correct))
    return [
        {
            "from": at / BINS,
            "to": (at + 1) / BINS,
            "steps": count,
            "predicted": expected[at] / count,
            "observed": observed[at] / count,
        }
        for at, count in enumerate(steps)
        if count
    ]
