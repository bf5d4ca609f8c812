"""Loading a historical log into a store, so that loading it again changes nothing."""

import hashlib
import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise

import attrs
import numpy as np

from ckt_engine.display.progress import Progress, silent
from ckt_engine.engine import Engine
from ckt_engine.errors import EventConflictError, LogError, shown
from ckt_engine.live.events import check_same
from ckt_engine.live.writing import until_written
from ckt_engine.log import Log
from ckt_engine.log.events import as_served
from ckt_engine.log.log import nothing_to_trace
from ckt_engine.numeric.arrays import run_starts
from ckt_engine.state import Event
from ckt_engine.store import LOADED, Record, counted

_VIEW = f"{LOADED}view "
"""Begins the views that a log named itself, which carry on from one file to the next."""


@attrs.frozen
class Loaded:
    """The log's students; its answers, added or `present` already; and its rows not used."""

    students: int
    added: int
    present: int
    skipped: Mapping[str, int]


def load_log(
    engine: Engine, log: Log, *, append: bool = False, progress: Progress = silent
) -> Loaded:
    """Add the log's answers to the engine's store. All is checked before anything is written.

    An answer is known again by its event id; else by its step and time; else only as part of this
    very log. Where all have times, new answers go among a student's stored ones by time.

    Args:
        append: Take answers with no id and no time as new, for a student who has answers stored.
    """
    log = log.mapped(engine.model)
    if not len(log):
        raise nothing_to_trace(log.skipped)
    log.check_kcs(engine.model)
    loader = _Loader(engine, log, append)
    students = len(loader.spans)
    for stage, work in ("checking students", loader.check), ("loading students", loader.write):
        for done, (student, rows) in enumerate(loader.spans.items(), 1):
            until_written(student, partial(work, student, rows))
            progress(stage, done, students)
    return Loaded(students, loader.added, len(log) - loader.added, log.skipped)


class _Loader:
    def __init__(self, engine: Engine, log: Log, append: bool) -> None:
        self.engine, self.log, self.append = engine, log, append
        bounds = [*np.flatnonzero(run_starts(log.student.codes)).tolist(), len(log)]
        self.spans = {log.student[start]: range(start, stop) for start, stop in pairwise(bounds)}
        self.added = 0

    def check(self, student: str, rows: range) -> bool:
        if stored := self.engine.store.history(student)[1]:
            self._merged(student, rows, stored)
        return True

    def write(self, student: str, rows: range) -> bool:
        store, tracer = self.engine.store, self.engine.tracer
        version, stored = store.history(student)
        merged = self._merged(student, rows, stored)
        if len(merged) == len(stored):
            return True
        state, records = tracer.start(), []
        for item in merged:
            if isinstance(item, Record):
                state = tracer.rebuild(counted([item]), state)
                records.append(item)
            else:
                state, update = tracer.apply(state, item)
                records.append(Record(item, update))
        if not store.rewrite(student, version, records, state):
            return False
        self.added += len(records) - len(stored)
        return True

    def _merged(self, student: str, rows: range, stored: Sequence[Record]) -> list[Record | Event]:
        """The stored records, and among them the events that are new."""
        by_id, by_time = _places(stored)
        new: list[Event] = []
        settled = 0  # The log's own order wins over its times.
        events = list(self._named(rows))
        for row, event, timed_id in zip(rows, events, _timed_ids(events, views=False), strict=True):
            at = by_id.get(event.event_id)
            if at is None and not self._has_id(row) and (at := by_time.get(timed_id)) is not None:
                # Views from logs tell two answers apart. Live ones are renumbered on export.
                at = None if _logged_view(event) and _logged_view(stored[at].event) else at
            if at is not None:
                self._check_agrees(student, row, stored[at], event)
                settled = settled if new else max(settled, at + 1)
            elif stored and not self.append and event.time is None and not self._has_id(row):
                raise LogError(
                    f"{self.log.place(row)}: student {shown(student)} has answers stored, and with "
                    "no time or event_id this row cannot be told from them; add one of those "
                    "columns or, if every answer in the log is new, pass --append"
                )
            else:
                new.append(event)
        rest: list[Record | Event] = [*stored[settled:], *new]
        if all(_time(item) < math.inf for item in rest):
            rest = list(heapq.merge(rest[: len(stored) - settled], new, key=_time))
        return [*stored[:settled], *rest]

    def _check_agrees(self, student: str, row: int, first: Record, again: Event) -> None:
        # An export holds the regraded outcome, and the host's own log may hold the first.
        correct = first.event.correct if first.amendment == "regraded" else again.correct
        compared = first.event._replace(problem=again.problem, step=again.step, correct=correct)
        try:
            check_same(student, first.event, compared)
        except EventConflictError as error:
            raise EventConflictError(f"{self.log.place(row)}: {error}") from None

    def _named(self, rows: range) -> Iterator[Event]:
        """The rows as events, each with an id, and a view under which it is no retry."""
        events = self._events(rows)
        servings = self.log.serving[rows.start : rows.stop].tolist()
        views: dict[int, tuple[str, set[str]]] = {}
        for at, (event, timed_id) in enumerate(zip(events, _timed_ids(events), strict=True)):
            name = event.event_id or timed_id or f"{LOADED}{self._log_digest}:{at + 1}"
            if event.view is not None:
                views.setdefault(servings[at], (event.view, set()))
            if servings[at] not in views or event.step in views[servings[at]][1]:
                views[servings[at]] = LOADED + _digest(name)[:12], set()
            view, answered = views[servings[at]]
            answered.add(event.step)
            yield event._replace(view=view, event_id=name)

    def _events(self, rows: range) -> list[Event]:
        log = self.log
        return [
            Event(
                problem=log.problem[row].name,
                step=log.step[row],
                correct=bool(log.correct[row]),
                kcs=log.kcs[row],
                view=None if log.view is None or log.view[row] < 0 else f"{_VIEW}{log.view[row]}",
                unit=log.problem[row].unit,
                time=None
                if log.time is None or math.isnan(log.time[row])
                else float(log.time[row]),
                event_id=None if log.event_id is None else log.event_id[row] or None,
            )
            for row in rows
        ]

    def _has_id(self, row: int) -> bool:
        return self.log.event_id is not None and bool(self.log.event_id[row])

    @cached_property
    def _log_digest(self) -> str:
        """Of the whole log, since one student's two short sessions can well be alike."""
        each = (
            _digest(student, [event[:3] for event in self._events(rows)])
            for student, rows in self.spans.items()
        )
        return _digest(sorted(each))


def _places(stored: Sequence[Record]) -> tuple[dict[str | None, int], dict[str | None, int]]:
    """Each record's position: under its own id and the one a log would give it; and by time."""
    retries = [retry for *_, retry in as_served(("", record.event) for record in stored)]
    order = sorted(range(len(stored)), key=retries.__getitem__)  # A log numbers no retries.
    events = [stored[at].event for at in order]
    named, by_time = (
        dict(zip(_timed_ids(events, views=v), order, strict=True)) for v in (True, False)
    )
    by_time.pop(None, None)
    return named | {record.event.event_id: at for at, record in enumerate(stored)}, by_time


def _timed_ids(events: Iterable[Event], *, views: bool = True) -> Iterator[str | None]:
    """An id from each event's step and time. Clocks are coarse, so repeats are numbered."""
    seen: Counter[object] = Counter()
    for event in events:
        key = (
            event.unit,
            event.problem,
            event.step,
            event.time,
            _logged_view(event) if views else None,
        )
        seen[key] += 1
        yield None if event.time is None else LOADED + _digest(*key, seen[key])


def _logged_view(event: Event) -> str | None:
    return event.view if event.view and event.view.startswith(_VIEW) else None


def _time(item: Record | Event) -> float:
    time = (item.event if isinstance(item, Record) else item).time
    return math.inf if time is None else time


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=10).hexdigest()
