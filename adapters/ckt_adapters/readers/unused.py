"""Columns that have no role by name, yet look like a time, an order, an attempt or the like.

One that is plainly the time of the answer, counts attempts or joins the rows of an answer is used.
Any other that would change the result stops the read.
"""

import re
import shlex
from collections.abc import Collection
from contextlib import suppress

import attrs
import numpy as np

from ckt_adapters.readers import attempts, habits, values
from ckt_adapters.readers.columns import Ids, Numbers, Times
from ckt_adapters.readers.finding_times import cells_of, settle_time
from ckt_adapters.readers.options import ReadOptions
from ckt_adapters.readers.tables.table import Batch, Table, integers
from ckt_adapters.writers import META
from ckt_engine.errors import InputError, LogError, shown
from ckt_engine.log import Rows
from ckt_engine.log.order import ordering
from ckt_engine.log.rows import FIRST, UNSTATED, WRONG
from ckt_engine.numeric.arrays import Codes, Floats, Texts, first_alike, run_starts

_MOST_COLUMNS = 200

# These match a title's words, in lower case with spaces between.
_ORDER = re.compile(
    r"\b(order|seq|sequence|position|index|idx|trial|turn|row|time ?(stamp|step))"
    r"( id| no| num\w*)?$"
    r"|^(\w+ )?(log|answer|response|attempt|submission|interaction|action|transaction|record|event)"
    r" ?(id|no|nr|num\w*)$|^id$"
)
_ID = re.compile(
    r"(^|answer|response|attempt|submission|interaction|action|record|event|\blog|\btx) ?"
    r"(id|[ug]uid|key)$|^(answer|response) (no|nr|num\w*)$"
)
_NO_ORDER = re.compile(r"(question|problem|item|skill|kc|user|student|attempt) (index|idx|n)")
_PLACE = re.compile(r"(question|problem|item) (index|idx|no|num\w*)$")
_ATTEMPT = re.compile(r"attempt|\b(re)?tr(y|ies)\b|submission")
_SCAFFOLD = re.compile(r"scaffold(ing|ed)?( flag| question)?$")
_KIND = re.compile(r"\b(type|kind)$")
_ORIGINAL = re.compile(r"^(is )?(original|main)( problem| question)?$")


@attrs.define
class Suspect:
    """An unused column that may have the role. It is let go once a cell shows otherwise.

    Attributes:
        role: One of a log's, or "place" for a question's number, which may be its turn or its name.
        named: Whether it has the role for certain, and only its numbering is in doubt.
    """

    role: str
    at: int
    column: Ids | Numbers | Times | None
    named: bool = False

    def add(self, batch: Batch) -> None:
        try:
            if self.column is not None:
                self.column.add(batch)
        except LogError:
            if self.named:
                raise
            self.column = None

    def numbers(self, lines: Codes) -> Floats | None:
        with suppress(LogError):
            if isinstance(self.column, Times):
                return self.column.readings(lines)[0]
        return self.column.array() if isinstance(self.column, Numbers) else None

    def ids(self, lines: Codes) -> Texts | Floats | None:
        return self.column.texts() if isinstance(self.column, Ids) else self.numbers(lines)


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
        found += [
            Suspect("scaffold", place, Numbers(table, place, values.is_scaffold))
            for place, words in free.items()
            if _KIND.search(words) and "scaffold" in " ".join(cells_of(batch, place)).lower()
        ]
    if "time" in at and "order" not in at and "order" not in options.columns:
        patterns["place"] = _PLACE
    for role, pattern in patterns.items():
        if role not in at and role not in options.columns:
            found += [
                Suspect(role, place, Numbers(table, place, _number))
                for place, words in free.items()
                if pattern.search(words) and not (role == "order" and _NO_ORDER.search(words))
            ]
    if "event_id" not in at and "event_id" not in options.columns:
        ids = free | ({at["order"]: _words(table.header[at["order"]])} if "order" in at else {})
        found += [
            Suspect("event_id", place, _ids(table, batch, place))
            for place, words in ids.items()
            if _ID.search(words)
        ]
    if "attempt" in at and False in map(values.flag, set(batch.column(at["attempt"]))):
        place = at.pop("attempt")  # It counts from 0, or is a flag.
        found.insert(0, Suspect("attempt", place, Numbers(table, place, _number), named=True))
    return found


def judged(table: Table, rows: Rows, at: dict[str, int], suspects: list[Suspect]) -> Rows:
    """The rows, with the ids and attempts that suspects hold. `at` is given those columns too."""
    counts = rows.outcome >= WRONG
    for suspect in suspects:
        ids = suspect.ids(rows.line) if suspect.role == "event_id" else None
        if ids is not None and len(further := habits.further_rows(rows, ids)):
            rows, at["event_id"] = attrs.evolve(rows, event_id=_texts(ids)), suspect.at
            counts[further] = False
            break
    columns = [(each, each.numbers(rows.line)) for each in suspects if each.role != "event_id"]
    if all(numbers is None for _, numbers in columns):
        return rows
    ordered = ordering(rows)
    answers = ordered[counts[ordered]]
    for suspect, numbers in columns:
        role, title = suspect.role, table.header[suspect.at]
        if numbers is None or not len(answers) or (role == "attempt" and "attempt" in at):
            continue
        if role == "attempt":
            if (attempt := _attempts(rows, answers, numbers, title, suspect.named)) is not None:
                rows, at["attempt"] = attrs.evolve(rows, attempt=attempt), suspect.at
        elif role in ("scaffold", "original"):
            if set(np.unique(numbers[~np.isnan(numbers)])) == {0, 1}:
                raise LogError(
                    f"{table.source}: the column {shown(title)} seems to mark scaffolding "
                    f"questions, which follow an error; leave them out with "
                    f"{_choice(role, title)}, or keep them with --scaffolding"
                )
        elif (row := _out_of_order(rows, answers, numbers, role)) is not None:
            kind, role = ("a time", role) if role == "time" else ("an order", "order")
            clock = at.get("time", at.get("date")) if role == "time" else None
            raise LogError(
                f"{rows.place(row)}: the column {shown(title)} looks like {kind}, and would put "
                f"this answer earlier; go by it with {_choice(role, title)}, or ignore it with "
                + _choice(role, "" if clock is None else table.header[clock])
            )
    return rows


def _choice(role: str, title: str) -> str:
    return "--column " + shlex.quote(f"{role}={title[:100]}")


def _words(title: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", title[:100])).lower()


def _ids(table: Table, batch: Batch, at: int) -> Ids | Numbers:
    """Numbers are far quicker to gather, as long as a float holds them exactly."""
    whole = integers(cells) if (cells := cells_of(batch, at)) else None
    if whole is not None and whole.max() < 1e14:
        return Numbers(table, at, _number)
    return Ids(table, at, table.text)


def _texts(ids: Texts | Floats) -> Texts:
    if ids.dtype.kind == "T":
        return ids
    return np.where(np.isnan(ids), "", np.strings.mod("%.15g", ids)).astype("T")


def _number(cell: str) -> float:
    number = values.number(cell)
    number = values.flag(cell) if number is None else number
    if number is None:
        raise InputError(f"{shown(values.readable(cell))} is not a number")
    return float(number)


def _out_of_order(rows: Rows, answers: Codes, numbers: Floats, role: str) -> int | None:
    """A row that the numbers put before the one above it, where nothing else orders the two."""
    student, key = rows.student.codes[answers], numbers[answers]
    tied = ~run_starts(student)
    if role == "place" and not (tied[1:] & (answers[1:] < answers[:-1])).any():
        return None  # The file is in order of time, so it knows the order of its ties too.
    for clock in (rows.time, rows.tie_break if role == "place" else None):
        if clock is not None:
            tied[1:] &= ~(np.diff(clock[answers]) > 0)
    earlier = tied[1:] & (np.diff(key) < 0)
    if not earlier.any():
        return None
    # An order seldom repeats among the rows that it orders, as the id of a class would.
    if role != "time" and (first_alike(np.cumsum(~tied), key) == np.arange(len(key))).mean() < 0.6:
        return None
    return int(answers[earlier.argmax() + 1])


def _attempts(rows: Rows, answers: Codes, numbers: Floats, title: str, named: bool) -> Codes | None:
    """Each row's attempt, if the numbers count those."""
    if named and not np.nansum(numbers):
        return np.where(np.isnan(numbers), UNSTATED, FIRST).astype(np.int8)
    attempt = attempts.counted(rows, answers, numbers)
    if attempt is None and rows.time is None and rows.order is None:
        answers = answers[::-1]  # The newest may come first.
        attempt = attempts.counted(rows, answers, numbers)
    if named and attempt is None:
        raise LogError(
            f"{rows.source[0]}: the column {shown(title)} does not number each step's attempts "
            "from 0 or from 1; mend it, or ignore it with --column attempt="
        )
    if not named and attempt is not None and attempts.is_drill(rows, answers, attempt):
        raise LogError(
            f"{rows.source[0]}: the column {shown(title)} counts attempts, but many follow a "
            f"success; if those are retries, leave them out with {_choice('attempt', title)}, and "
            "if they are fresh practice, keep them with --column attempt="
        )
    return attempt
