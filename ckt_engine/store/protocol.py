"""What a store holds, and what it must do."""

import logging
import secrets
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, Protocol, Self

from ckt_engine import validation
from ckt_engine.errors import InputError
from ckt_engine.events import AnyEvent, Event
from ckt_engine.mastery import Fact
from ckt_engine.state import State, Update

logger = logging.getLogger("ckt_engine")

_NO_TURN = nullcontext()

RETRACTED, REGRADED = "retracted", "regraded"

LOADED = "log:"
"""Begins the ids and views that are made up for answers loaded from a log."""


class Verdict(NamedTuple):
    """What an event gained and lost the student, as the model of its day judged.

    K is traced afresh under each new model. Mastery is not, so it needs a record of its own.

    Attributes:
        apart: As an event's, for the KCs of these facts.
        awaited: The records up to here are from before there were verdicts, and their model is
            not known. The next model to write judges them as they were judged then.
    """

    gained: tuple[Fact, ...] = ()
    lost: tuple[Fact, ...] = ()
    apart: tuple[str, ...] = ()
    awaited: bool = False


class Record(NamedTuple):
    """An event as it arrived, which is never altered, so that a redelivery is still known.

    Attributes:
        update: The first result, kept for an event with an id, and for a retry.
        amendment: `retracted` if the event does not count; `regraded` if the opposite answer
            does; and `regraded to 0.6` if that score does.
        verdict: What it did to the student's mastery, if anything.
    """

    event: AnyEvent
    update: Update | None
    amendment: str | None = None
    verdict: Verdict | None = None


class Snapshot(NamedTuple):
    """One student at one instant.

    Attributes:
        version: 0 for a student with nothing stored. Otherwise it changes whenever the records
            do, and is never used again, not even after an erasure.
        state: The state cached under the fingerprint asked for, if there is one.
        pending: The records, in order, that `state` does not cover.
        first: The record with the event id asked for, if there is one.
    """

    version: int
    state: State | None
    pending: Sequence[Record]
    first: Record | None


class Store(Protocol):
    """Records are the truth. A state is a cache, kept apart for each fingerprint.

    Each call is one transaction. Observing and reading need only `load` and `commit`. A write
    returns False, having changed nothing, if the student is no longer at `version`.

    A store subclasses this, and writes the seven abstract methods. The others have defaults that
    are slower, or that keep no record of erasures and of earlier models.
    """

    @abstractmethod
    def load(self, student: str, fingerprint: str, event_id: str | None = None) -> Snapshot:
        """Read a student, without writing anything."""

    @abstractmethod
    def commit(self, student: str, version: int, record: Record | None, state: State) -> bool:
        """Append the record, if any, and cache the state, which covers all records."""

    @abstractmethod
    def history(self, student: str) -> tuple[int, Sequence[Record]]:
        """The student's version, and all their records in order."""

    @abstractmethod
    def rewrite(self, student: str, version: int, records: Sequence[Record], state: State) -> bool:
        """Put these in place of all the student's records and all their cached states."""

    @abstractmethod
    def erase(self, student: str) -> bool:
        """Remove all that is kept about a student, and say whether there was anything."""

    @abstractmethod
    def students(self) -> Iterable[str]:
        """Each student once. The caller may write to the store while it iterates."""

    @abstractmethod
    def prune(self, keep: Collection[str]) -> int:
        """Drop the states cached under any other fingerprint than these, and count them."""

    def erased(self, among: Collection[str] | None = None) -> dict[str, float]:
        """What `erase` kept, from `erasure.marks`: all, or those among these. `commit` raises
        `ErasedError` for an event that has one of its `erasure.id_marks` here."""
        return {}

    def add_erased(self, marks: Mapping[str, float]) -> None:
        """Keep these marks from another store. Of two times for one mark, keep the later."""
        return

    def courses(self) -> dict[str, Sequence[str]]:
        """The signatures that each course was last remembered with."""
        return {}

    def curriculum(self, course: str) -> str | None:
        """The text that the course was last remembered with."""
        return None

    def remember(
        self, course: str, was: Sequence[str], stamps: Sequence[str], curriculum: str
    ) -> bool | None:
        """Keep these for the course. False if its signatures are no longer as they were, and None
        if another transaction is writing them."""
        return True

    def since(self, student: str, version: int) -> tuple[int, Sequence[Record]] | None:
        """The version now and the records added since; None if any may have been changed."""
        return None

    def latest(self, student: str, count: int) -> Sequence[Record]:
        """The student's last few records."""
        return self.history(student)[1][-count:]

    def load_all(self, students: Sequence[str], fingerprint: str) -> Iterator[Snapshot]:
        return (self.load(student, fingerprint) for student in students)

    def students_after(self, student: str) -> Iterable[str]:
        """The students whose ids sort after this one, in order."""
        return sorted(other for other in self.students() if other > student)

    def turn(self, student: str) -> AbstractContextManager[object]:
        """Held around each write, so that the threads of one process need not race."""
        return _NO_TURN

    def clock(self) -> float | None:
        """The time for a call that has none."""
        return None

    def using(self, connection: object) -> Self:
        """This store inside the host's transaction, which commits or rolls back all it writes."""
        raise InputError(
            f"a {type(self).__name__} cannot join a transaction: "
            "give the engine a SQLiteStore or a PostgresStore on the same database"
        )

    def lock_ahead(self) -> None:
        """A write will follow what is read next in the host's transaction."""
        return


def counted(records: Iterable[Record]) -> list[AnyEvent]:
    """The events to trace: without those retracted, and with each regrade applied."""
    return [_as_it_counts(record) for record in records if record.amendment != RETRACTED]


def regrading(event: Event, correct: bool, score: float | None, explicit: bool) -> str | None:
    """The amendment that gives an answer this outcome; if `explicit`, even its first outcome."""
    if (correct, score) == (event.correct, event.score) and not explicit:
        return None
    if score is None and event.score is None and correct != event.correct:
        return REGRADED
    return f"{REGRADED} to {float(correct) if score is None else score}"


def _as_it_counts(record: Record) -> AnyEvent:
    event = record.event
    if not isinstance(event, Event):
        return event
    if event.may_retry is None:  # Stored without the field, as in format 1: count it as it was.
        event = event._replace(may_retry=record.update is not None and record.update.retry)
    if record.amendment is None:
        return event
    credit = record.amendment.partition(" to ")[2] or not event.correct
    correct, score = validation.outcome(None, float(credit))
    return event._replace(correct=correct, score=score)


_EDITION_BITS, _LENGTH_BITS = 37, 26
MAX_LENGTH = (1 << _LENGTH_BITS) - 1


def version_of(edition: int, records: int) -> int:
    """How the built-in stores number versions. An append adds one, and a rewrite starts a new
    edition, so two versions tell whether the records between them were only added to."""
    return (edition << _LENGTH_BITS) + records


def random_edition() -> int:
    """A counter could start again after an erasure or a copy. Versions are all of one size."""
    return 1 << _EDITION_BITS - 1 | secrets.randbits(_EDITION_BITS - 1)


def length(version: int) -> int:
    return version & MAX_LENGTH


def same_edition(one: int, other: int) -> bool:
    return one >> _LENGTH_BITS == other >> _LENGTH_BITS
