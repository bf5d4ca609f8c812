"""Response tables and Q-matrices, as people have them."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from ckt_adapters.qmatrix.datashop import KCModelExport, is_kc_model_export
from ckt_adapters.qmatrix.grid import REMARKS, Layout, read_grid
from ckt_adapters.qmatrix.pairs import is_pairs, read_pairs
from ckt_adapters.qmatrix.quizzes import quiz_of
from ckt_adapters.readers import ReadOptions, header, outcomes, values
from ckt_adapters.readers.formats import SYNONYMS, likeness
from ckt_adapters.readers.tables import NotATableError, Table, at_line, error_at, open_table
from ckt_engine.errors import InputError, listed, shown
from ckt_engine.log.log import tally
from ckt_engine.log.rows import RIGHT, UNGRADED, WRONG
from ckt_engine.mapping import QMatrix, Responses, StepMap

STUDENT_TITLES = " ".join([*SYNONYMS["student"], "examinee examinee_id respondent person id name"])
ITEM_TITLES = " ".join([*SYNONYMS["problem"], *SYNONYMS["step"], "items item_name id"])


class ResponseTable(NamedTuple):
    """Responses, and a line on how they were read."""

    responses: Responses
    reading: str


def read_responses(source: Any, *, items: Collection[str] = (), **options: Any) -> Responses:
    """A table with a row for each student and a column for each item. An empty cell is missing.

    Args:
        source: A path (`-` is standard input), an open text file, a frame or an Arrow table.
        items: The items to expect. Any other column is then an error. Their order matters only
            where they, or the columns, have no names.
        options: Of those of `ReadOptions`, `pass_mark`, `right`, `wrong` and `encoding` apply.
    """
    return response_table(source, items, ReadOptions(**options)).responses


def response_table(source: Any, items: Collection[str], options: ReadOptions) -> ResponseTable:
    blanks: set[float | None] = set()

    def entry(cell: str) -> int:
        if (outcome := outcomes.right_or_wrong(cell, options)) == UNGRADED:
            blanks.add(values.number(cell))
        return outcome

    by_position = bool(items) and list(items) == _numbered("item", len(items))
    layout = Layout("student", "item", STUDENT_TITLES, entry, frozenset(items))

    def is_header(cells: Sequence[str]) -> float:
        untitled = layout._replace(expected=()) if by_position else layout
        return untitled.is_header(cells) or quiz_of(cells) is not None

    with open_table(source, encoding=options.encoding, is_header=is_header) as table:
        if quiz := quiz_of(table.header):
            if (options.pass_mark or 0) > 1:
                raise InputError(
                    f"{table.source}: in {quiz.format}, --pass-mark is a share of each question's "
                    "maximum; give one from 0 to 1"
                )
            table = quiz.table(table, layout.expected)
        if not table.header_line:
            table, by_position = _with_titles(table, "item", list(items)), bool(items)
        elif by_position := by_position and set(items).isdisjoint(table.header):
            layout = layout._replace(expected=())
        elif items:
            _check_items(table, layout.expected)
        grid = read_grid(table, layout)
    if (grid.entries == UNGRADED).all():
        raise InputError(f"{table.source}: every answer is missing; write 1 for right, 0 for wrong")
    if outcomes.NO_RESPONSE in blanks and WRONG not in grid.entries and not options.wrong:
        raise InputError(f"{table.source}: {outcomes.not_a_score(outcomes.NO_RESPONSE, [])}")
    columns = _matched(table, len(grid.columns), list(items)) if by_position else grid.columns
    students = grid.rows or [f"line {line}" for line in grid.lines]
    skipped = tally(Counter(quiz.skipped if quiz else ()) + Counter({"no answers": grid.empty}))
    return ResponseTable(
        Responses(students, columns, np.where(grid.entries < 0, np.nan, grid.entries)),
        f"Read as {quiz.format if quiz else 'a table of responses'}: items matched by "
        f"{'position' if by_position else 'name'}; skipped {skipped or 'nothing'}.",
    )


def read_q(source: Any, **options: Any) -> StepMap:
    """A matrix of items by KCs, a list of their pairs, or a DataShop KC-model export.

    Of the options of `ReadOptions`, `kc_model`, `kc_separator` and `encoding` apply.
    """
    given = ReadOptions(**options)
    found = read_q_or_export(source, given)
    return found if isinstance(found, QMatrix) else found.mapping(given.kc_model)


def read_q_or_export(source: Any, options: ReadOptions) -> QMatrix | KCModelExport:
    layout = Layout("item", "KC", ITEM_TITLES, _needed, may_be_empty=True)
    with open_table(source, encoding=options.encoding, is_header=layout.is_header) as table:
        if is_kc_model_export(table.header):
            return KCModelExport.of(table)
        if is_pairs(table):
            return read_pairs(table, options.kc_separator)
        if not table.header_line:
            table = _with_titles(table, "KC", [])
        grid = read_grid(table, layout)
    if grid.rows is None and table.header_line:
        cause = "no column names the items; put their names in the first, or remove the header"
        raise error_at(table.source, table.header_line, cause)
    # People who mark what is needed and leave the rest empty write no zeros at all.
    if (grid.entries == WRONG).any() and (grid.entries == UNGRADED).any():
        row, column = np.argwhere(grid.entries == UNGRADED)[0]
        cause = f"KC {shown(grid.columns[column])}: the entry is missing, but must be 0 or 1"
        raise error_at(table.source, grid.lines[row], cause)
    items = grid.rows or _numbered("item", len(grid.lines))
    return QMatrix(items, grid.columns, grid.entries == RIGHT)


def is_log(path: str, items: Collection[str], options: ReadOptions) -> bool | None:
    """Whether a file has a row for each answer, or columns for these items. None if neither."""

    def of_log(cells: Sequence[str]) -> bool:
        # The log reader can say best why an export of KC models is no log.
        return likeness(cells, options) == 1 or is_kc_model_export(cells)

    def of_responses(cells: Sequence[str]) -> bool:
        return sum(cell in items for cell in cells) > 1 or quiz_of(cells) is not None

    def is_header(cells: Sequence[str]) -> bool:
        return of_log(cells) or of_responses(cells)

    try:
        with open_table(path, encoding=options.encoding, is_header=is_header) as table:
            is_bare = not table.header_line
            return False if is_bare or of_responses(table.header) else of_log(table.header) or None
    except NotATableError:
        return True


def _numbered(kind: str, count: int) -> list[str]:
    return [f"{kind} {number}" for number in range(1, count + 1)]


def _with_titles(bare: Table, kind: str, names: list[str]) -> Table:
    width = len(bare.header)
    return attrs.evolve(bare, header=_matched(bare, width, names or _numbered(kind, width)))


def _matched(table: Table, columns: int, items: list[str]) -> list[str]:
    if columns != len(items):
        raise InputError(
            f"{table.source}: there are {columns:,} columns of answers, and the Q-matrix has "
            f"{len(items):,} items; without names, they are matched by position"
        )
    return items


def _check_items(table: Table, items: Collection[str]) -> None:
    """Before the rows are read, since a stray column's entries would get a less helpful message."""
    titles = set(table.header)
    with at_line(table, table.header_line):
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
    word = values.readable(cell).strip().lower()
    if word in values.MISSING:
        return UNGRADED
    if (needed := word == "x" or values.flag(cell)) is None:
        raise InputError(
            f"the entry is {shown(cell)}, but must be 0 or 1; a list of pairs needs the titles "
            "'item' and 'kc'"
        )
    return int(needed)
