"""xAPI statements, as Moodle and Open edX write them. The model gives the activities their KCs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from ckt_adapters.readers import values
from ckt_adapters.readers.reading import Reading, Request
from ckt_adapters.readers.tabular import Format, read_table
from ckt_adapters.tables.records import record_tables
from ckt_adapters.tables.table import error_at
from ckt_engine import Model
from ckt_engine.errors import InputError
from ckt_engine.live import validation
from ckt_engine.log import Rows
from ckt_engine.log.assemble import ONLY_STEP
from ckt_engine.log.rows import NOT_ANSWERS, UNGRADED

NOT_AN_ANSWER, PARENT = "not an answer", "parent of questions"

_ANSWER_VERBS = ("answered", "evaluated")
_FIELDS = {
    "student": ["actor"],
    "problem": ["object.id"],
    "correct": ["result.success", "result.score"],
    "time": ["timestamp"],
    "event_id": ["id"],
}
_ANSWERS = Format(name="xAPI", synonyms={role: [role] for role in (*_FIELDS, "step", "view")})


def is_xapi(record: object) -> bool:
    if not isinstance(record, Mapping):
        return False
    return isinstance(record.get("verb"), Mapping) or isinstance(record.get("statements"), list)


def read_xapi(name: str, records: Iterable[tuple[int, Any]], request: Request) -> Reading:
    statements = _Statements(request)
    unmapped = Request(attrs.evolve(request.options, columns={}, pass_mark=None), survey=True)
    tables = record_tables(name, statements.answers(name, records))
    parts = [read_table(table, _ANSWERS, unmapped).rows for table in tables]
    rows = attrs.evolve(
        Rows.concatenate(parts),
        skipped=dict(statements.skipped),
        voided=frozenset(statements.voided),
    )
    if statements.parents and rows.event_id is not None:
        named = np.fromiter(map(statements.parents.__contains__, rows.event_id.tolist()), bool)
        whole = rows.problem.where(lambda problem: problem.name in statements.parent_activities)
        rows = rows.without(named & whole, PARENT)
    return Reading(source=name, format=_ANSWERS.name, rows=rows, columns=_FIELDS)


class _Statements:
    """Turns statements into a plain log's records, and keeps count of the others."""

    def __init__(self, request: Request) -> None:
        self._pass_mark = request.options.pass_mark
        self._steps = _steps_by_activity(request.model)
        self.skipped: Counter[str] = Counter()
        self.voided: set[str] = set()
        self.parents: set[str] = set()
        self.parent_activities: set[str] = set()

    def answers(
        self, name: str, records: Iterable[tuple[int, Any]]
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, record in records:
            page = _at(record, "statements")
            for number, statement in enumerate(page if isinstance(page, list) else [record], 1):
                try:
                    answer = self._answer(statement)
                except InputError as error:
                    where = f"statement {number}: " if page else ""
                    raise error_at(name, line, f"{where}{error}") from None
                if isinstance(answer, str):
                    self.skipped[answer] += 1
                else:
                    yield line, answer

    def _answer(self, statement: Any) -> dict[str, Any] | str:
        """A graded answer's record, or why the statement is not one."""
        verb = _text(statement, "verb", "id").rstrip("/").rpartition("/")[2].lower()
        if verb == "voided":
            self.voided.add(_text(statement, "object", "id").lower())
        if verb not in _ANSWER_VERBS:
            return NOT_AN_ANSWER
        if _at(statement, "object", "objectType") == "GroupActivity":
            return PARENT
        outcome = self._outcome(_at(statement, "result"))
        if outcome == UNGRADED:
            return NOT_ANSWERS[UNGRADED]
        activity = _text(statement, "object", "id")
        problem, step = self._steps.get(activity, (activity, ONLY_STEP))
        return {
            "student": _student(statement),
            "problem": problem,
            "step": step,
            "view": self._view(statement),
            "correct": outcome,
            "time": _at(statement, "timestamp") or _at(statement, "stored"),
            "event_id": _text(statement, "id").lower() if _at(statement, "id") else "",
        }

    def _outcome(self, result: Any) -> int:
        if (success := _at(result, "success")) is not None:
            return values.outcome(str(success), None)
        scaled, raw, low, high = (_at(result, "score", k) for k in ("scaled", "raw", "min", "max"))
        if scaled is not None:
            return values.graded(validation.number(scaled, "result.score.scaled"), self._pass_mark)
        if raw is None:
            return UNGRADED
        raw, low, high = (
            validation.number(value, "each part of result.score")
            for value in (raw, low or 0, 1 if high is None else high)
        )
        return (
            values.graded((raw - low) / (high - low), self._pass_mark) if high > low else UNGRADED
        )

    def _view(self, statement: Any) -> Any:
        """Moodle's quiz attempt or Open edX's group of questions, else the registration."""
        parents = _at(statement, "context", "contextActivities", "parent")
        parents = [p for p in (parents if isinstance(parents, list) else [parents]) if _at(p, "id")]
        if parents and _at(statement, "context", "statement", "id"):
            self.parents.add(_text(statement, "context", "statement", "id").lower())
            self.parent_activities.update(_text(parent, "id") for parent in parents)
        for parent in parents:
            is_attempt = str(_at(parent, "definition", "type")).endswith("/attempt")
            if is_attempt or _at(parent, "objectType") == "GroupActivity":
                return _text(parent, "id")
        return _at(statement, "context", "registration")


def _steps_by_activity(model: Model | None) -> dict[str, tuple[str, str]]:
    """A model may list an activity as a step of some problem, or as a problem with one step."""
    problems = model.problems if model else {}
    as_steps = {step: (name, step) for name, steps in problems.items() for step in steps}
    alone = {name: (name, min(steps)) for name, steps in problems.items() if len(steps) == 1}
    return as_steps | alone


def _student(statement: Any) -> str:
    """An account's name is unique only on its own site."""
    if _at(statement, "actor", "account") is not None:
        name = _text(statement, "actor", "account", "name")
        site = _at(statement, "actor", "account", "homePage")
        return f"{name}@{site}" if site else name
    for field in ("mbox", "mbox_sha1sum", "openid"):
        if _at(statement, "actor", field):
            return _text(statement, "actor", field).removeprefix("mailto:")
    raise InputError("the statement's actor has no account, mbox, mbox_sha1sum or openid")


def _at(value: Any, *path: str) -> Any:
    for field in path:
        value = value.get(field) if isinstance(value, dict | Mapping) else None
    return value


def _text(value: Any, *path: str) -> str:
    found = _at(value, *path)
    found = values.readable(found) if isinstance(found, str) else found
    text = str(found) if type(found) is int else found
    return validation.identifier(text, f"the statement's {'.'.join(path)}")
