"""Telling what a source is, and handing it to its reader."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import IO, Any

from ckt_adapters.readers import header
from ckt_adapters.readers.assistments import assistments_format
from ckt_adapters.readers.datashop import datashop_format
from ckt_adapters.readers.plain import PLAIN
from ckt_adapters.readers.reading import Reading, Request
from ckt_adapters.readers.tabular import read_table
from ckt_adapters.readers.xapi import is_xapi, read_xapi
from ckt_adapters.tables.delimited import delimited_table
from ckt_adapters.tables.json_values import LOOKS_LIKE_JSON, json_objects
from ckt_adapters.tables.records import frame_table, parquet_table, record_tables
from ckt_adapters.tables.sources import open_source
from ckt_adapters.tables.table import Table
from ckt_engine.errors import LogError, shown

_NOTHING = object()
_COMMENT_THEN_JSON = re.compile(r"(//|/\*|#|```).*\n" + LOOKS_LIKE_JSON.pattern)


def readings(source: Any, request: Request) -> Iterator[Reading]:
    """The reading of a path, an open text file, a frame or records, or of each in a list."""
    if isinstance(source, str | os.PathLike):
        yield from _file(source, request)
    elif isinstance(source, io.TextIOBase):
        yield from _text(str(getattr(source, "name", "the text")), source, request)  # type: ignore[arg-type]
    elif (table := frame_table(source)) is not None:
        yield _table(table, request)
    elif is_xapi(source):
        yield from _records("the statements", iter([(1, source)]), request)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes | io.IOBase):
        items = iter(source)
        first = next(items, _NOTHING)
        if isinstance(first, str | os.PathLike) or frame_table(first) is not None:
            for part in once_each([first, *items]):
                yield from readings(part, request)
        else:
            records = () if first is _NOTHING else chain([first], items)
            yield from _records("the records", enumerate(records, 1), request)
    else:
        raise LogError(
            f"cannot read a log from {shown(source)}; pass a path, a list of paths, "
            "a pandas or Polars frame, an Arrow table or an iterable of records"
        )


def once_each(parts: list[Any]) -> list[Any]:
    seen = set()
    for path in (part for part in parts if isinstance(part, str | os.PathLike)):
        real = os.path.abspath(path)  # noqa: PTH100 - Path.resolve can raise.
        if real in seen:
            raise LogError(f"{path}: the file is named twice, so its answers would count twice")
        seen.add(real)
    return parts


def _file(path: str | os.PathLike[str], request: Request) -> Iterator[Reading]:
    with open_source(path) as source:
        if source.start.startswith(b"PAR1"):
            yield _table(parquet_table(source), request)
        else:
            yield from _text(source.name, source.text(request.options.encoding), request)


def _text(name: str, text: IO[str], request: Request) -> Iterator[Reading]:
    start = text.read(2**10)
    if LOOKS_LIKE_JSON.match(start):
        yield from _records(name, json_objects(name, text, start), request)
    elif _COMMENT_THEN_JSON.match(start):
        raise LogError(f"{name}, line 1: JSON has no comments or code fences; remove this one")
    else:
        table = delimited_table(name, text, lambda cells: _is_header(cells, request), start)
        yield _table(table, request)


def _records(name: str, records: Iterator[tuple[int, Any]], request: Request) -> Iterator[Reading]:
    first = next(records, None)
    if first is None:
        raise LogError(f"{name}: the log is empty")
    if is_xapi(first[1]):
        yield read_xapi(name, chain([first], records), request)
    else:
        for table in record_tables(name, chain([first], records)):
            yield _table(table, request)


def _is_header(cells: Sequence[str], request: Request) -> bool:
    if len(cells) < 2:
        return False
    chosen = request.options.columns
    needed = [
        header.key(chosen[role]) if chosen.get(role) else " ".join(PLAIN.synonyms[role])
        for role in ("student", "correct")
    ]
    return header.has(cells, *needed) or datashop_format(cells) is not None


def _table(table: Table, request: Request) -> Reading:
    if header.has(table.header, "step_id", "max_problem_view"):
        raise LogError(
            f"{table.source}: this is DataShop's export of a KC model, which holds no answers; "
            "export by student-step or by transaction"
        )
    form = datashop_format(table.header) or assistments_format(table.header, request.options)
    return read_table(table, form or PLAIN, request)
