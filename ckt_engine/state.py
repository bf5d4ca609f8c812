"""What is recorded about a student: events, which are the truth, and state, which sums them up.

These records are named tuples because several are built for every answer, and a frozen attrs
class takes twice as long to build.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from ckt_engine.calibration import Form
from ckt_engine.model import problem_id
from ckt_engine.servings import Recent

STUCK_AFTER = 10
"""First attempts without mastery that count as wheel-spinning (Beck and Gong 2013)."""

Kind: TypeAlias = Literal["answer", "assign", "reset"]


class Event(NamedTuple):
    """One answer as it arrived, with the KCs that it was traced under; or a teacher's override.

    Attributes:
        time: Unix seconds.
        score: Partial credit, strictly between 0 and 1. `correct` then says whether it passes.
        learn: False for a placement answer, which shows what is known and teaches nothing.
        meta: The host's own tags.
        may_retry: False if, having no view, the answer counts even after an error on its step.
        kind: An override has KCs but no problem or step, and stays out of fits and audits.
        known, mastered: What an assignment sets. With `mastered`, `known` is only a bound on K.
        reason: The teacher's words.
        settled: Whether `kcs` already allows for the course's past mappings and splits.
    """

    problem: str
    step: str
    correct: bool
    kcs: tuple[str, ...]
    view: str | None = None
    unit: str | None = None
    time: float | None = None
    event_id: str | None = None
    score: float | None = None
    learn: bool = True
    meta: Mapping[str, Any] | None = None
    may_retry: bool | None = None
    kind: Kind = "answer"
    known: float | None = None
    mastered: bool | None = None
    reason: str | None = None
    settled: bool = False

    @property
    def credit(self) -> float:
        return float(self.correct) if self.score is None else self.score


class Update(NamedTuple):
    """What one event did to each of its KCs.

    Attributes:
        before: The chance of knowing each KC just before, forgetting included.
        after: The same after it, learning included.
        at_fault: After an error, the chance that each KC was executed wrongly; else empty.
        serving: The number of the student's serving that an answer belongs to, from 1.
        retry: Whether the step had been answered in this serving, so that nothing changed.
    """

    before: Mapping[str, float]
    after: Mapping[str, float]
    at_fault: Mapping[str, float]
    serving: int
    retry: bool


class Belief(NamedTuple):
    """What a state keeps about one KC.

    Attributes:
        known: The chance of knowing it, just after its last event.
        proven: The highest threshold at which it is mastered; so one state serves every lesson.
        attempts: The first attempts that needed it.
        time: The latest time among its events, if the model or the rule reads time.
        memory: What the rule remembers, if it declares any.
        vouched: How much of `proven` rests on a teacher's word, and needs no confirming.
    """

    known: float
    proven: float
    attempts: int = 0
    time: float | None = None
    memory: Mapping[str, float] | None = None
    vouched: float = 0.0


class State(NamedTuple):
    """One student. It holds what they have met, never their history, and is never altered.

    Attributes:
        fingerprint: Of the model and rule that the state was started under.
        beliefs: A belief for each KC met.
        served: How often each of the model's problems has been served.
        recent: The latest servings, by which retries are known.
        form: The running sums that a calibration layer reads; empty without one.
    """

    fingerprint: str
    beliefs: Mapping[str, Belief]
    served: Mapping[str, int]
    recent: Recent
    form: Form

    @property
    def servings(self) -> int:
        return self.recent.servings


class Standing(NamedTuple):
    """Where a student stands on one KC, for a progress bar or a teacher.

    Attributes:
        stuck: Ten or more first attempts have not led to mastery.
        due: It is mastered, but has faded so far that it needs review.
    """

    known: float
    threshold: float
    mastered: bool
    attempts: int
    stuck: bool
    due: bool


class Change(NamedTuple):
    """What one event did to one KC: a line of a student's history."""

    kc: str
    time: float | None
    before: float
    after: float
    kind: Kind
    problem: str | None
    step: str | None
    correct: bool | None
    score: float | None
    event_id: str | None
    reason: str | None

    @classmethod
    def of(cls, event: Event, update: Update, kc: str) -> Self:
        answered = event.kind == "answer"
        return cls(
            kc=kc,
            time=event.time,
            before=update.before[kc],
            after=update.after[kc],
            kind=event.kind,
            problem=problem_id(event.problem, event.unit) if answered else None,
            step=event.step if answered else None,
            correct=event.correct if answered else None,
            score=event.credit if answered else None,
            event_id=event.event_id,
            reason=event.reason,
        )


def is_stuck(attempts: int, mastered: bool) -> bool:
    return attempts >= STUCK_AFTER and not mastered


def place(recent: Recent, event: Event) -> tuple[Recent, bool]:
    """Put an answer in its serving, and say whether it is a retry. A reset ends the serving."""
    if event.kind != "answer":
        return Recent(recent.servings, seen=recent.seen) if event.kind == "reset" else recent, False
    problem = problem_id(event.problem, event.unit)
    if event.view is not None:
        return recent.in_view(problem, event.view, event.step)
    full_marks = event.correct and event.score is None
    return recent.without_view(problem, event.step, full_marks, event.may_retry is not False)
