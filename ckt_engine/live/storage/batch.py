"""Observing many answers, of which none is stored unless all can be."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, cast

from ckt_engine.engine import Engine
from ckt_engine.errors import InputError
from ckt_engine.live.storage.course import recorded_courses
from ckt_engine.state import State, Update
from ckt_engine.store import Record, Snapshot, Store


def observe_all(engine: Engine, answers: Sequence[Mapping[str, Any]]) -> list[Update]:
    """Observe in order. Each answer holds the arguments of `Engine.observe`, with an `event_id`.

    Bad input stores nothing. If the store fails midway, send the whole batch again.
    """
    engine.ledger.lock_ahead()
    rehearsal = copy.copy(engine)
    rehearsal.ledger = engine.ledger.within(cast(Store, _Rehearsal(engine.store)))
    for number, answer in enumerate(answers, 1):
        try:
            if answer.get("event_id") is None:
                raise InputError("in a batch each answer needs an event_id, so it can be resent")
            rehearsal.observe(**answer)
        except InputError as error:
            raise type(error)(f"answer {number} of {len(answers)}: {error}") from None
    return [engine.observe(**answer) for answer in answers]


class _Rehearsal:
    """As much of a store as `observe` needs: it reads the real one, and keeps writes to itself."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._states: dict[str, State] = {}
        self._records: dict[tuple[str, str | None], Record] = {}
        self._courses = recorded_courses(store)
        self.clock = getattr(store, "clock", None)
        self.curriculum = getattr(store, "curriculum", lambda course: None)

    def courses(self) -> dict[str, tuple[str, ...]]:
        return self._courses

    def remember(self, course: str, was: object, stamps: tuple[str, ...], text: str) -> bool:
        self._courses[course] = stamps
        return True

    def load(self, student: str, fingerprint: str, event_id: str | None = None) -> Snapshot:
        stored = self._store.load(student, fingerprint, event_id)
        if student not in self._states:
            return stored
        first = stored.first or self._records.get((student, event_id))
        return Snapshot(stored.version, self._states[student], (), first)

    def commit(self, student: str, version: int, record: Record, state: State) -> bool:
        self._records[student, record.event.event_id] = record
        self._states[student] = state
        return True
