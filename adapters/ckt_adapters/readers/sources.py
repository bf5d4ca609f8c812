"""From whatever a user passes to parts of a log: each file goes to its reader."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

from ckt_adapters.readers.formats import format_of, likeness
from ckt_adapters.readers.options import spelling_options
from ckt_adapters.readers.reading import Part, Request
from ckt_adapters.readers.tables import Table
from ckt_adapters.readers.tables.opening import is_source, opened
from ckt_adapters.readers.tables.records import Records, record_tables
from ckt_adapters.readers.tabular import read_table
from ckt_adapters.readers.xapi import is_xapi, read_xapi
from ckt_engine.errors import LogError, shown

_NOTHING = object()


def parts(source: Any, request: Request) -> Iterator[Part]:
    """The rows of a path, an open text file, a frame or records, or of each in a list."""
    if is_source(source):
        is_header = partial(likeness, options=request.options)
        with opened(source, request.options.encoding, is_header) as found:
            if isinstance(found, Table):
                yield _table(found, request)
            else:
                yield from _records(found, request)
    elif is_xapi(source):
        yield from _records(Records("the statements", iter([(1, source)])), request)
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes | io.IOBase):
        items = iter(source)
        first = next(items, _NOTHING)
        if is_source(first):
            for each in once_each([first, *items]):
                yield from parts(each, request)
        else:
            records = () if first is _NOTHING else chain([first], items)
            yield from _records(Records("the records", enumerate(records, 1)), request)
    else:
        raise LogError(
            f"cannot read a log from {shown(source)}; pass a path, a list of paths, "
            "a pandas or Polars frame, an Arrow table or an iterable of records"
        )


def once_each(sources: list[Any]) -> list[Any]:
    seen = set()
    for path in (source for source in sources if isinstance(source, str | os.PathLike)):
        real = os.path.abspath(path)  # noqa: PTH100 - Path.resolve can raise.
        if real in seen:
            raise LogError(f"{path}: the file is named twice, so its answers would count twice")
        seen.add(real)
    return sources


def _records(records: Records, request: Request) -> Iterator[Part]:
    first = next(records.numbered, None)
    if first is None:
        raise LogError(f"{records.source}: the log is empty")
    records, (_, record) = records._replace(numbered=chain([first], records.numbered)), first
    if _is_caliper(record):
        raise LogError(
            f"{records.source}: these are Caliper events, which are not read; "
            "give xAPI statements, or a table with a row for each answer"
        )
    if is_xapi(record):
        yield read_xapi(records, request)
    else:
        yield from (_table(table, request) for table in record_tables(records))


def _is_caliper(record: object) -> bool:
    keys = "@context", "dataVersion"
    return isinstance(record, Mapping) and any("caliper" in str(record.get(key)) for key in keys)


def _table(table: Table, request: Request) -> Part:
    with spelling_options():
        return read_table(table, format_of(table, request.options), request)
