"""What is kept of an erased student: marks that know their answers again, and tell nothing else.

A mark is a digest of the student and one answer together. Marks of one student have nothing in
common, and only someone who holds the answer already can find its mark.
"""

import hashlib
import math
from collections.abc import Iterable

from ckt_engine.errors import InputError
from ckt_engine.events import AnyEvent, Event


class ErasedError(InputError):
    """`commit` was given an event that has been erased, and has changed nothing."""


def id_mark(student: str, event: AnyEvent) -> str | None:
    """The step is part of it, since a student who starts afresh may use the same ids again."""
    return event.event_id and _mark(student, event, event.event_id)


def time_mark(student: str, event: AnyEvent, earlier: int = 0) -> str | None:
    """For logs, which may have no ids, and whole seconds."""
    return None if event.time is None else _mark(student, event, math.floor(event.time) - earlier)


def marks(student: str, events: Iterable[AnyEvent]) -> list[str]:
    found = (kind(student, event) for event in events for kind in (id_mark, time_mark))
    return sorted({mark for mark in found if mark})


def _mark(student: str, event: AnyEvent, occasion: str | int) -> str:
    step = (event.problem, event.step) if isinstance(event, Event) else ("", "")
    parts = student, *step, occasion
    return hashlib.blake2b(ascii(parts).encode(), digest_size=12).hexdigest()
