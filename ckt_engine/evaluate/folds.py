"""Dealing a log's students, or its items, into folds. Whatever holds data out does it here."""

from collections.abc import Mapping
from typing import Literal, Self, TypeAlias

import attrs
import numpy as np

from ckt_engine.errors import InputError, shown
from ckt_engine.log import Coded, Log
from ckt_engine.log.shards import LocalShards, Shards, shuffled
from ckt_engine.numeric.arrays import Codes, Flags

Unit: TypeAlias = Literal["students", "items"]


@attrs.frozen(eq=False)
class Folds:
    """Folds of equal size that depend on the units' names alone, not on the order of the rows.

    Attributes:
        number: Each student's or item's place in the deal. Its fold is that modulo `count`.
    """

    count: int
    unit: Unit
    number: Mapping[str, int]

    @classmethod
    def of(cls, log: Log | Shards[Log], count: int, unit: Unit = "students", seed: int = 0) -> Self:
        shards = LocalShards([log]) if isinstance(log, Log) else log
        names = set().union(*shards.each(lambda part: _names(part, unit).values))
        if type(count) is not int or not 2 <= count <= len(names):
            raise InputError(
                f"cannot make {shown(count)} folds: it takes at least 2, and no more than the "
                f"log has {unit} ({len(names)})",
                option="folds",
            )
        return cls(count, unit, {name: at for at, name in enumerate(shuffled(names, seed))})

    def numbers(self, log: Log) -> Codes:
        """For each row, the number of its student or item."""
        names = _names(log, self.unit)
        return np.array([self.number[name] for name in names.values], np.int32)[names.codes]

    def inside(self, log: Log, fold: int) -> Flags:
        return np.equal(self.numbers(log) % self.count, fold)

    def held_out(self, log: Log, fold: int) -> Log:
        return log.take(self.inside(log, fold))

    def rest(self, log: Log, fold: int) -> Log:
        return log.take(~self.inside(log, fold))


def _names(log: Log, unit: Unit) -> Coded[str]:
    if unit == "students":
        return log.student
    return log.items().map(lambda item: f"{item[0].id}\n{item[1]}")
