"""Q-matrices in files: as a matrix, as a list of items and their KCs, or as DataShop's export."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ckt_adapters.qmatrix.datashop import KCModelExport, is_kc_model_export
from ckt_adapters.qmatrix.grid import Layout, numbered, read_grid
from ckt_adapters.readers import ReadOptions, header, judging, values
from ckt_adapters.readers.formats import SYNONYMS
from ckt_adapters.readers.tables import Table, at_line, error_at, open_table
from ckt_adapters.writers import csv_lines
from ckt_engine.errors import InputError, shown
from ckt_engine.log.assemble import ONLY_STEP
from ckt_engine.log.rows import RIGHT, UNGRADED, WRONG
from ckt_engine.mapping import MAX_CELLS, QMatrix, Step, StepMap

_ITEM_TITLES = " ".join([*SYNONYMS["problem"], *SYNONYMS["step"], "items item_name id"])
_ROLES = {
    "problem": [*SYNONYMS["problem"], "items item_name id"],
    "step": SYNONYMS["step"],
    "kcs": [*SYNONYMS["kcs"], "tags tag attribute subject_id"],
    "needed": ["needed required value weight q"],
}


def read_q(source: Any, **options: Any) -> StepMap:
    """A matrix of items by KCs, a list of their pairs, or a DataShop KC-model export.

    Of the options of `ReadOptions`, `kc_model`, `kc_separator`, `ignore`, `as_is` and
    `encoding` apply.
    """
    given = ReadOptions(**options)
    found = read_q_or_export(source, given)
    return found if isinstance(found, QMatrix) else found.mapping(given.kc_model)


def read_q_or_export(source: Any, options: ReadOptions) -> QMatrix | KCModelExport:
    layout = Layout("item", "KC", _ITEM_TITLES, _needed, may_be_empty=True, as_is=options.as_is)
    with open_table(source, encoding=options.encoding, is_header=layout.is_header) as whole:
        table = header.without(whole, options.ignore)
        if is_kc_model_export(table.header):
            return KCModelExport.of(table)
        if _is_pairs(table):
            return _read_pairs(table, options)
        if not table.header_line:
            table.header = numbered("KC", len(table.header))
        grid = read_grid(table, layout)
    if grid.rows is None and table.header_line:
        cause = "no column names the items; put their names in the first, or remove the header"
        raise error_at(table.source, table.header_line, cause)
    # People who mark what is needed and leave the rest empty write no zeros at all.
    if (grid.entries == WRONG).any() and (grid.entries == UNGRADED).any():
        row, column = np.argwhere(grid.entries == UNGRADED)[0]
        cause = f"KC {shown(grid.columns[column])}: the entry is missing, but must be 0 or 1"
        raise error_at(table.source, grid.lines[row], cause)
    items = grid.rows or numbered("item", len(grid.lines))
    return QMatrix(items, grid.columns, grid.entries == RIGHT)


def q_csv(mapping: StepMap) -> Iterator[str]:
    """The lines of a Q-matrix that `read_q` reads back. A size that it would refuse is refused."""
    if len(mapping.needs) * (len(mapping.kcs) + 1) > MAX_CELLS:
        raise InputError(
            f"a Q-matrix of {len(mapping.needs):,} items and {len(mapping.kcs):,} KCs would have "
            f"over {MAX_CELLS:,} cells: write a model file, which lists only what each step needs"
        )
    needs = ((item, set(mapping.needs[step])) for item, step in mapping.steps.items())
    rows = ([item, *(int(kc in kcs) for kc in mapping.kcs)] for item, kcs in needs)
    return csv_lines(chain([["item", *mapping.kcs]], rows))


def _needed(cell: str) -> int:
    word = values.readable(cell).strip().lower()
    if word in values.MISSING:
        return UNGRADED
    if (needed := word == "x" or values.flag(cell)) is None:
        raise InputError(
            f"the entry is {shown(cell)}, but must be 0 or 1; remove a row of totals, leave a "
            "column out with --ignore COLUMN, or title a list of pairs 'item' and 'kc'"
        )
    return int(needed)


def _is_pairs(table: Table) -> bool:
    """Whether a column is titled as the KCs, and is not just one KC's column of a matrix."""
    at, batch = _columns(table.header), table.peek()
    if batch is None or "kcs" not in at or at.keys().isdisjoint(("problem", "step")):
        return False
    only_entries = set(map(str.strip, batch.column(at["kcs"]))) <= {"", "0", "1", "x", "X"}
    return not only_entries or len(at) == len(list(filter(None, table.header)))


def _read_pairs(table: Table, options: ReadOptions) -> QMatrix:
    at, separator = _columns(table.header), options.kc_separator
    pairs: list[tuple[str, tuple[str, ...]]] = []
    for line, cells in table.rows():
        with at_line(table, line):
            row = {role: values.name(cells[place]) for role, place in at.items()}
            names = [row[role] for role in ("problem", "step") if row.get(role)]
            if not names:
                raise InputError("the row names no item; fill it in, or remove the row")
            item = Step(names[0], names[1] if len(names) > 1 else ONLY_STEP).item
            needed = values.unless_false(row.get("needed", ""))
            pairs.append((item, values.kcs([row["kcs"]], separator, str.strip) if needed else ()))
            if len(pairs) * len(cells) > MAX_CELLS:
                raise InputError(f"a table may have at most {MAX_CELLS:,} cells")
    in_doubt = () if separator or options.as_is else {kcs for _, kcs in pairs}
    mark, _ = judging.kc_separator(table.source, in_doubt)
    needs: dict[str, set[str]] = {}
    for item, kcs in pairs:
        needs.setdefault(item, set()).update(values.split(kcs, mark) if mark else kcs)
    every = sorted(set().union(*needs.values()))
    if not every or len(every) * len(needs) > MAX_CELLS:
        limit = f"a Q-matrix has from 1 to {MAX_CELLS:,} cells"
        raise InputError(f"{table.source}: {len(needs):,} items have {len(every):,} KCs; {limit}")
    return QMatrix(list(needs), every, [[kc in kcs for kc in every] for kcs in needs.values()])


def _columns(titles: Sequence[str]) -> dict[str, int]:
    """The first column that has a name from each role's earliest group."""
    found = {role: header.titled(titles, *groups) for role, groups in _ROLES.items()}
    return {role: places[0] for role, places in found.items() if places}
