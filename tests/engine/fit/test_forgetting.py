import attrs
import numpy as np
import pytest

from ckt_adapters.readers import read_log
from ckt_engine.evaluate import evaluate
from ckt_engine.evaluate.scores import log_losses
from ckt_engine.fit import fit
from ckt_engine.replay import Planned, replay
from tests.builders import forgetful
from tests.declared_rules import Counts
from tests.synthetic import as_predicted, mixed_log

STEPS, TRUTH = mixed_log([15] * 600, kcs=3, items=9, widest=1)


@pytest.fixture(scope="module")
def fading():
    return as_predicted(STEPS, forgetful(TRUTH))


def test_a_default_fit_finds_forgetting_and_says_so(fading):
    fitted = fit(fading, calibration=False)
    assert "has forgetting" in fitted.summary
    assert fitted.to_dict()["forgetting"]["gain"] > 0
    for kc, truth in zip(fitted.by_kc, [0.1, 0.2, 0.3], strict=True):
        low, high = kc["intervals"]["forget"]
        assert 0.03 < low < truth < high < 0.7
    assert 0.5 < fitted.model.forget_speed < 20


@pytest.mark.parametrize("widest", [1, 3])
def test_students_who_do_not_forget_get_none_even_from_a_model_that_does(widest):
    log, truth = mixed_log([30] * 200, kcs=5, items=20, widest=widest)
    days = np.random.default_rng(0).exponential(size=len(log))
    fitted = fit(attrs.evolve(log, time=np.cumsum(days) * 86_400), start=forgetful(truth))
    assert not fitted.model.forgets
    assert "no forgetting: it predicts no better" in fitted.summary
    assert "forget" not in fitted.by_kc[0]


def test_it_can_be_turned_off_or_held_at_a_value(fading):
    assert not fit(
        fading, start=forgetful(TRUTH), forgetting=False, calibration=False
    ).model.forgets
    model = fit(fading, fixed={"forget": 0.25, "forget_speed": 2}, calibration=False).model
    assert (model.kcs["k0000"].forget, model.forget_speed) == (0.25, 2)


def test_holding_it_at_zero_turns_it_off_even_without_times():
    fitted = fit(STEPS, start=forgetful(TRUTH), fixed={"forget": 0}, calibration=False)
    assert "no forgetting: it was turned off" in fitted.summary


def test_it_is_not_tried_under_the_textbook_or_where_the_rule_does_not_predict_from_k(fading):
    assert fit(fading, start=TRUTH.textbook(), calibration=False).forgetting.gain is None
    assert fit(fading, Counts(), calibration=False).forgetting.gain is None


def test_a_log_without_times_leaves_the_forgetting_of_the_starting_model():
    model = fit(STEPS, start=forgetful(TRUTH), calibration=False).model
    assert (model.kcs["k0001"].forget, model.forget_speed) == (0.2, 3)


@pytest.mark.parametrize(
    ("name", "tracer", "calibrated"), [("lkt", 0.763, 0.835), ("forget_se", 0.62, 0.773)]
)
def test_held_out_auc_on_public_logs_with_times(real_logs, name, tracer, calibrated):
    train, test = (read_log(real_logs / f"plain/{name}_{part}.csv") for part in ("train", "test"))
    model = fit(train).model
    scored = evaluate(test, model)
    assert scored.tracer.auc >= tracer
    assert scored.calibrated.auc >= calibrated
    late = Planned.of(test).elapsed >= 1
    assert abs((replay(test, model).predicted - test.credit)[late].mean()) < 0.05


def test_the_model_is_the_one_that_was_searched_for_with_one_speed_and_spacing_for_all_kcs():
    log, truth = mixed_log([12] * 80, kcs=3, items=6, widest=1)
    log = as_predicted(log, forgetful(truth))
    fitted = fit(log, forgetting=True, calibration=False)
    losses = log_losses(replay(log, fitted.model).predicted, log.correct)
    assert -losses.sum() == pytest.approx(fitted.log_likelihood, abs=0.01)


def test_quick_forgetting_is_not_mistaken_for_slow(real_logs):
    log = read_log(real_logs / "kdd/ct.csv")
    kept = np.random.default_rng(0).random(len(log.student.values)) < 0.7
    assert fit(log.take(kept[log.student.codes]), calibration=False).model.forget_speed > 100
