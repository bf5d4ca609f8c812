"""Parquet files and folders. A small one can stand for gigabytes, so sizes are judged first."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import attrs
import numpy as np

from ckt_adapters.readers.tables.records import FRAME_ROWS, cell_texts, values_of
from ckt_adapters.readers.tables.sources import open_source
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
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
_DAMAGE = (pyarrow.ArrowException, OSError, ValueError)


def parquet_table(name: str, stream: IO[bytes], shared: Mapping[str, str]) -> Table:
    """`shared` are further columns, each with one value for all the rows."""
    size = stream.seek(0, os.SEEK_END)
    try:
        metadata = pyarrow.parquet.read_metadata(stream)
        leaves = list(map(metadata.schema.column, range(metadata.num_columns)))
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
        texts = {leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"}
        deltas = {chunk.path_in_schema for chunk in chunks if _DELTAS & set(chunk.encodings)}
        file = pyarrow.parquet.ParquetFile(
            stream, metadata=metadata, read_dictionary=texts - deltas
        )
        own, huge = file.schema_arrow.names, _too_large(leaves, chunks, size)
    except _DAMAGE as error:
        raise _damaged(name, error) from None
    # An unused column may be as large as it likes, since it is never read.
    read = [title for title in own if not any(f"{path}.".startswith(f"{title}.") for path in huge)]
    if own and not read:
        raise _refusal(name, own[0])
    header = [*own, *(title for title in shared if title not in own)]

    def batches() -> Iterator[Batch]:
        # Texts that are stored as changes to the one before can each be as long as the longest.
        rows, done = _MAX_BATCH_TEXT // MAX_FIELD if deltas else FRAME_ROWS, 0
        try:
            for part in filter(len, file.iter_batches(rows, None, read, use_threads=False)):
                lines = np.arange(done + 1, (done := done + len(part)) + 1, dtype=np.int32)
                columns = {title: pyarrow.repeat(text, len(part)) for title, text in shared.items()}
                columns.update(zip(part.schema.names, part.columns, strict=True))
                yield _batch(name, header, lines, columns)
        except _DAMAGE as error:
            raise _damaged(name, error) from None

    return Table(name, header, batches())


def folder_table(folder: Path) -> Table:
    """The parts that Spark, Dask or Arrow write. A folder named `key=value` adds a column."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    paths = [path for path in found if not any(name[0] in "._" for name in path.parts)]
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    if not paths or any(path.suffix not in (".parquet", ".pq", "") for path in paths):
        raise LogError(f"{folder}: a folder must hold only Parquet parts; name the files instead")

    def tables() -> Iterator[Table]:
        for path in paths:
            keys = re.findall(r"([^/=]+)=(?:__HIVE_DEFAULT_PARTITION__|([^/]*))/", path.as_posix())
            shared = {unquote(title): unquote(text) for title, text in keys}
            with open_source(folder / path) as source:
                yield parquet_table(source.name, source.seekable(), shared)

    def batches(header: list[str]) -> Iterator[Batch]:
        done = 0
        for table in tables():
            if sorted(table.header) != sorted(header):
                raise LogError(f"{table.source}: its columns are not those of {folder / paths[0]}")
            before, places = done, list(map(table.header.index, header))
            for batch in table.batches:
                yield attrs.evolve(batch.only(places), lines=batch.lines + before)
                done += len(batch.lines)

    header = next(tables()).header
    return Table(str(folder), header, batches(header))


def _too_large(leaves: list[Any], chunks: list[Any], size: int) -> set[str]:
    values, unpacked = Counter[str](), Counter[str]()
    for chunk in chunks:
        values[chunk.path_in_schema] += chunk.num_values
        unpacked[chunk.path_in_schema] += chunk.total_uncompressed_size
    excess = {path: max(values[path] - FREE_VALUES, unpacked[path] - FREE_BYTES) for path in values}
    wide = {leaf.path for leaf in leaves if leaf.length > _MAX_FIXED_WIDTH}
    return wide | {path for path, amount in excess.items() if amount > MAX_EXPANSION * size}


def _batch(name: str, header: list[str], lines: Codes, columns: Mapping[str, Any]) -> Batch:
    def coded(at: int) -> Coded[str]:
        title, column = header[at], columns.get(header[at])
        if column is None or (column.type.num_fields and _size(column) > _MAX_BATCH_TEXT):
            raise _refusal(name, title)
        if pyarrow.types.is_integer(column.type):
            column = column.dictionary_encode()
        if not pyarrow.types.is_dictionary(column.type):
            return Coded.of(cell_texts(name, title, lines, lambda: values_of(column)))
        used = column.indices.dictionary_encode(null_encoding="encode")
        codes: Any = np.from_dlpack(used.indices)
        values = column.dictionary.take(used.dictionary)
        first_lines = lines[np.unique(codes, return_index=True)[1]]
        return Coded(codes, cell_texts(name, title, first_lines, lambda: values_of(values)))

    def whole(at: int) -> Codes | None:
        column = columns.get(header[at])
        if column is None or column.null_count or not pyarrow.types.is_signed_integer(column.type):
            return None
        numbers = np.from_dlpack(column).astype(np.int64)
        return numbers if numbers.min() >= 0 and numbers.max() < 10**18 else None

    return Batch.of_arrow(lines, coded, whole)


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
