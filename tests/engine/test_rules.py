import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckt_engine import KC, BlameHardest, Conjunctive, NoisyAnd, Standard, where
from ckt_engine.rules import BUILT_IN_RULES, at_fault
from ckt_engine.testing import strategies

ADD, MULTIPLY = KC(0.96, 0.25, 0.2, 0.05), KC(0.3, 0.25, 0.2, 0.05)


def worlds(kcs):
    """Every way that each KC can be known and executed, with its chance."""
    for world in itertools.product(itertools.product((0, 1), repeat=2), repeat=len(kcs)):
        chance = 1
        for kc, (knows, executes) in zip(kcs, world, strict=True):
            right = 1 - kc.slip if knows else kc.guess
            chance *= (kc.known if knows else 1 - kc.known) * (right if executes else 1 - right)
        yield *zip(*world, strict=True), chance


def posteriors(kcs, weighted):
    total = sum(chance for _, chance in weighted)
    return [
        sum(chance * (1 if knows[at] else kc.learn) for knows, chance in weighted) / total
        for at, kc in enumerate(kcs)
    ]


def test_the_published_example_comes_out():
    assert Standard().update([ADD, MULTIPLY], False) == pytest.approx([0.700, 0.270], abs=5e-4)
    assert Conjunctive().update([ADD, MULTIPLY], False) == pytest.approx([0.955, 0.297], abs=5e-4)


def test_standard_tracing_then_needs_two_more_addition_steps():
    known = Standard().update([ADD, MULTIPLY], False)[0]
    for expected in (0.938, 0.990):
        [known] = Standard().update([KC(known, 0.25, 0.2, 0.05)], True)
        assert known == pytest.approx(expected, abs=5e-4)


def test_standard_predicts_the_mean_and_conjunctive_the_product():
    assert Standard().predict([ADD, MULTIPLY]) == pytest.approx((0.92 + 0.425) / 2)
    assert Conjunctive().predict([ADD, MULTIPLY]) == pytest.approx(0.92 * 0.425)


@given(strategies.steps(widest=4), st.booleans())
def test_conjunctive_equals_an_enumeration_of_knowledge_states(kcs, correct):
    seen = [(knows, chance) for knows, executes, chance in worlds(kcs) if all(executes) == correct]
    predicted = Conjunctive().predict(kcs)
    assert sum(chance for _, chance in seen) == pytest.approx(
        predicted if correct else 1 - predicted
    )
    assert Conjunctive().update(kcs, correct) == pytest.approx(posteriors(kcs, seen), abs=1e-9)


@given(strategies.steps(widest=4))
def test_the_chance_of_fault_equals_an_enumeration(kcs):
    errors = [(executes, chance) for _, executes, chance in worlds(kcs) if not all(executes)]
    total = sum(chance for _, chance in errors)
    expected = [sum(c for done, c in errors if not done[at]) / total for at in range(len(kcs))]
    assert at_fault(kcs) == pytest.approx(expected)


@given(strategies.steps(widest=4), st.booleans())
def test_noisy_and_equals_an_enumeration_under_one_guess_and_slip(kcs, correct):
    guess, slip = np.mean([(kc.guess, kc.slip) for kc in kcs], axis=0)
    seen = []
    for knows in itertools.product((0, 1), repeat=len(kcs)):
        prior = math.prod(kc.known if k else 1 - kc.known for kc, k in zip(kcs, knows, strict=True))
        right = 1 - slip if all(knows) else guess
        seen.append((knows, prior * (right if correct else 1 - right)))
    assert NoisyAnd().update(kcs, correct) == pytest.approx(posteriors(kcs, seen), abs=1e-9)


def test_blame_hardest_blames_all_that_tie_and_lets_the_rest_learn():
    after = BlameHardest().update([MULTIPLY, ADD, MULTIPLY], False)
    assert after == pytest.approx([0.270, 0.97, 0.270], abs=5e-4)


@pytest.mark.parametrize("rule", BUILT_IN_RULES.values())
def test_without_guessing_a_right_answer_to_the_widest_step_proves_every_kc(rule):
    assert rule().update([KC(1e-4, 0.0, 0.0, 0.1, lapse=0.0)] * 256, True) == pytest.approx(
        [1] * 256
    )


@pytest.mark.parametrize("rule", BUILT_IN_RULES.values())
def test_an_error_that_rounds_to_impossible_is_still_traced(rule):
    sure = [KC(1 - 1e-12, 0.1, 0.99999, 0.0, lapse=0.0)]
    assert rule().update(sure, False) == pytest.approx([0.1])
    assert at_fault(sure) == [1]


def test_where_chooses_for_floats_and_for_each_element():
    assert where(0.2 < 0.5, 1.0, 2.0) == 1.0
    assert where(np.array([0.2, 0.7]) < 0.5, 1.0, 2.0).tolist() == [1.0, 2.0]
