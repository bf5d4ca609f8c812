"""The steps that rules are tried on, and calling a rule without trusting it."""

import itertools
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import attrs
import numpy as np

from ckt_engine.errors import shown
from ckt_engine.live.checked_rule import ROUNDING
from ckt_engine.live.validation import MAX_KCS_PER_STEP
from ckt_engine.rules import KC, Rule
from ckt_engine.testing import strategies
from ckt_engine.testing.laws import TOLERANCE, BrokenLawError, Cases, NoResultError, calling

PREDICT = "predict(kcs)"
RIGHT = "update(kcs, correct=True)"
WRONG = "update(kcs, correct=False)"
CALLS = (PREDICT, RIGHT, WRONG)
FIELDS = tuple(attrs.fields_dict(KC))

Step: TypeAlias = Sequence[KC]
Results: TypeAlias = Mapping[str, Sequence[float]]
"""For each of the three calls, the numbers that it gave."""


def spelled(step: Step) -> str:
    runs = [(kc, len(list(run))) for kc, run in itertools.groupby(step)]
    lines = [f"    {kc}," if count == 1 else f"    *[{kc}] * {count}," for kc, count in runs]
    return "\n".join(["kcs = [", *lines, "]"])


def _steps(examples: int, each: Any) -> Cases:
    return Cases(lambda search: strategies.steps(each, min(search.widest, 6)), examples, spelled)


def _wide(examples: int, each: Any, widest: int = MAX_KCS_PER_STEP) -> Cases:
    return Cases(lambda s: strategies.wide_steps(each, min(s.widest, widest)), examples, spelled)


def _scattered(examples: int, narrowest: int, widest: int) -> Cases:
    return Cases(
        lambda s: strategies.scattered_steps(narrowest, min(s.widest, widest)), examples, spelled
    )


SCATTERED = _scattered(500, 1, 6)
SCATTERED_WIDE = _scattered(30, 7, 40)
ORDINARY = _steps(150, strategies.kcs(edges=False))
EDGES = _steps(300, strategies.kcs())
EXTREMES = _steps(400, strategies.extreme_kcs())
WIDE = _wide(30, strategies.kcs(), 40)
VERY_WIDE = _wide(12, strategies.kcs(edges=False))
WIDE_EXTREMES = _wide(40, strategies.extreme_kcs())
# At the textbook margin, sound formulas lose too many digits for their results to be compared.
COMPARABLE = (ORDINARY, EDGES, SCATTERED, WIDE, SCATTERED_WIDE)


def copied(step: Step) -> list[KC]:
    return [KC(kc.known, kc.learn, kc.guess, kc.slip) for kc in step]


def neighbours(step: Step) -> list[list[KC]]:
    """Other valid steps of the same width, each sharing much with this one."""
    return [
        [KC(1 - kc.known, kc.learn, kc.guess, kc.slip) for kc in step],
        [KC(kc.known * 0.999 + 0.0005, kc.learn, kc.guess, kc.slip) for kc in step],
        [KC(kc.known, 1 - kc.learn, kc.guess, kc.slip) for kc in step],
        [KC(kc.known, kc.learn, kc.slip, kc.guess) for kc in step],
    ]


def invoke(rule: Rule, call: str, kcs: list[KC], advice: str = "") -> Sequence[Any]:
    """One call's values, just as the rule gave them; a prediction is a list of one."""
    with calling(call, advice):
        if call == PREDICT:
            return [rule.predict(kcs)]
        width = len(kcs)
        values = rule.update(kcs, call == RIGHT)
        if not isinstance(values, Sequence | np.ndarray) or len(values) != width:
            raise NoResultError(f"{call} gave {shown(values)}, not a list of {width} values")
        return values


def chances(rule: Rule, call: str, step: Step) -> list[float]:
    """One call's values, which must be probabilities. The rule gets a copy of the step."""
    values = invoke(rule, call, copied(step))
    for at, value in enumerate(values):
        number = value[()] if isinstance(value, np.ndarray) else value
        if not (type(number) is float or isinstance(number, Real)) or not (
            -ROUNDING <= float(number) <= 1 + ROUNDING
        ):
            raise NoResultError(f"{place(call, at)} is {shown(value)}, which is not a probability")
    return list(map(float, values))


def results(rule: Rule, step: Step) -> Results:
    return {call: chances(rule, call, step) for call in CALLS}


def place(call: str, at: int) -> str:
    return call if call == PREDICT else f"{call}[{at}]"


def expect_same(found: Results, other: Results, but: str, tolerance: float = TOLERANCE) -> None:
    """Break the law at the first value that differs. `but` says where the other came from."""
    for call, values in other.items():
        for at, (ours, theirs) in enumerate(zip(found[call], values, strict=True)):
            if not abs(ours - theirs) <= tolerance:
                digits = 6 if abs(ours - theirs) > 1e-5 else 17
                raise BrokenLawError(
                    f"{place(call, at)} is {ours:.{digits}g}, but {but} {theirs:.{digits}g}"
                )
