"""Batches that stay in Arrow's arrays, so that only their distinct cells become Python's."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any, cast

import attrs
import numpy as np

from ckt_adapters.readers.tables.table import Batch, looked_up
from ckt_engine.log import Coded
from ckt_engine.numeric.arrays import Codes


@attrs.frozen(eq=False)
class CodedBatch(Batch):
    """A batch that can give a column as its distinct cells, and perhaps as whole numbers."""

    coded: Callable[[int], Coded[str]]
    whole: Callable[[int], Codes | None]

    @classmethod
    def of(
        cls, lines: Codes, coded: Callable[[int], Coded[str]], whole: Callable[[int], Codes | None]
    ) -> "CodedBatch":
        coded = cache(coded)
        return cls(lines, lambda at: coded(at).tolist(), coded, whole)

    def codes(self, at: int, code_of: Mapping[Any, int]) -> Codes:
        cells = self.coded(at)
        return looked_up(cells.values, code_of).take(cells.codes)

    def integers(self, at: int) -> Codes | None:
        return self.whole(at)


def as_codes(integers: Any) -> Codes:
    """An Arrow array without gaps, not copied."""
    return cast(Codes, np.from_dlpack(integers))


@cache
def has_arrow() -> bool:
    return find_spec("pyarrow") is not None


def unquoted_batch(block: str, separator: str, width: int, first_line: int) -> CodedBatch | None:
    """Lines that hold no quotes, parsed several times faster than the csv module can.

    None unless each line is a whole row in valid text, since the rest need our own messages.
    """
    import pyarrow
    from pyarrow import csv

    names = list(map(str, range(width)))
    data = pyarrow.py_buffer(block.encode(errors="surrogatepass"))
    try:
        table = csv.read_csv(
            data,
            csv.ReadOptions(use_threads=False, block_size=data.size + 1, column_names=names),
            csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
            pyarrow.system_memory_pool(),  # Arrow's own would keep what it frees.
        )
    except pyarrow.ArrowInvalid:
        return None
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table
    ]

    def coded(at: int) -> Coded[str]:
        encoded = columns[at].dictionary_encode()
        cells = [cell.lstrip(" ") for cell in encoded.dictionary.to_pylist()]
        return Coded(as_codes(encoded.indices), cells)

    lines = np.arange(first_line, first_line + len(table), dtype=np.int32)
    return CodedBatch.of(lines, coded, lambda at: _digits(columns[at]))


def _digits(texts: Any) -> Codes | None:
    """As `table.integers`, on the array's own buffers."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1)
    lengths = np.diff(bounds)
    if lengths.min() < 1 or lengths.max() > 18:
        return None
    digits = np.frombuffer(data, np.uint8, bounds[-1]) - ord("0")
    if digits.max() > 9 or ((digits.take(bounds[:-1]) == 0) & (lengths > 1)).any():
        return None
    return as_codes(texts.cast("int64"))
