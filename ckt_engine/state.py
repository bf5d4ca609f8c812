"""What is known about a student, and the records in which the engine reports it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

from ckt_engine.calibration import Form
from ckt_engine.events import AnyEvent, Assignment, Event, Kind, Reset
from ckt_engine.mastery import Earned, Rest
from ckt_engine.model import problem_id
from ckt_engine.servings import Recent


class Belief(NamedTuple):
    """What a state keeps about one KC.

    Attributes:
        known: The chance of knowing it, just after its last event.
        proven: The highest threshold at which this model finds it mastered. A student may have
            earned more, from a teacher or under an earlier model; then the KC is due.
        attempts: The first attempts that needed it.
        time: The latest time among its events, if the model or the rule reads time.
        memory: What the rule remembers, if it declares any.
        vouched: Whether a teacher has said that it is mastered.
        record: Its latest first attempts, as `ckt_engine.mastery` spells them.
        own_record: The same without the errors that other KCs were to blame for.
        spaced: The successes after a gap, which slow forgetting. A right first attempt is one.
    """

    known: float
    proven: float
    attempts: int = 0
    time: float | None = None
    memory: Mapping[str, float] | None = None
    vouched: bool = False
    record: str = ""
    own_record: str = ""
    spaced: int = 0


class State(NamedTuple):
    """One student. It holds what they have met, never their history, and is never altered.

    Attributes:
        fingerprint: Of the model and rule that the state was started under.
        beliefs: A belief for each KC met.
        served: How often each of the model's problems has been served.
        recent: The latest servings, by which retries are known.
        form: The running sums that a calibration layer reads; empty without one.
        earned: The KCs mastered, the prerequisites met and the lessons finished.
        rests: The latest rest of each KC on which the student is struggling.
        lately: The model's problems that were served last, oldest first.
        placement: The serving, KCs and outcome of each answer that taught nothing. None once the
            student has been placed.
    """

    fingerprint: str
    beliefs: Mapping[str, Belief]
    served: Mapping[str, int]
    recent: Recent
    form: Form
    earned: Earned = Earned()
    rests: Mapping[str, Rest] = {}
    lately: tuple[str, ...] = ()
    placement: tuple[tuple[int, tuple[str, ...], bool], ...] | None = ()

    @property
    def servings(self) -> int:
        return self.recent.servings


class Update(NamedTuple):
    """What one event did to each of its KCs.

    Attributes:
        before: The chance of knowing each KC just before, forgetting included.
        after: The same after it, learning included.
        at_fault: After an error, the chance that each KC was executed wrongly; else empty.
        serving: The number of the student's serving that an answer belongs to, from 1.
        retry: Whether the step had been answered in this serving, so that nothing changed.
        unstored: Why this call stored nothing, if it did not. It plays no part in `==`, so a
            redelivery still equals the first result.
    """

    before: Mapping[str, float]
    after: Mapping[str, float]
    at_fault: Mapping[str, float]
    serving: int
    retry: bool
    unstored: Literal["redelivered", "erased"] | None = None

    @property
    def status(self) -> Literal["counted", "retry", "redelivered", "erased"]:
        """What became of the event in this call. Only the first two store it."""
        return self.unstored or ("retry" if self.retry else "counted")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Update) and self[:-1] == other[:-1]

    def __ne__(self, other: object) -> bool:
        return not self == other


class Standing(NamedTuple):
    """Where a student stands on one KC, for a progress bar or a teacher.

    Attributes:
        stuck: It is not mastered, and the latest attempts show no way forward.
        due: It was earned, but is in doubt or has faded, and so needs review.
        expected: The chance of a right answer to a typical new problem.
        progress: From 0 to 1, for a bar. It is 1 exactly when mastered, and no error raises it.
        due_at: When it falls due, or fell due, in Unix seconds. None if time will not do that.
    """

    known: float
    threshold: float
    mastered: bool
    attempts: int
    stuck: bool
    due: bool
    expected: float
    progress: float
    due_at: float | None


class Change(NamedTuple):
    """What one event did to one KC: a line of a student's history."""

    kc: str
    time: float | None
    before: float
    after: float
    kind: Kind
    problem: str | None = None
    step: str | None = None
    correct: bool | None = None
    score: float | None = None
    event_id: str | None = None
    reason: str | None = None

    @classmethod
    def of(cls, event: AnyEvent, update: Update, kc: str) -> Self:
        values = update.before[kc], update.after[kc]
        change = cls(kc, event.time, *values, event.kind, event_id=event.event_id)
        if isinstance(event, Event):
            problem = problem_id(event.problem, event.unit)
            return change._replace(
                problem=problem, step=event.step, correct=event.correct, score=event.credit
            )
        if isinstance(event, Assignment | Reset):
            return change._replace(reason=event.reason)
        return change
