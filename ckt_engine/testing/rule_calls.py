"""Calling a rule without trusting it."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ckt_engine.checked_rule import ROUNDING
from ckt_engine.errors import shown
from ckt_engine.numeric.autodiff import value_of
from ckt_engine.rules import KC, Rule
from ckt_engine.safeguards import held
from ckt_engine.testing.laws import TOLERANCE, BrokenLawError, NoResultError, calling

MARGIN = 1e-4


class Call(NamedTuple):
    """One way to call a rule, which gives a number for the step or one for each KC.

    Attributes:
        score: Partial credit, for a rule that reads scores.
        kept: For `remember`, the name of one number in the memory.
    """

    method: str
    correct: bool | None = None
    score: float | None = None
    kept: str | None = None

    def __str__(self) -> str:
        if self.correct is None:
            return f"{self.method}(kcs)"
        kcs = "kcs" if self.score is None else f"[kc.replace(score={self.score}) for kc in kcs]"
        return f"{self.method}({kcs}, correct={self.correct})"

    def place(self, at: int) -> str:
        """Python for the value that it gives for one KC."""
        if self.correct is None:
            return str(self)
        return f"{self}[{at}]" + (f"[{self.kept!r}]" if self.kept else "")


PREDICT, RIGHT, WRONG = Call("predict"), Call("update", True), Call("update", False)
_PARTLY = Call("update", True, 0.7), Call("update", False, 0.3)

Step: TypeAlias = Sequence[KC]
Results: TypeAlias = Mapping[Call, Sequence[float]]


def calls(rule: Rule) -> list[Call]:
    """Every way in which the engine calls this rule."""
    updates = [RIGHT, WRONG, *(_PARTLY if _reads_score(rule) else ())]
    return [PREDICT, *updates, *(call for each in updates for call in remembering(rule, each))]


def remembering(rule: Rule, update: Call) -> list[Call]:
    """The calls that go with an update: one for each number in the rule's memory."""
    return [update._replace(method="remember", kept=name) for name in getattr(rule, "memory", ())]


def arguments(rule: Rule, call: Call, step: Step) -> list[KC]:
    """A copy of the step, with the score if this call is shown one."""
    if call.correct is None or not _reads_score(rule):
        return [kc.replace() for kc in step]
    score = float(call.correct) if call.score is None else call.score
    shape = np.shape(value_of(step[0].known))
    return [kc.replace(score=np.full(shape, score) if shape else score) for kc in step]


def invoke(rule: Rule, call: Call, kcs: list[KC], advice: str = "") -> Sequence[Any]:
    """One call's values, just as the rule gave them; a prediction is a list of one."""
    with calling(call, advice):
        if call.correct is None:
            return [rule.predict(kcs)]
        width = len(kcs)
        values = getattr(rule, call.method)(kcs, call.correct)
        if not isinstance(values, Sequence | np.ndarray) or len(values) != width:
            raise NoResultError(f"{call} gave {shown(values)}, not a list of {width} values")
        if call.kept is None:
            return values  # type: ignore[return-value]
        names = {*getattr(rule, "memory", ())}
        if not all(isinstance(each, Mapping) and each.keys() == names for each in values):
            raise NoResultError(f"{call} gave {shown(values)}, not {sorted(names)} for each KC")
        return [each[call.kept] for each in values]


def numbers(rule: Rule, call: Call, step: Step) -> list[float]:
    """One call's values, which must be probabilities, or for a memory finite."""
    values = invoke(rule, call, arguments(rule, call, step))
    for at, value in enumerate(values):
        number = value[()] if isinstance(value, np.ndarray) else value
        real = type(number) is float or isinstance(number, Real)
        if call.kept and not (real and math.isfinite(number) and type(number) is not bool):
            raise NoResultError(f"{call.place(at)} is {shown(value)}, which is not a finite number")
        if not call.kept and not (real and -ROUNDING <= float(number) <= 1 + ROUNDING):
            raise NoResultError(f"{call.place(at)} is {shown(value)}, which is not a probability")
    return list(map(float, values))


def results(rule: Rule, step: Step) -> Results:
    return {call: numbers(rule, call, step) for call in calls(rule)}


def answered(rule: Rule, kc: KC, update: Call) -> KC:
    """A KC after an answer to a step that needs it alone."""
    memory = {str(call.kept): numbers(rule, call, [kc])[0] for call in remembering(rule, update)}
    return kc.replace(known=held(numbers(rule, update, [kc])[0], MARGIN), **memory)


def expect_same(found: Results, other: Results, but: str, tolerance: float = TOLERANCE) -> None:
    """Break the law at the first value that differs. `but` says where the other came from."""
    for call, values in other.items():
        for at, (ours, theirs) in enumerate(zip(found[call], values, strict=True)):
            if not abs(ours - theirs) <= tolerance * max(1, abs(ours)):
                digits = 6 if abs(ours - theirs) > 1e-5 else 17
                raise BrokenLawError(
                    f"{call.place(at)} is {ours:.{digits}g}, but {but} {theirs:.{digits}g}"
                )


def _reads_score(rule: Rule) -> bool:
    return "score" in getattr(rule, "reads", ())
