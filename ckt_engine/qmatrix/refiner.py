"""What a refiner is given, and what it gives back."""

from typing import Protocol, runtime_checkable

import attrs
import numpy as np

from ckt_engine.errors import RuleError
from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.progress import Progress, silent


@attrs.frozen(eq=False)
class Task:
    """All that a refiner may know."""

    answers: Floats
    """Students by items: 1, 0, or NaN where missing."""
    cells: Flags
    """Items by KCs: the matrix to refine."""
    locked: Flags = attrs.Factory(lambda task: np.zeros_like(task.cells), takes_self=True)
    """Items by KCs: true where a cell must keep its value."""
    seed: int = 0
    progress: Progress = silent

    def allows(self, item: int, rows: Flags) -> Flags:
        """Tell which of the rows an item may take: those with a KC that respect its locks."""
        breaks_lock = (rows != self.cells[item])[:, self.locked[item]].any(axis=1)
        return np.asarray(rows.any(axis=1) & ~breaks_lock)

    def repairable(self, cells: Flags) -> Flags:
        """Tell which items have no KC in `cells`, and a cell that is free to give them one."""
        return np.asarray(~cells.any(axis=1) & ~self.locked.all(axis=1))


@attrs.frozen(eq=False)
class Proposal:
    """A refiner's matrix. The arrays are items by KCs, and only `cells` is required."""

    cells: Flags
    confidence: Floats | None = None
    """For each cell that was changed, the chance that the change is right."""
    held_out_gain: Floats | None = None
    """For each cell that was changed, the rise in log-likelihood on students left out of a fit."""
    undecided: Flags | None = None
    """True where the answers fit about as well with the cell flipped."""
    notes: tuple[str, ...] = ()


@runtime_checkable
class Refiner(Protocol):
    """Any object with a name and this method is a refiner."""

    @property
    def name(self) -> str: ...

    def propose(self, task: Task) -> Proposal: ...


def ask(refiner: Refiner, task: Task) -> Proposal:
    """Run a refiner, which may be anyone's, and hold it to the shape and to the locks."""
    proposal = refiner.propose(task)
    if not isinstance(proposal, Proposal) or np.shape(proposal.cells) != task.cells.shape:
        raise RuleError(
            f"refiner {refiner.name!r} must return a Proposal with cells of shape "
            f"{task.cells.shape}"
        )
    cells = np.asarray(proposal.cells)
    if not ((cells == 0) | (cells == 1)).all():
        raise RuleError(f"refiner {refiner.name!r} must return cells that are 0 or 1")
    return attrs.evolve(proposal, cells=np.where(task.locked, task.cells, cells == 1))
