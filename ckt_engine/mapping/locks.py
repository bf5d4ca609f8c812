"""Cells that a user has put out of refinement's reach."""

from collections.abc import Iterable
from typing import Self, TypeAlias

import attrs
import numpy as np

from ckt_engine.errors import InputError, shown
from ckt_engine.mapping.changes import MapChange
from ckt_engine.mapping.step_map import StepMap
from ckt_engine.numeric.arrays import Flags

Lock: TypeAlias = tuple[str | None, str | None]
"""An item and a KC. None stands for every item, or every KC."""


@attrs.frozen
class Locks:
    held: frozenset[Lock] = frozenset()

    @classmethod
    def of(cls, locks: Iterable[Lock], mapping: StepMap) -> Self:
        """A misspelt lock would protect nothing, so each must name what the mapping has."""
        return cls(frozenset(_checked(lock, mapping) for lock in locks))

    def holds(self, item: str, kc: str) -> bool:
        return not self.held.isdisjoint([(item, kc), (item, None), (None, kc)])

    def cells(self, q: StepMap) -> Flags:
        """Which cells of a Q-matrix are locked."""
        if not self.held:
            return np.zeros_like(q.cells)
        return np.array([[self.holds(item, kc) for kc in q.kcs] for item in q.items])

    def kcs(self, mapping: StepMap) -> set[str]:
        """The KCs that no split or merge can touch: it would take them from a locked step."""
        kept = {kc for item, kc in self.held if item is None and kc is not None}
        for item, locked in self.held:
            if item is not None:
                kept.update(kc for kc in mapping.needs[mapping.step(item)] if locked in (None, kc))
        return kept

    def forbids(self, change: MapChange, mapping: StepMap) -> bool:
        if change.regroups:
            return not self.kcs(mapping).isdisjoint(change.kcs)
        return self.holds(*change.cell)


def _checked(lock: object, mapping: StepMap) -> Lock:
    match lock:
        case (str() | None as item, str() | None as kc) if (item, kc) != (None, None):
            try:
                if item is not None:
                    mapping.step(item)
                if kc is not None:
                    mapping.check_kc(kc)
            except InputError as error:
                raise type(error)(f"cannot lock: {error}") from None
            return item, kc
    raise InputError(f"{shown(lock)} is not a lock: give (item, KC), (item, None) or (None, KC)")
