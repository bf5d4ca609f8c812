import attrs
import numpy as np
import pytest

from ckt_engine import (
    Conjunctive,
    Engine,
    Model,
    Standard,
    Tracer,
    decode_state,
    encode_state,
    model_from_json,
    model_to_json,
)
from ckt_engine.evaluate import evaluate
from ckt_engine.fit import fit
from ckt_engine.log import log_of_events
from ckt_engine.replay import replay
from tests.builders import PUBLISHED, random_answers
from tests.synthetic import mixed_log

CURRICULUM, TRAINING = random_answers(0, students=60, units=("u", "v"))
MODEL = fit(log_of_events(TRAINING), start=CURRICULUM).model
_, ANSWERS = random_answers(0, students=5, longest=900, units=("u", "unseen"))


def test_the_live_prediction_equals_the_batch_one_through_a_file_and_encoded_states(monkeypatch):
    monkeypatch.setattr("ckt_engine.replay.calibrated.CHUNK", 500)
    tracer, states, live = Tracer(model_from_json(model_to_json(MODEL))), {}, []
    for student, event in ANSWERS:
        state = decode_state(states[student]) if student in states else tracer.start()
        predicted = tracer.predict(state, event.problem, event.step, unit=event.unit)
        state, update = tracer.step(state, *event[:3], view=event.view, unit=event.unit)
        states[student] = encode_state(state)
        live += [] if update.retry else [predicted]
    traced = replay(log_of_events(ANSWERS), MODEL)
    assert np.abs(traced.calibrated - traced.predicted).max() > 0.05
    np.testing.assert_allclose(traced.calibrated, live, rtol=0, atol=1e-9)


@pytest.mark.parametrize("row", [0, 7, 400, 1200])
def test_changing_a_later_outcome_never_changes_an_earlier_prediction(row):
    log = log_of_events(ANSWERS)
    changed = attrs.evolve(log, correct=log.correct ^ (np.arange(len(log)) >= row))
    first, second = replay(log, MODEL), replay(changed, MODEL)
    for one, other in (first.predicted, second.predicted), (first.calibrated, second.calibrated):
        np.testing.assert_allclose(one[: row + 1], other[: row + 1], rtol=0, atol=1e-13)
        assert np.abs(one - other).max() > 0.05


@pytest.mark.parametrize(("rule", "applies"), [(None, True), (Standard(), False)])
def test_the_layer_never_changes_mastery_and_applies_under_its_own_rule_only(rule, applies):
    engines = Engine(MODEL, rule), Engine(MODEL.evolve(calibration=None), rule)
    for engine in engines:
        for _, event in ANSWERS[:50]:
            engine.observe("ada", *event[:3])
    with_layer, without = engines
    assert with_layer.mastery("ada") == without.mastery("ada")
    assert (with_layer.predict("ada", "p0", "s0") != without.predict("ada", "p0", "s0")) == applies


def test_the_layer_finds_a_hard_step_and_invents_none():
    log, _ = mixed_log([50] * 400, kcs=5, items=200)
    train = log.student.codes < 300
    spoilt = attrs.evolve(log, correct=log.correct & (log.problem.codes % 4 > 0))
    gains = []
    for each in log, spoilt:
        scored = evaluate(each.take(~train), fit(each.take(train)).model)
        gains.append(scored.tracer.log_loss - scored.calibrated.log_loss)
    assert gains[0] > -0.002
    assert gains[1] > 0.1


def test_a_layer_of_format_2_still_applies_to_a_rule_that_derives_attributes():
    class Halving(Conjunctive):
        def __init__(self, rate):
            vars(self).update(rate=rate, half=rate / 2)

    name = f"{Halving.__module__}:{Halving.__qualname__}(half=0.5, rate=1)"
    layer = {"rule": name, "weights": [0.0] * 14, "kcs": {}, "steps": {}}
    model = Model.from_dict({**PUBLISHED.to_dict(), "format": 2, "calibration": layer})
    predicted = [Engine(model, Halving(rate)).predict("ada", "4*8", "answer") for rate in (1, 2)]
    assert predicted[0] == 0.5 != predicted[1]
