"""Telling which rows of a log are among a student's stored records already."""

import hashlib
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ckt_engine.events import Event
from ckt_engine.log.events import as_served
from ckt_engine.store.protocol import LOADED, Record, counted

LOGGED_VIEW = f"{LOADED}view "
"""Begins the views that a log named itself, which carry on from one file to the next."""

SAME_MOMENT = 2.0
"""Seconds by which a host's log and the store may differ on when one live answer came."""

SAME_DAY = 15 * 3600
"""A log in local time, or a queue that was held up, can put one answer this far from itself."""


class Stored:
    """A student's records. Each can be claimed by one row, and is named by its position."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        served = as_served(
            ("", event)
            for record in records
            for event in counted([record._replace(amendment=None)])
        )
        answers = {at: r.event for at, r in enumerate(records) if isinstance(r.event, Event)}
        self._events = answers
        self._retries = {at for at, (*_, retry) in zip(answers, served, strict=True) if retry}
        order = sorted(answers, key=self._retries.__contains__)  # A log numbers no retries.
        events = [answers[at] for at in order]
        self._by_id = dict(zip(timed_ids(events), order, strict=True))
        self._by_id |= {record.event.event_id: at for at, record in enumerate(records)}
        self._by_time = dict(zip(timed_ids(events, views=False), order, strict=True))
        self._by_time.pop(None, None)
        self._claims: set[int] = set()
        self._answers = self._by_problem(answers)
        live = (at for at in answers if not _is_loaded(answers[at]))
        self._live = self._by_problem(at for at in live if at not in self._retries)

    def exactly(self, row: Event, timed_id: str | None) -> int | None:
        """By the row's id, whether its own or made up; else by its step and its very time."""
        at = self._by_id.get(row.event_id)
        if at is None and _unnamed(row) and (at := self._by_time.get(timed_id)) is not None:
            # Views from logs tell two answers apart. Live ones are renumbered on export.
            at = None if _logged_view(row) and _logged_view(self._events[at]) else at
        return self._claimed(at)

    def nearly(self, row: Event) -> int | None:
        """By step and outcome, at a time that differs only as two clocks or a rounding would."""
        if row.time is None:
            return None
        found = (
            at
            for at, event in self._candidates(row, self._answers, SAME_MOMENT)
            if _at_once(row, event) and event.step == row.step and self._same_outcome(row, at)
        )
        return self._claimed(min(found, key=self._retries.__contains__, default=None))

    def has_lookalike(self, row: Event) -> bool:
        """Whether the row may well be a live first attempt that no other row has claimed."""
        return any(
            _at_once(row, event) or (event.step == row.step and self._same_outcome(row, at))
            for at, event in self._candidates(row, self._live, SAME_DAY)
        )

    def _by_problem(self, positions: Iterable[int]) -> dict[str, list[int]]:
        grouped = defaultdict(list)
        for at in sorted(positions, key=self._time):
            grouped[self._events[at].problem].append(at)
        return grouped

    def _candidates(
        self, row: Event, among: dict[str, list[int]], seconds: float
    ) -> Iterator[tuple[int, Event]]:
        """Unclaimed answers to the row's problem, which no time, unit or id sets apart from it."""
        near = among.get(row.problem, [])
        if row.time is not None:
            start, stop, untimed = (
                bisect_left(near, time, key=self._time)
                for time in (row.time - seconds, row.time + seconds, math.inf)
            )
            near = near[start:stop] + near[untimed:]
        for at in near:
            event = self._events[at]
            same_unit = row.unit == event.unit or None in (row.unit, event.unit)
            if at not in self._claims and same_unit and (_unnamed(row) or _unnamed(event)):
                yield at, event

    def _time(self, at: int) -> float:
        return time_of(self.records[at])

    def _same_outcome(self, row: Event, at: int) -> bool:
        """An export holds the regraded outcome, and the host's own log may hold the first."""
        outcomes = self._events[at], *counted([self.records[at]])
        return any(isinstance(event, Event) and row.correct == event.correct for event in outcomes)

    def _claimed(self, at: int | None) -> int | None:
        if at is not None:
            self._claims.add(at)
        return at


def time_of(record: Record) -> float:
    """To sort by. Having no time comes last."""
    return math.inf if record.event.time is None else record.event.time


def timed_ids(events: Iterable[Event], *, views: bool = True) -> Iterator[str | None]:
    """An id from each event's step and time. Clocks are coarse, so repeats are numbered."""
    seen: Counter[object] = Counter()
    for event in events:
        view = _logged_view(event) if views else None
        key = event.unit, event.problem, event.step, event.time, view
        seen[key] += 1
        yield None if event.time is None else LOADED + digest(*key, seen[key])


def digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=10).hexdigest()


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
