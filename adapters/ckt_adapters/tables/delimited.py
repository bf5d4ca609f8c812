"""Comma, semicolon and tab separated text, as people and programs really save it."""

import _csv
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import chain, compress, islice
from operator import iadd
from typing import IO, NamedTuple, TypeAlias

import numpy as np

from ckt_adapters.files import FilePath
from ckt_adapters.readers.header import has
from ckt_adapters.tables.sources import open_source
from ckt_adapters.tables.table import BATCH_ROWS, MAX_COLUMNS, Batch, Table, error_at
from ckt_adapters.writers import MAX_FIELD, allow_long_fields, unguarded
from ckt_engine.errors import LogError

MAX_ROW = 8 * MAX_FIELD
"""Characters in one row."""

MAX_TITLE_LINES = 100
_MAX_HEADER_LINES = 10  # A spreadsheet keeps the line breaks in a column's title.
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
    title_lines, header_lines, separator, header = _find_header(lines, is_header)
    lines.skip(title_lines + header_lines)
    if len(header) > MAX_COLUMNS:
        raise error_at(name, title_lines + 1, f"a table may have at most {MAX_COLUMNS:,} columns")
    layout: dict[str, str | int] = {
        "separator": SEPARATORS[separator],
        "header_line": title_lines + 1,
    }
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


_STUDENT = "student student_id anon_student_id user_id"
"""Marks the header of a table that lacks some other column, so that the error can name that."""


class _Header(NamedTuple):
    title_lines: int
    lines: int
    separator: str
    cells: list[str]


def _find_header(lines: _Lines, is_header: HeaderTest | None) -> _Header:
    widest, most, size = None, (False, 0), 0
    for at, line in enumerate(islice(lines.onward(0), MAX_TITLE_LINES + 1)):
        if at == 0 and "\0" in line:
            raise LogError(
                f"{lines.name}: this is not UTF-8 text, Parquet, .gz or .zip; save it as CSV, or, "
                "if a spreadsheet saved it as Unicode text, pass --encoding utf-16"
            )
        for header in sorted(_candidates(lines, at), key=lambda header: -len(header.cells)):
            if is_header is not None and is_header(list(map(unguarded, header.cells))):
                return header
            # A table's top left cell is often empty, above a column of names.
            filled = sum(map(bool, header.cells[1:])) + any(header.cells)
            rank = (filled > 1 and has(header.cells, _STUDENT), filled)
            if rank > most:
                widest, most = header, rank
        if (size := size + len(line)) > MAX_ROW:
            break
    if widest is None:
        empty = len(lines.waiting) <= MAX_TITLE_LINES
        cause = "the file is empty" if empty else f"no header in the first {MAX_TITLE_LINES} lines"
        raise LogError(f"{lines.name}: {cause}")
    return widest


def _candidates(lines: _Lines, at: int) -> Iterator[_Header]:
    """The header that would start on this line, under each separator."""
    first = lines.waiting[at].lstrip("\ufeff")
    for separator in SEPARATORS:
        onward = chain([first], islice(lines.onward(at + 1), _MAX_HEADER_LINES - 1))
        reader = _reader(onward, separator)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = _cells(lines, at, first, separator), 1
        yield _Header(at, used, separator, cells)


def _reader(lines: Iterable[str], separator: str) -> "_csv.Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _cells(lines: _Lines, at: int, line: str, separator: str) -> list[str]:
    """One line's cells, forgiving quotes that are out of place."""
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        raise _too_long(lines, at) from None


def _split_at_tabs(line: str) -> list[str]:
    """DataShop does not quote, so its cells can begin with a quote that is never closed."""
    cells = line.rstrip("\r\n").split("\t")
    return [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells]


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
            some = lines.waiting[: 2 * BATCH_ROWS]
            try:
                rows = list(_reader(some, self._separator))
            except csv.Error:
                rows = []
            if len(rows) == len(some):
                starts, used = np.arange(len(rows), dtype=np.int32), len(rows)
            else:
                rows, begun, used = self._row_by_row(len(some))
                starts = np.array(begun, np.int32)
            batch = self._batch(rows, starts + (lines.done + 1))
            lines.skip(used)
            del rows
            if len(batch.lines):
                yield batch
        self._layout.update({what: count for what, count in self._left_out.items() if count})

    def _batch(self, rows: list[list[str]], starts: np.ndarray) -> Batch:
        width = self._width
        if set(map(len, rows)) == {width}:
            cells: list[str] = reduce(iadd, rows, [])
            firsts = set(cells[::width])
            if firsts.isdisjoint(("", "\t", self._headers[0][0], self._headers[1][0])):
                return Batch(starts, lambda at: cells[at::width])
        if self._separator == "\t":
            rows = list(map(self._unswallowed, rows, starts.tolist()))
        wanted = [self._is_data(row, line) for row, line in zip(rows, starts.tolist(), strict=True)]
        kept = list(compress(rows, wanted))
        return Batch(starts[wanted], lambda at: [row[at] if at < len(row) else "" for row in kept])

    def _unswallowed(self, row: list[str], line: int) -> list[str]:
        """Two stray quotes on one line pass for a quoted cell, and shift the cells after it."""
        text = self._lines.waiting[line - self._lines.done - 1]
        shifted = len(row) < self._width == text.count("\t") + 1
        return _split_at_tabs(text) if shifted else row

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

    def _row_by_row(self, end: int) -> tuple[list[list[str]], list[int], int]:
        """The rows that start before `end`, if one spans lines or has a stray quote."""
        rows, starts, at = [], [], 0
        while at < end:
            reader = _reader(self._one_row(at), self._separator)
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
        if self._separator == "\t":
            cells = _split_at_tabs(line)
            if max(map(len, cells)) > MAX_FIELD:
                raise _too_long(self._lines, at)
            return cells
        if "limit" in str(error):
            raise _too_long(self._lines, at)
        cells = _cells(self._lines, at, line.rstrip("\r\n") + "\n", self._separator)
        if cells[-1].endswith("\n"):
            cause = 'a quote is not closed; write a quote inside a quoted cell as ""'
            raise error_at(self._lines.name, self._lines.done + at + 1, cause)
        return cells
