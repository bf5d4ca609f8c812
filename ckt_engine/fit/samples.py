"""A log as a fit goes over it: in pieces of bounded size, and at first only some students."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self, TypeVar

import attrs

from ckt_engine.log import Log
from ckt_engine.log.shards import Census, Shards, sharded
from ckt_engine.model import Model
from ckt_engine.replay import Planned
from ckt_engine.selection import stable_hash

SMALLEST_SAMPLE = 125_000
KEPT = 2_000_000
"""Up to this many steps, plans are kept from pass to pass. Beyond it they are made again."""
_GROWTH = 8
_FEWEST_STUDENTS = 50

T = TypeVar("T")
R = TypeVar("R")


@attrs.frozen
class Pieces(Shards[T]):
    """The pieces that each shard comes apart into. They are made afresh whenever they are used."""

    shards: Shards[Any]
    apart: Callable[[Any], Iterable[T]]

    def map(self, function: Callable[[T], R]) -> Shards[R]:
        return Pieces(self.shards.map(partial(_applied, function, self.apart)), iter)

    def each(self, function: Callable[[T], R]) -> Iterator[R]:
        return chain.from_iterable(self.shards.each(partial(_applied, function, self.apart)))


class Sample(NamedTuple):
    """Some students' steps, ready to trace. `entries` counts a step once for each of its KCs."""

    pieces: Shards[Planned]
    steps: int
    entries: int
    of_large_log: bool


@attrs.frozen
class Samples:
    """`growing` has ever larger sets of students, and last all. Ids alone decide who is in one."""

    logs: Shards[Log]
    census: Census
    growing: list[Sample]

    @classmethod
    def of(cls, log: Log | Shards[Log], model: Model) -> Self:
        logs, census = sharded(log, model)
        found, share = [], max(SMALLEST_SAMPLE / census.steps, _FEWEST_STUDENTS / census.students)
        while share <= 2 / _GROWTH:
            some = logs.map(partial(_some_students, share=share))
            found.append(_sample(some, sum(some.gather(len)), census.kcs, True))
            share *= _GROWTH
        return cls(logs, census, [*found, _sample(logs, census.steps, census.kcs, bool(found))])

    @property
    def whole(self) -> Sample:
        return self.growing[-1]

    @property
    def handy(self) -> Sample:
        """The largest that is only a sample and has its plans kept; or else the first."""
        return [self.growing[0], *(some for some in self.growing[:-1] if some.steps <= KEPT)][-1]


def _sample(logs: Shards[Log], steps: int, kcs: list[str], of_large_log: bool) -> Sample:
    pieces: Shards[Planned] = Pieces(logs, partial(Planned.pieces, kcs=kcs))
    if steps <= KEPT:
        pieces = pieces.map(lambda planned: planned)
    return Sample(pieces, steps, sum(logs.each(lambda log: int(log.widths.sum()))), of_large_log)


def _some_students(log: Log, share: float) -> Log:
    return log.take(log.student.where(lambda name: stable_hash("sample", name) < share * 2**64))


def _applied(
    function: Callable[[T], R], apart: Callable[[Any], Iterable[T]], shard: Any
) -> list[R]:
    return list(map(function, apart(shard)))
