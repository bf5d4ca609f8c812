"""The entry point: run a method on named tables, and attach the evidence to what it proposes."""

from collections.abc import Iterable

import numpy as np

from ckt_engine.errors import InputError
from ckt_engine.qmatrix.alsc import Alsc
from ckt_engine.qmatrix.maxdiff import MaxDiff
from ckt_engine.qmatrix.minrss import MinRss
from ckt_engine.qmatrix.protocol import Progress, Refiner, Task, ask, silent
from ckt_engine.qmatrix.refinement import Change, Refinement
from ckt_engine.qmatrix.tables import Cell, QMatrix, Responses

METHODS: dict[str, Refiner] = {each.name: each for each in (MinRss(), MaxDiff(), Alsc())}


def refine(
    responses: Responses,
    q: QMatrix,
    method: str | Refiner = "auto",
    *,
    locked: Iterable[Cell] = (),
    seed: int = 0,
    progress: Progress | None = None,
) -> Refinement:
    """Propose changes to `q`, leaving the `locked` (item, KC) pairs as they are."""
    if isinstance(method, str) and method not in METHODS:
        raise InputError(f"no method {method!r}: use one of {', '.join(METHODS)}")
    refiner = METHODS[method] if isinstance(method, str) else method
    task = Task(responses.aligned_with(q), q.cells, q.mask(locked), seed, progress or silent)
    cells = ask(refiner, task).cells
    changes = tuple(
        Change(q.items[item], q.kcs[kc], "add" if cells[item, kc] else "drop")
        for item, kc in np.argwhere(cells != q.cells)
    )
    return Refinement(refiner.name, q, changes)
