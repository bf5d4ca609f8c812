"""A log in parts, each holding whole students, so that results are sums over the parts.

On one machine the parts bound the working memory. An adapter can keep them on other machines.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

import attrs
import numpy as np

from ckt_engine.errors import InputError, listed, shown
from ckt_engine.log.log import Log, nothing_to_trace
from ckt_engine.model import Model
from ckt_engine.selection import stable_hash

SHARD_STEPS = 1_000_000

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
R = TypeVar("R")


class Shards(Protocol[T_co]):
    """Parts of something large. Functions given here must not change the parts."""

    def map(self, function: Callable[[T_co], R]) -> "Shards[R]":
        """Apply a function to each part, and keep the results where they are."""

    def each(self, function: Callable[[T_co], R]) -> Iterator[R]:
        """Apply a function to each part, and bring back one result at a time, in a fixed order."""

    def gather(self, function: Callable[[T_co], R]) -> list[R]:
        """All the results of `each`."""
        return list(self.each(function))


@attrs.frozen
class LocalShards(Shards[T]):
    parts: Sequence[T]

    def map(self, function: Callable[[T], R]) -> Shards[R]:
        return LocalShards(self.gather(function))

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
    log: Log | Shards[Log], model: Model | None, *, split: bool = True, by: str | None = None
) -> tuple[Shards[Log], Census]:
    """The log under the model's mapping, in parts, of which some may be empty.

    `by` is a tag that the caller means to group by, and that the log must therefore have.
    """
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
    if by is not None and by not in (tags := set().union(*shards.each(lambda it: set(it.tags)))):
        raise InputError(
            f"the log has no tag {shown(by)} to group by (its tags: "
            f"{listed(sorted(tags)) or 'none'}); read it with keep=[{shown(by)}]"
        )
    shards = shards.map(partial(Log.mapped, model=model))
    counts, kcs, reasons = zip(*shards.each(_census), strict=True)
    students, steps, problems, multi_kc_steps = summed(counts)
    skipped = dict(sorted(sum(reasons, Counter[str]()).items()))
    if not steps:
        raise nothing_to_trace(skipped)
    names = sorted(set().union(*kcs))
    return shards, Census(students, steps, problems, multi_kc_steps, names, skipped)


def drawn(shards: Shards[Log], steps: int) -> list[str]:
    """Students, drawn by their ids alone until they have this many steps."""
    if type(steps) is not int or steps < 1:
        raise InputError(f"a sample takes 1 step or more, not {shown(steps)}", option="sample")
    sizes = {name: size for part in shards.each(_steps_by_student) for name, size in part}
    order = shuffled(sizes)
    return order[: np.searchsorted(np.cumsum([sizes[name] for name in order]), steps) + 1]


def sample_of(shards: Shards[Log], steps: int) -> Log:
    """The students who are `drawn`, in one log that does not depend on how theirs was divided."""
    place = {student: at for at, student in enumerate(drawn(shards, steps))}
    log = Log.concatenate(shards.gather(partial(of_students, students=frozenset(place))))
    places = np.array([place[student] for student in log.student.values])
    return log.take(np.argsort(places[log.student.codes], kind="stable"))


def shuffled(names: Iterable[str], seed: int = 0) -> list[str]:
    """The names in an order that looks random, and is the same wherever they came from."""
    salt = [seed] if seed else []
    return sorted(names, key=lambda name: (stable_hash(*salt, name), name))


def summed(parts: Sequence[Sequence[Any]]) -> list[Any]:
    """The sum of each field of the shards' results."""
    return [sum(field) for field in zip(*parts, strict=True)]


def _steps_by_student(log: Log) -> list[tuple[str, int]]:
    return list(zip(log.student.values, np.bincount(log.student.codes).tolist(), strict=True))


def of_students(log: Log, students: frozenset[str]) -> Log:
    return log.take(log.student.where(students.__contains__))


def _census(log: Log) -> tuple[list[int], list[str], Counter[str]]:
    counts = [len(log.student.values), len(log), log.servings, int((log.widths > 1).sum())]
    return counts, log.kc_names, Counter(log.skipped)


def _split(log: Log) -> list[Log]:
    if len(log) <= SHARD_STEPS:
        return [log]
    blocks = log.student.blocks(SHARD_STEPS)
    return [log.take(rows, None if rows.start else log.skipped) for rows in blocks]
