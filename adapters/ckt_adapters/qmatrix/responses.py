"""Tables of responses: a row for each student, and a column for each item."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ckt_adapters.qmatrix.grid import Layout, numbered, read_grid
from ckt_adapters.qmatrix.quizzes import quiz_of
from ckt_adapters.readers import ReadOptions, header, outcomes, values
from ckt_adapters.readers.formats import SYNONYMS
from ckt_adapters.readers.tables import Table, open_table
from ckt_adapters.readers.tables.table import composed
from ckt_engine.errors import InputError, listed
from ckt_engine.log.log import tally
from ckt_engine.log.rows import UNGRADED, WRONG
from ckt_engine.mapping import Responses

_STUDENT_TITLES = " ".join([*SYNONYMS["student"], "examinee examinee_id respondent person id name"])


def read_responses(source: Any, *, items: Collection[str] = (), **options: Any) -> Responses:
    """A table with a row for each student and a column for each item. An empty cell is missing.

    Args:
        source: A path (`-` is standard input), an open text file, a frame or an Arrow table.
        items: The items to expect. Any other column, but for totals and remarks, is then an error.
            Their order matters only where they, or the columns, have no names.
        options: Of those of `ReadOptions`, `pass_mark`, `right`, `wrong`, `ignore`, `as_is` and
            `encoding` apply.
    """
    return response_table(source, items, ReadOptions(**options))[0]


def response_table(
    source: Any, items: Collection[str], options: ReadOptions
) -> tuple[Responses, str]:
    """The responses, and a line on how they were read."""
    blanks: set[float | None] = set()

    def entry(cell: str) -> int:
        if (outcome := outcomes.right_or_wrong(cell, options)) == UNGRADED:
            blanks.add(values.number(cell))
        return outcome

    items = [item for item in composed(items) if item not in options.ignore]
    by_position = bool(items) and items == numbered("item", len(items))
    layout = Layout("student", "item", _STUDENT_TITLES, entry, frozenset(items))
    layout = layout._replace(has_totals=True, as_is=options.as_is)

    def is_header(cells: Sequence[str]) -> float:
        untitled = layout._replace(expected=()) if by_position else layout
        return untitled.is_header(cells) or quiz_of(cells) is not None

    with open_table(source, encoding=options.encoding, is_header=is_header) as whole:
        header.check_ignored(whole.source, whole.header, options.ignore)
        table = header.without(whole, options.ignore)
        if quiz := quiz_of(table.header):
            if (options.pass_mark or 0) > 1:
                raise InputError(
                    f"{table.source}: in {quiz.format}, --pass-mark is a share of each question's "
                    "maximum; give one from 0 to 1"
                )
            table = quiz.table(table, layout.expected)
        if not table.header_line:
            width, by_position = len(table.header), bool(items)
            table.header = _matched(table, width, items or numbered("item", width))
        elif by_position := by_position and set(items).isdisjoint(table.header):
            layout = layout._replace(expected=())
        grid = read_grid(table, layout)
    if (grid.entries == UNGRADED).all():
        raise InputError(f"{table.source}: every answer is missing; write 1 for right, 0 for wrong")
    if outcomes.NO_RESPONSE in blanks and WRONG not in grid.entries and not options.wrong:
        raise InputError(f"{table.source}: {outcomes.not_a_score(outcomes.NO_RESPONSE, [])}")
    columns = _matched(table, len(grid.columns), items) if by_position else grid.columns
    students = grid.rows or [f"line {line}" for line in grid.lines]
    skipped = tally(Counter(quiz.skipped if quiz else ()) + Counter({"no answers": grid.empty}))
    aside = [*grid.aside, *options.ignore]
    return (
        Responses(students, columns, np.where(grid.entries < 0, np.nan, grid.entries)),
        f"Read as {quiz.format if quiz else 'a table of responses'}: items matched by "
        f"{'position' if by_position else 'name'}; "
        + (f"left out {listed(aside, 40)}; " if aside else "")
        + f"skipped {skipped or 'nothing'}.",
    )


def _matched(table: Table, columns: int, items: list[str]) -> list[str]:
    if columns != len(items):
        raise InputError(
            f"{table.source}: there are {columns:,} columns of answers, and the Q-matrix has "
            f"{len(items):,} items; without names, they are matched by position"
        )
    return items
