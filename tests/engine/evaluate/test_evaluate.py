import attrs
import numpy as np
import pytest
from sklearn import metrics

from ckt_engine import Engine, Event, Model, Standard
from ckt_engine.errors import InputError
from ckt_engine.evaluate import Scores, cross_validate, evaluate
from ckt_engine.fit import fit
from ckt_engine.log import Coded, log_of_events
from ckt_engine.replay import replay
from tests.builders import USUAL, one_kc_log
from tests.declared_rules import Counts
from tests.synthetic import mixed_log

LOG, TRUTH = mixed_log([40] * 150, kcs=5, items=20)


def test_scores_match_scikit_learns_even_with_ties():
    random = np.random.default_rng(0)
    predicted = random.integers(1, 20, 500) / 20
    correct = random.random(500) < predicted
    scores = Scores.of(predicted, correct)
    assert scores.auc == pytest.approx(metrics.roc_auc_score(correct, predicted))
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(correct, predicted))
    assert scores.log_loss == pytest.approx(metrics.log_loss(correct, predicted))
    right = sum(row["steps"] * row["observed"] for row in scores.calibration)
    assert right == pytest.approx(correct.sum())


def test_each_step_is_scored_once_however_many_kcs_it_has():
    scored = evaluate(LOG, TRUTH)
    assert (scored.steps, scored.multi_kc.steps) == (len(LOG), (LOG.widths > 1).sum())
    assert scored.calibrated is None


def test_a_log_of_one_outcome_has_no_auc():
    scored = evaluate(one_kc_log([1]), Model(default=USUAL))
    assert (scored.tracer.auc, scored.multi_kc) == (None, None)
    assert scored.tracer.rmse == pytest.approx(0.59)


def test_a_cold_start_is_the_same_on_every_path_and_is_counted():
    model = fit(LOG).model
    log = log_of_events([("new", Event("unseen", "s", True, ("unseen",)))])
    live, scored = Engine(model).predict("new", "unseen", "s", kcs=["unseen"]), evaluate(log, model)
    assert replay(log, model).calibrated[0] == pytest.approx(live, abs=1e-12)
    assert scored.calibrated.rmse == pytest.approx(1 - live, abs=1e-12)
    assert scored.fallbacks == {"default_kc": 1, "unseen_step": 1}
    assert evaluate(log, model, Standard()).calibrated is None


def test_cross_validation_recognises_conjunctive_students():
    compared = cross_validate(LOG, 2)
    assert "better than standard, and better than concatenated" in compared.verdict
    assert {scored.steps for scored in compared.models.values()} == {len(LOG)}
    for row in compared.comparison:
        assert row["interval"][0] <= row["value"] <= row["interval"][1]
    assert compared.to_dict()["tracer"]["auc"] == compared.comparison[2]["value"]


def test_no_fold_is_scored_by_a_fit_that_saw_it():
    # Each student has a KC of their own and always answers alike: only a leak could foresee how.
    log = one_kc_log(*[[at % 2] for at in range(40)])
    own = Coded(log.student.codes, [(name,) for name in log.student.values])
    compared = cross_validate(attrs.evolve(log, kcs=own), 2)
    assert compared.models["conjunctive"].fallbacks["default_kc"] == 40
    assert compared.models["conjunctive"].tracer.auc <= 0.5
    assert "cannot differ" in compared.verdict


@pytest.mark.parametrize("folds", [1, 4])
def test_folds_need_enough_students(folds):
    with pytest.raises(InputError, match=r"students \(3\)"):
        cross_validate(one_kc_log([1], [0], [1]), folds)


def test_a_tutor_that_stops_at_mastery_never_sees_the_errors_that_follow():
    # K passes .95 with the third right answer. Had they been seen, three errors would undo that.
    log, model = one_kc_log([1, 1, 1, 0, 0, 0, 1, 1]), Model(default=USUAL)
    stopped = {"share": 5 / 8, "success": 2 / 5}
    mastery = evaluate(log, model).to_dict()["mastery"]
    assert mastery == {**stopped, "three_in_a_row": stopped, "steps": 8}
    assert evaluate(one_kc_log([0, 1]), model).mastery.success is None


def test_a_threshold_that_a_logistic_rule_seldom_reaches_is_said_with_the_way_out():
    log, _ = mixed_log([24] * 100, kcs=2, items=4, widest=1)
    fitted = fit(log, Counts(), bounds={"gain": (0, 0.2)})
    [note] = evaluate(log, fitted.model, Counts()).notes
    assert "--threshold 0.8" in note
    assert any("--threshold 0.8" in warning["detail"] for warning in fitted.warnings)
    assert not evaluate(log, fitted.model.evolve(threshold=0.8), Counts()).notes
    assert not evaluate(LOG, TRUTH).notes


def test_a_further_rule_is_judged_on_all_steps():
    log, _ = mixed_log([20] * 200, kcs=2, items=4, widest=1)
    verdict = cross_validate(log, 2, rules=[Counts()]).verdict
    assert (
        "On all steps, conjunctive tracing predicts better than tests.declared_rules:Counts"
        in verdict
    )
