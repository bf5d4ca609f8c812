"""Columns that have no role by name, yet look like a time, an order, an attempt or a scaffold.

One that is plainly the time of the answer, or that counts attempts, is used. Any other that would
change the result stops the read.
"""

import re
import shlex
from collections.abc import Collection
from contextlib import suppress

import attrs
import numpy as np

from ckt_adapters.readers import values
from ckt_adapters.readers.columns import Numbers, Times
from ckt_adapters.readers.finding_times import settle_time
from ckt_adapters.readers.options import ReadOptions
from ckt_adapters.tables.table import Batch, Table
from ckt_adapters.writers import META
from ckt_engine.errors import InputError, LogError, shown
from ckt_engine.log import Rows
from ckt_engine.log.order import ordering
from ckt_engine.log.rows import FIRST, LATER, UNSTATED, WRONG
from ckt_engine.numeric.arrays import Codes, Floats, first_alike, run_starts

_MOST_COLUMNS = 200

# These match a title's words, in lower case with spaces between.
_ORDER = re.compile(
    r"\b(order|seq|sequence|position|index|idx|trial|turn|row|timestamp)\b( id| no| num\w*)?$"
    r"|^(\w+ )?(log|answer|response|attempt|submission|interaction|action|transaction|record|event)"
    r" ?(id|no|nr|num\w*)$|^id$"
)
_NO_ORDER = re.compile(r"(question|problem|item|skill|kc|user|student|attempt) (index|idx|n)")
_ATTEMPT = re.compile(r"attempt|\b(re)?tr(y|ies)\b|submission")
_SCAFFOLD = re.compile(r"scaffold(ing|ed)?( flag| question)?$")
_ORIGINAL = re.compile(r"^(is )?(original|main)( problem| question)?$")


@attrs.define
class Suspect:
    """An unused column that may have the role. It is let go once a cell shows otherwise."""

    role: str
    at: int
    column: Numbers | Times | None

    def add(self, batch: Batch) -> None:
        try:
            if self.column is not None:
                self.column.add(batch)
        except LogError:
            self.column = None

    def numbers(self, lines: Codes) -> Floats | None:
        with suppress(LogError):
            if isinstance(self.column, Times):
                return self.column.readings(lines)[0]
        return self.column.array() if isinstance(self.column, Numbers) else None


def survey(
    table: Table, at: dict[str, int], taken: Collection[int], options: ReadOptions
) -> list[Suspect]:
    """Give `at` a time if some column plainly holds it, and return the other columns to watch."""
    if (batch := table.peek()) is None:
        return []
    free = {
        place: _words(title)
        for place, title in enumerate(table.header[:_MOST_COLUMNS])
        if place not in taken and place not in at.values() and not title.startswith(META)
    }
    dated = [] if "time" in options.columns else settle_time(table, batch, at, free)
    found = [Suspect("time", place, Times(table, place, {}, options)) for place in dated]
    patterns = {"attempt": _ATTEMPT, "order": _ORDER}
    if not options.scaffolding and at.keys().isdisjoint(("scaffold", "original")):
        patterns |= {"scaffold": _SCAFFOLD, "original": _ORIGINAL}
    for role, pattern in patterns.items():
        if role not in at and role not in options.columns:
            found += [
                Suspect(role, place, Numbers(table, place, _number))
                for place, words in free.items()
                if pattern.search(words) and not (role == "order" and _NO_ORDER.search(words))
            ]
    return found


def judged(table: Table, rows: Rows, at: dict[str, int], suspects: list[Suspect]) -> Rows:
    """The rows, with the attempts that a suspect counts. `at` is given that column too."""
    columns = [(suspect, suspect.numbers(rows.line)) for suspect in suspects]
    if all(numbers is None for _, numbers in columns):
        return rows
    ordered = ordering(rows)
    answers = ordered[rows.outcome[ordered] >= WRONG]
    for suspect, numbers in columns:
        role, title = suspect.role, table.header[suspect.at]
        if numbers is None or not len(answers):
            continue
        if role == "attempt":
            attempt = _attempts(rows, answers, numbers)
            if attempt is None and rows.time is None and rows.order is None:
                attempt = _attempts(rows, answers[::-1], numbers)  # The newest may come first.
            if attempt is not None and rows.attempt is None:
                rows, at["attempt"] = attrs.evolve(rows, attempt=attempt), suspect.at
        elif role in ("time", "order"):
            if (row := _out_of_order(rows, answers, numbers, role)) is not None:
                raise LogError(
                    f"{rows.place(row)}: the column {shown(title)} looks like {_A[role]}, and "
                    f"would put this answer earlier; go by it with {_choice(role, title)}, "
                    f"or ignore it with --column {role}="
                )
        elif set(np.unique(numbers[~np.isnan(numbers)])) == {0, 1}:
            raise LogError(
                f"{table.source}: the column {shown(title)} seems to mark scaffolding questions, "
                f"which follow an error; leave them out with {_choice(role, title)}, "
                "or keep them with --scaffolding"
            )
    return rows


_A = {"time": "a time", "order": "an order"}


def _choice(role: str, title: str) -> str:
    return "--column " + shlex.quote(f"{role}={title[:100]}")


def _words(title: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", title[:100])).lower()


def _number(cell: str) -> float:
    number = values.number(cell)
    number = values.flag(cell) if number is None else number
    if number is None:
        raise InputError("not a number")
    return float(number)


def _out_of_order(rows: Rows, answers: Codes, numbers: Floats, role: str) -> int | None:
    """A row that the numbers put before the one above it, where nothing else orders the two."""
    student, key = rows.student.codes[answers], numbers[answers]
    tied = ~run_starts(student)[1:]
    if rows.time is not None:
        tied &= ~(np.diff(rows.time[answers]) > 0)
    earlier = tied & (np.diff(key) < 0)
    if not earlier.any():
        return None
    # An order seldom repeats within a student, as the id of a problem or a class would.
    if role == "order" and (first_alike(student, key) == np.arange(len(key))).mean() < 0.6:
        return None
    return int(answers[earlier.argmax() + 1])


def _attempts(rows: Rows, answers: Codes, numbers: Floats) -> Codes | None:
    """A count of attempts has one value on a step's first row, and others only on later rows.

    A total of attempts, beside the outcome of the first, does not.
    """
    if not any(problem.name for problem in rows.problem.values):
        return None
    answers = answers[~np.isnan(numbers[answers])]
    keys = [rows.student.codes, rows.problem.codes, rows.step.codes]
    keys += [] if rows.view is None else [rows.view]
    opens = first_alike(*(key[answers] for key in keys)) == np.arange(len(answers))
    for base in (0, 1):
        later = numbers[answers] != base
        if later.any() and later[opens].mean() < 0.05 and opens[later].mean() < 0.1:
            stated = np.where(numbers == base, FIRST, LATER)
            return np.where(np.isnan(numbers), UNSTATED, stated).astype(np.int8)
    return None
