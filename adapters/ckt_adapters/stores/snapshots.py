"""Reading students in one statement: each one's cached state, and the records that it lacks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ckt_adapters.stores.rows import masked, record_of, unseal
from ckt_engine import State
from ckt_engine.store import Snapshot
from ckt_engine.store.protocol import length

_REMEMBERED = 512

_LOAD = """
    SELECT s.student, s.version, {secret}, c.covered,
        CASE WHEN e.position IS NULL OR e.position = c.covered THEN c.state END,
        e.event, e.result, e.amendment, f.event, f.result, f.amendment
    FROM ckt_roster s
    LEFT JOIN ckt_states c ON c.student = s.student AND c.fingerprint = $2
    LEFT JOIN {pending} e ON e.student = s.student AND e.position >= coalesce(c.covered, 0)
    LEFT JOIN {records} f ON f.student = s.student AND f.event_id = $3
    WHERE s.student TEST ORDER BY e.position"""
LOAD_ONE, LOAD_MANY = _LOAD.replace("TEST", "= $1"), _LOAD.replace("TEST", "{among}")

_HEAD, _PENDING, _FIRST = slice(0, 5), slice(5, 8), slice(8, 11)


class _Head(NamedTuple):
    key: str
    version: int
    secret: bytes | None
    covered: int | None
    state: object


class Snapshots:
    """Decoding costs more than the query, so it is skipped for bytes that were seen lately."""

    def __init__(self) -> None:
        self.decoded: dict[str, tuple[bytes, State]] = {}

    def of(self, student: str, fingerprint: str, rows: Sequence[Any]) -> Snapshot | None:
        """What one student's rows hold, or None if the cached state is damaged."""
        if not rows:
            return Snapshot(0, None, (), None)
        head, first = _Head(*rows[0][_HEAD]), rows[0][_FIRST]
        pending = [record_of(student, *row[_PENDING]) for row in rows if any(row[_PENDING])]
        state = self._state(student, head)
        whole = (head.covered or 0) + len(pending) == length(head.version)
        if head.covered is None or (whole and state and state.fingerprint == fingerprint):
            return Snapshot(head.version, state, pending, first[0] and record_of(student, *first))
        return None

    def keep(self, student: str, sealed: bytes, state: State) -> None:
        if len(self.decoded) >= _REMEMBERED:
            self.decoded.clear()
        self.decoded[student] = sealed, state

    def _state(self, student: str, head: _Head) -> State | None:
        if not isinstance(head.state, bytes):
            return None
        sealed, seen = masked(head.state, head.secret), self.decoded.get(student)
        if seen and seen[0] == sealed:
            return seen[1]
        if state := unseal(sealed):
            self.keep(student, sealed, state)
        return state
