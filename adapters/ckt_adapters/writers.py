"""CSV that is safe to open in a spreadsheet, and that our readers read back unchanged."""

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, compress, repeat

from ckt_adapters.files import FilePath, written_whole
from ckt_engine.errors import InputError, shown
from ckt_engine.events import Event
from ckt_engine.log.events import as_served, tags_of

KC_SEPARATOR = "~~"

MAX_FIELD = 2**20
"""Characters in one cell. The longest in real logs, such as a student's essay, are far shorter."""

META = "meta."
"""Begins the title of each column that holds a host's own tag, so that none can have a role."""

LIST_START = r"""(?:[\[{]|c?\()\s*(?:["']|np\.)|[\[{]\s*[\]}0-9]"""

# What a spreadsheet would run, and what a reader would trim or take for a list.
_NEEDS_GUARD = re.compile(rf"'*(?:[-=+@\s]|{LIST_START})")

LOG_COLUMNS = (
    *("student", "unit", "problem", "view", "step"),
    *("kcs", "correct", "order", "time", "event_id", "learn"),
)
_OPTIONAL = ("unit", "time", "event_id", "learn")


def guarded(text: str) -> str:
    """The text, behind an apostrophe if it would not otherwise stay as it is."""
    return f"'{text}" if _NEEDS_GUARD.match(text) or text[-1:].isspace() else text


def unguarded(cell: str) -> str:
    """The text that `guarded` was given, or, for a cell that someone typed, the cell trimmed."""
    if cell.startswith("'") and guarded(cell[1:]) == cell:
        return cell[1:]
    return cell.strip()


def csv_lines(rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """Text is guarded against spreadsheets, and None is empty."""
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(guarded(cell) if isinstance(cell, str) else cell for cell in row)
        yield line.getvalue()


def write_log(answers: Iterable[tuple[str, Event]], path: FilePath) -> None:
    """Write (student, event) pairs, in order of arrival, as a plain log that replays as it ran."""
    allow_long_fields()
    # Which optional columns are needed is known only at the end, so the rows wait on disk.
    with (
        written_whole(path) as file,
        tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as spool,
    ):
        unused = {LOG_COLUMNS.index(name) for name in _OPTIONAL}
        tags: dict[str, None] = {}
        writer = csv.writer(spool)
        for row in _log_rows(answers, tags):
            writer.writerow(row)
            unused = {at for at in unused if not row[at]}
        spool.seek(0)
        header = [*LOG_COLUMNS, *(_name_cell(META + name) for name in tags)]
        used = [at not in unused for at in range(len(header))]
        writer = csv.writer(file)
        writer.writerow(compress(header, used))
        writer.writerows(compress(chain(row, repeat("")), used) for row in csv.reader(spool))


def allow_long_fields() -> None:
    """The csv module has one limit for the whole process. Raise it to ours, and never lower it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))


def _log_rows(answers: Iterable[tuple[str, Event]], tags: dict[str, None]) -> Iterator[list[str]]:
    """Each row ends with the `tags` met so far, which are added as they turn up."""
    name, kcs = lru_cache(2**16)(_name_cell), lru_cache(2**16)(_kcs_cell)
    answered: dict[str, tuple[int, set[str]]] = {}
    for order, (student, event, number, retry) in enumerate(as_served(answers), 1):
        if answered.get(student, (0,))[0] != number:
            answered[student] = number, set()
        # The live path counts a step again once it has forgotten it. So must the replay.
        forgotten = not retry and event.step in answered[student][1]
        view = f"{number}-{order}" if forgotten else str(number)
        answered[student][1].add(event.step)
        tags.update(dict.fromkeys(meta := tags_of(event)))
        yield [
            *(name(student), name(event.unit or ""), name(event.problem), view, name(event.step)),
            *(kcs(tuple(event.kcs)), str(event.score or int(event.correct)), str(order)),
            *(_time_cell(event.time), _name_cell(event.event_id or ""), "" if event.learn else "0"),
            *(name(meta.get(tag, "")) for tag in tags),
        ]


def _name_cell(name: str) -> str:
    return _within_limit(guarded(name))


def _kcs_cell(kcs: tuple[str, ...]) -> str:
    cells = list(map(guarded, kcs))
    joined = KC_SEPARATOR.join(cells)
    if cells and joined.split(KC_SEPARATOR) != cells:
        raise InputError(
            f"the KCs {shown(list(kcs))} cannot be written to a log, which joins them with "
            f"{KC_SEPARATOR!r}: rename the KC that holds it or ends in '~'"
        )
    return _within_limit(joined)


def _within_limit(cell: str) -> str:
    if len(cell) > MAX_FIELD:
        raise InputError(
            f"{shown(cell)} cannot be written to a log: a cell has at most {MAX_FIELD:,} characters"
        )
    return cell


def _time_cell(time: float | None) -> str:
    """ISO 8601, unless only Unix seconds are exact."""
    if time is None:
        return ""
    moment = datetime.fromtimestamp(time, UTC)
    exact = moment.timestamp() == time
    return moment.isoformat() if exact or not 1e5 < time < 1e10 else repr(time)
