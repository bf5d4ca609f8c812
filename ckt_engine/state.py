"""What is recorded about a student: events, which are the truth, and state, which sums them up.

These records are named tuples because several are built for every answer, and a frozen attrs
class takes twice as long to build.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from ckt_engine.layered import Layered
from ckt_engine.live.calibration import Track

RECENT_SERVINGS = 32
"""A later attempt is known for a retry while its view is among this many most recent ones."""

STEPS_PER_SERVING = 256
"""A serving remembers this many of its latest steps."""

Belief: TypeAlias = tuple[float, float]
"""(known, proven): the chance of knowing a KC, and the highest threshold at which it is mastered.

A right answer proves the new value. An error can only lower what is proven, so it never promotes.
"""

Serving: TypeAlias = tuple[str, str | None, int, tuple[str, ...]]
"""(problem id, view, number among the student's servings from 1, steps answered)."""


class Event(NamedTuple):
    """One answer as it arrived, with the KCs that it was traced under. `time` is Unix seconds."""

    problem: str
    step: str
    correct: bool
    kcs: tuple[str, ...]
    view: str | None = None
    unit: str | None = None
    time: float | None = None
    event_id: str | None = None


class Update(NamedTuple):
    """What one answer did to each KC of its step.

    Attributes:
        before: The chance of knowing each KC before the answer.
        after: The same after it, learning included.
        at_fault: After an error, the chance that each KC was executed wrongly; else empty.
        serving: The number of the student's serving that the answer belongs to, from 1.
        retry: Whether the step had been answered in this serving, so that nothing changed.
    """

    before: Mapping[str, float]
    after: Mapping[str, float]
    at_fault: Mapping[str, float]
    serving: int
    retry: bool


class State(NamedTuple):
    """One student, immutable. It holds what they have met, and never their history.

    Attributes:
        fingerprint: Of the model and rule that the state was started under.
        beliefs: A belief for each KC met.
        served: How often each of the model's problems has been served.
        recent: The latest servings, in order of last use, newest first.
        servings: How many servings there have been.
        form: The running sums that a calibration layer reads; empty without one.
    """

    fingerprint: str
    beliefs: Layered[Belief]
    served: Layered[int]
    recent: tuple[Serving, ...]
    servings: int
    form: Layered[Track]


def note_answer(
    recent: tuple[Serving, ...], servings: int, problem: str, step: str, view: str | None
) -> tuple[tuple[Serving, ...], int, bool]:
    """Place an answer in a serving: the new `recent`, its number, and whether this is a retry.

    With a view, a step answered before in that view is a retry. Without one every answer counts,
    and another problem or a repeated step opens a serving.
    """
    if recent and recent[0][1] is None:
        last_problem, _, number, steps = recent[0]
        recent = recent[1:]  # Without a view, a serving that is left cannot be returned to.
        if view is None and last_problem == problem and step not in steps:
            return ((problem, None, number, _with(step, steps)), *recent), number, False
    if view is not None:
        for at, (open_problem, open_view, number, steps) in enumerate(recent):
            if open_view == view and open_problem == problem:
                retry = step in steps
                serving = (problem, view, number, steps if retry else _with(step, steps))
                return (serving, *recent[:at], *recent[at + 1 :]), number, retry
        recent = recent[: RECENT_SERVINGS - 1]
    return ((problem, view, servings + 1, (step,)), *recent), servings + 1, False


def _with(step: str, steps: tuple[str, ...]) -> tuple[str, ...]:
    return (step, *steps[: STEPS_PER_SERVING - 1])
