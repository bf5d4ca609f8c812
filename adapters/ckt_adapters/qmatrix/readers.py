"""Response tables and Q-matrices, as people have them."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from ckt_adapters.qmatrix.datashop import KCModelExport, is_kc_model_export
from ckt_adapters.qmatrix.grid import REMARKS, Layout, read_grid
from ckt_adapters.qmatrix.sources import NotATableError, any_table, at_line, header_line
from ckt_adapters.readers import ReadOptions, header, values
from ckt_adapters.readers.datashop import datashop_format
from ckt_adapters.readers.plain import SYNONYMS
from ckt_adapters.tables.table import Table, error_at
from ckt_engine.errors import InputError, listed, shown
from ckt_engine.log.rows import RIGHT, UNGRADED, WRONG
from ckt_engine.refinement import QMatrix, Responses, StepMap

STUDENT_TITLES = " ".join([*SYNONYMS["student"], "examinee examinee_id respondent person id name"])
ITEM_TITLES = " ".join([*SYNONYMS["problem"], *SYNONYMS["step"], "items item_name id"])


def read_responses(
    source: Any,
    *,
    items: Collection[str] = (),
    pass_mark: float | None = None,
    encoding: str | None = None,
) -> Responses:
    """A table with a row for each student and a column for each item. An empty cell is missing.

    Args:
        source: A path (`-` is standard input), an open text file, a frame or an Arrow table.
        items: The items to expect, in any order. Any other column is then an error.
        pass_mark: The lowest score that counts as right, if there are partial scores.
    """
    ReadOptions(pass_mark=pass_mark)
    entry = partial(values.outcome, pass_mark=pass_mark)
    layout = Layout("student", "item", STUDENT_TITLES, entry, frozenset(items))
    with any_table(source, encoding, layout.is_header) as table:
        if items:
            _check_items(table, layout.expected)
        grid = read_grid(table, layout)
    if (grid.entries == UNGRADED).all():
        raise InputError(f"{table.source}: every answer is missing; write 1 for right, 0 for wrong")
    students = grid.rows or [f"line {line}" for line in grid.lines]
    return Responses(students, grid.columns, np.where(grid.entries < 0, np.nan, grid.entries))


def read_q(source: Any, *, kc_model: str | None = None, encoding: str | None = None) -> StepMap:
    """A table with a row for each item and a column for each KC, or a DataShop KC-model export."""
    found = read_q_or_export(source, encoding)
    return found if isinstance(found, QMatrix) else found.mapping(kc_model)


def read_q_or_export(source: Any, encoding: str | None) -> QMatrix | KCModelExport:
    layout = Layout("item", "KC", ITEM_TITLES, _needed)
    with any_table(source, encoding, layout.is_header) as table:
        if is_kc_model_export(table.header):
            return KCModelExport.of(table)
        grid = read_grid(table, layout)
    if grid.rows is None:
        cause = "no column names the items; put their names in the first"
        raise error_at(table.source, header_line(table), cause)
    # People who mark what is needed and leave the rest empty write no zeros at all.
    if (grid.entries == WRONG).any() and (grid.entries == UNGRADED).any():
        row, column = np.argwhere(grid.entries == UNGRADED)[0]
        cause = f"KC {shown(grid.columns[column])}: the entry is missing, but must be 0 or 1"
        raise error_at(table.source, grid.lines[row], cause)
    return QMatrix(grid.rows, grid.columns, grid.entries == RIGHT)


def is_log(path: str, items: Collection[str], options: ReadOptions) -> bool | None:
    """Whether a file has a row for each answer, or columns for these items. None if neither."""

    def of_log(cells: Sequence[str]) -> bool:
        roles = (" ".join(SYNONYMS[role]) for role in ("student", "correct"))
        # The log reader can say best why an export of KC models is no log.
        from_datashop = datashop_format(cells) is not None or is_kc_model_export(cells)
        return from_datashop or header.has(cells, *roles)

    def of_responses(cells: Sequence[str]) -> bool:
        return sum(cell in items for cell in cells) > 1

    try:
        with any_table(path, options.encoding, lambda c: of_log(c) or of_responses(c)) as table:
            return False if of_responses(table.header) else of_log(table.header) or None
    except NotATableError:
        return True


def _check_items(table: Table, items: Collection[str]) -> None:
    """Before the rows are read, since a stray column's entries would get a less helpful message."""
    titles = set(table.header)
    with at_line(table, header_line(table)):
        extra = [values.readable(name) for name in table.header if name and name not in items]
        student = next((name for name in extra if header.has([name], STUDENT_TITLES)), None)
        extra = [name for name in extra if name != (student or table.header[0])]
        extra = [name for name in extra if not header.has([name], REMARKS)]
        strays = {"here": extra, "in the Q-matrix": sorted(set(items) - titles)}
        if found := [f"only {where}: {listed(names)}" for where, names in strays.items() if names]:
            raise InputError(
                f"the items do not match ({'; '.join(found)}). The responses need a column, and "
                "the Q-matrix a row, for each item, spelt alike; their order is free"
            )


def _needed(cell: str) -> int:
    if values.readable(cell).strip().lower() == "x":
        return RIGHT
    try:
        return values.outcome(cell, None)
    except InputError:
        raise InputError(f"the entry is {shown(cell)}, but must be 0 or 1") from None
