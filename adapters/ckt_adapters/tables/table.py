"""A table of text cells, read in batches. Every format's reader works on one of these."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from ckt_engine.errors import LogError
from ckt_engine.numeric.arrays import Codes

BATCH_ROWS = 500
"""Few enough to stay in the cache, and to be freed before the garbage collector wakes (at 700)."""

MAX_COLUMNS = 100_000


class Batch(NamedTuple):
    """Some rows: the line that each starts on, and their cells in the column at any position."""

    lines: Codes
    column: Callable[[int], list[str]]


@attrs.define(eq=False)
class Table:
    """A header and the rows below it, which can be read once.

    Attributes:
        text: Gives the name that a cell stands for. In a text file that trims it, or takes off the
            guard against formulas; a frame's or JSON's text is taken as it is.
        layout: Notes on how the file is laid out, for people. Complete once the rows are read.
    """

    source: str
    header: Sequence[str]
    batches: Iterator[Batch]
    text: Callable[[str], str] = str
    layout: dict[str, str | int] = attrs.Factory(dict)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line, and its `text` in every column."""
        for lines, column in self.batches:
            cells = (map(self.text, column(at)) for at in range(len(self.header)))
            yield from zip(
                np.asarray(lines).tolist(), map(list, zip(*cells, strict=True)), strict=True
            )


def error_at(source: str, line: int, cause: object) -> LogError:
    return LogError(f"{source}, line {line}: {cause}")
