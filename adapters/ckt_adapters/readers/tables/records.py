"""Frames, Arrow tables and records, as tables of text. None of their packages is needed."""

import dataclasses
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ckt_adapters.readers.tables.table import BATCH_ROWS, Batch, Table, error_at
from ckt_adapters.writers import MAX_FIELD
from ckt_engine.errors import shown
from ckt_engine.numeric.arrays import Codes, chunks

FRAME_ROWS = 2**14

MAX_KEYS = 2_000
"""Among all the records. Every new key costs another look at the whole header."""


def frame_table(frame: Any) -> Table | None:
    """The table in a pandas or Polars frame or an Arrow table, or None if it is none of those."""
    column: Callable[[int], Any]
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        header, column = frame.columns, lambda at: frame.iloc[:, at].array
    elif hasattr(frame, "to_series") and hasattr(frame, "columns"):
        header, column = frame.columns, frame.to_series
    elif hasattr(frame, "column_names") and hasattr(frame, "slice"):
        header, column = frame.column_names, frame.column
    else:
        return None

    def values(rows: slice, at: int) -> list[Any]:
        return values_of(column(at)[rows])

    name, lines = "the frame", range(1, len(frame) + 1)
    parts = chunks(len(frame), FRAME_ROWS)
    batches = (_batch(name, header, lines[rows], partial(values, rows)) for rows in parts)
    return Table(name, map(str, header), batches)


def values_of(column: Any) -> list[Any]:
    """The values of an array of pandas, Polars or Arrow."""
    if hasattr(column, "to_pylist"):
        if getattr(column.type, "unit", None) == "ns" and hasattr(column.type, "tz"):
            return list(column.to_numpy(zero_copy_only=False))  # Else it would take pandas.
        found, kind = column.to_pylist(), column.type
    else:
        found = column.to_list() if hasattr(column, "to_frame") else column.tolist()
        kind = getattr(column, "categories", column).dtype
    # Widened to Python's float, a 32-bit 0.7 would become 0.699999988, and fail a pass mark of 0.7.
    if narrow := re.search(r"(?i)(float16|halffloat)|float(?!64)", str(kind)):
        as_stored = np.float16 if narrow[1] else np.float32
        return [as_stored(value) if isinstance(value, float) else value for value in found]
    return list(found)


class Records(NamedTuple):
    """(line, record) pairs, and a count of the characters that have been read for them."""

    source: str
    numbered: Iterator[tuple[int, Any]]
    characters: Callable[[], int] = int


def record_tables(records: Records) -> Iterator[Table]:
    """The records as tables: a new one, with more columns, wherever new keys turn up."""
    name = records.source
    keys: dict[Any, None] = {}
    chunk: list[tuple[int, Mapping[Any, Any]]]

    def next_chunk() -> list[tuple[int, Mapping[Any, Any]]]:
        chunk, full = [], records.characters() + MAX_FIELD
        for line, record in islice(records.numbered, BATCH_ROWS):
            chunk.append((line, _fields(name, line, record)))
            if records.characters() > full:
                break
        keys.update(dict.fromkeys(key for _, record in chunk for key in record))
        if len(keys) > MAX_KEYS:
            cause = f"records may have at most {MAX_KEYS:,} different keys"
            raise error_at(name, chunk[0][0], cause)
        return chunk

    def batches(header: list[Any]) -> Iterator[Batch]:
        nonlocal chunk
        while chunk and len(keys) == len(header):
            lines, rows = zip(*chunk, strict=True)
            yield _batch(name, header, lines, partial(_values, rows, header))
            chunk = next_chunk()

    chunk = next_chunk()
    while chunk:
        yield Table(name, map(str, keys), batches(list(keys)))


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


def _batch(
    name: str, header: Sequence[Any], lines: Sequence[int], values: Callable[[int], list[Any]]
) -> Batch:
    numbers = np.array(lines, np.int32)
    return Batch(numbers, lambda at: cell_texts(name, header[at], numbers, partial(values, at)))


def cell_texts(name: str, title: Any, lines: Codes, values: Callable[[], list[Any]]) -> list[str]:
    """A column's values as text."""
    cells: list[str] = []
    try:
        found = values()
        kinds = set(map(type, found))
        # What `extend` has added before an error shows which row is at fault.
        cells.extend(map(str if kinds in ({str}, {int}) else cell_text, found))
    except (ValueError, OverflowError, TypeError) as error:
        raise error_at(name, lines[len(cells)], f"cannot read {shown(title)}: {error}") from None
    if len(longest := max(cells, key=len)) > MAX_FIELD:
        cause = f"a cell may have at most {MAX_FIELD:,} characters"
        raise error_at(name, lines[cells.index(longest)], cause)
    return cells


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
    if isinstance(value, timedelta):  # Such as a time of day, which pandas spells 0 days 09:30:00.
        return str(timedelta(seconds=value.total_seconds()))
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, list | tuple | set | frozenset | np.ndarray | Mapping):
        if in_list or isinstance(value, Mapping):
            raise TypeError(f"{shown(value)} is neither one value nor a list of names")
        return json.dumps([cell_text(inner, True) for inner in value], ensure_ascii=False)
    return str(value)
