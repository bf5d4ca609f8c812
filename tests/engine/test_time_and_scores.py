"""Forgetting, review, partial credit, and rules that declare more than two methods."""

import math

import pytest

from ckt_engine import (
    Conjunctive,
    Engine,
    InputError,
    Model,
    Parameter,
    Params,
    model_from_json,
    model_to_json,
)
from ckt_engine.errors import EventConflictError, ModelError, RuleError
from tests.builders import PUBLISHED, Tally

DAY = 86_400
FADING = Model(
    {"a": Params(0.3, 0.25, 0.2, 0.05, forget=0.1), "b": Params(0.3, 0.25, 0.2, 0.05, forget=0.3)},
    {"a1": {"s": ["a"]}, "b1": {"s": ["b"]}, "b2": {"s": ["b"]}},
    forget_speed=2,
)


def master():
    engine = Engine(FADING)
    for problem in ["a1", "b1"] * 4:
        engine.observe("ada", problem, "s", True, time=DAY)
    return engine


def test_k_fades_as_a_power_of_the_days_since_the_last_answer():
    engine = master()
    fresh = engine.mastery("ada")["b"]
    later = engine.mastery("ada", time=5 * DAY)["b"]
    # The right first attempt has slowed forgetting to a quarter of its speed.
    assert later == pytest.approx(fresh * (1 + 2 / 4 * 4) ** -0.3)
    assert engine.predict("ada", "b1", "s", time=5 * DAY) == pytest.approx(0.2 + 0.75 * later)
    assert engine.observe("ada", "b1", "s", True, time=5 * DAY).before == {"b": later}


def test_a_late_answer_does_not_turn_the_clock_back():
    engine = master()
    fresh = engine.mastery("ada")["a"]
    update = engine.observe("ada", "a1", "s", True, time=0)
    assert update.before == {"a": fresh}
    assert engine.mastery("ada", time=DAY)["a"] == update.after["a"]


def test_the_clock_stamps_an_event_before_it_is_traced():
    now = [DAY]
    engine = Engine(FADING, clock=lambda: now[0])
    for _ in range(3):
        update = engine.observe("ada", "b1", "s", True)
        now[0] += DAY
    assert [change.time for change in engine.history("ada")] == [DAY, 2 * DAY, 3 * DAY]
    assert engine.history("ada")[-1].after == update.after["b"] > engine.mastery("ada")["b"]


def test_time_makes_a_kc_due_and_never_takes_mastery_away():
    engine, later = master(), 100 * DAY
    assert not any(kc.due for kc in engine.progress("ada", time=DAY + 60).values())
    assert all(kc.due and kc.mastered for kc in engine.progress("ada", time=later).values())
    assert engine.select("ada", time=later).status == "mastered"
    assert engine.select("ada", time=DAY + 60, review=True).status == "mastered"


def test_review_serves_the_most_overdue_kc_until_none_is_due():
    engine, served = master(), []
    while (decision := engine.select("ada", time=100 * DAY, review=True)).problem:
        engine.observe("ada", decision.problem, "s", True, view=decision.view, time=100 * DAY)
        served.append(decision.problem)
        assert engine.mastered("ada") == {"a", "b"}
    assert served[:2] == ["b2", "a1"]
    assert len(served) < 5


def test_a_kc_with_a_large_slip_is_not_due_while_it_is_fresh():
    engine = Engine(Model({"a": Params(0.9, 0.25, 0.1, 0.3, forget=0.1)}, {"p": {"s": ["a"]}}))
    engine.observe("ada", "p", "s", True, time=0)
    assert [engine.progress("ada", time=time)["a"].due for time in (60, 9 * DAY)] == [False, True]


def test_a_score_mixes_the_right_and_the_wrong_answer():
    def after(**outcome):
        return Engine(PUBLISHED).observe("ada", "3*4+5", "answer", **outcome).after

    right, wrong = after(correct=True), after(correct=False)
    assert after(score=0.6) == pytest.approx(
        {kc: 0.6 * right[kc] + 0.4 * wrong[kc] for kc in right}
    )
    assert (after(score=1), after(score=0.0)) == (right, wrong)


def test_a_low_score_never_promotes():
    engine = Engine(Model(default=Params(0.3, 0.96, 0.2, 0.1)))
    for view in range(10):
        engine.observe("ada", "p", "s", score=0.49, kcs=["a"], view=view)
    assert engine.mastery("ada")["a"] > 0.95
    assert not engine.mastered("ada")


@pytest.mark.parametrize("first", [0, 0.3, 1])
@pytest.mark.parametrize("second", [0, 0.3, 0.8, 1])
def test_a_regrade_to_any_score_equals_having_had_that_score(first, second):
    engine = Engine(PUBLISHED)
    original = engine.observe("ada", "4*8", "answer", score=first, event_id="e")
    engine.regrade("ada", "e", score=second)
    engine.observe("bob", "4*8", "answer", score=second)
    assert engine.mastery("ada") == engine.mastery("bob")
    assert engine.observe("ada", "4*8", "answer", score=first, event_id="e") == original
    with pytest.raises(EventConflictError):
        engine.observe("ada", "4*8", "answer", score=0.4, event_id="e")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"score": 1.5}, "score must be from 0 to 1, not 1.5"),
        ({"score": math.nan}, "score"),
        ({"score": "0.5"}, "score"),
        ({"score": 0.2, "correct": True}, "contradicts"),
        ({}, "correct must be"),
        ({"correct": True, "time": 1.7e12}, "time"),
        ({"correct": True, "learn": "no"}, "learn"),
        ({"correct": True, "meta": {"arm": ["b"]}}, "'arm'"),
        ({"correct": True, "meta": dict.fromkeys(map(str, range(33)), 1)}, "up to 32"),
    ],
)
def test_an_impossible_answer_is_named_and_stores_nothing(given, cause):
    engine = Engine(PUBLISHED)
    with pytest.raises(InputError, match=cause):
        engine.observe("ada", "4*8", "answer", **given)
    assert not list(engine.store.students())


def test_a_rule_is_given_its_parameters_its_memory_the_days_and_the_score():
    model = Model({"a": Params(0.3, 0.1, 0.2, 0.1, weight=0.25)}, {"p": {"s": ["a"]}})
    assert model_from_json(model_to_json(model)).kcs["a"].weight == 0.25
    engine = Engine(model, Tally())
    engine.observe("ada", "p", "s", True, time=0)
    update = engine.observe("ada", "p", "s", score=0.75, time=3 * DAY)
    assert update.after["a"] == pytest.approx(1 - 0.8 / (1 + 0.25 * (1 / 4 + 0.75) ** 2))


def test_memory_is_mixed_by_the_score_for_a_rule_that_does_not_read_it():
    class Wins(Conjunctive):
        memory = {"wins": 0.0}  # noqa: RUF012

        def remember(self, kcs, correct):
            return [{"wins": kc.wins + correct} for kc in kcs]

    engine = Engine(PUBLISHED, Wins())
    engine.observe("ada", "4*8", "answer", score=0.25)
    assert engine.state("ada").beliefs["multiply"].memory == {"wins": 0.25}


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"parameters": {"known": Parameter(0, 0, 1)}}, "'known' is taken"),
        ({"parameters": {"credit": Parameter(0, 0, 1)}}, "'credit' is taken"),
        ({"parameters": {"two words": Parameter(0, 0, 1)}}, "'two words'"),
        ({"parameters": {"weight": Parameter(2, 0, 1)}}, "'weight' needs low <= start"),
        ({"parameters": {"weight": 0.5}}, "must be a Parameter"),
        ({"memory": {"credit": math.inf}}, "'credit'"),
        ({"remember": None}, "go together"),
        ({"reads": ("mood",)}, "'mood'"),
        ({"reads": "score"}, "list of names"),
        ({"remember": lambda self, kcs, correct: [{"credit": math.nan}]}, "nan"),
        ({"remember": lambda self, kcs, correct: [{"credit": 1, "more": 1}]}, "'more'"),
    ],
)
def test_an_impossible_declaration_is_named(declared, cause):
    with pytest.raises(RuleError, match=cause):
        Engine(PUBLISHED, type("Odd", (Tally,), declared)()).observe("ada", "4*8", "answer", True)


@pytest.mark.parametrize("rule", [None, Tally()])
def test_a_misspelt_parameter_cannot_pass_for_a_default(rule):
    with pytest.raises(ModelError, match="'wieght'"):
        Engine(Model({"a": Params(0.3, 0.1, 0.2, 0.1, wieght=1)}), rule)
