"""Logs of answers that went through the live path."""

import json
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from ckt_engine.events import AnyEvent, Event
from ckt_engine.log.assemble import log_of_rows
from ckt_engine.log.coded import Coded, known
from ckt_engine.log.log import Log, ProblemName
from ckt_engine.log.rows import LATER, TRACED, Rows
from ckt_engine.servings import Recent


def as_served(answers: Iterable[tuple[str, AnyEvent]]) -> Iterator[tuple[str, Event, int, bool]]:
    """Each (student, answer) with its serving's number, as live, and whether it is a retry.

    Overrides are left out.
    """
    standing: dict[str, Recent] = {}
    for student, event in answers:
        standing[student], retry = (standing.get(student) or Recent()).after(event)
        if isinstance(event, Event):
            yield student, event, standing[student].number, retry


def log_of_events(answers: Iterable[tuple[str, AnyEvent]]) -> Log:
    """The log of (student, event) pairs in order of arrival. A row's line is its place in them."""
    students: dict[str, int] = {}
    items: dict[tuple[str, str | None, str, tuple[str, ...]], int] = {}
    metas: dict[tuple[tuple[str, str], ...], int] = {}
    numbers, reals, ids = array("i"), array("d"), []
    for student, event, serving, retry in as_served(answers):
        who = students.setdefault(student, len(students))
        key = event.problem, event.unit or None, event.step, tuple(event.kcs)
        what = items.setdefault(key, len(items))
        tagged = metas.setdefault(tuple(tags_of(event).items()), len(metas))
        attempt = LATER if retry else TRACED
        numbers.extend((who, what, tagged, bool(event.correct), serving, attempt, event.learn))
        reals.extend((np.nan if event.time is None else event.time, event.credit))
        ids.append(event.event_id or "")
    whose, which, tagging, outcome, view, attempts, learn = (
        np.array(numbers).reshape(-1, 7).T.copy()
    )
    times, scores = np.array(reals).reshape(-1, 2).T.copy()
    item, meta = Coded(which, list(items)), Coded(tagging, list(metas))
    names = dict.fromkeys(name for tags in metas for name, _ in tags)
    line = np.arange(1, len(ids) + 1, dtype=np.int32)
    return log_of_rows(
        Rows(
            student=Coded(whose, list(students)),
            problem=item.map(lambda value: ProblemName(*value[:2])),
            step=item.map(lambda value: value[2]),
            kcs=item.map(lambda value: tuple(sorted(set(value[3])))),
            outcome=outcome,
            source=Coded.constant("the events", len(ids)),
            line=line,
            view=view,
            attempt=attempts,
            order=line.astype(np.float64),
            time=known(times),
            event_id=np.array(ids, "T") if any(ids) else None,
            score=scores,
            learn=learn.astype(bool),
            tags={name: _tag(meta, name) for name in names},
        )
    )


def tags_of(event: Event) -> dict[str, str]:
    """An event's meta as a log holds it: text as it is, and any other value as JSON."""
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in (event.meta or {}).items()
        if value is not None
    }


def _tag(meta: Coded[tuple[tuple[str, str], ...]], name: str) -> Coded[str]:
    return meta.map(lambda tags: dict(tags).get(name, ""))
