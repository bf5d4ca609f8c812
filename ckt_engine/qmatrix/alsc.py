"""ALSC (Desmarais and Naceur 2013): factor the errors as Q times the skills that are lacking."""

from typing import ClassVar

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Floats
from ckt_engine.qmatrix.protocol import Proposal, Task

_TOLERANCE = 1e-3
_MAX_ITERATIONS = 200


@attrs.frozen
class Alsc:
    """Conjunctive alternating least squares. It lists no profiles, so it takes any number of KCs.

    Each item's row is scaled to sum to 1, so that its expected error is the share of its KCs that
    the student lacks. At the end an item keeps the KCs with at least half of its largest weight.
    """

    name: ClassVar[str] = "alsc"

    def propose(self, task: Task) -> Proposal:
        weights = _factor(1 - task.answers.T, task.cells.astype(float))
        weights[task.locked & ~task.cells] = -np.inf
        largest = weights.max(axis=1, keepdims=True)
        cells = np.where(task.locked, task.cells, weights >= largest / 2)
        # An item with no positive weight, such as one that nobody failed, says nothing.
        silent = largest[:, 0] < _TOLERANCE
        cells[silent] = task.cells[silent]
        empty = task.repairable(cells)
        cells[empty, weights[empty].argmax(axis=1)] = True
        return Proposal(cells)


def _factor(errors: Floats, cells: Floats) -> Floats:
    missing = np.isnan(errors)
    errors = np.where(missing, 0, errors)
    means = errors.sum(axis=1) / np.maximum((~missing).sum(axis=1), 1)
    errors += missing * means[:, None]
    weights: Floats = cells / np.maximum(cells.sum(axis=1, keepdims=True), 1)
    for _ in range(_MAX_ITERATIONS):
        lacking = _least_squares(weights, errors)
        previous, weights = weights, _least_squares(lacking.T, errors.T).T
        if np.abs(weights - previous).max() < _TOLERANCE:
            break
        if missing.any():
            # Filling gaps with the current fit makes the squares run over given answers only.
            errors = np.where(missing, np.clip(weights @ lacking, 0, 1), errors)
    return weights


def _least_squares(design: Floats, targets: Floats) -> Floats:
    # The ridge gives an answer when two KCs have the same items, or one has none.
    gram = design.T @ design + 1e-6 * np.eye(design.shape[1])
    return np.asarray(np.linalg.inv(gram) @ (design.T @ targets), dtype=float)
