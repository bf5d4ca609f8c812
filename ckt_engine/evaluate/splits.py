"""Dealing a log's students, or its items, into folds."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, Self, TypeAlias

import attrs
import numpy as np

from ckt_engine.errors import InputError, shown
from ckt_engine.log import Coded, Log
from ckt_engine.log.shards import Shards
from ckt_engine.numeric.arrays import Codes, Flags
from ckt_engine.selection import stable_hash

Unit: TypeAlias = Literal["students", "items"]

_NAMES: Mapping[Unit, Callable[[Log], Coded[str]]] = {
    "students": lambda log: log.student,
    "items": lambda log: log.items().map(lambda item: f"{item[0].id}\n{item[1]}"),
}


@attrs.frozen(eq=False)
class Folds:
    """Folds of equal size that depend on the units' names alone, not on the order of the rows."""

    count: int
    unit: Unit
    number: Mapping[str, int]

    @classmethod
    def of(cls, shards: Shards[Log], count: int, unit: Unit = "students") -> Self:
        names = set().union(*shards.each(partial(_distinct, unit=unit)))
        if type(count) is not int or not 2 <= count <= len(names):
            raise InputError(
                f"cannot make {shown(count)} folds: it takes at least 2, and no more than the "
                f"log has {unit} ({len(names)})",
                option="folds",
            )
        dealt = sorted(names, key=lambda name: (stable_hash(name), name))
        return cls(count, unit, {name: at for at, name in enumerate(dealt)})

    def numbers(self, log: Log) -> Codes:
        """For each row, the number of its student or item."""
        names = _NAMES[self.unit](log)
        return np.array([self.number[name] for name in names.values], np.int32)[names.codes]

    def inside(self, log: Log, fold: int) -> Flags:
        return np.equal(self.numbers(log) % self.count, fold)

    def held_out(self, log: Log, fold: int) -> Log:
        return log.take(self.inside(log, fold))

    def rest(self, log: Log, fold: int) -> Log:
        return log.take(~self.inside(log, fold))


def _distinct(log: Log, unit: Unit) -> list[str]:
    return list(_NAMES[unit](log).values)
