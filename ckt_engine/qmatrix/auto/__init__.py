"""The default refiner: change a cell only when it is probably wrong.

The posterior of a matrix combines what the answers say (`pooled`), how much they are to be
believed when DINA does not fit them (`screen.misfit`), and how plausible the matrix was beforehand
(`plausibility`). `search` climbs it, and `checks` adds the evidence that a person would ask for.
"""

from typing import ClassVar

import attrs
import numpy as np

from ckt_engine.errors import InputError
from ckt_engine.numeric.arrays import Flags
from ckt_engine.qmatrix.auto.checks import held_out_gains, undecided_cells
from ckt_engine.qmatrix.auto.plausibility import RowPrior
from ckt_engine.qmatrix.auto.pooled import PooledDina
from ckt_engine.qmatrix.auto.screen import misfit
from ckt_engine.qmatrix.auto.search import Landscape, Walk
from ckt_engine.qmatrix.profiles import require_enumerable
from ckt_engine.qmatrix.protocol import Proposal, Task


@attrs.frozen
class Auto:
    """Proposes the changes whose chance of being right is at least `min_confidence`.

    An item without a KC is given its likeliest one, however low the confidence.
    """

    name: ClassVar[str] = "auto"
    min_confidence: float = attrs.field(default=0.7)

    @min_confidence.validator
    def _is_a_chance(self, _: object, value: float) -> None:
        if not 0 <= value <= 1:
            raise InputError(f"min_confidence is {value!r}, but must lie between 0 and 1")

    def propose(self, task: Task) -> Proposal:
        require_enumerable(self.name, task.answers, task.cells)
        items, kcs = task.cells.shape
        landscape = Landscape(task, PooledDina.of(task.answers, kcs), RowPrior.of(items, kcs))
        temperature = _temperature(landscape)
        walk = Walk(landscape, temperature)
        found = walk.climb()
        confidence = walk.confidence(found)
        cells = _keeping_kcs(np.where(confidence >= self.min_confidence, found, task.cells), found)
        gains = held_out_gains(task, cells)
        return Proposal(
            cells,
            confidence=confidence,
            held_out_gain=np.broadcast_to(gains[:, None], cells.shape),
            undecided=undecided_cells(landscape, cells),
            notes=_notes(temperature, withheld=int((found != cells).sum())),
        )


def _temperature(landscape: Landscape) -> float:
    """Return how many students count as one, as in a quasi-likelihood.

    Wrong cells cause misfit too, so it is measured on the matrix that fits best. That flatters
    the model, so the excess over 1 is doubled; and up to 1.5 it is put down to chance.
    """
    best = Walk(landscape, temperature=1).climb()
    return max(1, 2 * (misfit(landscape.expect(best), best) - 1))


def _keeping_kcs(confident: Flags, found: Flags) -> Flags:
    """Fall back on the best matrix where half of a swap would leave an item without a KC."""
    return np.where(confident.any(axis=1, keepdims=True), confident, found)


def _notes(temperature: float, withheld: int) -> tuple[str, ...]:
    notes = []
    if temperature >= 2:
        notes.append(
            "These answers depend on more than the listed KCs, so their evidence was "
            f"discounted {temperature:.1f} times."
        )
    if withheld:
        notes.append(f"Changes that were found but are too doubtful to propose: {withheld}.")
    return tuple(notes)
