"""Logs of answers that went through the live path."""

from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from ckt_engine.log.assemble import log_of_rows
from ckt_engine.log.columns import Coded, known
from ckt_engine.log.log import Log, ProblemName
from ckt_engine.log.rows import LATER, TRACED, Rows
from ckt_engine.model import problem_id
from ckt_engine.state import Event, Serving, note_answer


def as_served(answers: Iterable[tuple[str, Event]]) -> Iterator[tuple[str, Event, Serving, bool]]:
    """Each (student, event) with its serving as the live path has it, and whether it is a retry."""
    standing: dict[str, tuple[tuple[Serving, ...], int]] = {}
    for student, event in answers:
        recent, servings = standing.get(student, ((), 0))
        problem = problem_id(event.problem, event.unit)
        recent, number, retry = note_answer(recent, servings, problem, event.step, event.view)
        standing[student] = recent, max(number, servings)
        yield student, event, recent[0], retry


def log_of_events(answers: Iterable[tuple[str, Event]]) -> Log:
    """The log of (student, event) pairs in order of arrival. A row's line is its place in them."""
    students: dict[str, int] = {}
    items: dict[tuple[str, str | None, str, tuple[str, ...]], int] = {}
    numbers, times, ids = array("i"), array("d"), []
    for student, event, (_, _, serving, _), retry in as_served(answers):
        problem, step, correct, kcs, _, unit, time, event_id = event
        who = students.setdefault(student, len(students))
        what = items.setdefault((problem, unit or None, step, tuple(kcs)), len(items))
        numbers.extend((who, what, bool(correct), serving, LATER if retry else TRACED))
        times.append(np.nan if time is None else time)
        ids.append(event_id or "")
    student_codes, item_codes, outcome, view, attempt = np.array(numbers).reshape(-1, 5).T
    item, line = Coded(item_codes, list(items)), np.arange(1, len(ids) + 1, dtype=np.int32)
    return log_of_rows(
        Rows(
            student=Coded(student_codes, list(students)),
            problem=item.map(lambda value: ProblemName(*value[:2])),
            step=item.map(lambda value: value[2]),
            kcs=item.map(lambda value: tuple(sorted(set(value[3])))),
            outcome=outcome,
            source=Coded.constant("the events", len(ids)),
            line=line,
            view=view,
            attempt=attempt,
            order=line.astype(np.float64),
            time=known(np.array(times)),
            event_id=np.array(ids, "T") if any(ids) else None,
        )
    )
