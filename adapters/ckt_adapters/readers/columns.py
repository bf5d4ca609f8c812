"""Gathering a table's columns into arrays, batch by batch, without an object for each row."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import count, islice, repeat
from operator import contains
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ckt_adapters.readers import times, values
from ckt_adapters.readers.options import DAY_FIRST, MONTH_FIRST, TIME_UNITS, ReadOptions
from ckt_adapters.readers.tables.table import Batch, Table, error_at, integers, looked_up
from ckt_engine.errors import InputError, LogError
from ckt_engine.log import Coded
from ckt_engine.numeric.arrays import Codes, Floats, Texts, narrowed
from ckt_engine.progress import Progress

T = TypeVar("T", bound=Hashable)


class Column(Protocol):
    def add(self, batch: Batch) -> None: ...


def gather(table: Table, columns: Iterable[Column | None], progress: Progress) -> Codes:
    """Feed the table's rows to the columns, and give the line of each row."""
    present, lines = [column for column in columns if column is not None], _Growing(np.int32)
    for batch in table.batches:
        for column in present:
            column.add(batch)
        lines.add(batch.lines)
        progress("reading rows", lines.size, None)
    return lines.array()


class _Growing:
    """An array that grows in place, in a type that is widened only when it must be."""

    def __init__(self, kind: type) -> None:
        self._kind, self._bytes, self.size = np.dtype(kind), bytearray(), 0

    def widen(self, kind: np.dtype[Any]) -> None:
        if kind.itemsize > self._kind.itemsize:
            self._bytes, self._kind = bytearray(self.array().astype(kind).data), kind

    def add(self, numbers: NDArray[Any]) -> None:
        self._bytes += numbers.astype(self._kind, copy=False).tobytes()
        self.size += len(numbers)

    def array(self) -> NDArray[Any]:
        """This gives up the memory, so call it once."""
        buffer, self._bytes = self._bytes, bytearray()
        return np.frombuffer(buffer, self._kind)


def _each(source: str, lines: Codes, cells: list[str], parse: Callable[[str], T]) -> list[T]:
    """The cells' meanings, with each distinct cell parsed once."""
    parsed: dict[str, T] = {}
    for cell in dict.fromkeys(cells):
        try:
            parsed[cell] = parse(cell)
        except InputError as error:
            raise error_at(source, lines[cells.index(cell)], error) from None
    return list(map(parsed.__getitem__, cells))


class Repeated:
    """Cells that recur, such as names and outcomes. Each distinct one is parsed once.

    With several positions, `parse` gets a tuple of their cells.
    """

    def __init__(self, table: Table, at: int | Sequence[int], parse: Callable[[Any], Any]) -> None:
        self._source, self._at, self._parse = table.source, at, parse
        self._code_of: dict[Any, int] = defaultdict(count().__next__)
        self._codes = _Growing(np.int8)
        self._values: list[Any] = []

    def add(self, batch: Batch) -> None:
        if isinstance(self._at, int):
            codes = batch.codes(self._at, self._code_of)
        else:
            codes = looked_up(list(zip(*map(batch.column, self._at), strict=True)), self._code_of)
        if new := len(self._code_of) - len(self._values):
            self._codes.widen(np.min_scalar_type(-len(self._code_of)))
            for cell in reversed(list(islice(reversed(self._code_of), new))):
                try:
                    self._values.append(self._parse(cell))
                except InputError as error:
                    line = batch.lines[np.argmax(codes == self._code_of[cell])]
                    raise error_at(self._source, line, error) from None
        self._codes.add(codes)

    def coded(self) -> Coded[Any]:
        """The column. This and `numbers` give up the memory, so call one of them, once."""
        self._code_of.clear()
        return Coded(self._codes.array(), self._values).map(lambda value: value)

    def numbers(self, kind: type = np.int8) -> NDArray[Any]:
        column = self.coded()
        return np.array(column.values, kind)[column.codes]


class Numbers:
    """Numbers that may all differ, such as positions, durations and views."""

    def __init__(
        self, table: Table, at: int, parse: Callable[[str], float], kind: type = np.float64
    ) -> None:
        self._source, self._at, self._parse = table.source, at, parse
        self._whole, self._numbers = kind is not np.float64, _Growing(kind)

    def add(self, batch: Batch) -> None:
        numbers = batch.integers(self._at)
        if numbers is None:
            cells = batch.column(self._at)
            numbers = np.array(_each(self._source, batch.lines, cells, self._parse))
        if self._whole:
            self._numbers.widen(narrowed(numbers).dtype)
        self._numbers.add(numbers)

    def array(self) -> NDArray[Any]:
        return self._numbers.array()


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
    """Times, whose unit and date order are settled once the whole column has been seen.

    Attributes:
        to_the_second: Whether they are real times, fine enough to tell two answers apart.
        manner: How they were taken, where there was a choice. Both are known after `readings`.
    """

    def __init__(
        self, table: Table, at: int, roles: Mapping[str, int], options: ReadOptions
    ) -> None:
        self._source, self._at, self._roles, self._options = table.source, at, roles, options
        self._month_first, self._bare = _Growing(np.float64), _Growing(np.bool_)
        self._day_first: _Growing | None = None
        self.to_the_second, self.manner = False, ""

    def add(self, batch: Batch) -> None:
        whole = batch.integers(self._at)
        cells = self._cells(batch) if whole is None else []
        whole = integers(cells) if cells else whole
        bare: Any = np.full(len(batch.lines), whole is not None)
        seconds: Codes | Floats | None = whole
        if whole is None and all(map(contains, cells, repeat("-"))):
            seconds = times.iso_seconds(cells)
        if seconds is not None:
            month_first = day_first = seconds.astype(np.float64)
        else:
            readings = _each(self._source, batch.lines, cells, times.seconds)
            month_first, day_first, bare = np.array(readings).T.copy()
        if self._day_first is None and not np.array_equal(month_first, day_first, equal_nan=True):
            so_far, self._day_first = self._month_first.array(), _Growing(np.float64)
            self._month_first.add(so_far)
            self._day_first.add(so_far)
        self._month_first.add(month_first)
        self._bare.add(bare.astype(bool))
        if self._day_first is not None:
            self._day_first.add(day_first)
        if not self.to_the_second:
            self.to_the_second = times.has_seconds(cells[-1] if cells else f"{month_first[-1]:.0f}")

    def _cells(self, batch: Batch) -> list[str]:
        cells, roles = batch.column(self._at), self._roles
        if roles.get("date", self._at) != self._at:
            dated = zip(batch.column(roles["date"]), cells, strict=True)
            cells = [f"{d.strip()} {c}" if times.is_clock(c) else c for d, c in dated]
        if "other_time" in roles and not values.MISSING.isdisjoint(cells):
            either = zip(cells, batch.column(roles["other_time"]), strict=True)
            cells = [other if cell in values.MISSING else cell for cell, other in either]
        return cells

    def readings(self, lines: Codes, usual_unit: str | None = None) -> tuple[Floats, Floats | None]:
        """Unix seconds, and a second reading of them if day first fits as well as month first."""
        bare, dates = self._bare.array(), self._options.dates
        month_first = self._in_seconds(self._month_first.array(), bare, lines, usual_unit)
        if self._day_first is None:
            self.to_the_second &= times.tells_seconds(month_first, bare)
            return month_first, None
        day_first = self._in_seconds(self._day_first.array(), bare, lines, usual_unit)
        read = {MONTH_FIRST: month_first, DAY_FIRST: day_first}
        tried = [dates] if dates else list(read)
        misfits = {order: lines[read[order] == times.NO_FIT][:1] for order in tried}
        fitting = [order for order in tried if not len(misfits[order])]
        if not fitting:
            causes = (
                f"line {at[0]} has a date that is not {order}" for order, at in misfits.items()
            )
            advice = "check --dates" if dates else "write all dates in one order"
            raise LogError(f"{self._source}: {', and '.join(causes)}; {advice}")
        self.to_the_second &= times.tells_seconds(read[fitting[0]], bare)
        self.manner = fitting[0] + (", though day-first fits too" if len(fitting) == 2 else "")
        return read[fitting[0]], day_first if len(fitting) == 2 else None

    def _in_seconds(self, column: Floats, bare: Any, lines: Codes, usual: str | None) -> Floats:
        if not bare.any():
            return column
        low, high = column.min(where=bare, initial=np.inf), column.max(where=bare, initial=-np.inf)
        named = self._options.time_unit or (usual if low < times.EARLIEST_REAL_TIME else None)
        if not named and times.are_compact(column[bare]):
            return self._from_digits(column, bare, lines)
        fractions = high < 1e5 and bool((column[bare] % 1).any())
        unit = times.Unit(named) if named else times.unit_of(low, high, fractions)
        if unit is None:
            row = int(np.argmax(np.where(bare, np.abs(column), 0)))
            cause = (
                f"the time {column[row]:.15g} is not a Unix time; write it as 2024-01-31 14:05:00"
            )
            raise error_at(self._source, lines[row], cause)
        assumed = not named and not unit.epoch and low < times.EARLIEST_REAL_TIME
        self.manner = f"in {unit.name}" + (", unless --time-unit says otherwise" if assumed else "")
        np.subtract(column, unit.epoch, out=column, where=bare)
        np.divide(column, TIME_UNITS[unit.name], out=column, where=bare)
        return column.round(3) if unit.epoch else column

    def _from_digits(self, column: Floats, bare: Any, lines: Codes) -> Floats:
        numbers, which = np.unique(column[bare], return_inverse=True)
        seconds = np.array(list(map(times.compact_seconds, numbers.tolist())))[which]
        if np.isnan(seconds).any():
            row = np.flatnonzero(bare)[np.isnan(seconds).argmax()]
            cause = (
                f"the times look like dates, but {column[row]:.15g} is none with its year first; "
                "write it as 2024-01-31, or name the unit of such numbers with --time-unit"
            )
            raise error_at(self._source, lines[row], cause)
        column[bare], self.manner = seconds, "dates without separators"
        return column
