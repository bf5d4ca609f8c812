"""Telling what a source is from its content, and opening it."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

from ckt_adapters.readers.tables.delimited import Lines, delimited_table
from ckt_adapters.readers.tables.headerless import headerless_table
from ckt_adapters.readers.tables.json_values import LOOKS_LIKE_JSON, json_records
from ckt_adapters.readers.tables.records import Records, frame_table
from ckt_adapters.readers.tables.sources import PACKED, Source, Span, open_source, spans
from ckt_adapters.readers.tables.table import HeaderTest, Table
from ckt_engine.errors import InputError, LogError, shown

_PARQUET = b"PAR1"
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "a workbook in the old .xls format, or with a password",
    b"SQLite format": "a SQLite database",
    b"<?xml": "XML, such as DataShop's tutor messages",
}


@contextmanager
def open_table(
    source: Any, *, encoding: str | None = None, is_header: HeaderTest | None = None
) -> Iterator[Table]:
    """The table in a file, packed or not, in an open text file, or in a frame. `-` is stdin.

    The header is the first line that `is_header` accepts under some separator. Failing that, it is
    the first of the lines with the most cells. Blank rows and repeats of the header are left out.
    """
    with opened(_with_row_names(source), encoding, is_header) as found:
        if isinstance(found, Records):
            raise InputError(f"{found.source}: this is JSON; give a table, such as a CSV file")
        yield found


def is_source(value: object) -> bool:
    """Whether `opened` takes it."""
    is_file = isinstance(value, str | os.PathLike | io.TextIOBase | Span)
    return is_file or frame_table(value) is not None


@contextmanager
def opened(
    source: Any, encoding: str | None, is_header: HeaderTest | None
) -> Iterator[Table | Records]:
    with ExitStack() as cleanup:
        if isinstance(source, Table):  # Its caller opened it, to see what kind it is.
            yield source
        elif isinstance(source, Span):
            yield _span(source, is_header, cleanup)
        elif isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112
            from ckt_adapters.readers.tables.parquet import folder_table

            yield folder_table(Path(source))
        elif isinstance(source, str | os.PathLike):
            yield _file(cleanup.enter_context(open_source(source)), encoding, is_header, cleanup)
        elif isinstance(source, io.TextIOBase):
            yield _text(str(getattr(source, "name", "the text")), cast(IO[str], source), is_header)
        elif (table := frame_table(source)) is not None:
            yield table
        else:
            raise InputError(
                f"cannot read a table from {shown(source)}; "
                "pass a path, a pandas or Polars frame or an Arrow table"
            )


def parts_of(path: str, size: int, encoding: str | None) -> list[str] | list[Span]:
    """The file in spans of about this many bytes if it is plain delimited text, else whole."""
    if encoding is not None or not os.path.isfile(path):  # noqa: PTH113 - Path.is_file can raise.
        return [path]
    with opened(path, None, None) as found, Path(path).open("rb") as file:
        is_text = not file.read(4).startswith((*PACKED, _PARQUET))
        is_delimited = isinstance(found, Table) and "separator" in found.layout
    return spans(path, size) if is_text and is_delimited else [path]


def _file(
    source: Source, encoding: str | None, is_header: HeaderTest | None, cleanup: ExitStack
) -> Table | Records:
    for start, kind in _NOT_READ.items():
        if source.start.startswith(start):
            raise LogError(f"{source.name}: this is {kind}, which is not read; save it as CSV")
    if source.start.startswith(_PARQUET):
        from ckt_adapters.readers.tables.parquet import parquet_table

        return parquet_table(source.name, source.seekable(), {})
    if source.is_workbook:
        from ckt_adapters.readers.tables.workbook import workbook_table

        return cleanup.enter_context(workbook_table(source, is_header))
    return _text(source.name, source.text(encoding), is_header)


def _text(name: str, text: IO[str], is_header: HeaderTest | None) -> Table | Records:
    lines = Lines(name, text, text.read(2**10).removeprefix("\ufeff"))
    if LOOKS_LIKE_JSON.match(lines.start):
        return json_records(name, text, lines.start)
    return headerless_table(lines) or delimited_table(lines, is_header)


def _span(span: Span, is_header: HeaderTest | None, cleanup: ExitStack) -> Table:
    whole, other = (cleanup.enter_context(open_source(span.path)) for _ in range(2))
    part = Lines(span.path, other.text(None, span.within(other.stream)), done=span.lines_before)
    if span.start == 0:
        return delimited_table(part, is_header)
    return delimited_table(Lines(span.path, whole.text(None)), is_header, body=part)


def _with_row_names(frame: Any) -> Any:
    """pandas keeps row names in an index, which has no title if the file's corner was empty."""
    untitled = hasattr(frame, "iloc") and list(frame.index.names) == [None]
    return frame.rename_axis("") if untitled and frame.index.dtype.kind not in "iu" else frame
