"""Workbooks (.xlsx). A sheet is copied out as text, and then read like any other."""

import csv
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from ckt_adapters.readers.tables.delimited import MAX_TITLE_LINES
from ckt_adapters.readers.tables.records import cell_text
from ckt_adapters.readers.tables.sources import Source
from ckt_adapters.readers.tables.table import HeaderTest
from ckt_engine.errors import CktError, LogError, listed, needs_extra, shown

with needs_extra("analysis"):
    import openpyxl

MAX_WORKBOOK = 2**30
"""Bytes, unpacked, and characters of one sheet. A sheet of a million rows takes about half."""

MAX_SHARED = 2**26
"""Bytes of any part but the sheets, such as the texts, since those parts are held whole."""

_MAX_SHEET_ROWS = 2**20


def copy_sheet(source: Source, is_header: HeaderTest | None, copy: IO[str]) -> str:
    """Write the sheet that was named, or the one that holds the table, and give its title."""
    stream = source.seekable()
    _check_size(source.name, zipfile.ZipFile(stream).infolist())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions, which we do not read.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            sheet = _sheet(source, book.worksheets, is_header)
            writer, size = csv.writer(copy), 0
            for cells in _rows(sheet):
                if (size := size + writer.writerow(cells)) > MAX_WORKBOOK:
                    raise _too_large(source.name)
    except CktError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise LogError(
            f"{source.name}: the workbook cannot be read ({shown(str(error))}); "
            "save the sheet as CSV"
        ) from None
    return str(sheet.title)


def _check_size(name: str, parts: list[zipfile.ZipInfo]) -> None:
    xml = [part for part in parts if not part.filename.startswith("xl/media/")]
    shared = [part.file_size for part in xml if not part.filename.startswith("xl/worksheets/")]
    streamed = all(p.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for p in xml)
    if sum(p.file_size for p in xml) > MAX_WORKBOOK or max(shared) > MAX_SHARED or not streamed:
        raise _too_large(name)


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
    for values in islice(sheet.iter_rows(values_only=True), _MAX_SHEET_ROWS):
        yield list(map(cell_text, values))
