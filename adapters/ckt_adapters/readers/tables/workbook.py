"""Workbooks (.xlsx). A sheet is copied out as the text that it shows, and read like any other."""

import csv
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from operator import add
from tempfile import TemporaryFile
from typing import Any

import attrs
import numpy as np

from ckt_adapters.readers.tables.delimited import MAX_ROW, MAX_TITLE_LINES, Lines, delimited_table
from ckt_adapters.readers.tables.headerless import headerless_table
from ckt_adapters.readers.tables.records import cell_text
from ckt_adapters.readers.tables.sources import STREAMED, Source
from ckt_adapters.readers.tables.table import UNCALCULATED, HeaderTest, Table
from ckt_engine.errors import CktError, LogError, listed, needs_extra, shown

with needs_extra("analysis"):
    import openpyxl
    from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries

MAX_WORKBOOK = 2**30
"""Bytes, unpacked, and characters of one sheet. A sheet of a million rows takes about half."""

MAX_SHARED = 2**26
"""Bytes of any part but the sheets, such as the texts, since those parts are held whole."""

_MAX_SHEET_ROWS = 2**20
_FORMULA = re.compile(
    r'c (?=[^>]*\br="([A-Z]+)(\d+)")([^>]*)>\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*<[^>]*>)\s*'
    r"(?:<(?:\w+:)?v\b[^>]*>([^<]*))?"
)
_PADDED = re.compile(r'(?=.*0.*0)(0|[- ()]|\\[^0]|"[^"0]*"|_[^0])+')
"""A format such as 000 or "S"00-00, which makes a name of a whole number."""


@contextmanager
def workbook_table(source: Source, is_header: HeaderTest | None) -> Iterator[Table]:
    """The table on the sheet that was named, or on the only one that holds such a table."""
    stream, size, first_lines = source.seekable(), 0, [0, 1]
    with TemporaryFile("w+", encoding="utf-8", newline="") as text:
        try:
            with warnings.catch_warnings(action="ignore"):  # About styles and extensions.
                markups = _markups(source.name, zipfile.ZipFile(stream))
                book = openpyxl.load_workbook(stream, True, data_only=True, keep_links=False)
                sheet, writer = _sheet(source, book.worksheets, is_header), csv.writer(text)
                markup = markups[sheet._worksheet_path]
                for cells in markup.applied_to(_rows(sheet)):
                    if (size := size + writer.writerow(cells)) > MAX_WORKBOOK:
                        raise _too_large(source.name)
                    first_lines.append(first_lines[-1] + 1 + "".join(cells).count("\n"))
        except CktError:
            raise
        except Exception as error:  # openpyxl has no error of its own for a damaged file.
            cause = f"the workbook cannot be read ({shown(error)}); save the sheet as CSV"
            raise LogError(f"{source.name}: {cause}") from None
        text.seek(0)
        lines = Lines(source.name, text, text.read(2**10))
        row_of = np.array(first_lines).searchsorted  # A cell can hold line breaks.
        table = headerless_table(lines) or delimited_table(lines, is_header)
        table.layout.pop("separator", None)
        table.layout.update(sheet=sheet.title, hidden_rows=markup.hidden_rows)
        table.batches = (attrs.evolve(each, lines=row_of(each.lines)) for each in table.batches)
        table.letters = [get_column_letter(at + 1) for at in range(min(len(table.header), 26**3))]
        yield table


class _Markup:
    """What openpyxl does not tell while it streams a sheet, found by a quick search of the XML."""

    def __init__(self, name: str, archive: zipfile.ZipFile, part: str) -> None:
        # A program that cannot calculate leaves each result out, or puts 0 and sets this flag.
        deferred = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
        self._merged: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        self._formulas: dict[int, list[tuple[str, str]]] = defaultdict(list)
        self._calculated: set[str] = set()
        self.hidden_rows, rows, rest, file = 0, 0, "", archive.open(part)
        while xml := rest + (block := file.read(2**20).decode("latin-1")):
            cut = max(0, *map(xml.rfind, ("row>", "<row ", "<mergeCell ", "<hyperlink ")))
            xml, rest = (xml[:cut], xml[cut:]) if block else (xml, "")
            if len(rest) > MAX_ROW or (rows := rows + xml.count("<row")) > _MAX_SHEET_ROWS + 1:
                limits = f"{_MAX_SHEET_ROWS:,} rows, and a row at most {MAX_ROW:,} characters"
                raise LogError(f"{name}: a sheet may have at most {limits}")
            self.hidden_rows += len(re.findall(r'row [^>]*hidden="[1t]', xml))
            for cells in re.findall(r'mergeCell ref="(\w+:\w+)"', xml):
                left, top, right, bottom = range_boundaries(cells)
                self._merged[top].append((bottom, left - 1, right))
            has_formulas = "<f" in xml or ":f" in xml
            for column, row, about, result in _FORMULA.findall(xml) if has_formulas else ():
                if (result == "0" and deferred) or not (result or "str" in about.lower()):
                    self._formulas[int(row)].append((column, result))
                else:
                    self._calculated.add(column)

    def applied_to(self, rows: Iterator[list[str]]) -> Iterator[list[str]]:
        """A merged cell shows in all its rows. Text is not spread sideways: it may be a title."""
        spread: list[tuple[int, int, int, str]] = []
        for row, cells in enumerate(rows, 1):
            for column, result in self._formulas.get(row, ()):
                if not result or column not in self._calculated:  # Beside other results, 0 is one.
                    cells[column_index_from_string(column) - 1] = UNCALCULATED
            spread = [each for each in spread if each[0] >= row]
            for bottom, start, end in self._merged.get(row, ()):
                text = "".join(cells[start : start + 1])
                spread.append((bottom, start, end if text.isdigit() else start + 1, text))
            for _, start, end, text in spread:
                cells += [""] * (end - len(cells))
                cells[start:end] = [text] * (end - start)
            yield cells


def _markups(name: str, archive: zipfile.ZipFile) -> dict[str, _Markup]:
    """The markup of each sheet, unless the workbook is beyond a limit."""
    parts = [part for part in archive.infolist() if not part.filename.startswith("xl/media/")]
    sheets = {part for part in parts if part.filename.startswith("xl/worksheets/")}
    shared = max(part.file_size for part in parts if part not in sheets)
    too_large = sum(part.file_size for part in parts) > MAX_WORKBOOK or shared > MAX_SHARED
    if too_large or any(part.compress_type not in STREAMED for part in parts):
        raise _too_large(name)
    return {part.filename: _Markup(name, archive, part.filename) for part in sheets}


def _too_large(name: str) -> LogError:
    return LogError(
        f"{name}: a workbook may unpack to at most {MAX_WORKBOOK:,} bytes, of which "
        f"{MAX_SHARED:,} for its texts; save the sheet as CSV"
    )


def _sheet(source: Source, sheets: list[Any], is_header: HeaderTest | None) -> Any:
    if source.member is not None:
        found = [sheet for sheet in sheets if sheet.title == source.member]
    else:
        tops = {
            sheet: list(filter(any, islice(_rows(sheet), MAX_TITLE_LINES + 1)))
            for sheet in sheets
            if sheet.sheet_state == "visible"
        }
        found = [sheet for sheet, top in tops.items() if top] or sheets[:1]
        if len(found) > 1 and is_header is not None:
            found = [sheet for sheet in found if max(map(is_header, tops[sheet])) >= 1]
    if len(found) != 1:
        raise LogError(
            f"{source.name}: name one of the workbook's sheets, as in BOOK.xlsx/SHEET: "
            f"it has {listed([sheet.title for sheet in sheets], 40)}"
        )
    return found[0]


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Programs state them wrongly, and rows would be cut or padded.
    # Values alone are quicker to read than cells, and most workbooks have no format that matters.
    if any(map(_padding, sheet.parent._number_formats)):
        rows = (map(_padded, cells) for cells in sheet.iter_rows())
    else:
        rows = sheet.iter_rows(values_only=True)
    for values in islice(rows, _MAX_SHEET_ROWS):
        # A spreadsheet shows 15 digits, so its 0.1 * 7 is 0.7.
        yield [cell_text(float(f"{v:.15g}") if type(v) is float else v) for v in values]


@lru_cache
def _padding(number_format: str) -> list[str]:
    """The text around the digits of a format that pads with zeros. Other formats give none."""
    found = _PADDED.fullmatch(number_format[:255].partition(";")[0])
    return re.sub(r'\\(.)|"(.*?)"|_.', r"\1\2", found[0]).split("0") if found else []


def _padded(cell: Any) -> Any:
    is_whole = type(cell.value) in (int, float) and cell.value >= 0 and cell.value % 1 == 0
    if not (is_whole and (texts := _padding(cell.number_format))):
        return cell.value
    digits = f"{int(cell.value):0{len(texts) - 1}}"
    first = len(digits) - len(texts) + 2  # The first place takes any digits that are too many.
    return "".join(map(add, texts, [digits[:first], *digits[first:], ""]))
