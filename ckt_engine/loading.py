"""Loading a historical log into a store, so that loading it again changes nothing.

A row is a stored answer if it has the same id; or, where either has no id, the same step and time.
"""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from hashlib import blake2b
from itertools import compress, pairwise

import attrs
import numpy as np

from ckt_engine.engine import Engine
from ckt_engine.errors import EventConflictError, InputError, LogError, shown
from ckt_engine.events import AnyEvent, Event, check_same
from ckt_engine.log import Log
from ckt_engine.log.log import nothing_to_trace
from ckt_engine.numeric.arrays import run_starts
from ckt_engine.progress import Progress, silent
from ckt_engine.safeguards import DAY
from ckt_engine.store.protocol import LOADED, Record, counted

ERASED = "erased from the store"

LOGGED_VIEW = f"{LOADED}view "
"""Begins the views that a log named itself, which carry on from one file to the next."""

SAME_MOMENT = 2.0
"""Seconds by which a host's log and the store may differ on when one live answer came."""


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
    if log.time is not None and not np.isnan(log.time).all():
        latest = int(np.nanargmax(log.time))
        try:
            engine.dated(float(log.time[latest]))
        except InputError as error:
            raise LogError(f"{log.place(latest)}: {error}") from None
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
        self.former = self.course.curriculum().former
        bounds = [*np.flatnonzero(run_starts(log.student.codes)).tolist(), len(log)]
        self.spans = {log.student[start]: range(start, stop) for start, stop in pairwise(bounds)}
        self.added, self.erased = Counter[str](), Counter[str]()

    def merged(self, student: str, records: Sequence[Record]) -> list[Record] | None:
        """The stored records, and among them the student's rows that are new; None if none is."""
        rows, stored = self._named(self.spans[student]), _Stored(records)
        places = {row: stored.exactly(event) for row, event in rows.items()}
        for row, at in places.items():
            if at is None:
                places[row] = stored.nearly(rows[row])
            else:
                self._check_agrees(student, row, records[at], rows[row])
        unmatched = {row: rows[row] for row, at in places.items() if at is None}
        gone = self.course.erased(student, list(unmatched.values()), self.former)
        erased = set(compress(unmatched, gone))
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
        if all(_time_of(record) < math.inf for record in rest):
            rest = list(heapq.merge(records[settled:], new, key=_time_of))
        return [*records[:settled], *rest] if new else None

    def _check_new(self, student: str, row: int, event: Event, stored: "_Stored") -> None:
        if self.append or not stored.records:
            return
        if event.time is None and not (self.log.event_id and self.log.event_id[row]):
            doubt = "has answers stored, and with no time or event_id this row"
        elif stored.has_lookalike(event):
            doubt = f"has stored answers to {shown(event.problem)}, and this row"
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
        for row, event, timed_id in zip(rows, events, _timed_ids(events), strict=True):
            serving, number = int(self.log.serving[row]), row - rows.start + 1
            name = event.event_id or timed_id or f"{LOADED}{self._log_digest}:{number}"
            if event.view is not None:
                views.setdefault(serving, (event.view, set()))
            if serving not in views or event.step in views[serving][1]:
                views[serving] = LOADED + _digest(name)[:12], set()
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
            _digest(student, [(e.problem, e.step, e.correct) for e in map(self._event, rows)])
            for student, rows in self.spans.items()
        )
        return _digest(sorted(each))


class _Stored:
    """A student's records. Each can be claimed by one row, and is named by its position."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records, self._claims = records, set[int]()
        self._by_id = {record.event.event_id: at for at, record in enumerate(records)}
        self._answers = {at: r.event for at, r in enumerate(records) if isinstance(r.event, Event)}
        self._by_problem = defaultdict[str, list[int]](list)
        for at in sorted(self._answers, key=self._time):
            self._by_problem[self._answers[at].problem].append(at)

    def exactly(self, row: Event) -> int | None:
        """By the row's id, whether its own or made up; else by its step and its very time."""
        if row.event_id in self._by_id:
            return self._claimed([self._by_id[row.event_id]])
        # Views from logs tell two answers apart. Live ones are renumbered on export.
        return self._claimed(
            at
            for at, event in (self._near(row, 0) if row.time is not None and _unnamed(row) else ())
            if (event.step, event.time) == (row.step, row.time)
            and not (_logged_view(row) and _logged_view(event))
        )

    def nearly(self, row: Event) -> int | None:
        """By step and outcome, at a time that differs only as two clocks or a rounding would."""
        near = self._near(row, SAME_MOMENT) if row.time is not None else ()
        return self._claimed(at for at, it in near if _at_once(row, it) and self._alike(row, at))

    def has_lookalike(self, row: Event) -> bool:
        """Whether the row may be a stored first attempt, as in a log that keeps local time.

        Two logs are taken to keep one clock, so their times tell their answers apart.
        """
        return any(
            _at_once(row, event) or self._alike(row, at)
            for at, event in self._near(row, DAY)
            if not self._is_retry(at) and (not _is_loaded(event) or None in (row.time, event.time))
        )

    def _near(self, row: Event, seconds: float) -> Iterator[tuple[int, Event]]:
        """Unclaimed answers to the row's problem, which no time, unit or id sets apart from it."""
        near = self._by_problem[row.problem]
        if row.time is not None:
            start = bisect_left(near, row.time - seconds, key=self._time)
            stop = bisect_right(near, row.time + seconds, key=self._time)
            near = near[start:stop] + near[bisect_left(near, math.inf, key=self._time) :]
        for at in near:
            event = self._answers[at]
            same_unit = row.unit == event.unit or None in (row.unit, event.unit)
            if at not in self._claims and same_unit and (_unnamed(row) or _unnamed(event)):
                yield at, event

    def _alike(self, row: Event, at: int) -> bool:
        """An export holds the regraded outcome, and the host's own log may hold the first."""
        versions = self._answers[at], *counted([self.records[at]])
        return any(
            isinstance(it, Event) and (it.step, it.correct) == (row.step, row.correct)
            for it in versions
        )

    def _is_retry(self, at: int) -> bool:
        return (update := self.records[at].update) is not None and update.retry

    def _time(self, at: int) -> float:
        return _time_of(self.records[at])

    def _claimed(self, candidates: Iterable[int]) -> int | None:
        """The first of them. A log holds no retries, so those come last."""
        if (at := min(candidates, key=self._is_retry, default=None)) is not None:
            self._claims.add(at)
        return at


def _time_of(record: Record) -> float:
    """To sort by. Having no time comes last."""
    return math.inf if record.event.time is None else record.event.time


def _timed_ids(events: Iterable[Event]) -> Iterator[str | None]:
    """An id from each event's step and time. Clocks are coarse, so repeats are numbered."""
    seen: Counter[object] = Counter()
    for event in events:
        key = event.unit, event.problem, event.step, event.time, _logged_view(event)
        seen[key] += 1
        yield None if event.time is None else LOADED + _digest(*key, seen[key])


def _digest(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=10).hexdigest()


def _at_once(row: Event, stored: Event) -> bool:
    if row.time is None or stored.time is None:
        return False
    gap = abs(row.time - stored.time)
    if not _is_loaded(stored):
        return gap <= SAME_MOMENT
    # Two logs have one clock, though one of them may have lost the fractions, or gained ids.
    rounded = gap < 1 and (row.time % 1 == 0) != (stored.time % 1 == 0)
    return rounded or (gap == 0 and not _unnamed(row))


def _is_loaded(event: Event) -> bool:
    return (event.view or "").startswith(LOADED)


def _unnamed(event: Event) -> bool:
    return event.event_id is None or event.event_id.startswith(LOADED)


def _logged_view(event: Event) -> str | None:
    return event.view if event.view and event.view.startswith(LOGGED_VIEW) else None
