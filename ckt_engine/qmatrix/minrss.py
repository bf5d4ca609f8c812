"""minRSS (Chiu 2013): give each item the KCs that leave the smallest squared residual."""

from typing import ClassVar

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.qmatrix.dina import TINY
from ckt_engine.qmatrix.profiles import Classes, Patterns, all_sets, numbered, require_enumerable
from ckt_engine.qmatrix.protocol import Proposal, Task

_TIE = 1e-6


@attrs.frozen
class MinRss:
    """Needs no fitted model. A student who is equally near several profiles is split among them,
    so that the result depends neither on chance nor on the order of the KCs."""

    name: ClassVar[str] = "minrss"

    def propose(self, task: Task) -> Proposal:
        require_enumerable(self.name, task.answers, task.cells)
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
    success = (right + TINY) / (right + wrong + 2 * TINY)
    # An item that everyone gets right, or wrong, has no variance and tells no students apart.
    weights = np.where(right * wrong > 0, 1 / np.maximum(success * (1 - success), TINY), 0)
    distances = hamming_distances(patterns, classes, weights)
    nearest = distances < distances.min(axis=1, keepdims=True) + _TIE
    students = np.multiply(nearest, classes.sizes, out=distances)
    students *= (patterns.counts / students.sum(axis=1))[:, None]
    return np.asarray(right + classes.totals_with(students.T @ (patterns.wrong - patterns.right))).T
