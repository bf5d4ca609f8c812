"""A table of text cells, read in batches. Every format's reader works on one of these."""

import struct
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from typing import Any, TypeAlias

import attrs
import numpy as np

from ckt_engine.errors import InputError, LogError, shown
from ckt_engine.log import Coded
from ckt_engine.numeric.arrays import Codes

BATCH_ROWS = 500
"""Few enough to stay in the cache, and to be freed before the garbage collector wakes (at 700)."""

MAX_COLUMNS = 100_000

UNCALCULATED = "#UNCALCULATED!"
"""Stands in a workbook's cell for a formula that has no result, to be refused only if used."""

HeaderTest: TypeAlias = Callable[[Sequence[str]], float]
"""How much a row looks like the header: from 0, to 1 where there is no need to look further."""


@attrs.frozen(eq=False)
class Batch:
    """Some rows: the line that each starts on, and their cells in the column at any position.

    A batch that Arrow holds has two quicker ways to a column, which make no object for each cell:
    `coded` gives its distinct cells, and `whole` its numbers if it has nothing but plain digits.
    """

    lines: Codes
    column: Callable[[int], list[str]]
    coded: Callable[[int], Coded[str]] | None = None
    whole: Callable[[int], Codes | None] | None = None

    @staticmethod
    def of_arrow(
        lines: Codes, coded: Callable[[int], Coded[str]], whole: Callable[[int], Codes | None]
    ) -> "Batch":
        once = cache(coded)
        return Batch(lines, lambda at: once(at).tolist(), once, whole)

    def codes(self, at: int, code_of: Mapping[Any, int]) -> Codes:
        if self.coded is None:
            return looked_up(self.column(at), code_of)
        return looked_up(self.coded(at).values, code_of).take(self.coded(at).codes)

    def integers(self, at: int) -> Codes | None:
        return self.whole(at) if self.whole else integers(self.column(at))

    def only(self, places: Sequence[int]) -> "Batch":
        def moved(read: Any) -> Any:
            return read and (lambda at: read(places[at]))

        return Batch(self.lines, moved(self.column), moved(self.coded), moved(self.whole))


def composed(names: Iterable[str]) -> list[str]:
    """Unicode can spell é as one character or as two. This gives every name the first spelling."""
    return [unicodedata.normalize("NFC", name) for name in names]


@attrs.define(eq=False)
class Table:
    """A header and the rows below it, which can be read once.

    Attributes:
        text: Gives the name that a cell stands for. In a text file that trims it, or takes off the
            guard against formulas; a frame's or JSON's text is taken as it is.
        layout: Notes on how the file is laid out, for people. Complete once the rows are read.
        letters: What a workbook calls each column.
    """

    source: str
    header: list[str] = attrs.field(converter=composed)
    batches: Iterator[Batch]
    text: Callable[[str], str] = str
    layout: dict[str, str | int] = attrs.Factory(dict)
    letters: Sequence[str] = ()

    def __attrs_post_init__(self) -> None:
        if len(self.header) > MAX_COLUMNS:
            cause = f"a table may have at most {MAX_COLUMNS:,} columns"
            raise error_at(self.source, self.header_line, cause)

    @classmethod
    def of_rows(
        cls, source: str, header: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]]
    ) -> "Table":
        """The table of (line, cells) pairs."""
        numbered = iter(rows)
        chunks = iter(lambda: list(islice(numbered, BATCH_ROWS)), [])
        return cls(source, header, map(_batch_of, chunks))

    @property
    def header_line(self) -> int:
        """0 if the file has no header, and the columns are numbered from 1 instead."""
        return int(self.layout.get("header_line", 1))

    def peek(self) -> Batch | None:
        """The next batch, which is left to be read."""
        if (batch := next(self.batches, None)) is not None:
            self.batches = chain([batch], self.batches)
        return batch

    def error(self, line: int, at: int, cause: object) -> LogError:
        """An error that names a cell."""
        cell = f"cell {self.letters[at]}{line}, " if at < len(self.letters) else ""
        return error_at(self.source, line, f"{cause} ({cell}under {shown(self.header[at])})")

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line, and its `text` in every column."""
        for batch in self.batches:
            cells = (map(self.text, batch.column(at)) for at in range(len(self.header)))
            yield from zip(batch.lines.tolist(), map(list, zip(*cells, strict=True)), strict=True)


def _batch_of(rows: list[tuple[int, Sequence[str]]]) -> Batch:
    lines = np.array([line for line, _ in rows], np.int32)
    return Batch(lines, lambda at: [cells[at] for _, cells in rows])


def looked_up(cells: Sequence[Hashable], code_of: Mapping[Any, int]) -> Codes:
    # One look-up for them all. It gives a tuple only if it has two keys or more.
    codes = itemgetter(*cells, cells[0])(code_of)
    return np.frombuffer(struct.pack(f"{len(codes)}i", *codes), np.int32)[:-1]


def integers(cells: list[str]) -> Codes | None:
    """The cells as numbers, if all are plain digits with no leading zero that fit 64 bits."""
    if not cells[0].isdigit():
        return None
    joined = "," + ",".join(cells)
    plain = joined.isascii() and joined.encode().translate(None, b"0123456789") == b"," * len(cells)
    if not plain or not all(cells) or (",0" in joined and joined.count(",0") > cells.count("0")):
        return None
    numbers = np.fromstring(joined[1:], np.int64, sep=",")
    return numbers if numbers.max() < 10**18 else None


def error_at(source: str, line: int, cause: object) -> LogError:
    return LogError(f"{source}, line {line}: {cause}")


@contextmanager
def at_line(table: Table, line: int) -> Iterator[None]:
    """Say where the cause of an error stands."""
    try:
        yield
    except InputError as error:
        raise error_at(table.source, line, error) from None
