"""Telling which rows of a log are among a student's stored records already."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ckt_engine.log.events import as_served
from ckt_engine.state import Event
from ckt_engine.store import LOADED, Record, counted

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
        answers = [at for at, record in enumerate(records) if record.event.kind == "answer"]
        self._retries = {at for at, (*_, retry) in zip(answers, served, strict=True) if retry}
        order = sorted(answers, key=self._retries.__contains__)  # A log numbers no retries.
        events = [records[at].event for at in order]
        self._by_id = dict(zip(timed_ids(events), order, strict=True))
        self._by_id |= {record.event.event_id: at for at, record in enumerate(records)}
        self._by_time = dict(zip(timed_ids(events, views=False), order, strict=True))
        self._by_time.pop(None, None)
        self._unclaimed: dict[str, dict[int, Event]] = defaultdict(dict)
        for at, event in zip(order, events, strict=True):
            self._unclaimed[event.problem][at] = event

    def exactly(self, row: Event, timed_id: str | None) -> int | None:
        """By the row's id, whether its own or made up; else by its step and its very time."""
        at = self._by_id.get(row.event_id)
        if at is None and _unnamed(row) and (at := self._by_time.get(timed_id)) is not None:
            # Views from logs tell two answers apart. Live ones are renumbered on export.
            at = None if _logged_view(row) and _logged_view(self.records[at].event) else at
        return self._claimed(at)

    def nearly(self, row: Event) -> int | None:
        """By step and outcome, at a time that differs only as two clocks or a rounding would."""
        found = (
            at
            for at, event in self._candidates(row)
            if _at_once(row, event) and event.step == row.step and self._same_outcome(row, at)
        )
        return self._claimed(next(found, None))

    def lookalike(self, row: Event) -> Event | None:
        """A live first attempt that no row has claimed, and that this one may well be."""
        for at, event in self._candidates(row):
            if _is_loaded(event) or at in self._retries:
                continue
            near = row.time is None or event.time is None or abs(row.time - event.time) < SAME_DAY
            if _at_once(row, event) or (
                near and event.step == row.step and self._same_outcome(row, at)
            ):
                return event
        return None

    def _candidates(self, row: Event) -> Iterator[tuple[int, Event]]:
        for at, event in self._unclaimed.get(row.problem, {}).items():
            same_unit = row.unit == event.unit or None in (row.unit, event.unit)
            if same_unit and (_unnamed(row) or _unnamed(event)):
                yield at, event

    def _same_outcome(self, row: Event, at: int) -> bool:
        """An export holds the regraded outcome, and the host's own log may hold the first."""
        record = self.records[at]
        return any(row.correct == event.correct for event in [record.event, *counted([record])])

    def _claimed(self, at: int | None) -> int | None:
        if at is not None:
            self._unclaimed[self.records[at].event.problem].pop(at, None)
        return at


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
