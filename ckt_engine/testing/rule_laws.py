"""The laws of update rules, on floats. The docstrings are what a failure prints."""

import itertools
from contextlib import suppress

from hypothesis.strategies import SearchStrategy

from ckt_engine.exact import Joint
from ckt_engine.model import Params
from ckt_engine.rules import KC, Rule, Standard
from ckt_engine.testing import strategies
from ckt_engine.testing.history_laws import expect_rising
from ckt_engine.testing.laws import TOLERANCE, BrokenLawError, NoResultError, law, twin
from ckt_engine.testing.rule_calls import (
    PREDICT,
    RIGHT,
    WRONG,
    Step,
    arguments,
    calls,
    expect_same,
    invoke,
    numbers,
    results,
)
from ckt_engine.testing.rule_cases import (
    COMPARABLE,
    EDGES,
    EXTREMES,
    ORDINARY,
    SCATTERED,
    SCATTERED_WIDE,
    VERY_WIDE,
    WIDE,
    WIDE_EXTREMES,
    cases,
    neighbours,
    spelled,
    unfitted,
    untouched,
)

_REPEATS = 10


@law("in-range", ORDINARY, SCATTERED)
def in_range(rule: Rule, step: Step) -> None:
    """`predict` gives a probability, and `update` a list with a probability for each KC."""
    results(rule, step)


@law("extremes", EDGES, EXTREMES)
def extremes(rule: Rule, step: Step) -> None:
    """The results are still probabilities at the margin, and when a parameter is 0 or 1."""
    results(rule, step)


@law("wide-steps", WIDE, SCATTERED_WIDE, VERY_WIDE, WIDE_EXTREMES)
def wide_steps(rule: Rule, step: Step) -> None:
    """The results are still probabilities on wide steps, where products can round to 0."""
    results(rule, step)


@law("inputs-untouched", *COMPARABLE)
def inputs_untouched(rule: Rule, step: Step) -> None:
    """A rule changes neither its KCs nor the list that holds them."""
    for call in calls(rule):
        given = arguments(rule, call, step)
        invoke(rule, call, given)
        if given != arguments(rule, call, step):
            raise BrokenLawError(f"{call} left its input as\n{spelled(given)}")


@law("deterministic", *COMPARABLE)
def deterministic(rule: Rule, step: Step) -> None:
    """The same call gives the same result, however often it is made."""
    with suppress(NoResultError):  # The checks of range tell that better.
        first = results(rule, step)
        for _ in range(_REPEATS):
            expect_same(first, results(rule, step), "when called again it is", 0)


@law("stateless", ORDINARY)
def stateless(rule: Rule, step: Step) -> None:
    """A result does not depend on earlier calls: one rule serves every student, in any order."""
    fresh, used = twin(rule), twin(rule)
    for call in calls(rule):
        expected = {call: numbers(twin(fresh), call, step)}
        for other in neighbours(rule, step):
            results(used, other)
        expect_same(expected, {call: numbers(used, call, step)}, "after other steps it is", 0)

    first = invoke(fresh, WRONG, arguments(rule, WRONG, step))
    kept = list(first)
    results(fresh, neighbours(rule, step)[0])
    if list(first) != kept:
        raise BrokenLawError(f"the list that {WRONG} returned was overwritten by a later call")


@law("kc-order", *COMPARABLE, VERY_WIDE)
def kc_order(rule: Rule, step: Step) -> None:
    """A step's KCs are a set: in any order, and when they tie, each KC gets the same value."""
    found, positions = results(rule, step), list(range(len(step)))
    for order, how in [
        (positions[::-1], "reversed"),
        (positions[1:] + positions[:1], "rotated by one"),
        (positions[1::2] + positions[::2], "shuffled"),
    ]:
        moved = results(rule, [step[at] for at in order])
        places = sorted(positions, key=order.__getitem__)
        back = {call: [moved[call][at] for at in places] for call in moved if call != PREDICT}
        expect_same(found, {**moved, **back}, f"with the KCs {how} the same value is")


@law("right-beats-wrong", *unfitted(*COMPARABLE, VERY_WIDE))
def right_beats_wrong(rule: Rule, step: Step) -> None:
    """A right answer never leaves a KC lower than a wrong answer would."""
    expect_rising(rule, step, [WRONG, RIGHT])


@law("standard-on-one-kc", *map(untouched, [ORDINARY, EDGES, SCATTERED]))
def standard_on_one_kc(rule: Rule, step: Step) -> None:
    """On a step with one KC, the rule is standard knowledge tracing."""
    if len(step) == 1:
        expect_same(results(rule, step), results(Standard(), step), "the standard rule gives")


@law("exact-bayes", *map(untouched, [ORDINARY, EDGES, SCATTERED]))
def exact_bayes(rule: Rule, step: Step) -> None:
    """On one step the rule is exact, for a student who must execute every KC correctly."""
    named = {str(at): Params(kc.known, kc.learn, kc.guess, kc.slip) for at, kc in enumerate(step)}
    joint, names = Joint.start(named), list(named)
    exact = {
        PREDICT: [joint.predict(names)],
        RIGHT: list(joint.after(names, True).mastery().values()),
        WRONG: list(joint.after(names, False).mastery().values()),
    }
    expect_same(results(rule, step), exact, "summing over all knowledge states gives")


def _alike(step: Step) -> list[KC]:
    """Equal parameters, and no learning to hide the blame."""
    return [KC(kc.known, 0.0, step[0].guess, step[0].slip) for kc in step]


def _alike_steps(each: SearchStrategy[KC], widest: int) -> SearchStrategy[list[KC]]:
    return strategies.steps(each, widest).map(_alike)


@law("blames-less-known", untouched(cases(100, _alike_steps, strategies.kcs(edges=False), 4)))
def blames_less_known(rule: Rule, step: Step) -> None:
    """Among KCs with equal parameters, an error costs a less known one no smaller a share of its
    odds than a better known one, and the least known a larger share than the best known.
    """
    after = numbers(rule, WRONG, step)
    kept = [_odds(new) / _odds(kc.known) for kc, new in zip(step, after, strict=True)]
    order = sorted(range(len(step)), key=lambda at: step[at].known)
    needed = dict.fromkeys(itertools.combinations(order, 2), -TOLERANCE)
    # Where the others are sure to fail anyway, the difference is too small to be seen.
    if step[order[-1]].known - step[order[0]].known >= 0.1 and step[order[0]].known >= 0.1:
        needed[order[0], order[-1]] = TOLERANCE
    for (less, more), gap in needed.items():
        if step[less].known < step[more].known and not kept[more] - kept[less] > gap:
            raise BrokenLawError(
                f"{WRONG} multiplies the odds of kcs[{less}] by {kept[less]:.6g}, "
                f"and those of the better known kcs[{more}] by {kept[more]:.6g}"
            )


def _odds(chance: float) -> float:
    return chance / max(1 - chance, TOLERANCE)
