"""Gathering a table's columns into arrays, batch by batch, without an object for each row."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import count, islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ckt_adapters.readers import values
from ckt_adapters.readers.tables.table import Batch, Table, looked_up
from ckt_engine.errors import InputError
from ckt_engine.log import Coded
from ckt_engine.numeric.arrays import Codes, Floats, Texts, narrowed
from ckt_engine.progress import Progress

T = TypeVar("T", bound=Hashable)


def gather(table: Table, columns: Sequence[Any], progress: Progress) -> Codes:
    """Give each batch of the table to every column's `add`, and return the line of each row."""
    lines = Growing(np.int32)
    for batch in table.batches:
        for column in columns:
            column.add(batch)
        lines.add(batch.lines)
        progress("reading rows", lines.size, None)
    return lines.array()


class Growing:
    """An array that grows in place, in a type that is widened only when it must be."""

    def __init__(self, kind: type) -> None:
        self._kind, self._bytes, self.size = np.dtype(kind), bytearray(), 0

    def widen(self, kind: np.dtype[Any]) -> None:
        if kind.itemsize > self._kind.itemsize:
            self._bytes, self._kind = bytearray(self.array().astype(kind).data), kind

    def add(self, numbers: NDArray[Any]) -> None:
        self._bytes += numbers.astype(self._kind, copy=False).tobytes()
        self.size += len(numbers)

    def since(self, start: int) -> NDArray[Any]:
        return np.frombuffer(self._bytes[start * self._kind.itemsize :], self._kind)

    def array(self) -> NDArray[Any]:
        """This gives up the memory, so call it once."""
        buffer, self._bytes = self._bytes, bytearray()
        return np.frombuffer(buffer, self._kind)


def parsed(table: Table, batch: Batch, at: int, parse: Callable[[str], T]) -> list[T]:
    """The cells' meanings, with each distinct cell parsed once."""
    cells = batch.column(at)
    meanings: dict[str, T] = {}
    for cell in dict.fromkeys(cells):
        try:
            meanings[cell] = parse(cell)
        except InputError as error:
            raise table.error(batch.lines[cells.index(cell)], at, error) from None
    return list(map(meanings.__getitem__, cells))


class Repeated:
    """Cells that recur, such as names and outcomes. Each distinct one is parsed once.

    `parse` gets the cell at each of the positions.
    """

    def __init__(self, table: Table, at: Sequence[int], parse: Callable[..., Any]) -> None:
        self._table, self._at, self._parse = table, at, parse
        self._code_of: dict[Any, int] = defaultdict(count().__next__)
        self._codes = Growing(np.int8)
        self._values: list[Any] = []

    def add(self, batch: Batch) -> None:
        if alone := len(self._at) == 1:
            codes = batch.codes(self._at[0], self._code_of)
        else:
            codes = looked_up(list(zip(*map(batch.column, self._at), strict=True)), self._code_of)
        if new := len(self._code_of) - len(self._values):
            self._codes.widen(np.min_scalar_type(-len(self._code_of)))
            for cell in reversed(list(islice(reversed(self._code_of), new))):
                try:
                    self._values.append(self._parse(cell) if alone else self._parse(*cell))
                except InputError as error:
                    line = batch.lines[np.argmax(codes == self._code_of[cell])]
                    raise self._table.error(line, self._at[0], error) from None
        self._codes.add(codes)

    def coded(self) -> Coded[Any]:
        """The column. This gives up the memory, so call it once."""
        self._code_of.clear()
        return Coded(self._codes.array(), self._values).map(lambda value: value)

    def array(self) -> NDArray[Any]:
        column = self.coded()
        return np.array(column.values)[column.codes]


class Numbers:
    """Numbers that may all differ, such as positions, durations and views."""

    def __init__(
        self, table: Table, at: int, parse: Callable[[str], float], kind: type = np.float64
    ) -> None:
        self._table, self._at, self._parse = table, at, parse
        self._whole, self._numbers = kind is not np.float64, Growing(kind)

    def add(self, batch: Batch) -> None:
        numbers = batch.integers(self._at)
        if numbers is None:
            numbers = np.array(parsed(self._table, batch, self._at, self._parse))
        if self._whole:
            self._numbers.widen(narrowed(numbers).dtype)
        self._numbers.add(numbers)

    def array(self) -> NDArray[Any]:
        return self._numbers.array()


class Order(Numbers):
    """Places in an order. What a float rounds off a very large one is kept, to break its ties."""

    def __init__(self, table: Table, at: int) -> None:
        super().__init__(table, at, values.position)
        self._rests = Growing(np.float64)

    def add(self, batch: Batch) -> None:
        before = self._numbers.size
        super().add(batch)
        if (self._numbers.since(before) >= 2**53).any():
            digits = [cell if cell.strip().isdecimal() else "0" for cell in batch.column(self._at)]
            self._rests.add(np.zeros(before - self._rests.size))
            self._rests.add(np.array([int(cell) - int(float(cell)) for cell in digits], float))

    def rests(self) -> Floats | None:
        missing = self._numbers.size - self._rests.size
        return np.pad(self._rests.array(), (0, missing)) if self._rests.size else None


class Ids:
    """Names that seldom recur."""

    def __init__(self, table: Table, at: int) -> None:
        self._table, self._at, self._parts = table, at, [np.array([], "T")]

    def add(self, batch: Batch) -> None:
        cells, table = batch.column(self._at), self._table
        joined = "".join(cells).replace("-", "").replace("_", "")
        if not (joined.isascii() and joined.encode().isalnum()):  # Else there is nothing to trim.
            cells = parsed(table, batch, self._at, lambda cell: table.text(values.readable(cell)))
        self._parts.append(np.array(cells, "T"))

    def array(self) -> Texts:
        ids, self._parts = np.concatenate(self._parts), []
        return ids
