"""Comma, semicolon and tab separated text, as people and programs really save it."""

import _csv
import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import reduce
from importlib.util import find_spec
from itertools import chain, compress, islice
from operator import iadd
from typing import IO, Any, NamedTuple, cast

import attrs
import numpy as np

from ckt_adapters.readers.tables.table import BATCH_ROWS, Batch, HeaderTest, Table, error_at
from ckt_adapters.writers import MAX_FIELD, allow_long_fields, unguarded
from ckt_engine.errors import LogError
from ckt_engine.log import Coded
from ckt_engine.numeric.arrays import Codes

MAX_ROW = 8 * MAX_FIELD  # Characters.
MAX_TITLE_LINES = 100
_MAX_HEADER_LINES = 2_000  # Quiz exports keep the line breaks of each question in its title.
SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}

ARROW_AFTER = 20_000
"""Lines. Importing Arrow pays only for a file that goes on well beyond them."""
ARROW_BLOCK = MAX_FIELD * 7 // 8
_HAS_ARROW = find_spec("pyarrow") is not None

_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


@attrs.define(eq=False)
class Lines:
    """The lines not yet used. They are read a block at a time, so that none can be endless.

    Attributes:
        start: What has been read from the text already.
        done: The number of lines before those that are `waiting`.
    """

    name: str
    _text: IO[str]
    start: str = ""
    done: int = 0
    waiting: list[str] = attrs.Factory(list)
    _size: int = 2**13

    def block(self, size: int) -> str:
        """The next whole lines, of about this size. The caller must `hold` or `skip` them."""
        block, self.start = self.start + self._text.read(size), ""
        tail = self._text.readline(MAX_ROW)
        if len(tail) == MAX_ROW:
            self.hold(block + tail)
            line = self.done + len(self.waiting)
            raise error_at(self.name, line, f"a row may have at most {MAX_ROW:,} characters")
        return block + tail

    def hold(self, block: str) -> bool:
        """Add a block to the waiting lines, and say whether it had any."""
        lines = io.StringIO(block, newline="").readlines()
        self.waiting += lines
        if lines:
            self._size = min(len(block) * BATCH_ROWS // len(lines), 2**20)
        return bool(lines)

    def more(self) -> bool:
        return self.hold(self.block(self._size))

    def onward(self, at: int) -> Iterator[str]:
        while at < len(self.waiting) or self.more():
            yield self.waiting[at]
            at += 1

    def skip(self, count: int) -> None:
        del self.waiting[:count]
        self.done += count

    def filled(self) -> Iterator[tuple[int, str]]:
        """Use up the lines, giving the number and text of each that is not blank."""
        while self.waiting or self.more():
            some = list(enumerate(self.waiting, self.done + 1))
            self.skip(len(some))
            yield from ((number, line) for number, line in some if line.strip(' \t\r\n,;"'))


def delimited_table(
    lines: Lines, is_header: HeaderTest | None = None, body: Lines | None = None
) -> Table:
    """The table in some lines, or their header above the rows of another part of the file."""
    allow_long_fields()
    title_lines, header_lines, separator, header = _find_header(lines, is_header)
    lines.skip(title_lines + header_lines)
    layout: dict[str, str | int] = {"separator": SEPARATORS[separator]}
    layout["header_line"] = title_lines + 1
    batches = _Body(body or lines, separator, header, layout).batches()
    return Table(lines.name, list(map(unguarded, header)), batches, unguarded, layout)


class _Header(NamedTuple):
    title_lines: int
    lines: int
    separator: str
    cells: list[str]


def _find_header(lines: Lines, is_header: HeaderTest | None) -> _Header:
    widest, most, size = None, (0.0, 0), 0
    for at, line in enumerate(islice(lines.onward(0), MAX_TITLE_LINES + 1)):
        if at == 0 and "\0" in line[:40]:
            raise LogError(
                f"{lines.name}: this is not UTF-8 text, Parquet, .xlsx, .gz or .zip; save it as "
                "CSV, or, if a spreadsheet saved it as Unicode text, pass --encoding utf-16"
            )
        for header in sorted(_candidates(lines, at), key=lambda header: -len(header.cells)):
            likeness = 0 if is_header is None else is_header(list(map(unguarded, header.cells)))
            if likeness >= 1:
                return header
            # A table's top left cell is often empty, above a column of names.
            filled = sum(map(bool, header.cells[1:])) + any(header.cells)
            if (likeness, filled) > most:
                widest, most = header, (likeness, filled)
        if (size := size + len(line)) > MAX_ROW:
            break
    if widest is None:
        empty = len(lines.waiting) <= MAX_TITLE_LINES
        cause = "the file is empty" if empty else f"no header in the first {MAX_TITLE_LINES} lines"
        raise LogError(f"{lines.name}: {cause}")
    return widest


def _candidates(lines: Lines, at: int) -> Iterator[_Header]:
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


def _cells(lines: Lines, at: int, line: str, separator: str) -> list[str]:
    """One line's cells, forgiving quotes that are out of place."""
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        raise _too_long(lines, at) from None


def _split_at_tabs(line: str) -> list[str]:
    """DataShop does not quote, so its cells can begin with a quote that is never closed."""
    cells = line.rstrip("\r\n").split("\t")
    return [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells]


def _too_long(lines: Lines, at: int) -> LogError:
    cause = f"a cell may have at most {MAX_FIELD:,} characters; is a quote left open?"
    return error_at(lines.name, lines.done + at + 1, cause)


class _Body:
    """The rows below a header, each batch by the quickest way that can read it."""

    def __init__(
        self, lines: Lines, separator: str, header: list[str], layout: dict[str, str | int]
    ) -> None:
        self._lines, self._separator, self._layout = lines, separator, layout
        self._width = len(header)
        self._headers = header, ["\ufeff" + header[0], *header[1:]]
        self._not_data = "", "\t", header[0], "\ufeff" + header[0]

    def batches(self) -> Iterator[Batch]:
        lines = self._lines
        while True:
            if (quick := self._by_arrow()) is not None:
                yield quick
                continue
            if not lines.waiting and not lines.more():
                break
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

    def _by_arrow(self) -> Batch | None:
        """The next block, if it is nothing but plain rows. Otherwise its lines are left waiting."""
        lines = self._lines
        if lines.waiting or lines.done < ARROW_AFTER or not _HAS_ARROW:
            return None
        block = lines.block(ARROW_BLOCK)
        if 0 < len(block) <= MAX_FIELD and '"' not in block and block[0] != "\ufeff":
            batch = _unquoted_batch(block, self._separator, self._width, lines.done + 1)
            if batch and batch.coded and set(batch.coded(0).values).isdisjoint(self._not_data):
                lines.skip(len(batch.lines))
                return batch
        lines.hold(block)
        return None

    def _batch(self, rows: list[list[str]], starts: np.ndarray) -> Batch:
        width = self._width
        if set(map(len, rows)) == {width}:
            cells: list[str] = reduce(iadd, rows, [])
            if set(cells[::width]).isdisjoint(self._not_data):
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
        if (blank := not any(map(str.strip, row))) or row in self._headers:
            kind = "blank_rows" if blank else "repeated_headers"
            self._layout[kind] = int(self._layout.get(kind, 0)) + 1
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


def _unquoted_batch(block: str, separator: str, width: int, first_line: int) -> Batch | None:
    """Lines that hold no quotes, parsed several times faster than the csv module can.

    None unless each line is a whole row in valid text, since the rest need our own messages.
    """
    import pyarrow
    from pyarrow import compute
    from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

    names = list(map(str, range(width)))
    data = pyarrow.py_buffer(block.encode(errors="surrogatepass"))
    try:
        table = read_csv(
            data,
            ReadOptions(use_threads=False, block_size=data.size + 1, column_names=names),
            ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
            ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
            pyarrow.system_memory_pool(),  # Arrow's own would keep what it frees.
        )
    except pyarrow.ArrowInvalid:
        return None
    columns = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table]

    def coded(at: int) -> Coded[str]:
        encoded = columns[at].dictionary_encode()
        cells = compute.ascii_ltrim(encoded.dictionary, " ").to_pylist()
        return Coded(cast(Codes, np.from_dlpack(encoded.indices)), cells)

    lines = np.arange(first_line, first_line + len(table), dtype=np.int32)
    return Batch.of_arrow(lines, coded, lambda at: _digits(columns[at]))


def _digits(texts: Any) -> Codes | None:
    """As `table.integers`, on the array's own buffers."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1)
    lengths = np.diff(bounds)
    if lengths.min() < 1 or lengths.max() > 18:
        return None
    digits = np.frombuffer(data, np.uint8, bounds[-1]) - ord("0")
    if digits.max() > 9 or ((digits.take(bounds[:-1]) == 0) & (lengths > 1)).any():
        return None
    return cast(Codes, np.from_dlpack(texts.cast("int64")))
