"""Columns of repeated values, held as small integer codes."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

Codes: TypeAlias = NDArray[np.signedinteger[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Texts: TypeAlias = NDArray[Any]
"""Of numpy's StringDType, which holds a million different ids without a million objects."""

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
        mine, theirs, codes = pairs(self.codes, other.codes)
        values = Coded(mine, self.values).tolist(), Coded(theirs, other.values).tolist()
        return Coded(codes, list(zip(*values, strict=True)))

    def where(self, test: Callable[[T], object]) -> Flags:
        """Whether each row's value passes the test."""
        return np.fromiter(map(bool, map(test, self.values)), bool, len(self.values))[self.codes]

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


def known(column: Floats | None) -> Floats | None:
    """The column, unless it is NaN throughout."""
    return None if column is None or np.isnan(column).all() else column


def narrowed(numbers: Codes) -> Codes:
    """The numbers in the smallest signed type that holds them."""
    widest = max(int(numbers.max(initial=0)), -1 - int(numbers.min(initial=0)))
    return numbers.astype(np.min_scalar_type(-1 - widest), copy=False)


def distinct(keys: Codes) -> tuple[Codes, Codes]:
    """The sorted distinct values of non-negative keys, and each key's position among them."""
    span = int(keys.max(initial=-1)) + 1
    if span > 4 * len(keys) + 1024:
        values, positions = np.unique(keys, return_inverse=True)
        return values, positions.astype(np.int32)
    present = np.zeros(span, bool)  # Marking is several times faster than sorting.
    present[keys] = True
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[keys]


def pairs(first: Codes, second: Codes) -> tuple[Codes, Codes, Codes]:
    """The distinct pairs, sorted, as their first and second codes, and each row's pair."""
    span = int(second.max(initial=0)) + 1
    keys, positions = distinct(first.astype(np.int64) * span + second)
    return keys // span, keys % span, positions


def first_alike(*columns: NDArray[Any]) -> Codes:
    """For each row, the first row that equals it in every column."""
    rows = len(columns[0])
    keys: Codes = np.zeros(rows, np.int64)
    for column in columns:
        small = column.dtype.kind in "ib" and column.min(initial=0) >= 0
        if not small or int(column.max(initial=0)) >= 2**31:
            column = np.unique(column, return_inverse=True)[1]
        if keys.max(initial=0) >= 2**31:
            keys = distinct(keys)[1].astype(np.int64)
        keys = keys * (int(column.max(initial=0)) + 1) + column
    groups, group = distinct(keys)
    first = np.full(len(groups), rows)
    np.minimum.at(first, group, np.arange(rows))
    return first[group]


def run_starts(codes: Codes) -> Flags:
    """Whether each row differs from the one before it."""
    starts = np.ones(len(codes), bool)
    np.not_equal(codes[1:], codes[:-1], out=starts[1:])
    return starts


def spans(starts: Codes, lengths: Codes) -> Codes:
    """`range(start, start + length)` for each pair, end to end."""
    ends = np.cumsum(lengths)
    total = int(ends[-1]) if len(ends) else 0
    positions: Codes = np.repeat(starts - (ends - lengths), lengths) + np.arange(total)
    return positions
