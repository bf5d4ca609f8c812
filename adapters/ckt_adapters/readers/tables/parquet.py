"""Parquet files. A small one can stand for gigabytes, so sizes are judged before expanding."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ckt_adapters.readers.tables.arrow import CodedBatch, as_codes
from ckt_adapters.readers.tables.records import FRAME_ROWS, arrow_values, cell_texts
from ckt_adapters.readers.tables.sources import Source
from ckt_adapters.readers.tables.table import Batch, Table
from ckt_adapters.writers import MAX_FIELD
from ckt_engine.errors import LogError, needs_extra, shown
from ckt_engine.log import Coded
from ckt_engine.numeric.arrays import Codes

with needs_extra("analysis"):
    import pyarrow
    import pyarrow.parquet

MAX_EXPANSION = 1_000
FREE_VALUES, FREE_BYTES = 2**21, 2**26
"""A column may hold this many values and bytes, and MAX_EXPANSION more for each of the file's."""

_MAX_BATCH_TEXT = 2**27
_MAX_FIXED_WIDTH = 2**10
_DAMAGE = (pyarrow.ArrowException, OSError, ValueError)


def parquet_table(source: Source) -> Table:
    stream = source.seekable()
    size = stream.seek(0, os.SEEK_END)
    try:
        metadata = pyarrow.parquet.read_metadata(stream)
        texts = [leaf.path for leaf in _leaves(metadata) if leaf.physical_type == "BYTE_ARRAY"]
        deltas = {chunk.path_in_schema for chunk in _chunks(metadata) if _is_delta(chunk)}
        file = pyarrow.parquet.ParquetFile(
            stream, metadata=metadata, read_dictionary=set(texts) - deltas
        )
        header, huge = file.schema_arrow.names, _too_large(metadata, size)
    except _DAMAGE as error:
        raise _damaged(source.name, error) from None
    # An unused column may be as large as it likes, since it is never read.
    left_out = {name for name in header for path in huge if f"{path}.".startswith(f"{name}.")}
    if left_out == set(header) and header:
        raise _refusal(source.name, header[0])
    # Texts that are stored as changes to the one before can each be as long as the longest.
    rows = _MAX_BATCH_TEXT // MAX_FIELD if deltas else FRAME_ROWS
    return Table(source.name, header, _batches(source.name, file, header, left_out, rows))


def _leaves(metadata: Any) -> Iterator[Any]:
    return map(metadata.schema.column, range(metadata.num_columns))


def _chunks(metadata: Any) -> Iterator[Any]:
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        yield from map(group.column, range(group.num_columns))


def _is_delta(chunk: Any) -> bool:
    return not {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}.isdisjoint(chunk.encodings)


def _too_large(metadata: Any, size: int) -> set[str]:
    values, unpacked = Counter[str](), Counter[str]()
    for chunk in _chunks(metadata):
        values[chunk.path_in_schema] += chunk.num_values
        unpacked[chunk.path_in_schema] += chunk.total_uncompressed_size
    excess = {path: max(values[path] - FREE_VALUES, unpacked[path] - FREE_BYTES) for path in values}
    wide = {leaf.path for leaf in _leaves(metadata) if leaf.length > _MAX_FIXED_WIDTH}
    return wide | {path for path, amount in excess.items() if amount > MAX_EXPANSION * size}


def _batches(
    name: str, file: Any, header: list[str], left_out: set[str], rows: int
) -> Iterator[Batch]:
    read = [at for at, title in enumerate(header) if title not in left_out]
    names = [header[at] for at in read] if left_out else None
    done = 0
    try:
        for part in file.iter_batches(rows, columns=names, use_threads=False):
            lines = np.arange(done + 1, done + len(part) + 1, dtype=np.int32)
            done += len(part)
            if len(part):
                yield _batch(name, header, lines, dict(zip(read, part.columns, strict=False)))
    except _DAMAGE as error:
        raise _damaged(name, error) from None


def _batch(name: str, header: list[str], lines: Codes, columns: Mapping[int, Any]) -> Batch:
    def coded(at: int) -> Coded[str]:
        if at not in columns or _expands(columns[at]):
            raise _refusal(name, header[at])
        column = columns[at]
        if not pyarrow.types.is_dictionary(column.type):
            return Coded.of(cell_texts(name, header[at], lines, lambda: arrow_values(column)))
        used = column.indices.dictionary_encode(null_encoding="encode")
        codes = as_codes(used.indices)
        first_lines = lines[np.unique(codes, return_index=True)[1]]
        values = column.dictionary.take(used.dictionary)
        return Coded(codes, cell_texts(name, header[at], first_lines, lambda: arrow_values(values)))

    def whole(at: int) -> Codes | None:
        column = columns.get(at)
        if column is None or column.null_count or not pyarrow.types.is_signed_integer(column.type):
            return None
        numbers = as_codes(column).astype(np.int64)
        return numbers if numbers.min() >= 0 and numbers.max() < 10**18 else None

    return CodedBatch.of(lines, coded, whole)


def _expands(column: Any) -> bool:
    """Whether a nested column would be too large as text."""
    return bool(pyarrow.types.is_nested(column.type)) and _size(column) > _MAX_BATCH_TEXT


def _size(array: Any) -> float:
    """About the bytes that Python would need for the array's values."""
    if pyarrow.types.is_dictionary(array.type):
        from pyarrow import compute

        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return float(64 * len(array) + (lengths.sum().as_py() or 0))
    if pyarrow.types.is_struct(array.type):
        return sum(map(_size, array.flatten()))
    if pyarrow.types.is_map(array.type):
        return _size(array.keys) + _size(array.items)
    if pyarrow.types.is_nested(array.type):
        return _size(array.flatten())
    return float(64 * len(array) + array.nbytes)


def _refusal(name: str, title: str) -> LogError:
    return LogError(
        f"{name}: the column {shown(title)} is too large once it is unpacked: the limit is "
        f"{MAX_EXPANSION:,} times the size of the file, and {_MAX_BATCH_TEXT:,} bytes for the "
        f"lists in {FRAME_ROWS:,} rows"
    )


def _damaged(name: str, error: Exception) -> LogError:
    return LogError(f"{name}: the Parquet file is damaged: {shown(str(error))}")
