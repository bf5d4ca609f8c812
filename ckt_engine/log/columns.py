"""Columns of repeated values, held as small integer codes."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

Codes: TypeAlias = NDArray[np.signedinteger[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]

T = TypeVar("T", bound=Hashable)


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

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> T:
        return self.values[self.codes[row]]  # type: ignore[no-any-return]

    def tolist(self) -> list[T]:
        return list(map(self.values.__getitem__, self.codes.tolist()))

    def take(self, rows: Codes | Flags | slice) -> "Coded[T]":
        """These rows, without the values that none of them has."""
        codes = self.codes[rows]
        used = np.zeros(len(self.values), bool)
        used[codes] = True
        if used.all():
            return Coded(codes, self.values)
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        return Coded(renumbered[codes], [self.values[at] for at in np.flatnonzero(used).tolist()])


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
