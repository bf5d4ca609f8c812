"""maxDiff (de la Torre 2008): give each item the KCs that best split success from failure."""

from typing import ClassVar

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Floats
from ckt_engine.qmatrix.dina import TINY, run_em
from ckt_engine.qmatrix.profiles import Classes, Patterns, all_sets, numbered, require_enumerable
from ckt_engine.qmatrix.protocol import Proposal, Task


@attrs.frozen
class MaxDiff:
    """Delta is the success rate of students with all of a set's KCs, less that of the others."""

    name: ClassVar[str] = "maxdiff"
    cutoff: float = 1e-6
    """How much a further KC must add to delta."""

    def propose(self, task: Task) -> Proposal:
        require_enumerable(self.name, task.answers, task.cells)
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
    _, students = run_em(patterns, classes, tolerance=0.05, max_iterations=200)
    right = classes.totals_with(students.T @ patterns.right)
    answered = classes.totals_with(students.T @ (patterns.right + patterns.wrong))
    # Everyone has the empty set, so row 0 holds the totals.
    others = (right[0] - right) / np.maximum(answered[0] - answered, TINY)
    return np.asarray(right / np.maximum(answered, TINY) - others)
