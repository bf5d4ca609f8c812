"""Where events and cached states are kept: the protocol, and a store in memory."""

import itertools
import threading
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import attrs

from ckt_engine.state import Event, State, Update


class Record(NamedTuple):
    """An event, and the result that it gave on arrival."""

    event: Event
    update: Update


class Snapshot(NamedTuple):
    """One student at one instant.

    Attributes:
        version: 0 for a student with nothing stored. Otherwise it changes whenever the student's
            events do, and is never used again, not even after an erasure.
        state: The state cached under the fingerprint asked for, if there is one.
        pending: The events, in order of arrival, that `state` does not cover.
    """

    version: int
    state: State | None
    pending: Sequence[Event]


class Store(Protocol):
    """Events are the truth. A state is a cache, kept apart for each fingerprint."""

    def load(self, student: str, fingerprint: str) -> Snapshot:
        """Read a student, without writing anything."""

    def find(self, student: str, event_id: str) -> Record | None:
        """The student's record with this event id."""

    def commit(self, student: str, version: int, records: Sequence[Record], state: State) -> bool:
        """Append the records and cache the state, which covers all events, in one transaction.

        Returns False, having changed nothing, if the student is no longer at `version`.
        """


@attrs.define
class _History:
    version: int = 0
    events: list[Event] = attrs.Factory(list)
    by_id: dict[str, Record] = attrs.Factory(dict)
    states: dict[str, tuple[State, int]] = attrs.Factory(dict)
    """For each fingerprint, a state and the number of events that it covers."""


class MemoryStore:
    """A store for tests, simulations and single processes. It is lost when the process ends."""

    def __init__(self) -> None:
        self._students: dict[str, _History] = {}
        self._versions = itertools.count(1)
        self._lock = threading.Lock()

    def load(self, student: str, fingerprint: str) -> Snapshot:
        with self._lock:
            history = self._students.get(student)
            if history is None:
                return Snapshot(0, None, ())
            state, covered = history.states.get(fingerprint, (None, 0))
            return Snapshot(history.version, state, history.events[covered:])

    def find(self, student: str, event_id: str) -> Record | None:
        history = self._students.get(student)
        return history.by_id.get(event_id) if history else None

    def commit(self, student: str, version: int, records: Sequence[Record], state: State) -> bool:
        with self._lock:
            history = self._students.get(student) or _History()
            if history.version != version:
                return False
            for record in records:
                history.events.append(record.event)
                if record.event.event_id is not None:
                    history.by_id[record.event.event_id] = record
            history.version = next(self._versions)
            history.states[state.fingerprint] = (state, len(history.events))
            self._students[student] = history
            return True
