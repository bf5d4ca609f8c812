"""The safeguard for shared errors, confirmed mastery, and retries."""

import pytest

from ckt_engine import Conjunctive, Engine, Event, Model, Params
from ckt_engine.calibration import Calibration
from ckt_engine.store import Record
from tests.builders import PUBLISHED

PROBLEMS = {"a": {"s": ["a"]}, "b": {"s": ["b"]}, "ab": {"s": ["a", "b"]}}
P = Params(0.3, 0.25, 0.2, 0.05)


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


def test_mastery_is_judged_again_only_for_kcs_that_were_probably_at_fault():
    engine = Engine(with_layer(0.0, student_weight=20.0))
    answer(engine, "a", [1] * 8)
    answer(engine, "b", [0] * 3)
    assert engine.predict("ada", "a", "s") < 0.8
    assert answer(engine, "ab", [0]).at_fault["a"] < 0.5
    assert engine.mastered("ada") == {"a"}
    assert answer(engine, "a", [0]).after["a"] > 0.95
    assert engine.mastered("ada") == set()


def test_a_teachers_word_needs_no_confirming_until_the_student_fails():
    engine = Engine(with_layer(-2.0))
    engine.assign("ada", "a", mastered=True)
    answer(engine, "a", [1, 1])
    assert engine.mastered("ada") == {"a"}
    answer(engine, "a", [0, 0, 1, 1, 1, 1])
    assert engine.mastered("ada") == set()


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
