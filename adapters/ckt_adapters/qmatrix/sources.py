"""Any source of one table, and the lines of a text file that has to be copied as it is."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ckt_adapters.tables.delimited import HeaderTest, delimited_table
from ckt_adapters.tables.json_values import LOOKS_LIKE_JSON
from ckt_adapters.tables.records import frame_table, parquet_table
from ckt_adapters.tables.sources import open_source
from ckt_adapters.tables.table import Table, error_at
from ckt_engine.errors import InputError, shown


class NotATableError(InputError):
    """The source is JSON, which may still be a log."""


@contextmanager
def any_table(source: Any, encoding: str | None, is_header: HeaderTest) -> Iterator[Table]:
    """The table in a text or Parquet file, packed or not, an open text file, or a frame."""
    if isinstance(source, str | os.PathLike):
        with open_source(source) as opened:
            if opened.start.startswith(b"PAR1"):
                yield parquet_table(opened)
            else:
                yield _text_table(opened.name, opened.text(encoding), is_header)
    elif isinstance(source, io.TextIOBase):
        yield _text_table(str(getattr(source, "name", "the text")), source, is_header)
    elif (table := frame_table(_with_row_names(source))) is not None:
        yield table
    else:
        raise InputError(
            f"cannot read a table from {shown(source)}; "
            "pass a path, a pandas or Polars frame or an Arrow table"
        )


@contextmanager
def at_line(table: Table, line: int) -> Iterator[None]:
    """Say where the cause of an error stands."""
    try:
        yield
    except InputError as error:
        raise error_at(table.source, line, error) from None


def header_line(table: Table) -> int:
    return int(table.layout.get("header_line", 1))


def _text_table(name: str, text: Any, is_header: HeaderTest) -> Table:
    start = text.read(2**10)
    if LOOKS_LIKE_JSON.match(start):
        raise NotATableError(f"{name}: this is JSON; give a table, such as a CSV file")
    return delimited_table(name, text, is_header, start)


def _with_row_names(frame: Any) -> Any:
    """pandas keeps row names in an index, which has no title if the file's corner was empty."""
    untitled = hasattr(frame, "iloc") and list(frame.index.names) == [None]
    return frame.rename_axis("") if untitled and frame.index.dtype.kind not in "iu" else frame
