"""Cells that a user has put out of refinement's reach."""

from collections.abc import Iterable, Iterator
from typing import Self, TypeAlias

import attrs

from ckt_engine.errors import InputError, shown
from ckt_engine.qmatrix import Cell, QMatrix
from ckt_engine.remap.mapping import StepMap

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

    def cells(self, q: QMatrix) -> Iterator[Cell]:
        """The locked cells of a Q-matrix."""
        if self.held:
            yield from ((item, kc) for item in q.items for kc in q.kcs if self.holds(item, kc))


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
