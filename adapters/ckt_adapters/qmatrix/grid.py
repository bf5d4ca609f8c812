"""A table with a name for each row and column, and 0, 1 or nothing in each cell."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from ckt_adapters.readers import ReadOptions, header, outcomes, values
from ckt_adapters.readers.tables.delimited import SEPARATORS
from ckt_adapters.readers.tables.table import Batch, Table, at_line, error_at
from ckt_engine.errors import InputError, listed, shown
from ckt_engine.log.rows import UNGRADED
from ckt_engine.mapping import MAX_CELLS
from ckt_engine.numeric.arrays import Codes

REMARKS = "remark remarks note notes comment comments description text stem"
"""A column with such a title is passed over, unless it holds mostly entries."""


class Layout(NamedTuple):
    """What a kind of table has in its rows and columns.

    Attributes:
        titles: The usual titles of the column that names the rows, with spaces between them.
        entry: A cell's meaning: 1, 0 or UNGRADED.
        expected: The columns' names, where they are known beforehand.
        may_be_empty: Whether a row without entries says something, if it has a name.
    """

    row: str
    column: str
    titles: str
    entry: Callable[[str], int]
    expected: Collection[str] = ()
    may_be_empty: bool = False

    def reads(self, cell: str) -> bool:
        try:
            self.entry(cell)
        except InputError:
            return False
        return True

    def is_header(self, cells: Sequence[str]) -> bool:
        filled = list(filter(None, cells))
        if self.expected:
            return 2 * len(set(filled).intersection(self.expected)) > len(self.expected)
        titled = len(filled) > 1 and header.has(filled[:1], self.titles)
        return titled and SEPARATORS.keys().isdisjoint(filled[0])


class Grid(NamedTuple):
    """`rows` is None where no column names them. `empty` counts the rows that were left out."""

    rows: list[str] | None
    columns: list[str]
    entries: Codes
    lines: list[int]
    empty: int = 0


def read_grid(table: Table, layout: Layout) -> Grid:
    named_at, titled = _row_names_column(table, layout)
    first_batch = table.peek()
    if first_batch is None:
        raise InputError(f"{table.source}: there is no row below the header")
    with at_line(table, table.header_line):
        places = _value_columns(table, layout, named_at, first_batch)
    unnamed = [at for at, name in enumerate(table.header) if not name and at > (named_at or 0)]
    names: list[str] = []
    lines: list[int] = []
    parts = []
    for batch in table.batches:
        lines += batch.lines.tolist()
        if len(lines) * len(table.header) > MAX_CELLS:
            raise error_at(table.source, lines[-1], f"a table may have at most {MAX_CELLS:,} cells")
        _check_empty(table, batch, unnamed, layout)
        names += [] if named_at is None else map(table.text, batch.column(named_at))
        parts.append(_entries(table, batch, places, layout))
    columns, entries = [table.header[at] for at in places], np.concatenate(parts)
    if named_at is None:
        return Grid(None, columns, entries, lines)
    if not titled and table.header[0] and len(names) > 2 and (first := _as_entries(names)):
        return Grid(None, [table.header[0], *columns], np.column_stack([first, entries]), lines)
    kept = (entries != UNGRADED).any(axis=1)
    if layout.may_be_empty:
        kept |= [any(map(str.isalnum, name)) for name in names]
    kept |= not kept.any()  # The caller can say best what is wrong with a table of nothing.
    names, lines = list(compress(names, kept)), list(compress(lines, kept))
    _check_names(table, names, lines, layout.row)
    return Grid(names, columns, entries[kept], lines, len(kept) - len(names))


def _as_entries(names: list[str]) -> list[int] | None:
    """What the cells mean, if they are nothing but outcomes."""
    try:
        return [outcomes.right_or_wrong(name, ReadOptions()) for name in names]
    except InputError:
        return None


def _row_names_column(table: Table, layout: Layout) -> tuple[int | None, bool]:
    """Its position, if it may have one, and whether its title shows it."""
    if not table.header_line:
        return None, True
    others = [at for at, name in enumerate(table.header) if name not in layout.expected]
    for at in others:
        if header.has([table.header[at]], layout.titles):
            return at, True
    if 0 in others:
        return 0, bool(layout.expected)
    return next((at for at in others if table.header[at]), None), True


def _value_columns(table: Table, layout: Layout, named_at: int | None, first: Batch) -> list[int]:
    def is_remark(at: int) -> bool:
        if table.header[at] in layout.expected or not header.has([table.header[at]], REMARKS):
            return False
        cells = [cell for cell in first.column(at) if cell.strip()]
        return not cells or 2 * sum(map(layout.reads, cells)) < len(cells)

    places = [
        at for at, name in enumerate(table.header) if name and at != named_at and not is_remark(at)
    ]
    names = [values.readable(table.header[at]) for at in places]
    shape = f"a row for each {layout.row}, its name first, and a column for each {layout.column}"
    if not names:
        raise InputError(f"the header names no {layout.column}; give {shape}")
    if set(names) <= {"0", "1"} and not header.has(table.header, layout.titles):
        raise InputError(f"this looks like a row of entries; add a header, and give {shape}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"several columns are named {listed(repeated)}; rename all but one")
    return places


def _entries(table: Table, batch: Batch, places: list[int], layout: Layout) -> Codes:
    entries = np.empty((len(batch.lines), len(places)), np.int8)
    meanings: dict[str, int] = {}
    for column, at in zip(entries.T, places, strict=True):
        cells = batch.column(at)
        for cell in dict.fromkeys(cells):
            if cell not in meanings:
                try:
                    meanings[cell] = layout.entry(cell)
                except InputError as error:
                    cause = f"{layout.column} {shown(table.header[at])}: {error}"
                    raise error_at(table.source, batch.lines[cells.index(cell)], cause) from None
        column[:] = list(map(meanings.__getitem__, cells))
    return entries


def _check_empty(table: Table, batch: Batch, unnamed: list[int], layout: Layout) -> None:
    for at in unnamed:
        for line, cell in zip(batch.lines, batch.column(at), strict=True):
            if cell.strip():
                cause = f"column {at + 1} has an entry but no title; name its {layout.column}"
                raise error_at(table.source, line, cause)


def _check_names(table: Table, names: list[str], lines: list[int], kind: str) -> None:
    first: dict[str, int] = {}
    for name, line in zip(names, lines, strict=True):
        with at_line(table, line):
            if not values.readable(name):
                raise InputError(f"the row names no {kind}; fill it in, or remove the row")
            if first.setdefault(name, line) != line:
                raise InputError(
                    f"{kind} {shown(name)} is on line {first[name]} too; give each one row"
                )
