"""Gathering a table's columns into arrays, batch by batch, without an object for each row."""

import struct
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count, islice, repeat
from operator import contains, itemgetter
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ckt_adapters.readers import times
from ckt_adapters.readers.options import DAY_FIRST, MONTH_FIRST
from ckt_adapters.tables.table import Batch, Table, error_at
from ckt_engine.display.progress import Progress
from ckt_engine.errors import InputError, LogError
from ckt_engine.log import Coded
from ckt_engine.numeric.arrays import Codes, Floats, Texts, narrowed

T = TypeVar("T", bound=Hashable)

QUIET_ROWS = 2_000_000
"""This many are read in a second or two, which needs no report."""


class Column(Protocol):
    def add(self, batch: Batch) -> None: ...


def gather(table: Table, columns: Iterable[Column | None], progress: Progress) -> Codes:
    """Feed the table's rows to the columns, and give the line of each row."""
    present, lines = [column for column in columns if column is not None], bytearray()
    for batch in table.batches:
        for column in present:
            column.add(batch)
        lines += batch.lines.data
        if (rows := len(lines) // 4) > QUIET_ROWS:
            progress("reading rows", rows, None)
    return np.frombuffer(lines, np.int32)


def _each(source: str, lines: Codes, cells: list[str], parse: Callable[[str], T]) -> list[T]:
    """The cells' meanings, with each distinct cell parsed once."""
    parsed: dict[str, T] = {}
    for cell in dict.fromkeys(cells):
        try:
            parsed[cell] = parse(cell)
        except InputError as error:
            raise error_at(source, lines[cells.index(cell)], error) from None
    return list(map(parsed.__getitem__, cells))


def _integers(cells: list[str]) -> Codes | None:
    """The usual case, at the speed of C: plain digits, with no leading zero, that fit 64 bits."""
    if not cells[0].isdigit():
        return None
    joined = "," + ",".join(cells)
    plain = joined.isascii() and joined.encode().translate(None, b"0123456789") == b"," * len(cells)
    if not plain or not all(cells) or (",0" in joined and joined.count(",0") > cells.count("0")):
        return None
    numbers = np.fromstring(joined[1:], np.int64, sep=",")
    return numbers if numbers.max() < 10**18 else None


class Repeated:
    """Cells that recur, such as names and outcomes. Each distinct one is parsed once.

    With several positions, `parse` gets a tuple of their cells.
    """

    def __init__(self, table: Table, at: int | Sequence[int], parse: Callable[[Any], Any]) -> None:
        self._source, self._at, self._parse = table.source, at, parse
        self._code_of: dict[Any, int] = defaultdict(count().__next__)
        self._codes = bytearray()
        self._values: list[Any] = []

    def add(self, batch: Batch) -> None:
        at = self._at
        cells: list[Any] = (
            batch.column(at)
            if isinstance(at, int)
            else list(zip(*map(batch.column, at), strict=True))
        )
        # One look-up for the whole batch. It gives a tuple only if it has two keys or more.
        codes = itemgetter(*cells, cells[0])(self._code_of)
        self._codes += struct.pack(f"{len(codes)}i", *codes)[:-4]
        if new := len(self._code_of) - len(self._values):
            unseen = list(islice(reversed(self._code_of), new))
            for cell in reversed(unseen):
                try:
                    self._values.append(self._parse(cell))
                except InputError as error:
                    raise error_at(self._source, batch.lines[cells.index(cell)], error) from None

    def coded(self) -> Coded[Any]:
        """The column. This and `numbers` give up the memory, so call one of them, once."""
        codes, self._codes = narrowed(np.frombuffer(self._codes, np.int32)), bytearray()
        self._code_of.clear()
        return Coded(codes, self._values).map(lambda value: value)

    def numbers(self) -> Codes:
        column = self.coded()
        return np.array(column.values, np.int8)[column.codes]


class Numbers:
    """Numbers that may all differ, such as positions, durations and views."""

    def __init__(
        self, table: Table, at: int, parse: Callable[[str], float], kind: type = np.float64
    ) -> None:
        self._source, self._at, self._parse, self._kind = table.source, at, parse, kind
        self._numbers = bytearray()

    def add(self, batch: Batch) -> None:
        cells = batch.column(self._at)
        whole = _integers(cells)
        parsed = _each(self._source, batch.lines, cells, self._parse) if whole is None else whole
        self._numbers += np.asarray(parsed, self._kind).data

    def array(self) -> NDArray[Any]:
        buffer, self._numbers = self._numbers, bytearray()
        return np.frombuffer(buffer, self._kind)


class Ids:
    """Names that seldom recur."""

    def __init__(self, table: Table, at: int, name: Callable[[str], str]) -> None:
        self._source, self._at, self._name = table.source, at, name
        self._parts = [np.array([], "T")]

    def add(self, batch: Batch) -> None:
        cells = batch.column(self._at)
        joined = "".join(cells).replace("-", "").replace("_", "")
        if not (joined.isascii() and joined.encode().isalnum()):  # Else there is nothing to trim.
            cells = _each(self._source, batch.lines, cells, self._name)
        self._parts.append(np.array(cells, "T"))

    def texts(self) -> Texts | None:
        ids, self._parts = np.concatenate(self._parts), []
        return ids if (ids != "").any() else None


class Times:
    """Times, whose unit and date order are settled once the whole column has been seen."""

    def __init__(
        self, table: Table, cells: Callable[[Batch], list[str]], dates: str | None
    ) -> None:
        self._source, self._cells, self._dates = table.source, cells, dates
        self._month_first, self._bare = bytearray(), bytearray()
        self._day_first: bytearray | None = None

    def add(self, batch: Batch) -> None:
        cells = self._cells(batch)
        whole = _integers(cells)
        bare: Any = np.full(len(cells), whole is not None)
        seconds: Codes | Floats | None = whole
        if whole is None and all(map(contains, cells, repeat("-"))):
            seconds = times.iso_seconds(cells)
        if seconds is not None:
            month_first = day_first = seconds.astype(np.float64)
        else:
            readings = _each(self._source, batch.lines, cells, times.seconds)
            month_first, day_first, bare = np.array(readings).T.copy()
        if (
            self._day_first is None
            and (month_first < day_first).any() | (month_first > day_first).any()
        ):
            self._day_first = self._month_first.copy()
        self._month_first += month_first.data
        self._bare += bare.astype(bool).data
        if self._day_first is not None:
            self._day_first += day_first.data

    def readings(self, lines: Codes) -> tuple[Floats, Floats | None]:
        """Unix seconds, and a second reading of them if day first fits as well as month first."""
        month_first = self._in_seconds(self._month_first, lines)
        if self._day_first is None:
            return month_first, None
        read = {MONTH_FIRST: month_first, DAY_FIRST: self._in_seconds(self._day_first, lines)}
        tried = [self._dates] if self._dates else list(read)
        misfits = {order: lines[read[order] == times.NO_FIT][:1] for order in tried}
        fitting = [read[order] for order in tried if not len(misfits[order])]
        if not fitting:
            causes = (
                f"line {at[0]} has a date that is not {order}" for order, at in misfits.items()
            )
            advice = "check --dates" if self._dates else "write all dates in one order"
            raise LogError(f"{self._source}: {', and '.join(causes)}; {advice}")
        return fitting[0], fitting[1] if len(fitting) == 2 else None

    def _in_seconds(self, buffer: bytearray, lines: Codes) -> Floats:
        column, bare = np.frombuffer(buffer, np.float64), np.frombuffer(self._bare, bool)
        if not bare.any():
            return column
        low, high = column.min(where=bare, initial=np.inf), column.max(where=bare, initial=-np.inf)
        unit = times.unit_of(low, high, high < 1e5 and bool((column[bare] % 1).any()))
        if unit is None:
            row = int(np.argmax(np.where(bare, np.abs(column), 0)))
            cause = (
                f"the time {column[row]:.15g} is not a Unix time; write it as 2024-01-31 14:05:00"
            )
            raise error_at(self._source, lines[row], cause)
        per_second, epoch = unit
        np.subtract(column, epoch, out=column, where=bare)
        np.divide(column, per_second, out=column, where=bare)
        return column.round(3) if epoch else column
