"""Frames, Arrow tables, Parquet files and records, as tables. None of their packages is needed."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ckt_adapters.tables.sources import Source
from ckt_adapters.tables.table import BATCH_ROWS, Batch, Table, error_at
from ckt_adapters.writers import MAX_FIELD
from ckt_engine.errors import LogError, needs_extra, shown

FRAME_ROWS = 2**14

MAX_KEYS = 2_000
"""Among all the records. Every new key costs another look at the whole header."""


def frame_table(frame: Any) -> Table | None:
    """The table in a pandas or Polars frame or an Arrow table, or None if it is none of those."""
    cells: Callable[[int, int], list[Any]]
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        header = frame.columns
        cells = lambda start, at: frame.iloc[start : start + FRAME_ROWS, at].tolist()  # noqa: E731
    elif hasattr(frame, "to_series") and hasattr(frame, "columns"):
        header = frame.columns
        cells = lambda start, at: frame.to_series(at).slice(start, FRAME_ROWS).to_list()  # noqa: E731
    elif hasattr(frame, "column_names") and hasattr(frame, "slice"):
        header = frame.column_names
        cells = lambda start, at: _arrow_cells(frame.slice(start, FRAME_ROWS), at)  # noqa: E731
    else:
        return None
    name, lines = "the frame", range(1, len(frame) + 1)
    batches = (
        _batch(name, header, lines[start : start + FRAME_ROWS], partial(cells, start))
        for start in range(0, len(frame), FRAME_ROWS)
    )
    return Table(name, list(map(str, header)), batches)


def parquet_table(source: Source) -> Table:
    with needs_extra("analysis"):
        import pyarrow
        import pyarrow.parquet

    def unreadable(error: Exception) -> LogError:
        return LogError(f"{source.name}: the Parquet file is damaged: {shown(str(error))}")

    def batches() -> Iterator[Batch]:
        done = 0
        try:
            for part in file.iter_batches(FRAME_ROWS, use_threads=False):
                lines = range(done + 1, done + len(part) + 1)
                yield _batch(source.name, part.schema.names, lines, partial(_arrow_cells, part))
                done += len(part)
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise unreadable(error) from None

    try:
        file = pyarrow.parquet.ParquetFile(source.seekable())
        return Table(source.name, file.schema_arrow.names, batches())
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise unreadable(error) from None


def record_tables(name: str, records: Iterable[tuple[int, Any]]) -> Iterator[Table]:
    """(line, record) pairs as tables: a new one, with more columns, wherever new keys turn up."""
    numbered = iter(records)
    keys: dict[Any, None] = {}
    chunk: list[tuple[int, Mapping[Any, Any]]]

    def next_chunk() -> list[tuple[int, Mapping[Any, Any]]]:
        chunk = [(n, _fields(name, n, record)) for n, record in islice(numbered, BATCH_ROWS)]
        keys.update(dict.fromkeys(key for _, record in chunk for key in record))
        if len(keys) > MAX_KEYS:
            raise error_at(
                name, chunk[0][0], f"records may have at most {MAX_KEYS:,} different keys"
            )
        return chunk

    def batches(header: list[Any]) -> Iterator[Batch]:
        nonlocal chunk
        while chunk and len(keys) == len(header):
            lines, rows = zip(*chunk, strict=True)
            yield _batch(name, header, lines, partial(_values, rows, header))
            chunk = next_chunk()

    chunk = next_chunk()
    while chunk:
        yield Table(name, list(map(str, keys)), batches(list(keys)))


def _values(rows: Sequence[Mapping[Any, Any]], header: list[Any], at: int) -> list[Any]:
    key = header[at]
    return [row.get(key) for row in rows]


def _fields(name: str, line: int, record: Any) -> Mapping[Any, Any]:
    if type(record) is dict or isinstance(record, Mapping):
        return record
    if hasattr(record, "keys"):  # Such as a database's row.
        return dict(record)
    if hasattr(record, "_asdict"):
        return dict(record._asdict())
    if dataclasses.is_dataclass(record) and not isinstance(record, type):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    raise error_at(name, line, f"a record must map column names to values, not {shown(record)}")


def _arrow_cells(part: Any, at: int) -> list[Any]:
    column = part.column(at)
    if getattr(column.type, "unit", None) == "ns" and hasattr(column.type, "tz"):
        return list(column.to_numpy(zero_copy_only=False))  # Else it would take pandas.
    return list(column.to_pylist())


def _batch(
    name: str, header: Sequence[Any], lines: Sequence[int], values: Callable[[int], list[Any]]
) -> Batch:
    def column(at: int) -> list[str]:
        cells: list[str] = []
        try:
            found = values(at)
            kinds = set(map(type, found))
            # What `extend` has added before an error shows which row is at fault.
            cells.extend(map(str if kinds in ({str}, {int}) else cell_text, found))
        except (ValueError, OverflowError, TypeError) as error:
            cause = f"cannot read {shown(header[at])}: {error}"
            raise error_at(name, lines[len(cells)], cause) from None
        if len(longest := max(cells, key=len)) > MAX_FIELD:
            cause = f"a cell may have at most {MAX_FIELD:,} characters"
            raise error_at(name, lines[cells.index(longest)], cause)
        return cells

    return Batch(np.array(lines, np.int32), column)


def cell_text(value: Any, in_list: bool = False) -> str:
    """A value as a file would spell it. A frame turns 7 into 7.0 as soon as a cell is missing."""
    if isinstance(value, str):
        return str.__str__(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, float | np.floating):
        return "" if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, list | tuple | set | frozenset | np.ndarray | Mapping):
        if in_list or isinstance(value, Mapping):
            raise TypeError(f"{shown(value)} is neither one value nor a list of names")
        return json.dumps([cell_text(inner, True) for inner in value], ensure_ascii=False)
    return str(value)
