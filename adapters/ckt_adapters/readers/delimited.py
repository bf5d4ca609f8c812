"""Comma, semicolon and tab separated text, as people and programs really save it."""

import _csv
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import compress
from operator import iadd
from typing import IO, TypeAlias

import numpy as np

from ckt_adapters.files import FilePath
from ckt_adapters.readers.sources import open_source
from ckt_adapters.readers.table import BATCH_ROWS, MAX_COLUMNS, Batch, Table, error_at
from ckt_adapters.writers import MAX_FIELD, allow_long_fields, unguarded
from ckt_engine.errors import LogError

MAX_ROW = 8 * MAX_FIELD
"""Characters in one row."""

MAX_TITLE_LINES = 100
SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}

HeaderTest: TypeAlias = Callable[[Sequence[str]], bool]

_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


@contextmanager
def open_table(
    path: FilePath, *, encoding: str | None = None, is_header: HeaderTest | None = None
) -> Iterator[Table]:
    """The table in a text file, which may be packed, or `-` for standard input.

    The header is the first line that `is_header` accepts under some separator. Failing that, it is
    the first of the lines with the most cells. Blank rows and repeats of the header are left out.
    """
    with open_source(path) as source:
        yield delimited_table(source.name, source.text(encoding), is_header)


def delimited_table(
    name: str, text: IO[str], is_header: HeaderTest | None = None, start: str = ""
) -> Table:
    """`start` is what has been read from the text already."""
    allow_long_fields()
    lines = _Lines(name, text, start)
    title_lines, separator, header = _find_header(lines, is_header)
    lines.skip(title_lines + 1)
    if len(header) > MAX_COLUMNS:
        raise error_at(name, title_lines + 1, f"a table may have at most {MAX_COLUMNS:,} columns")
    layout: dict[str, str | int] = {"separator": SEPARATORS[separator], "header_line": lines.done}
    body = _Body(lines, separator, header, layout)
    return Table(name, list(map(unguarded, header)), body.batches(), unguarded, layout)


class _Lines:
    """The lines not yet used, read a block at a time so that no line can be endless."""

    def __init__(self, name: str, text: IO[str], start: str) -> None:
        self.name, self._text, self._start = name, text, start
        self.waiting: list[str] = []
        self.done = 0
        self._size = 2**13

    def more(self) -> bool:
        block, self._start = self._start + self._text.read(self._size), ""
        tail = self._text.readline(MAX_ROW)
        lines = io.StringIO(block + tail, newline="").readlines()
        self.waiting += lines
        if len(tail) == MAX_ROW:
            line = self.done + len(self.waiting)
            raise error_at(self.name, line, f"a row may have at most {MAX_ROW:,} characters")
        if lines:
            self._size = min((len(block) + len(tail)) * BATCH_ROWS // len(lines), 2**20)
        return bool(lines)

    def onward(self, at: int) -> Iterator[str]:
        while at < len(self.waiting) or self.more():
            yield self.waiting[at]
            at += 1

    def skip(self, count: int) -> None:
        del self.waiting[:count]
        self.done += count


def _find_header(lines: _Lines, is_header: HeaderTest | None) -> tuple[int, str, list[str]]:
    widest: tuple[int, str, list[str]] | None = None
    most = size = 0
    for at, line in enumerate(lines.onward(0)):
        if at > MAX_TITLE_LINES or size > MAX_ROW:
            break
        size += len(line)
        if at == 0 and line.count("\0") * 3 > len(line):
            raise LogError(
                f"{lines.name}: this is not UTF-8 text; if a spreadsheet saved it as "
                "Unicode text, pass --encoding utf-16"
            )
        readings = [
            (at, mark, _cells(lines, at, line.lstrip("\ufeff"), mark)) for mark in SEPARATORS
        ]
        for reading in sorted(readings, key=lambda reading: -len(reading[2])):
            cells = reading[2]
            if is_header is not None and is_header(list(map(unguarded, cells))):
                return reading
            # A table's top left cell is often empty, above a column of names.
            filled = sum(map(bool, cells[1:])) + any(cells)
            if filled > most:
                widest, most = reading, filled
    if widest is None:
        raise LogError(f"{lines.name}: the file is empty")
    return widest


def _cells(lines: _Lines, at: int, line: str, separator: str) -> list[str]:
    """One line's cells, forgiving quotes that are out of place."""
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        raise _too_long(lines, at) from None


def _too_long(lines: _Lines, at: int) -> LogError:
    cause = f"a cell may have at most {MAX_FIELD:,} characters; is a quote left open?"
    return error_at(lines.name, lines.done + at + 1, cause)


class _Body:
    def __init__(
        self, lines: _Lines, separator: str, header: list[str], layout: dict[str, str | int]
    ) -> None:
        self._lines, self._separator, self._layout = lines, separator, layout
        self._width = len(header)
        self._headers = header, ["\ufeff" + header[0], *header[1:]]
        self._left_out = {"blank_rows": 0, "repeated_headers": 0}

    def batches(self) -> Iterator[Batch]:
        lines = self._lines
        while lines.waiting or lines.more():
            try:
                rows = list(self._reader(lines.waiting))
            except csv.Error:
                rows = []
            if len(rows) == len(lines.waiting):
                starts, used = np.arange(len(rows), dtype=np.int32), len(rows)
            else:
                rows, begun, used = self._row_by_row()
                starts = np.array(begun, np.int32)
            batch = self._batch(rows, starts + (lines.done + 1))
            lines.skip(used)
            del rows
            if len(batch.lines):
                yield batch
        self._layout.update({what: count for what, count in self._left_out.items() if count})

    def _reader(self, lines: Iterator[str] | list[str]) -> "_csv.Reader":
        return csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)

    def _batch(self, rows: list[list[str]], starts: np.ndarray) -> Batch:
        width = self._width
        if set(map(len, rows)) == {width}:
            cells: list[str] = reduce(iadd, rows, [])
            firsts = set(cells[::width])
            if firsts.isdisjoint(("", "\t", self._headers[0][0], self._headers[1][0])):
                return Batch(starts, lambda at: cells[at::width])
        wanted = [self._is_data(row, line) for row, line in zip(rows, starts.tolist(), strict=True)]
        kept = list(compress(rows, wanted))
        return Batch(starts[wanted], lambda at: [row[at] if at < len(row) else "" for row in kept])

    def _is_data(self, row: list[str], line: int) -> bool:
        if not any(map(str.strip, row)):
            self._left_out["blank_rows"] += 1
            return False
        if row in self._headers:
            self._left_out["repeated_headers"] += 1
            return False
        if any(map(str.strip, row[self._width :])):
            raise error_at(
                self._lines.name,
                line,
                f"the row has {len(row)} cells and the header has {self._width}; "
                f"put quotes around a cell that holds a {SEPARATORS[self._separator]}",
            )
        return True

    def _row_by_row(self) -> tuple[list[list[str]], list[int], int]:
        """The waiting lines, where some row spans lines or has a stray quote."""
        rows, starts, at, end = [], [], 0, len(self._lines.waiting)
        while at < end:
            reader = self._reader(self._one_row(at))
            starts.append(at)
            try:
                rows.append(next(reader))
                at += reader.line_num
            except csv.Error as error:
                rows.append(self._despite_quotes(at, error))
                at += 1
        return rows, starts, at

    def _one_row(self, at: int) -> Iterator[str]:
        """Lines for as long as they can be one row. A stray quote must not swallow the next."""
        size = tabs = 0
        for line in self._lines.onward(at):
            tabs += line.count("\t") if self._separator == "\t" else 0
            if size > MAX_ROW or (size and tabs >= max(2 * (self._width - 1), 1)):
                return
            size += len(line)
            yield line

    def _despite_quotes(self, at: int, error: csv.Error) -> list[str]:
        line = self._lines.waiting[at]
        if self._separator == "\t":  # DataShop does not quote, so its cells can begin with one.
            cells = line.rstrip("\r\n").split("\t")
            if max(map(len, cells)) > MAX_FIELD:
                raise _too_long(self._lines, at)
            return [c[1:-1].replace('""', '"') if _QUOTED.fullmatch(c) else c for c in cells]
        if "limit" in str(error):
            raise _too_long(self._lines, at)
        cells = _cells(self._lines, at, line.rstrip("\r\n") + "\n", self._separator)
        if cells[-1].endswith("\n"):
            cause = 'a quote is not closed; write a quote inside a quoted cell as ""'
            raise error_at(self._lines.name, self._lines.done + at + 1, cause)
        return cells
