"""xAPI statements, as a log's rows. The model gives the activities their KCs."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from ckt_adapters.readers import times, values
from ckt_adapters.readers.formats import Format
from ckt_adapters.readers.reading import Part, Reading, ReadOptions, Request
from ckt_adapters.readers.tables import error_at
from ckt_adapters.readers.tables.records import Records, record_tables
from ckt_adapters.readers.tabular import read_table
from ckt_engine import Model, validation
from ckt_engine.errors import InputError
from ckt_engine.log import Rows
from ckt_engine.log.assemble import ONLY_STEP
from ckt_engine.log.order import ordering
from ckt_engine.log.rows import FIRST, NOT_ANSWERS, SITTING_VIEWS, UNGRADED, WRONG

NOT_AN_ANSWER, PARENT, HINT = "not an answer", "parent of questions", "hint"
ANONYMOUS, REGISTERED = "anonymous group", "registered"

_ANSWER_VERBS = ("answered", "evaluated")
_FIELDS = {
    "student": ["actor"],
    "problem": ["object.id"],
    "step": ["object.id"],
    "view": ["context"],
    "correct": ["result.success", "result.score"],
    "time": ["timestamp", "stored"],
    "event_id": ["id"],
}
_ANSWERS = Format(
    name="xAPI", synonyms={role: [role] for role in (*_FIELDS, "attempt")}, exact=True, typed=False
)
_TAGS = "activity", "topic", "kind"
_ATTEMPT = "http://id.tincanapi.com/extension/attempt-id"
_HELP = re.compile(r"(.+)/(hint/\d+|answer)")


def is_xapi(record: object) -> bool:
    verb = _at(_at(record, "statement") or record, "verb")
    return isinstance(verb, Mapping) or isinstance(_at(record, "statements"), list)


def read_xapi(records: Records, request: Request) -> Part:
    found, given = _Statements(request.model), request.options
    options = ReadOptions(
        pass_mark=given.pass_mark, dates=given.dates, as_is=given.as_is, keep=_TAGS
    )
    tables = record_tables(records._replace(numbered=found.answers(records)))
    plain = Request(options, progress=request.progress, survey=True)
    rows = Rows.concatenate([read_table(table, _ANSWERS, plain)[0] for table in tables])
    rows = attrs.evolve(rows, skipped=dict(found.skipped), voided=frozenset(found.voided))
    reading = Reading(
        source=records.source,
        format=_ANSWERS.name,
        rows=len(rows) + found.skipped.total(),
        columns=_FIELDS | ({"attempt": ["attempt-id"]} if found.numbered else {}),
        exact=True,
        last_page=found.last_page,
    )
    if len(rows):
        # A registration can span a whole course, so it is a view only for one sitting.
        view = np.asarray(rows.view, np.int64)
        view = np.where(rows.tags["kind"].where(REGISTERED.__eq__), SITTING_VIEWS - view, view)
        rows = _after_hints(_oldest_first(attrs.evolve(rows, view=view), found.stored, given))
        rows = rows.without(rows.tags["activity"].where(found.parents.__contains__), PARENT)
        if rows.attempt is not None and FIRST not in rows.attempt and not given.as_is:
            rows = attrs.evolve(rows, attempt=None)  # The earliest that we have must stand in.
    return attrs.evolve(rows, tags={}), reading


class _Statements:
    """Turns statements into a plain log's records, and keeps count of the others."""

    def __init__(self, model: Model | None) -> None:
        self._steps = _steps_by_activity(model)
        self.skipped: Counter[str] = Counter()
        self.voided: set[str] = set()
        self.parents: set[str] = set()
        self.stored: list[float] = []
        self.numbered = False
        self.last_page: bool | None = None

    def answers(self, records: Records) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, record in records.numbered:
            page = _at(record, "statements")
            if isinstance(page, list):
                self.last_page = not _at(record, "more")
            else:  # Learning Locker wraps each statement in a record of its own.
                page, record = None, _at(record, "statement") or record
            for number, statement in enumerate([record] if page is None else page, 1):
                try:
                    answer = self._answer(statement)
                except InputError as error:
                    where = f"statement {number}: " if page else ""
                    raise error_at(records.source, line, f"{where}{error}") from None
                if isinstance(answer, str):
                    self.skipped[answer] += 1
                else:
                    self.stored.append(_stored(statement))
                    yield line, answer

    def _answer(self, statement: Any) -> dict[str, Any] | str:
        """The record of a graded answer or a hint, or why the statement is neither."""
        verb = _text(statement, "verb", "id").rstrip("/").rpartition("/")[2].lower()
        kind = _at(statement, "object", "objectType")
        if verb == "voided":
            self.voided.add(_text(statement, "object", "id").lower())
        if kind not in (None, "Activity", "GroupActivity"):
            return NOT_AN_ANSWER
        asked = _HELP.fullmatch(_text(statement, "object", "id")) if verb == "asked" else None
        helped = asked and asked[1]  # The activity whose hint or answer was asked for.
        if verb not in _ANSWER_VERBS and not helped:
            return NOT_AN_ANSWER
        if kind == "GroupActivity" and not helped:
            return PARENT
        if (outcome := _outcome(statement)) is None and not helped:
            return NOT_ANSWERS[UNGRADED]
        if (student := _student(statement)) is None:
            return ANONYMOUS
        activity = helped or _text(statement, "object", "id")
        if not helped:
            self._note_parents(statement, activity)
        problem, step = self._steps.get(activity, (activity, ONLY_STEP))
        attempt = _at(statement, "object", "definition", "extensions", _ATTEMPT)  # Open edX's.
        group = _group(statement)
        self.numbered |= attempt is not None
        view = _quiz_attempt(statement) or group or (attempt is not None and problem)
        registration = str(_at(statement, "context", "registration") or "").lower()  # A UUID.
        return {
            "student": student,
            "problem": problem,
            "step": step,
            "view": view or registration,
            "attempt": attempt,
            "correct": outcome,
            "time": _at(statement, "timestamp") or _at(statement, "stored"),
            "event_id": _text(statement, "id").lower() if _at(statement, "id") else "",
            "activity": activity,
            "topic": group or activity,
            "kind": HINT if helped else REGISTERED if registration and not view else "",
        }

    def _note_parents(self, statement: Any, activity: str) -> None:
        """A whole does not count beside its parts, unless the model maps only the whole."""
        for parent in _activities(statement, "parent"):
            name = _text(parent, "id")
            if name != activity and (activity in self._steps or name not in self._steps):
                self.parents.add(name)


def _oldest_first(rows: Rows, stored: list[float], options: ReadOptions) -> Rows:
    """Ties in time go by `stored`. An LRS replies newest first, so further ties are reversed."""
    rows = attrs.evolve(rows, tie_break=np.array(stored))
    clock = rows.time if np.isnan(stored).all() and rows.time is not None else np.array(stored)
    gaps = np.diff(clock)
    if (newest_first := options.newest_first) is None:
        newest_first = not options.as_is and bool((gaps < 0).any() and not (gaps > 0).any())
    return rows.take(np.arange(len(rows))[::-1], rows.skipped) if newest_first else rows


def _after_hints(rows: Rows) -> Rows:
    """The answer that follows a hint is wrong, in each of its questions."""
    is_hint = rows.tags["kind"].where(HINT.__eq__)
    if not is_hint.any():
        return rows
    time = np.arange(len(rows)) if rows.time is None else rows.time
    topics = rows.student.beside(rows.tags["topic"]).codes
    helped = np.zeros(len(rows), bool)
    answered_at: dict[int, float | None] = {}
    for row in ordering(attrs.evolve(rows, day_first_time=None)).tolist():
        if is_hint[row]:
            answered_at[topics[row]] = None
        elif topics[row] in answered_at and answered_at[topics[row]] in (None, time[row]):
            helped[row], answered_at[topics[row]] = True, time[row]
    score = None if rows.score is None else np.where(helped, 0.0, rows.score)
    outcome = np.where(helped, WRONG, rows.outcome)
    return attrs.evolve(rows, outcome=outcome, score=score).without(is_hint, HINT)


def _steps_by_activity(model: Model | None) -> dict[str, tuple[str, str]]:
    """A model may list an activity as a step of some problem, or as a problem with one step."""
    problems = model.problems if model else {}
    as_steps = {step: (name, step) for name, steps in problems.items() for step in steps}
    alone = {name: (name, min(steps)) for name, steps in problems.items() if len(steps) == 1}
    return as_steps | alone


def _at(value: Any, *path: str) -> Any:
    for field in path:
        value = value.get(field) if isinstance(value, dict | Mapping) else None
    return value


def _text(value: Any, *path: str) -> str:
    found = _at(value, *path)
    found = values.readable(found) if isinstance(found, str) else found
    name = str(found) if type(found) is int else found
    return validation.identifier(name, f"the statement's {'.'.join(path)}")


def _student(statement: Any) -> str | None:
    """None for an anonymous group. An account's name is unique only on its own site."""
    if _at(statement, "actor", "account") is not None:
        name = _text(statement, "actor", "account", "name")
        site = _at(statement, "actor", "account", "homePage")
        return f"{name}@{site}" if site else name
    for field in ("mbox", "mbox_sha1sum", "openid"):
        if _at(statement, "actor", field):
            return _text(statement, "actor", field).removeprefix("mailto:")
    if _at(statement, "actor", "objectType") == "Group":
        return None
    raise InputError("the statement's actor has no account, mbox, mbox_sha1sum or openid")


def _outcome(statement: Any) -> bool | str | float | None:
    """Success, else the score from 0 to 1. A raw score means nothing without its maximum."""
    result = _at(statement, "result")
    if (success := _at(result, "success")) is not None:
        return success if isinstance(success, bool) else str(success)
    scaled, raw, low, high = (_at(result, "score", k) for k in ("scaled", "raw", "min", "max"))
    if scaled is None:
        if raw is None or high is None:
            return None
        raw, low, high = (
            validation.number(value, "each part of result.score") for value in (raw, low or 0, high)
        )
        if high <= low:
            return None
        scaled = (raw - low) / (high - low)
    return min(max(validation.number(scaled, "result.score.scaled"), 0.0), 1.0)


def _stored(statement: Any) -> float:
    """When the LRS took it in, or NaN."""
    cell = _at(statement, "stored")
    found = times.iso_seconds([cell]) if isinstance(cell, str) else None
    return math.nan if found is None else float(found[0])


def _activities(statement: Any, *kinds: str) -> Iterator[Any]:
    """The activities of the context. Each kind may be one or a list."""
    for kind in kinds:
        found = _at(statement, "context", "contextActivities", kind)
        activities = found if isinstance(found, list) else [found]
        yield from (each for each in activities if _at(each, "id"))


def _group(statement: Any) -> str | None:
    """Open edX's problem, if this is one of its several questions."""
    for parent in _activities(statement, "parent"):
        if _at(parent, "objectType") == "GroupActivity":
            return _text(parent, "id")
    return None


def _quiz_attempt(statement: Any) -> str | None:
    """The id of the attempt at a Moodle quiz that the statement belongs to."""
    for activity in _activities(statement, "parent", "grouping", "other"):
        if str(_at(activity, "definition", "type")).endswith("/attempt"):
            return _text(activity, "id")
    return None
