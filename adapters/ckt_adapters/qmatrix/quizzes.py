"""Quiz exports from Moodle and Canvas, as plain tables of responses."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import attrs

from ckt_adapters.readers import header, times, values
from ckt_adapters.readers.tables import Table, at_line
from ckt_engine.errors import InputError, shown
from ckt_engine.mapping import MAX_CELLS

_MOODLE_QUESTION = re.compile(r"([^\W\d]{1,3}\.?\s?\d+)\s?/\s?(\d+(?:[.,]\d+)?)")
_CANVAS_QUESTION = re.compile(r"(\d+):\s(.*)", re.DOTALL)
_IDS = "id", "username", "email_address email", "id_number", "sis_id"
_NAMES = "name surname last_name first_name"
_NOT_GRADED = re.compile(r"-|not yet graded|requires grading", re.IGNORECASE)
_UNFINISHED = re.compile(r"never submitted|abandoned", re.IGNORECASE)
_AVERAGE = re.compile(r"(overall|group)\saverage", re.IGNORECASE)


class Question(NamedTuple):
    """The column of a question's marks, their maximum, and what a Q-matrix might call it."""

    at: int
    maximum: float
    names: Sequence[str]


@attrs.frozen
class Quiz:
    """A quiz export's questions. `skipped` is complete once its table has been read."""

    format: str
    questions: Sequence[Question]
    skipped: Counter[str] = attrs.Factory(Counter)

    def table(self, export: Table, items: Collection[str]) -> Table:
        """Each student's first attempt, with each mark as a share of its question's maximum."""
        titles = [next((n for n in q.names if n in items), q.names[0]) for q in self.questions]
        table = Table.of_rows(export.source, ["student", *titles], self._rows(export))
        return attrs.evolve(table, layout=export.layout)

    def _rows(self, export: Table) -> Iterator[tuple[int, list[str]]]:
        marks = {question.at for question in self.questions}
        titles = enumerate(export.header)
        about = [
            at for at, title in titles if at not in marks and not _CANVAS_QUESTION.match(title)
        ]

        def columns(group: str) -> list[int]:
            return [at for at in header.titled(export.header, group) if at in about]

        rows = []
        for line, cells in export.rows():
            # In any language, the row of averages has a label and a grade, but no state or times.
            filled = list(filter(None, (cells[at] for at in about)))
            if any(map(_AVERAGE.fullmatch, filled)) or len(filled) <= 2 < len(about) - 2:
                self.skipped["average"] += 1
            else:
                rows.append((line, cells))
            if len(rows) * len(cells) > MAX_CELLS:
                raise InputError(f"{export.source}: a table may have at most {MAX_CELLS:,} cells")
        ids = [at for group in _IDS for at in columns(group)]
        ids += [at for at in about if rows and "@" in rows[0][1][at]]
        ids = [at for at in ids if all(cells[at] for _, cells in rows)][:1]
        for at in columns("started started_on") if ids else ():
            rows = _by_date(rows, at)
        for at in columns("attempt"):
            rows.sort(key=lambda row: values.attempt_if_any(row[1][at]))
        # An attempt that was never handed in gives way to one that was.
        unfinished = {line for line, cells in rows if all(cells[at] in ("", "-") for at in marks)}
        unfinished |= {line for line, cells in rows if any(map(_UNFINISHED.fullmatch, cells))}
        seen = set()
        for line, cells in sorted(rows, key=lambda row: row[0] in unfinished):
            student = " ".join(cells[at] for at in ids or columns(_NAMES) or about[:2]).strip()
            if ids and student in seen:  # Without an id, this could as well be a namesake.
                self.skipped["unfinished attempt" if line in unfinished else "later attempt"] += 1
                continue
            seen.add(student)
            with at_line(export, line):
                shares = [_share(cells[question.at], question) for question in self.questions]
            yield line, [student or f"line {line}", *shares]


def quiz_of(titles: Sequence[str]) -> Quiz | None:
    """Questions that carry no marks are left out."""
    moodle = [
        Question(at, values.number(found[2]) or 0, [title, found[1]])
        for at, title in enumerate(titles)
        if (found := _MOODLE_QUESTION.fullmatch(title))
    ]
    # Canvas has a column of responses, and then one of marks under the question's maximum.
    canvas = [
        Question(at + 1, values.number(marks) or 0, [title, *found.groups()])
        for at, (title, marks) in enumerate(pairwise(_as_exported(titles)))
        if (found := _CANVAS_QUESTION.fullmatch(title))
    ]
    for name, questions in (
        ("Moodle's quiz grades", moodle),
        ("Canvas's student analysis", canvas),
    ):
        if marked := [question for question in questions if question.maximum > 0]:
            return Quiz(name, marked)
    return None


def _as_exported(titles: Sequence[str]) -> Iterator[str]:
    """A frame tells repeated titles apart: pandas as 1, 1.1 and 1.2, Polars as 1_duplicated_0."""
    seen = Counter[str]()
    for title in titles:
        stem, _, number = title.rpartition(".")
        original = stem if number == str(seen[stem]) != "0" else title.partition("_duplicated_")[0]
        seen[original] += 1
        yield original


def _by_date(rows: list[tuple[int, list[str]]], at: int) -> list[tuple[int, list[str]]]:
    """A report can be sorted by any column. This undoes that, if its dates have one reading."""
    with suppress(InputError):
        moments = {line: times.seconds(cells[at]) for line, cells in rows}
        if all(month_first == day_first for month_first, day_first, _ in moments.values()):
            return sorted(rows, key=lambda row: moments[row[0]])
    return rows


def _share(cell: str, question: Question) -> str:
    mark = values.number("" if _NOT_GRADED.fullmatch(cell) else values.readable(cell))
    if mark is None:
        raise InputError(f"item {shown(question.names[0])}: the mark {shown(cell)} is no number")
    return "" if mark != mark else f"{min(max(mark / question.maximum, 0), 1):.9g}"
