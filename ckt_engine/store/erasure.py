"""What is kept of an erased student: marks that know their answers again.

Whatever a store can test, so can anyone who reads it. So no mark depends on a problem, a step, an
outcome or the time of an answer. There is a digest of the student, with the time of the erasure,
and for each event a digest of the student and its id, or of the occasion of its view.
"""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence

from ckt_engine.errors import InputError
from ckt_engine.events import AnyEvent, Event
from ckt_engine.safeguards import DAY
from ckt_engine.servings import OCCASION

_EARLIER_OCCASION = re.compile(r"^serving-\d+(?=/)")
"""How an id made from a view began until format 3."""


class ErasedError(InputError):
    """`commit` was given an event that has been erased, and has changed nothing."""


def marks(
    student: str, events: Sequence[AnyEvent], now: float | None, kept: Mapping[str, float]
) -> dict[str, float]:
    """What an erasure adds to those `kept`. The student's time grows with every erasure."""
    # A device's clock may be a little ahead of the store's, and a log may round its times up.
    times = [event.time + 1 for event in events if event.time is not None]
    times = times if now is None else [now, *(at for at in times if now + 1 < at < now + DAY)]
    own = student_mark(student)
    names = {name for event in events for name in _names(event)}
    return dict.fromkeys(sorted(_digest(student, name) for name in names), 0.0) | {
        own: max([kept.get(own, 0.0) + 0.001, *times])
    }


def student_mark(student: str) -> str:
    return _digest(student)


def id_marks(student: str, event: AnyEvent) -> list[str]:
    """The mark by which an event is known again, and the one that format 2 would have kept."""
    if not (names := _names(event)):
        return []
    return [_digest(student, names[0]), _format_2_mark(student, event, event.event_id)]


def time_marks(student: str, event: AnyEvent) -> list[str]:
    """Format 2 had no mark of the student, and kept one for the second of each answer."""
    seconds = [] if event.time is None else [math.floor(event.time), math.floor(event.time) - 1]
    return [_format_2_mark(student, event, second) for second in seconds]


def _names(event: AnyEvent) -> list[str]:
    """A view from `select` never recurs, so it comes first: a host's ids may start again.

    Its id is still needed in a log, which has no such views, unless it would tell the problem.
    """
    name = event.event_id or ""
    if occasion := OCCASION.search(name) or _EARLIER_OCCASION.match(name):
        return [occasion[0]]
    if isinstance(event, Event) and (occasion := OCCASION.match(event.view or "")):
        return [occasion[0], name] if name and event.problem not in name else [occasion[0]]
    return [name] if name else []


def _format_2_mark(student: str, event: AnyEvent, occasion: str | int | None) -> str:
    step = (event.problem, event.step) if isinstance(event, Event) else ("", "")
    return _digest(student, *step, occasion, size=12)


def _digest(*parts: object, size: int = 16) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=size).hexdigest()
