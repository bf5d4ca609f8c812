"""The laws of what happens over many answers: memory, time, scores and reaching mastery."""

import itertools
from collections.abc import Iterator

from hypothesis import strategies as st

from ckt_engine.declarations import Declared
from ckt_engine.rules import KC, Rule
from ckt_engine.safeguards import DAY
from ckt_engine.testing.laws import TOLERANCE, BrokenLawError, Draw, law, when
from ckt_engine.testing.rule_calls import (
    PREDICT,
    RIGHT,
    WRONG,
    Call,
    Step,
    answered,
    numbers,
    results,
)
from ckt_engine.testing.rule_cases import EDGES, ORDINARY, SCATTERED, unfitted, untouched
from ckt_engine.validation import PASS_MARK

_LONG_RUN = 2000
_WINNING_RUN = 20
_PATIENCE = 500
_THRESHOLD = 0.95
_GAPS = (0.0, 1 / DAY, 0.04, 1.0, 30.0, 36_500.0)
_SCORES = (0.0, 0.01, 0.25, 0.49, 0.5, 0.75, 0.99, 1.0)

_TYPICAL = [KC(0.3, 0.2, 0.2, 0.1), KC(0.1, 0.05, 0.3, 0.2), KC(0.6, 0.3, 0.1, 0.05)]
_NEW_KC = untouched(
    ORDINARY._replace(draw=Draw(lambda _: st.sampled_from([[kc] for kc in _TYPICAL]), 30))
)


@law("reaches-mastery", _NEW_KC)
def reaches_mastery(rule: Rule, step: Step) -> None:
    """A run of right answers can take a KC to mastery: with the rule's own parameters at their
    start, or with one of them at a bound.
    """
    [kc] = step
    bounds = Declared.of(rule).parameters.items()
    ends = [kc.replace(**{name: end}) for name, own in bounds for end in (own.high, own.low)]
    highest = 0.0
    for start in kc, *ends:
        for later in _run(rule, start, RIGHT, _PATIENCE):
            highest = max(highest, later.known)
            if highest >= _THRESHOLD:
                return
    raise BrokenLawError(
        f"{_PATIENCE} right answers take it no higher than {highest:.6g}, "
        f"and the usual threshold is {_THRESHOLD}"
    )


@law("memory", _NEW_KC, binds=lambda rule: bool(Declared.of(rule).memory))
def memory(rule: Rule, step: Step) -> None:
    """`remember` gives each KC a finite number for each declared name, and for no other. That
    still holds after thousands of answers, and the results are still probabilities.
    """
    [kc] = step
    for update in RIGHT, WRONG:
        with when(f"in a run of answers with correct={update.correct}"):
            *_, last = _run(rule, kc, update, _LONG_RUN)
            results(rule, [last])


@law("time", _NEW_KC, binds=lambda rule: "elapsed" in Declared.of(rule).reads)
def time(rule: Rule, step: Step) -> None:
    """Any gap, from none to a century, gives probabilities. For a student who has only ever been
    right, waiting longer never raises the prediction.
    """
    *_, practised = _run(rule, step[0], RIGHT, _WINNING_RUN)
    predictions = {}
    for gap in _GAPS:
        with when(f"after {_WINNING_RUN} right answers and {gap:.6g} days"):
            predictions[gap] = results(rule, [practised.replace(elapsed=gap)])[PREDICT][0]
    for sooner, later in itertools.pairwise(_GAPS):
        if predictions[later] > predictions[sooner] + TOLERANCE:
            raise BrokenLawError(
                f"after {_WINNING_RUN} right answers, {PREDICT} is {predictions[sooner]:.9g} at "
                f"elapsed={sooner:.6g}, but {predictions[later]:.9g} at elapsed={later:.6g}"
            )


@law(
    "partial-credit",
    *unfitted(ORDINARY, EDGES, SCATTERED),
    binds=lambda rule: "score" in Declared.of(rule).reads,
)
def partial_credit(rule: Rule, step: Step) -> None:
    """Any score gives probabilities, and a higher one never leaves a KC lower."""
    expect_rising(rule, step, [Call("update", score >= PASS_MARK, score) for score in _SCORES])


def expect_rising(rule: Rule, step: Step, updates: list[Call]) -> None:
    """Break the law if one of these updates leaves a KC lower than the one before it does."""
    found = {update: numbers(rule, update, step) for update in updates}
    for worse, better in itertools.pairwise(updates):
        for at, (low, high) in enumerate(zip(found[worse], found[better], strict=True)):
            if high < low - TOLERANCE:
                raise BrokenLawError(
                    f"{better.place(at)} is {high:.9g}, but {worse.place(at)} is {low:.9g}"
                )


def _run(rule: Rule, kc: KC, update: Call, length: int) -> Iterator[KC]:
    """The KC after each of a run of like answers, with no time between them."""
    for _ in range(length):
        kc = answered(rule, kc, update)
        yield kc
