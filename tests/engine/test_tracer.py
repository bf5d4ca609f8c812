import math
from functools import cached_property

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckt_engine import Conjunctive, Event, Model, Params, Standard, Tracer, encode_state
from ckt_engine.errors import ModelError, RuleError
from ckt_engine.servings import RECENT_STEPS
from ckt_engine.testing import strategies
from tests.builders import PUBLISHED, USUAL

ONE_KC = Model({"a": USUAL}, {"p": {"s": ["a"], "t": ["a"]}, "q": {"s": ["a"]}})


def run(tracer, outcomes):
    state, updates = tracer.start(), []
    for correct in outcomes:
        state, update = tracer.step(state, "p", "s", correct, view=len(updates))
        updates.append(update)
    return state, updates


def servings(*answers, correct=False):
    """Each answer's serving number, negative for a retry."""
    tracer = Tracer(ONE_KC)
    state, numbers = tracer.start(), []
    for problem, step, view in answers:
        state, update = tracer.step(state, problem, step, correct, view=view)
        numbers.append(-update.serving if update.retry else update.serving)
    return numbers


@pytest.mark.parametrize(
    ("rule", "add", "multiply"), [(Standard(), 0.700, 0.270), (Conjunctive(), 0.955, 0.297)]
)
def test_the_published_example(rule, add, multiply):
    tracer = Tracer(PUBLISHED, rule)
    _, update = tracer.step(tracer.start(), "3*4+5", "answer", False)
    assert update.before == {"add": 0.96, "multiply": 0.3}
    assert update.after == pytest.approx({"add": add, "multiply": multiply}, abs=5e-4)
    error = 1 - 0.92 * 0.425
    assert update.at_fault == pytest.approx({"add": 0.08 / error, "multiply": 0.575 / error})


def test_under_standard_tracing_the_example_costs_two_more_addition_steps():
    tracer = Tracer(PUBLISHED, Standard())
    state, _ = tracer.step(tracer.start(), "3*4+5", "answer", False)
    for value, mastered in (0.938, set()), (0.990, {"add"}):
        state, update = tracer.step(state, "6+3", "answer", True)
        assert update.after["add"] == pytest.approx(value, abs=5e-4)
        assert (tracer.mastered(state), update.at_fault) == (mastered, {})


def test_before_and_after_are_told_apart():
    _, updates = run(Tracer(ONE_KC), [1, 1, 1])
    values = [0.3, 0.692683, 0.919231, 0.982763]
    assert [update.before["a"] for update in updates] == pytest.approx(values[:3], abs=1e-6)
    assert [update.after["a"] for update in updates] == pytest.approx(values[1:], abs=1e-6)


def test_mastery_does_not_stick_at_one():
    tracer = Tracer(ONE_KC)
    assert not tracer.mastered(run(tracer, [1] * 500 + [0] * 10)[0])


def test_errors_never_promote_except_in_a_textbook_tutor():
    eager = ONE_KC.evolve(kcs={"a": Params(0.3, 0.96, 0.2, 0.1)})
    tracer, textbook = Tracer(eager), Tracer(eager.textbook())
    for errors in range(21):
        assert not tracer.mastered(run(tracer, [0] * errors)[0])
    assert tracer.mastery(run(tracer, [0])[0])["a"] > 0.95
    assert textbook.mastered(run(textbook, [0])[0]) == {"a"}


@given(st.data())
def test_mastery_follows_its_definition(data):
    model = data.draw(strategies.models()).evolve(threshold=data.draw(st.floats(0.3, 0.99)))
    tracer = Tracer(model)
    state = tracer.start()
    expected = {kc for kc in model.kcs if model.prior(kc) >= model.threshold}
    outcomes = {kc: [] for kc in model.kcs}
    for event in data.draw(strategies.histories(model)):
        state, update = tracer.step(state, event.problem, event.step, event.correct)
        for kc, known in () if update.retry else update.after.items():
            assert model.margin <= known <= 1 - model.margin
            outcomes[kc].append(event.correct)
            last = outcomes[kc][-10:]
            confirmed = 3 * sum(last) >= 2 * len(last) or sum(last[-5:]) == 5
            if not event.correct and known < model.threshold:
                expected.discard(kc)
            if event.correct and (sum(last[-8:]) == 8 or (confirmed and known >= model.threshold)):
                expected.add(kc)
        assert tracer.mastered(state) == expected


@pytest.mark.parametrize("kcs", [["a", "b"], ["b", "a", "b"]])
def test_every_kc_of_a_step_is_updated_once_in_any_order(kcs):
    tracer = Tracer(Model(default=USUAL))
    _, update = tracer.step(tracer.start(), "p", "s", True, kcs=kcs)
    assert update.after == pytest.approx({"a": 0.692683, "b": 0.692683}, abs=1e-6)


def test_the_models_kcs_win_over_those_given():
    tracer = Tracer(PUBLISHED)
    assert list(tracer.step(tracer.start(), "6+3", "answer", True, kcs=["multiply"])[1].after) == [
        "add"
    ]


def test_a_step_leaves_the_old_state_as_it_was():
    tracer = Tracer(ONE_KC)
    state, _ = run(tracer, [1, 0])
    encoded = encode_state(state)
    tracer.step(state, "q", "s", True, view=1)
    assert encode_state(state) == encoded


@pytest.mark.parametrize(
    ("correct", "numbers"), [(True, [1, 1, 2, 3, 4]), (False, [1, 1, -1, 2, 3])]
)
def test_without_views_a_repeat_is_a_retry_after_an_error_and_else_a_serving(correct, numbers):
    answers = [(problem, step, None) for problem, step in ["ps", "pt", "ps", "qs", "pt"]]
    assert servings(*answers, correct=correct) == numbers


def test_in_a_view_a_later_attempt_is_a_retry_even_after_other_problems():
    answers = ("p", "s", 1), ("q", "s", 1), ("q", "s", None), ("p", "s", "1"), ("p", "t", 1)
    assert servings(*answers, ("p", "s", 2)) == [1, 2, 3, -1, 1, 4]


@pytest.mark.parametrize(("between", "retry"), [(1000, True), (RECENT_STEPS, False)])
def test_a_view_is_remembered_for_the_stated_number_of_steps(between, retry):
    others = [("q", "s", view) for view in range(between)]
    assert (servings(("p", "s", 1), *others, ("p", "s", 1))[-1] < 0) == retry


@pytest.mark.parametrize("varies", ["problem", "step", "view"])
def test_state_stops_growing_however_long_the_history(varies):
    tracer = Tracer(Model(default=USUAL))

    def size(answers):
        event = Event("p", "s", True, ("a",))
        events = (event._replace(**{varies: f"{number:05}"}) for number in range(answers))
        return len(encode_state(tracer.rebuild(events)))

    assert size(3000) == size(1100)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ([math.nan], "not a probability"),
        ([1.5], "1.5"),
        ([], "0 values for 1"),
        (None, "must give a list"),
        ([None], "not a probability"),
    ],
)
def test_a_broken_rule_is_an_error_and_is_not_clamped(result, cause):
    class Broken(Standard):
        def update(self, kcs, correct):
            return result

    with pytest.raises(RuleError, match=cause):
        run(Tracer(ONE_KC, Broken()), [1])


def test_the_rule_is_the_models_else_conjunctive_and_never_imported():
    assert Tracer(ONE_KC).rule == Conjunctive()
    assert Tracer(ONE_KC.evolve(rule="standard")).rule == Standard()
    with pytest.raises(ModelError, match="pass that rule yourself"):
        Tracer(ONE_KC.evolve(rule="this:Rule"))
    with pytest.raises(RuleError, match="pass an instance"):
        Tracer(ONE_KC, Standard)


def test_the_fingerprint_follows_whatever_shapes_the_state():
    class Tuned(Standard):
        def __init__(self, rate):
            vars(self).update(rate=rate, helper=object(), names={"x", "y"})

    def stamp(model=ONE_KC, rule=None):
        return Tracer(model, rule).fingerprint

    changed = [
        stamp(),
        stamp(rule=Standard()),
        stamp(rule=Tuned(1)),
        stamp(rule=Tuned(2)),
        stamp(ONE_KC.textbook()),
        stamp(ONE_KC.evolve(threshold=0.8)),
        stamp(ONE_KC.evolve(problems={})),
    ]
    assert len(set(changed)) == len(changed)
    assert stamp(rule=Tuned(1)) == changed[2]


def test_the_fingerprint_goes_by_declared_settings_and_past_cached_properties():
    class Decaying:
        predict, update = Standard.predict, Standard.update

        def __init__(self, by):
            self.decay = lambda known: known * by
            self.settings = {"by": by}

        @cached_property
        def half(self):
            return self.decay(0.5)

    rules = [Decaying(0.5), Decaying(1)]
    stamps = [Tracer(ONE_KC, rule).fingerprint for rule in rules]
    assert stamps[0] != stamps[1]
    assert [rule.half and Tracer(ONE_KC, rule).fingerprint for rule in rules] == stamps
