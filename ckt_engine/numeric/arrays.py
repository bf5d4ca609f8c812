"""Array types, and the operations on runs and groups that numpy lacks."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Codes: TypeAlias = NDArray[np.signedinteger[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Texts: TypeAlias = NDArray[Any]
"""Of numpy's StringDType, which holds a million different ids without a million objects."""

CHUNK = 16_384
"""Values in one array operation: few enough to stay in the processor's cache."""


def chunks(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]


def logistic(log_odds: Any) -> Any:
    return (1 + np.tanh(log_odds / 2)) / 2


def log_odds(chance: Floats, surest: float) -> Floats:
    """Of chances that are first held `surest` away from 0 and 1."""
    held = chance.clip(surest, 1 - surest)
    return np.asarray(np.log(held / (1 - held)))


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
    ends = lengths.cumsum()
    total = int(ends[-1]) if len(ends) else 0
    positions: Codes = (starts - (ends - lengths)).repeat(lengths) + np.arange(total)
    return positions


def offsets(lengths: Codes) -> Codes:
    """Where each of some consecutive runs starts; and last, where they end."""
    starts = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=starts[1:])
    return starts


def place_in_run(opens: Flags) -> Codes:
    """For each value, how many come before it in its run."""
    at = np.arange(len(opens))
    return at - np.maximum.accumulate(at * opens)


def stable_order(keys: Codes) -> Codes:
    """A stable argsort. numpy sorts 16-bit keys by radix, several times faster than wider ones."""
    narrow = keys.astype(np.min_scalar_type(int(keys.max(initial=0))))
    return np.argsort(narrow, kind="stable").astype(np.int32)


def clipped_along(previous: Codes, low: Floats, high: Floats) -> Floats:
    """Along chains of values: each is the one at `previous`, clipped to between `low` and `high`.

    A chain starts where `previous` is negative, at `low`. Clips compose into a clip, so each pass
    doubles how far back a value has been followed, until its range has closed.
    """
    low, high, back = low.copy(), high.copy(), previous.copy()
    np.copyto(high, low, where=previous < 0)
    at = np.flatnonzero(low < high)
    while len(at):
        earlier, ends = back[at], (low[at], high[at])
        low[at], high[at] = low[earlier].clip(*ends), high[earlier].clip(*ends)
        back[at] = back[earlier]
        at = at[low[at] < high[at]]
    return low
