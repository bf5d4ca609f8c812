"""A table with a name for each row and column, and 0, 1 or nothing in each cell."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ckt_adapters.readers import header, values
from ckt_adapters.readers.columns import parsed
from ckt_adapters.readers.tables import Batch, Table, at_line, error_at
from ckt_adapters.readers.tables.delimited import SEPARATORS
from ckt_engine.errors import InputError, listed, shown
from ckt_engine.log.rows import UNGRADED
from ckt_engine.mapping import MAX_CELLS
from ckt_engine.numeric.arrays import Codes

# These match a title's words, in lower case with spaces between.
_REMARK = re.compile(r"remarks?|notes?|comments?|description|text|stem")
_TOTAL = re.compile(
    r"(total|sum|overall)\b.*|((raw|final|test|sum|percent|n|number) )?"
    r"(total|score|grade|marks?|points|percent\w*|correct|mean|average)"
)


class Layout(NamedTuple):
    """What a kind of table has in its rows and columns.

    Attributes:
        titles: The usual titles of the column that names the rows, with spaces between them.
        entry: A cell's meaning: 1, 0 or UNGRADED.
        expected: The columns' names, where they are known beforehand.
        may_be_empty: Whether a row without entries says something, if it has a name.
        has_totals: Whether a row or a column may be known for a total by its label.
        as_is: Whether to take totals and remarks for data, like any other row or column.
    """

    row: str
    column: str
    titles: str
    entry: Callable[[str], int]
    expected: Collection[str] = ()
    may_be_empty: bool = False
    has_totals: bool = False
    as_is: bool = False

    def is_header(self, cells: Sequence[str]) -> bool:
        filled = list(filter(None, cells))
        if self.expected:
            return 2 * len(set(filled).intersection(self.expected)) > len(self.expected)
        titled = len(filled) > 1 and header.has(filled[:1], self.titles)
        return titled and SEPARATORS.keys().isdisjoint(filled[0])


class Grid(NamedTuple):
    """`rows` is None where no column names them. Left out are `empty` rows and `aside` columns."""

    rows: list[str] | None
    columns: list[str]
    entries: Codes
    lines: list[int]
    aside: list[str]
    empty: int = 0


def read_grid(table: Table, layout: Layout) -> Grid:
    named_at, titled = _row_names_column(table, layout)
    if (first := table.peek()) is None:
        raise InputError(f"{table.source}: there is no row below the header")
    places = [at for at, title in enumerate(table.header) if title and at != named_at]
    aside = {
        at: table.header[at] for at in places if _is_aside(table.header[at], first, at, layout)
    }
    places = [at for at in places if at not in aside]
    with at_line(table, table.header_line):
        columns = _checked([values.name(table.header[at]) for at in places], table, layout)
    unnamed = [at for at, title in enumerate(table.header) if not title and at > (named_at or 0)]
    names, lines, parts = list[str](), list[int](), []
    for batch in table.batches:
        lines += batch.lines.tolist()
        if len(lines) * len(table.header) > MAX_CELLS:
            raise error_at(table.source, lines[-1], f"a table may have at most {MAX_CELLS:,} cells")
        for at in unnamed:
            for line in compress(batch.lines, map(str.strip, batch.column(at))):
                cause = f"column {at + 1} has an entry but no title; name its {layout.column}"
                raise error_at(table.source, line, cause)
        if named_at is not None:
            names += parsed(table, batch, named_at, partial(_row_name, table, layout))
        entry = cache(layout.entry)
        parts.append(np.array([parsed(table, batch, at, entry) for at in places], np.int8).T)
    grid = Grid(None, columns, np.concatenate(parts), lines, list(aside.values()))
    if named_at is None:
        return grid
    if not titled and table.header[0] and len(names) > 2 and all(map(_is_entry, names)):
        entries = np.column_stack([list(map(layout.entry, names)), grid.entries])
        return grid._replace(columns=[table.header[0], *columns], entries=entries)
    kept = (grid.entries != UNGRADED).any(axis=1)
    if layout.may_be_empty:
        kept |= [any(map(str.isalnum, name)) for name in names]
    kept |= not kept.any()  # The caller can say best what is wrong with a table of nothing.
    names, lines = list(compress(names, kept)), list(compress(lines, kept))
    _check_names(table, names, lines, layout.row)
    return Grid(names, columns, grid.entries[kept], lines, grid.aside, len(kept) - len(names))


def numbered(kind: str, count: int) -> list[str]:
    return [f"{kind} {number}" for number in range(1, count + 1)]


def _is_entry(cell: str) -> bool:
    word = cell.strip().lower()
    return values.outcome_word(word) is not None or values.number(word) in (-1, 0, 1)


def _is_aside(title: str, first: Batch, at: int, layout: Layout) -> bool:
    """Whether the title says remarks or totals, and no item or KC is just called so."""
    is_total = layout.has_totals and _TOTAL.fullmatch(header.words(title))
    says_so = is_total or _REMARK.fullmatch(header.key(title))
    if layout.as_is or title in layout.expected or not says_so:
        return False
    entries = [_is_entry(cell) for cell in first.column(at) if cell.strip()]
    holds_entries = all(entries) if is_total else 2 * sum(entries) > len(entries)
    return bool(layout.expected) or not holds_entries


def _row_name(table: Table, layout: Layout, cell: str) -> str:
    name = table.text(cell)
    if layout.has_totals and not layout.as_is and values.TOTAL.fullmatch(name):
        raise InputError(f"{values.IS_TOTAL}, or pass --as-is if it is a {layout.row}")
    return values.name(name)


def _row_names_column(table: Table, layout: Layout) -> tuple[int | None, bool]:
    """Its position, if it may have one, and whether its title shows it."""
    if not table.header_line:
        return None, True
    others = [at for at, name in enumerate(table.header) if name not in layout.expected]
    if named := set(header.titled(table.header, layout.titles)).intersection(others):
        return min(named), True
    if 0 in others:
        return 0, bool(layout.expected)
    return next((at for at in others if table.header[at]), None), True


def _checked(names: list[str], table: Table, layout: Layout) -> list[str]:
    shape = f"a row for each {layout.row}, its name first, and a column for each {layout.column}"
    if not names:
        raise InputError(f"the header names no {layout.column}; give {shape}")
    if set(names) <= {"0", "1"} and not header.has(table.header, layout.titles):
        raise InputError(f"this looks like a row of entries; add a header, and give {shape}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"several columns are named {listed(repeated)}; rename all but one")
    strays = {
        "here": [name for name in names if name not in layout.expected],
        "in the Q-matrix": sorted(set(layout.expected).difference(names)),
    }
    if layout.expected and any(strays.values()):
        found = "; ".join(f"only {where}: {listed(some)}" for where, some in strays.items() if some)
        raise InputError(
            f"the items do not match ({found}). The responses need a column, and the Q-matrix a "
            "row, for each item, spelt alike; leave out any other column with --ignore COLUMN"
        )
    return names


def _check_names(table: Table, names: list[str], lines: list[int], kind: str) -> None:
    first: dict[str, int] = {}
    for name, line in zip(names, lines, strict=True):
        if not name:
            raise error_at(table.source, line, f"the row names no {kind}; fill it in, or remove it")
        if first.setdefault(name, line) != line:
            cause = f"{kind} {shown(name)} is on line {first[name]} too; give each one row"
            raise error_at(table.source, line, cause)
