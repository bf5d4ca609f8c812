"""The three classic refiners, whose votes the trees learn to weigh: minRSS, maxDiff and ALSC."""

from typing import ClassVar

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.qmatrix import dina
from ckt_engine.qmatrix.dina import Classes, Patterns, all_sets, numbered
from ckt_engine.qmatrix.refiner import Proposal, Task

_TIE = 1e-6
_TOLERANCE = 1e-3
_MAX_ITERATIONS = 200


@attrs.frozen
class MinRss:
    """Chiu (2013): give each item the KCs that leave the smallest squared residual.

    A student who is equally near several profiles is split among them, so that the result depends
    neither on chance nor on the order of the KCs.
    """

    name: ClassVar[str] = "minrss"

    def propose(self, task: Task) -> Proposal:
        dina.require_enumerable(self.name, task.answers, task.cells)
        patterns, rows = Patterns.of(task.answers), all_sets(task.cells.shape[1])
        cells = task.cells.copy()
        items = np.arange(len(cells))
        allowed = np.array([task.allows(item, rows) for item in range(len(cells))])
        residuals = _residuals(patterns, cells)
        # Reclassifying students can undo a change, so stop at any matrix that was met before.
        met = set()
        while (key := cells.tobytes()) not in met:
            met.add(key)
            waiting = np.ones(len(cells), dtype=bool)
            while waiting.any():
                current = residuals[items, numbered(cells)]
                item = np.where(waiting, current, -np.inf).argmax()
                waiting[item] = False
                options = np.where(allowed[item], residuals[item], np.inf)
                if options.min() < (current[item] - _TIE if cells[item].any() else np.inf):
                    cells[item] = rows[(options < options.min() + _TIE).argmax()]
                    residuals = _residuals(patterns, cells)
        return Proposal(cells)


def hamming_distances(patterns: Patterns, classes: Classes, weights: Floats) -> Floats:
    """Return patterns by classes: the weight of the answers that differ from the ideal ones."""
    distances = ((patterns.wrong - patterns.right) * weights) @ classes.ideal.T
    distances += (patterns.right @ weights)[:, None]
    return distances


def _residuals(patterns: Patterns, cells: Flags) -> Floats:
    """Classify the students, and return each item's residual under each set of KCs."""
    classes = Classes.of(cells)
    right, wrong = patterns.counts @ patterns.right, patterns.counts @ patterns.wrong
    success = (right + dina.TINY) / (right + wrong + 2 * dina.TINY)
    # An item that everyone gets right, or wrong, has no variance and tells no students apart.
    weights = np.where(right * wrong > 0, 1 / np.maximum(success * (1 - success), dina.TINY), 0)
    distances = hamming_distances(patterns, classes, weights)
    nearest = distances < distances.min(axis=1, keepdims=True) + _TIE
    students = np.multiply(nearest, classes.sizes, out=distances)
    students *= (patterns.counts / students.sum(axis=1))[:, None]
    return np.asarray(right + classes.totals_with(students.T @ (patterns.wrong - patterns.right))).T


@attrs.frozen
class MaxDiff:
    """De la Torre (2008): give each item the KCs that best split success from failure.

    Delta is the success rate of students with all of a set's KCs, less that of the others.
    """

    name: ClassVar[str] = "maxdiff"
    cutoff: float = 1e-6
    """How much a further KC must add to delta."""

    def propose(self, task: Task) -> Proposal:
        dina.require_enumerable(self.name, task.answers, task.cells)
        deltas = _deltas(Patterns.of(task.answers), Classes.of(task.cells))
        rows = all_sets(task.cells.shape[1])
        required, free = numbered(task.cells & task.locked), ~task.locked
        chosen = [
            self._grow(deltas[:, item], int(required[item]), np.flatnonzero(free[item]).tolist())
            for item in range(len(task.cells))
        ]
        return Proposal(rows[chosen])

    def _grow(self, delta: Floats, row: int, kcs: list[int]) -> int:
        while larger := [row | 1 << kc for kc in kcs if not row >> kc & 1]:
            best = max(larger, key=lambda option: delta[option])
            if row and delta[best] <= delta[row] + self.cutoff:
                break
            row = best
        return row


def _deltas(patterns: Patterns, classes: Classes) -> Floats:
    """Return sets of KCs by items."""
    # Only the order of the deltas matters, and that settles long before the likelihood does.
    _, students = dina.run_em(patterns, classes, tolerance=0.05, max_iterations=200)
    right = classes.totals_with(students.T @ patterns.right)
    answered = classes.totals_with(students.T @ (patterns.right + patterns.wrong))
    # Everyone has the empty set, so row 0 holds the totals.
    others = (right[0] - right) / np.maximum(answered[0] - answered, dina.TINY)
    return np.asarray(right / np.maximum(answered, dina.TINY) - others)


@attrs.frozen
class Alsc:
    """Desmarais and Naceur (2013): factor the errors as Q times the skills that are lacking.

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
