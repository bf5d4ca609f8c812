"""Gaining, keeping and losing mastery; being stuck; and retries."""

import random

import pytest

from ckt_engine import Conjunctive, Engine, Event, Model, Params
from ckt_engine.calibration import Calibration
from ckt_engine.store import Record
from tests.builders import PUBLISHED

PROBLEMS = {"a": {"s": ["a"]}, "b": {"s": ["b"]}, "ab": {"s": ["a", "b"]}}
P = Params(0.3, 0.25, 0.2, 0.05)
ROUGH = Params(0.3, 0.2, 0.2, 0.1)


def with_layer(offset, student_weight=0.0):
    """The tracer's log-odds, moved by an offset for the KC a and by the last few outcomes."""
    weights = {"tracer": 1.0, "student_credit_short": student_weight}
    layer = {"rule": "conjunctive", "weights": weights, "kcs": {"a": offset}, "steps": {}}
    return Model({"a": P, "b": P}, PROBLEMS, calibration=Calibration.from_dict(layer))


def answer(engine, problem, outcomes):
    for correct in outcomes:
        view = engine.state("ada").servings + 1
        update = engine.observe("ada", problem, "s", correct, view=view)
    return update


def test_shared_errors_earn_no_more_than_errors_alone():
    model = Model(default=Params(0.1, 0.1, 0.1, 0.1), problems={"p": {"s": ["a", "b", "c"]}})
    for each, expected in (model, 0.580), (model.textbook(), 0.903):
        update = answer(Engine(each), "p", [0] * 10 + [1])
        assert list(update.after.values()) == pytest.approx([expected] * 3, abs=5e-4)


def test_a_high_k_is_not_mastery_while_success_is_not_expected():
    doubtful = with_layer(-2.0)
    for model, mastered in (doubtful, {"b"}), (doubtful.evolve(min_success=0), {"a", "b"}):
        engine = Engine(model)
        answer(engine, "ab", [1] * 6)
        assert min(engine.mastery("ada").values()) > 0.99
        assert engine.mastered("ada") == mastered
    assert doubtful.textbook().min_success == 0


def test_a_layer_fitted_under_another_rule_confirms_nothing():
    class Other(Conjunctive):
        pass

    engine = Engine(with_layer(-2.0), Other())
    answer(engine, "a", [1] * 6)
    assert engine.mastered("ada") == {"a"}


def test_eight_right_in_a_row_master_a_kc_whatever_the_layer_says():
    engine = Engine(with_layer(-20.0))
    answer(engine, "a", [1] * 7 + [0] + [1] * 7)
    assert not engine.mastered("ada")
    answer(engine, "a", [1])
    assert engine.mastered("ada") == {"a"}


def test_only_an_error_that_leaves_k_under_the_threshold_takes_mastery_away():
    engine = Engine(with_layer(0.0, student_weight=20.0))
    answer(engine, "a", [1] * 8)
    answer(engine, "b", [0] * 10)
    for outcome in 1, 0:
        assert answer(engine, "a", [outcome]).after["a"] > 0.95
        assert engine.mastered("ada") == {"a"}
    assert answer(engine, "a", [0, 0]).after["a"] < 0.95
    assert not engine.mastered("ada")


def test_without_a_layer_luck_is_not_enough():
    model, rng = Model({"a": ROUGH}, {"a": {"s": ["a"]}}), random.Random(0)
    lucky = 0
    for _ in range(300):
        engine = Engine(model)
        for _ in range(30):
            answer(engine, "a", [rng.random() < 0.25])
            if engine.mastered("ada"):
                lucky += 1
                break
    assert lucky / 300 < 0.2
    engine = Engine(model)
    answer(engine, "a", [1, 1, 1])
    assert engine.mastered("ada") == {"a"}


def test_a_remembered_answer_confirms_nothing_while_new_problems_remain():
    weights = {"tracer": 1, "intercept": -3, "met_before": 1, "right_last_time": 3}
    layer = {"rule": "conjunctive", "weights": weights, "kcs": {}, "steps": {}}
    for problems, mastered in (["a"], {"a"}), (["a", "other"], set()):
        steps = {problem: {"s": ["a"]} for problem in problems}
        engine = Engine(Model({"a": P}, steps, calibration=Calibration.from_dict(layer)))
        answer(engine, "a", [1] * 4)
        assert engine.predict("ada", "a", "s") > 0.9
        assert engine.mastered("ada") == mastered


def test_a_teachers_word_holds_through_errors_which_make_the_kc_due():
    engine = Engine(with_layer(-2.0))
    engine.assign("ada", "a", mastered=True)
    assert not engine.progress("ada")["a"].due
    answer(engine, "a", [0] * 12)
    standing = engine.progress("ada")["a"]
    assert (standing.mastered, standing.stuck, standing.due) == (True, False, True)
    engine.assign("ada", "a", mastered=False)
    assert not engine.mastered("ada")


@pytest.mark.parametrize(
    ("outcomes", "stuck"),
    [
        ([1] * 23 + [0], False),
        ([1] * 12 + [0] * 4, False),
        ([1] * 12 + [0] * 5, True),
        ([0] * 9, True),
        ([0, 1, 1] * 3, False),
        ([0, 1, 1] * 3 + [0], True),
        ([0] * 9 + [1] * 3, False),
    ],
)
def test_stuck_is_ten_attempts_without_three_right_in_a_row_or_five_errors(outcomes, stuck):
    engine = Engine(with_layer(-20.0))
    answer(engine, "a", outcomes)
    assert engine.progress("ada")["a"].stuck == stuck


def test_errors_that_another_kc_was_to_blame_for_do_not_make_a_student_stuck():
    engine = Engine(Model({"a": Params(0.9, 0.1, 0.2, 0.05), "b": P}, PROBLEMS))
    answer(engine, "ab", [0] * 10)
    assert engine.select("ada").stuck == {"b"}


def test_a_refit_takes_mastery_from_nobody_and_makes_what_it_doubts_due():
    rough = Engine(Model({"a": ROUGH, "b": ROUGH}, PROBLEMS))
    answer(rough, "a", [1] * 3)
    doubter = Engine(with_layer(-3.0).evolve(threshold=0.999), store=rough.store)
    standing = doubter.progress("ada")["a"]
    assert (standing.mastered, standing.due) == (True, True)
    assert "a is due" in doubter.select("ada", review=True).reason
    answer(doubter, "a", [0])
    assert not doubter.mastered("ada")
    assert not rough.mastered("ada")


def test_kept_mastery_goes_with_the_answer_it_rested_on_and_returns_with_a_retracted_error():
    rough = Engine(Model({"a": ROUGH, "b": ROUGH}, PROBLEMS))
    for number in range(6):
        rough.observe("ada", "ab"[number % 2], "s", True, event_id=str(number))
    doubter = Engine(with_layer(-3.0).evolve(threshold=0.999), store=rough.store)
    doubter.retract("ada", "1")
    assert doubter.mastered("ada") == {"a"}
    doubter.observe("ada", "a", "s", False, event_id="slip")
    assert not doubter.mastered("ada")
    doubter.retract("ada", "slip")
    assert doubter.mastered("ada") == {"a"}


@pytest.mark.parametrize(
    ("first", "retry"),
    [({"correct": False}, True), ({"score": 0.8}, True), ({"correct": True}, False)],
)
def test_without_a_view_a_repeat_after_less_than_full_marks_is_a_retry(first, retry):
    engine = Engine(PUBLISHED)
    engine.observe("ada", "4*8", "answer", **first)
    assert engine.observe("ada", "4*8", "answer", True).retry == retry


def test_a_long_quiz_that_is_corrected_afterwards_counts_only_its_first_attempts():
    engine = Engine(Model(default=P))
    for correct in False, True:
        for question in range(1000):
            engine.observe("ada", f"q{question}", "s", correct, view="quiz", kcs=["a"])
    assert engine.mastery("ada")["a"] == pytest.approx(0.267, abs=5e-4)


def test_a_problem_served_again_counts_again_under_the_decisions_view():
    engine = Engine(PUBLISHED, repeats=True)
    for number in 1, 2, 3:
        view = engine.select("ada", ["4*8"]).view
        update = engine.observe("ada", "4*8", "answer", False, view=view, event_id=str(number))
        assert (update.serving, update.retry) == (number, False)
        assert engine.select("ada", ["4*8"]).view != view
    engine.retract("ada", "1")
    view = engine.select("ada", ["4*8"]).view
    assert not engine.observe("ada", "4*8", "answer", True, view=view).retry


def test_answers_stored_in_format_1_without_a_view_all_still_count():
    engine = Engine(PUBLISHED)
    records = [
        Record(Event("4*8", "answer", right, ("multiply",)), None) for right in (False, True)
    ]
    engine.store.rewrite("ada", 0, records, engine.tracer.start()._replace(fingerprint="old"))
    assert engine.mastery("ada")["multiply"] == pytest.approx(0.728, abs=5e-4)


def test_a_progress_bar_starts_empty_and_grows_with_each_right_answer():
    engine, bars = Engine(Model({"a": ROUGH}, {"a": {"s": ["a"]}})), []
    for _ in range(4):
        bars.append(engine.progress("ada")["a"].progress)
        answer(engine, "a", [1])
    assert 0 == bars[0] < bars[1] < bars[2] < bars[3] == 1


def test_a_layer_that_expects_success_confirms_nothing_on_a_guessers_record():
    engine = Engine(with_layer(5.0))
    assert answer(engine, "a", [0] * 7 + [1] * 3).after["a"] > 0.95
    assert not engine.mastered("ada")
    answer(engine, "a", [1])
    assert engine.mastered("ada") == {"a"}
