"""A log in parts, each holding whole students, so that results are sums over the parts.

On one machine the parts bound the working memory. An adapter can keep them on other machines.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, TypeVar

import attrs
import numpy as np

from ckt_engine.errors import InputError, shown
from ckt_engine.log import Log
from ckt_engine.log.log import nothing_to_trace
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import run_starts

SHARD_STEPS = 1_000_000

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
R = TypeVar("R")


class Shards(Protocol[T_co]):
    """Parts of something large. Functions given here must not change the parts."""

    def map(self, function: Callable[[T_co], R]) -> "Shards[R]":
        """Apply a function to each part, and keep the results where they are."""

    def gather(self, function: Callable[[T_co], R]) -> list[R]:
        """Apply a function to each part, and bring back the results, in a fixed order."""

    def each(self, function: Callable[[T_co], R]) -> Iterator[R]:
        """As `gather`, but one result at a time, so that they need not all be held at once."""
        return iter(self.gather(function))


@attrs.frozen
class LocalShards(Shards[T]):
    parts: Sequence[T]

    def map(self, function: Callable[[T], R]) -> Shards[R]:
        return LocalShards(self.gather(function))

    def gather(self, function: Callable[[T], R]) -> list[R]:
        return list(self.each(function))

    def each(self, function: Callable[[T], R]) -> Iterator[R]:
        return map(function, self.parts)


@attrs.frozen
class Census:
    """What a whole log holds: first attempts that have a KC, their students and their servings."""

    students: int
    steps: int
    problems: int
    multi_kc_steps: int
    kcs: list[str]
    skipped: dict[str, int]


def sharded(
    log: Log | Shards[Log], model: Model | None, *, split: bool = True
) -> tuple[Shards[Log], Census]:
    """The log under the model's mapping, in parts, of which some may be empty."""
    shards: Shards[Log]
    if isinstance(log, Log):
        shards = LocalShards(_split(log) if split else [log])
    elif hasattr(log, "gather"):
        shards = log
    else:
        raise InputError(
            f"expected a Log, not {shown(log)}: ckt_adapters.readers.read_log makes one "
            "from a file or a data frame"
        )
    shards = shards.map(partial(Log.mapped, model=model))
    parts = shards.gather(_census)
    whole = Census(
        students=sum(part.students for part in parts),
        steps=sum(part.steps for part in parts),
        problems=sum(part.problems for part in parts),
        multi_kc_steps=sum(part.multi_kc_steps for part in parts),
        kcs=sorted({kc for part in parts for kc in part.kcs}),
        skipped=dict(sorted(sum((Counter(part.skipped) for part in parts), Counter()).items())),
    )
    if not whole.steps:
        raise nothing_to_trace(whole.skipped)
    return shards, whole


def summed(parts: Sequence[Sequence[Any]]) -> list[Any]:
    """The sum of each field of the shards' results."""
    return [sum(field) for field in zip(*parts, strict=True)]


def _census(log: Log) -> Census:
    students, multi = len(log.student.values), int((log.widths > 1).sum())
    return Census(students, len(log), log.servings, multi, log.kc_names, dict(log.skipped))


def whole_students(log: Log, size: int) -> list[slice]:
    """The rows in blocks of about this size, with no student in two."""
    starts = np.flatnonzero(run_starts(log.student.codes))
    cuts = [*starts[run_starts(starts // size)].tolist(), len(log)]
    return [slice(start, end) for start, end in pairwise(cuts)]


def _split(log: Log) -> list[Log]:
    if len(log) <= SHARD_STEPS:
        return [log]
    blocks = whole_students(log, SHARD_STEPS)
    return [log.take(rows, None if rows.start else log.skipped) for rows in blocks]
