"""What is kept of an erased student: marks that know their answers again, and tell nothing else.

A mark is a digest of the student and one answer together. Marks of one student have nothing in
common, and only someone who holds the answer already can find its mark.
"""

import hashlib
import math
from collections.abc import Iterable

from ckt_engine.errors import InputError
from ckt_engine.state import Event


class ErasedError(InputError):
    """`commit` was given an event that has been erased, and has changed nothing."""


def id_mark(student: str, event: Event) -> str | None:
    """The step is part of it, since a student who starts afresh may use the same ids again."""
    return event.event_id and _mark(student, event, event.event_id)


def time_mark(student: str, event: Event, earlier: int = 0) -> str | None:
    """For logs, which may have no ids, and whole seconds."""
    return None if event.time is None else _mark(student, event, math.floor(event.time) - earlier)


def marks(student: str, events: Iterable[Event]) -> list[str]:
    found = (kind(student, event) for event in events for kind in (id_mark, time_mark))
    return sorted({mark for mark in found if mark})


def _mark(student: str, event: Event, occasion: str | int) -> str:
    parts = student, event.problem, event.step, occasion
    return hashlib.blake2b(ascii(parts).encode(), digest_size=12).hexdigest()
