"""Columns of repeated values, held as small integer codes."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from itertools import pairwise
from typing import Generic, TypeVar

import attrs
import numpy as np

from ckt_engine.numeric.arrays import (
    Codes,
    Flags,
    Floats,
    narrowed,
    offsets,
    pairs,
    run_starts,
    spans,
)

T = TypeVar("T", bound=Hashable)
U = TypeVar("U", bound=Hashable)


@attrs.frozen(eq=False)
class Coded(Generic[T]):
    """A column as its distinct values and, for each row, the position of its value among them."""

    codes: Codes
    values: Sequence[T]

    @staticmethod
    def of(rows: Iterable[T]) -> "Coded[T]":
        seen: dict[T, int] = {}
        codes = np.fromiter((seen.setdefault(row, len(seen)) for row in rows), np.int32)
        return Coded(codes, list(seen))

    @staticmethod
    def constant(value: T, rows: int) -> "Coded[T]":
        return Coded(np.zeros(rows, np.int8), [value])

    @staticmethod
    def concatenate(parts: Sequence["Coded[T]"]) -> "Coded[T]":
        merged = Coded.of(value for part in parts for value in part.values)
        ends = np.cumsum([len(part.values) for part in parts])
        recodings = np.split(narrowed(merged.codes), ends[:-1])
        codes = [recoding[part.codes] for recoding, part in zip(recodings, parts, strict=True)]
        return Coded(np.concatenate(codes), merged.values)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> T:
        return self.values[self.codes[row]]  # type: ignore[no-any-return]

    def tolist(self) -> list[T]:
        return list(map(self.values.__getitem__, self.codes.tolist()))

    def map(self, change: Callable[[T], U]) -> "Coded[U]":
        """The column with each value changed. Values that become equal share a code."""
        changed = Coded.of(map(change, self.values))
        if len(changed.values) == len(self.values):
            return Coded(self.codes, changed.values)
        return Coded(narrowed(changed.codes)[self.codes], changed.values)

    def beside(self, other: "Coded[U]") -> "Coded[tuple[T, U]]":
        """Each row's values in both columns."""
        if len(other.values) == 1:  # The usual step or unit, which needs no arithmetic.
            return Coded(self.codes, [(value, other.values[0]) for value in self.values])
        mine, theirs, codes = pairs(self.codes, other.codes)
        values = Coded(mine, self.values).tolist(), Coded(theirs, other.values).tolist()
        return Coded(codes, list(zip(*values, strict=True)))

    def where(self, test: Callable[[T], object]) -> Flags:
        """Whether each row's value passes the test."""
        passes = np.fromiter(map(bool, map(test, self.values)), bool, len(self.values))
        return passes[self.codes] if passes.any() else np.zeros(len(self), bool)

    def blocks(self, size: int) -> list[slice]:
        """The rows in blocks of about this size, cut only where the value changes."""
        starts = np.flatnonzero(run_starts(self.codes))
        cuts = [*starts[run_starts(starts // size)].tolist(), len(self)]
        return [slice(start, end) for start, end in pairwise(cuts)]

    def take(self, rows: Codes | Flags | slice) -> "Coded[T]":
        """These rows, without the values that none of them has."""
        codes = self.codes[rows]
        used = np.zeros(len(self.values), bool)
        used[codes] = True
        if used.all():
            return Coded(codes, self.values)
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        if isinstance(self.values, np.ndarray):
            return Coded(renumbered[codes], self.values[used])
        return Coded(renumbered[codes], [self.values[at] for at in np.flatnonzero(used).tolist()])


def unfolded(lists: Sequence[Collection[T]], chosen: Codes) -> tuple[Codes, Coded[T]]:
    """The place in `chosen` of each member of the chosen lists, and those members end to end."""
    members = Coded.of(member for one in lists for member in one)
    sizes = np.array(list(map(len, lists)), np.int32)
    owner = np.arange(len(chosen), dtype=np.int32).repeat(sizes[chosen])
    at = spans(offsets(sizes)[chosen], sizes[chosen])
    return owner, Coded(members.codes[at], members.values)


def known(column: Floats | None) -> Floats | None:
    """The column, unless it is NaN throughout."""
    return None if column is None or np.isnan(column).all() else column
