"""Loading a historical log into a store, so that loading it again changes nothing."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise

import attrs
import numpy as np

from ckt_engine.engine import Engine
from ckt_engine.errors import EventConflictError, LogError, shown
from ckt_engine.events import AnyEvent, Event, check_same
from ckt_engine.loading.matching import LOGGED_VIEW, Stored, digest, time_of, timed_ids
from ckt_engine.log import Log
from ckt_engine.log.log import nothing_to_trace
from ckt_engine.numeric.arrays import run_starts
from ckt_engine.progress import Progress, silent
from ckt_engine.store import erasure
from ckt_engine.store.protocol import LOADED, Record

ERASED = "erased from the store"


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
        append: Take as new the rows that cannot be told for sure from stored answers.
    """
    log = log.mapped(engine.model)
    if not len(log):
        raise nothing_to_trace(log.skipped)
    log.check_kcs(engine.model)
    loader = _Loader(engine, log, append)
    for done, student in enumerate(loader.spans, 1):
        if stored := engine.records(student):
            loader.merged(student, stored)
        progress("checking students", done, len(loader.spans))
    for done, student in enumerate(loader.spans, 1):
        engine.ledger.rewrite(student, partial(loader.merged, student))
        progress("loading students", done, len(loader.spans))
    added, erased = loader.added.total(), loader.erased.total()
    skipped = Counter(log.skipped) + Counter({ERASED: erased})
    return Loaded(len(loader.spans), added, len(log) - added - erased, dict(skipped))


class _Loader:
    def __init__(self, engine: Engine, log: Log, append: bool) -> None:
        self.course, self.log, self.append = engine.ledger.course, log, append
        bounds = [*np.flatnonzero(run_starts(log.student.codes)).tolist(), len(log)]
        self.spans = {log.student[start]: range(start, stop) for start, stop in pairwise(bounds)}
        self.added, self.erased = Counter[str](), Counter[str]()

    def merged(self, student: str, records: Sequence[Record]) -> list[Record] | None:
        """The stored records, and among them the student's rows that are new; None if none is."""
        rows, stored = self._named(self.spans[student]), Stored(records)
        exact = map(stored.exactly, rows.values(), timed_ids(rows.values(), views=False))
        places = dict(zip(rows, exact, strict=True))
        for row, at in places.items():
            if at is None:
                places[row] = stored.nearly(rows[row])
            else:
                self._check_agrees(student, row, records[at], rows[row])
        unmatched = {row: rows[row] for row, at in places.items() if at is None}
        erased = set(self._erased(student, unmatched))
        new: list[Record] = []
        settled = 0  # The log's own order wins over its times.
        for row, at in places.items():
            if at is not None:
                settled = settled if new else max(settled, at + 1)
            elif row not in erased:
                self._check_new(student, row, rows[row], stored)
                new.append(Record(rows[row], None))
        self.added[student], self.erased[student] = len(new), len(erased)
        rest = [*records[settled:], *new]
        if all(time_of(record) < math.inf for record in rest):
            rest = list(heapq.merge(records[settled:], new, key=time_of))
        return [*records[:settled], *rest] if new else None

    def _erased(self, student: str, rows: Mapping[int, Event]) -> Iterator[int]:
        key = self.course.key(student)
        marks = {
            # The log may have rounded a time up.
            row: {*erasure.marks(key, [event]), erasure.time_mark(key, event, earlier=1) or ""}
            for row, event in rows.items()
        }
        found = self.course.store.erased(set().union(*marks.values()))
        return (row for row in marks if not found.isdisjoint(marks[row]))

    def _check_new(self, student: str, row: int, event: Event, stored: Stored) -> None:
        if self.append or not stored.records:
            return
        if event.time is None and not (self.log.event_id and self.log.event_id[row]):
            doubt = "has answers stored, and with no time or event_id this row"
        elif stored.has_lookalike(event):
            doubt = f"has live answers to {shown(event.problem)}, and this row"
        else:
            return
        raise LogError(
            f"{self.log.place(row)}: student {shown(student)} {doubt} cannot be told from them; "
            "give the log their ids or times, leave out the rows that overlap or, if every such "
            "row is new, append them",
            option="append",
        )

    def _check_agrees(self, student: str, row: int, first: Record, again: Event) -> None:
        compared: AnyEvent = again
        if isinstance(stored := first.event, Event):
            correct = stored.correct if first.amendment else again.correct  # Either may be logged.
            compared = stored._replace(problem=again.problem, step=again.step, correct=correct)
        try:
            check_same(student, first.event, compared)
        except EventConflictError as error:
            raise EventConflictError(f"{self.log.place(row)}: {error}") from None

    def _named(self, rows: range) -> dict[int, Event]:
        """The rows as events, each with an id, and a view under which it is no retry."""
        events, named = list(map(self._event, rows)), {}
        views: dict[int, tuple[str, set[str]]] = {}
        for row, event, timed_id in zip(rows, events, timed_ids(events), strict=True):
            serving, number = int(self.log.serving[row]), row - rows.start + 1
            name = event.event_id or timed_id or f"{LOADED}{self._log_digest}:{number}"
            if event.view is not None:
                views.setdefault(serving, (event.view, set()))
            if serving not in views or event.step in views[serving][1]:
                views[serving] = LOADED + digest(name)[:12], set()
            view, answered = views[serving]
            answered.add(event.step)
            named[row] = event._replace(view=view, event_id=name)
        return named

    def _event(self, row: int) -> Event:
        log = self.log
        score = 0.0 if log.score is None else float(log.score[row])
        return Event(
            problem=log.problem[row].name,
            step=log.step[row],
            correct=bool(log.correct[row]),
            kcs=log.kcs[row],
            view=None if log.view is None or log.view[row] < 0 else f"{LOGGED_VIEW}{log.view[row]}",
            unit=log.problem[row].unit,
            time=None if log.time is None or math.isnan(log.time[row]) else float(log.time[row]),
            event_id=None if log.event_id is None else log.event_id[row] or None,
            score=score if 0 < score < 1 else None,
            learn=log.learn is None or bool(log.learn[row]),
            meta={name: tag[row] for name, tag in log.tags.items() if tag[row]} or None,
        )

    @cached_property
    def _log_digest(self) -> str:
        """Of the whole log, since one student's two short sessions can well be alike."""
        each = (
            digest(student, [(e.problem, e.step, e.correct) for e in map(self._event, rows)])
            for student, rows in self.spans.items()
        )
        return digest(sorted(each))
