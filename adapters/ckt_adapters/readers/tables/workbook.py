"""Workbooks (.xlsx). A sheet is copied out as the text that it shows, and read like any other.

openpyxl decodes the texts, formats and dates. The cells are parsed here, since its streaming reader
hides merged ranges, cannot tell a formula from its result, and holds a row whole however long.
"""

import csv
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from tempfile import TemporaryFile
from typing import IO
from xml.etree.ElementTree import fromstring
from xml.parsers import expat

import attrs
import numpy as np

from ckt_adapters.readers.tables.delimited import MAX_ROW, MAX_TITLE_LINES, Lines, delimited_table
from ckt_adapters.readers.tables.headerless import headerless_table
from ckt_adapters.readers.tables.records import cell_text
from ckt_adapters.readers.tables.sources import STREAMED, Source
from ckt_adapters.readers.tables.table import UNCALCULATED, HeaderTest, Table, error_at
from ckt_adapters.writers import MAX_FIELD, allow_long_fields
from ckt_engine.errors import CktError, LogError, listed, needs_extra, shown

with needs_extra("analysis"):
    from openpyxl.reader.strings import read_string_table
    from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
    from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

MAX_WORKBOOK = 2**30
"""Bytes, unpacked, and characters of one sheet. A sheet of a million rows takes about half."""

MAX_SHARED = 2**26
"""Bytes of any part but the sheets, such as the texts, since those parts are held whole."""

_SHEET_ROWS, _SHEET_COLUMNS = 2**20, 2**14  # The format's own limits.
_LAST_DAY = 2_900_000  # Beyond the calendar, a date's format means nothing.

_ZERO = "#ZERO!"
"""A formula's 0, where the writer left the calculating to whoever opens the workbook. It is a real
result only if some other formula in its column has another."""


@contextmanager
def workbook_table(source: Source, is_header: HeaderTest | None) -> Iterator[Table]:
    """The table on the sheet that was named, or on the only one that holds such a table."""
    allow_long_fields()
    with _scratch() as stored, _scratch() as text:
        try:
            with warnings.catch_warnings(action="ignore"):  # About styles, which we do not read.
                sheet = _Book(source).sheet(source.member, is_header)
            # Only the end of a sheet says which cells are merged, so the rows wait on disk.
            _write(source.name, sheet.rows(), stored)
            starts = _write(source.name, sheet.as_shown(csv.reader(stored)), text)
        except CktError:
            raise
        except Exception as error:  # A damaged workbook can fail in any way.
            cause = f"the workbook cannot be read ({shown(error)}); save the sheet as CSV"
            raise LogError(f"{source.name}: {cause}") from None
        lines = Lines(source.name, text, text.read(2**10))
        table = headerless_table(lines) or delimited_table(lines, is_header)
        table.layout.pop("separator", None)
        table.layout |= {"sheet": sheet.title} | (
            {"hidden_rows": sheet.hidden} if sheet.hidden else {}
        )
        yield attrs.evolve(
            table,
            batches=(attrs.evolve(b, lines=starts.searchsorted(b.lines)) for b in table.batches),
            letters=[get_column_letter(at + 1) for at in range(len(table.header))],
        )


def _scratch() -> IO[str]:
    return TemporaryFile("w+", encoding="utf-8", newline="")


def _write(name: str, rows: Iterator[list[str]], file: IO[str]) -> np.ndarray:
    """Fill a file and rewind it. Gives each row's first line, since a cell can hold line breaks."""
    writer, size, starts = csv.writer(file), 0, [0, 1]
    for cells in rows:
        if (size := size + writer.writerow(cells)) > MAX_WORKBOOK:
            raise _too_large(name)
        starts.append(starts[-1] + 1 + "".join(cells).count("\n"))
    file.seek(0)
    return np.array(starts)


def _too_large(name: str) -> LogError:
    return LogError(
        f"{name}: a workbook may unpack to at most {MAX_WORKBOOK:,} bytes, of which "
        f"{MAX_SHARED:,} for its texts; save the sheet as CSV"
    )


class _Book:
    """What the sheets of a workbook share."""

    def __init__(self, source: Source) -> None:
        self.name, self.archive = source.name, zipfile.ZipFile(source.seekable())
        parts = [part for part in self.archive.infolist() if "/media/" not in part.filename]
        shared = max(part.file_size for part in parts if "/worksheets/" not in part.filename)
        too_large = sum(part.file_size for part in parts) > MAX_WORKBOOK or shared > MAX_SHARED
        if too_large or any(part.compress_type not in STREAMED for part in parts):
            raise _too_large(self.name)
        links = self._find("xl/_rels/workbook.xml.rels", "Relationship")
        paths = {x["Id"]: "xl/" + x["Target"].removeprefix("/xl/") for x in links}
        of_kind = {link["Type"].rpartition("/")[2]: paths[link["Id"]] for link in links}
        self._sheets = [
            (sheet["name"], sheet.get("state", "visible"), paths[link])
            for sheet in self._find("xl/workbook.xml", "sheet")
            for key, link in sheet.items()
            if key.endswith("}id")
        ]
        settings = self._find("xl/workbook.xml", "*")
        chosen = {key for each in settings for key, value in each.items() if value in ("1", "true")}
        self.epoch = MAC_EPOCH if "date1904" in chosen else WINDOWS_EPOCH
        self.awaits_calculation = "fullCalcOnLoad" in chosen
        texts, styles = of_kind.get("sharedStrings"), of_kind.get("styles")
        self.texts = read_string_table(self.archive.open(texts)) if texts else []
        own = {int(each["numFmtId"]): each["formatCode"] for each in self._find(styles, "numFmt")}
        used = (int(style.get("numFmtId", 0)) for style in self._find(styles, "cellXfs/{*}xf"))
        self.formats = {
            str(at): own.get(n) or BUILTIN_FORMATS.get(n, "") for at, n in enumerate(used)
        }
        self.dated = {style for style, code in self.formats.items() if is_date_format(code)}

    def _find(self, part: str | None, tag: str) -> list[dict[str, str]]:
        found = fromstring(self.archive.read(part)).iterfind(".//{*}" + tag) if part else ()
        return [element.attrib for element in found]

    def sheet(self, wanted: str | None, is_header: HeaderTest | None) -> "_Sheet":
        found = [(title, path) for title, _, path in self._sheets if title == wanted]
        if wanted is None:
            visible = [(title, path) for title, state, path in self._sheets if state == "visible"]
            tops = {
                each: list(filter(any, islice(_Sheet(self, *each).rows(), MAX_TITLE_LINES + 1)))
                for each in visible
            }
            found = [each for each in visible if tops[each]] or visible[:1]
            if len(found) > 1 and is_header is not None:
                found = [each for each in found if max(map(is_header, tops[each])) >= 1]
        if len(found) != 1:
            raise LogError(
                f"{self.name}: name one of the workbook's sheets, as in BOOK.xlsx/SHEET: "
                f"it has {listed([title for title, _, _ in self._sheets], 40)}"
            )
        return _Sheet(self, *found[0])


class _Sheet:
    """One pass over a sheet's XML. `as_shown` needs what `rows` learns on its way."""

    def __init__(self, book: _Book, title: str, path: str) -> None:
        self._book, self.title, self._path = book, title, path
        self._ready: list[list[str]] = []
        self._cell: dict[str, str] = {}
        self._row = self._column = self.hidden = 0
        self._cells: list[str] = []
        self._text, self._in_text, self._is_formula, self._is_gloss = "", False, False, False
        self._merged: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        self._calculated: set[int] = set()

    def rows(self) -> Iterator[list[str]]:
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.buffer_text = self._characters, True
        with self._book.archive.open(self._path) as xml:
            while block := xml.read(2**14):
                parser.Parse(block)
                yield from self._ready
                self._ready.clear()
        parser.Parse(b"", True)

    def as_shown(self, rows: Iterator[list[str]]) -> Iterator[list[str]]:
        """A merged cell shows in all its rows. Text is not spread sideways: it may be a title."""
        spread: list[tuple[int, int, int, str]] = []
        for number, cells in enumerate(rows, 1):
            if _ZERO in cells:
                zeros = ("0" if at in self._calculated else UNCALCULATED for at in count())
                cells = [zero if c == _ZERO else c for c, zero in zip(cells, zeros, strict=False)]
            spread = [each for each in spread if each[0] >= number]
            for last, start, end in self._merged.get(number, ()):
                text = "".join(cells[start : start + 1])
                spread.append((last, start, end if text.isdigit() else start + 1, text))
            for _, start, end, text in spread:
                cells += [""] * (end - len(cells))
                cells[start:end] = [text] * (end - start)
            yield cells

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            letters = attributes.get("r", "").rstrip("0123456789")
            self._column = max(self._column + 1, column_index_from_string(letters or "A"))
            self._cell, self._text, self._is_formula = attributes, "", False
            self._check(self._column, _SHEET_COLUMNS, "columns")
        elif tag in ("v", "t"):
            self._in_text = not self._is_gloss
        elif tag == "f":
            self._is_formula = True
        elif tag == "rPh":  # How a Japanese text is pronounced.
            self._is_gloss = True
        elif tag == "row":
            before, self._row = self._row, max(self._row + 1, int(attributes.get("r", 0)))
            self._check(self._row, _SHEET_ROWS, "rows")
            self._ready += [[]] * (self._row - before - 1)
            self._cells, self._column = [], 0
            self.hidden += attributes.get("hidden") in ("1", "true")
        elif tag == "mergeCell":
            left, top, right, bottom = range_boundaries(attributes["ref"])
            self._merged[top].append((bottom, left - 1, right))
            self._check(len(self._merged[top]), _SHEET_COLUMNS, "columns")

    def _characters(self, text: str) -> None:
        if self._in_text:
            self._text += text
            self._check(len(self._text), MAX_FIELD, "characters in a cell")

    def _end(self, tag: str) -> None:
        tag, self._in_text = tag.rpartition(":")[2], False
        if tag == "c" and (self._text or self._is_formula):
            self._cells += [*[""] * (self._column - 1 - len(self._cells)), self._shown()]
        elif tag == "rPh":
            self._is_gloss = False
        elif tag == "row":
            self._check(sum(map(len, self._cells)), MAX_ROW, "characters in a row")
            self._ready.append(self._cells)

    def _shown(self) -> str:
        book, text = self._book, self._text
        kind, style = self._cell.get("t", "n"), self._cell.get("s", "0")
        if self._is_formula:
            if not text and kind != "str":
                return UNCALCULATED
            if text == "0" and book.awaits_calculation:
                return _ZERO
            self._calculated.add(self._column - 1)
        if kind == "s":
            return str(book.texts[int(text)])
        if kind != "n":
            return {"0": "FALSE", "1": "TRUE"}[text] if kind == "b" else text
        if style in book.dated and 0 <= float(text) < _LAST_DAY:
            return cell_text(from_excel(float(text), book.epoch)).removesuffix("T00:00:00")
        if not text.isdigit():  # A spreadsheet shows 15 digits, so its 0.1 * 7 is 0.7.
            return cell_text(float(f"{float(text):.15g}"))
        code = book.formats.get(style, "")
        return text if code.strip("0") else text.zfill(len(code))  # The format 000 shows 7 as 007.

    def _check(self, found: int, most: int, what: str) -> None:
        if found > most:
            raise error_at(self._book.name, self._row, f"a sheet may have at most {most:,} {what}")
