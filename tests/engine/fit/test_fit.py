import math
import subprocess
import sys

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckt_adapters.readers import read_log
from ckt_engine import Event, Model, Params, Standard, Tracer, model_from_json, model_to_json
from ckt_engine.errors import InputError
from ckt_engine.evaluate import evaluate
from ckt_engine.fit import calibrate, fit, samples, search
from ckt_engine.fit.space import USUAL as DECLARED
from ckt_engine.fit.space import Space, settling_point
from ckt_engine.log import log_of_events, shards
from ckt_engine.replay import replay, replaying
from ckt_engine.rules import BUILT_IN_RULES
from tests.builders import USUAL, one_kc_log
from tests.declared_rules import Counts, Elo
from tests.synthetic import as_predicted, mixed_log

LOG, TRUTH = mixed_log([40] * 150, kcs=5, items=20)


def mastered_after(params, outcomes):
    tracer = Tracer(Model({"a": params}))
    return bool(
        tracer.mastered(
            tracer.rebuild(Event("p", "s", c, ("a",), may_retry=False) for c in outcomes)
        )
    )


def assert_safe(params):
    assert max(params.guess, params.slip) < 0.5
    assert params.prior < 0.95
    assert settling_point(params.learn, params.guess, params.slip) <= 0.9
    assert not mastered_after(params, [True] * 5 + [False] * 200)


def table(model):
    return np.array([list(model.kcs[kc].to_dict().values()) for kc in sorted(model.kcs)])


def kinds(fitted):
    return {warning["kind"] for warning in fitted.warnings}


def test_simulated_parameters_are_recovered():
    log, truth = mixed_log([100] * 1000, kcs=10, seed=7)
    fitted = fit(log, calibration=False)
    assert fitted.converged
    assert np.abs(table(fitted.model) - table(truth)).mean(axis=0).max() <= 0.03
    assert not fitted.warnings


def test_about_nineteen_intervals_in_twenty_cover_the_truth():
    covered = []
    for seed in range(6):
        log, truth = mixed_log([60] * 150, kcs=8, items=40, seed=seed)
        for kc in fit(log, calibration=False).by_kc:
            for name, (low, high) in kc["intervals"].items():
                assert low < kc[name] < high
                covered.append(low <= getattr(truth.kcs[kc["kc"]], name) <= high)
    assert 0.9 <= np.mean(covered) <= 0.98


def test_a_fixed_value_has_an_interval_of_no_width():
    for kc in fit(LOG, fixed={"guess": 0.25}, calibration=False).by_kc:
        assert kc["intervals"]["guess"] == [0.25, 0.25]


@given(st.lists(st.sampled_from([-30, 0, 30]) | st.floats(-8, 8), min_size=4, max_size=4))
def test_every_point_that_the_search_can_reach_is_safe(free):
    values, _ = Space.of(DECLARED, [], [0.95], {}).values(np.array([free], float))
    assert_safe(Params(*values[0].round(6).tolist()))


@pytest.mark.parametrize("correct", [0, 1])
def test_a_class_that_always_answers_alike_is_flagged_and_not_degenerate(correct):
    fitted = fit(one_kc_log(*[[correct] * 8] * 60))
    assert "every answer alike" in kinds(fitted)
    assert_safe(fitted.model.kcs["a"])
    assert not mastered_after(fitted.model.kcs["a"], [False] * 2)
    assert not mastered_after(fitted.model.kcs["a"], [bool(correct)] * 8 + [False] * 2)


def test_one_student_gives_the_same_bytes_twice_and_a_note():
    first, second = (fit(one_kc_log([0, 1, 0, 1, 1, 0, 1, 1])) for _ in range(2))
    assert model_to_json(first.model) == model_to_json(second.model)
    assert kinds(first) == {"little data"}


def test_a_kc_that_nobody_learns_is_flagged():
    knows = np.arange(300)[:, None] % 2
    outcomes = np.random.default_rng(0).random((300, 10)) < 0.2 + 0.7 * knows
    assert kinds(fit(one_kc_log(*outcomes))) == {"no sign of learning"}


def test_a_thin_kc_stays_near_the_pooled_values_which_become_the_default():
    answers = [
        (LOG.student[at], Event("p", "s", LOG.correct[at], LOG.kcs[at])) for at in range(len(LOG))
    ]
    model = fit(log_of_events([*answers, ("x", Event("p", "s", True, ("thin",)))])).model
    assert model.kcs["thin"].to_dict() == pytest.approx(model.default.to_dict(), abs=0.12)
    assert not model.problems


def test_bounds_and_fixed_values_hold_and_a_kcs_own_win():
    fixed = {"guess": 1 / 3, ("k0001", "guess"): 0.1}
    fitted = fit(LOG, bounds={"slip": (0.3, 0.4)}, fixed=fixed)
    assert [params.guess for params in fitted.model.kcs.values()] == [1 / 3, 0.1, *[1 / 3] * 3]
    assert all(0.3 <= params.slip <= 0.4 for params in fitted.model.kcs.values())
    assert "on a bound" in kinds(fitted)


def test_a_fixed_value_that_is_unsafe_is_obeyed_and_reported():
    fitted = fit(LOG, fixed={"learn": 0.99, "slip": 0.2}, calibration=False)
    assert fitted.model.default.learn == 0.99
    assert "unsafe as bounded" in kinds(fitted)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fixed": {"forgot": 0.1}}, "cannot bound or fix 'forgot'"),
        ({"forgetting": True}, "the log has no times"),
        ({"fixed": {("nope", "slip"): 0.1}}, "KC 'nope'"),
        ({"fixed": {"slip": math.nan}}, "finite number"),
        ({"bounds": {"slip": (0.3, 0.1)}}, "wrong way round"),
        ({"bounds": {"slip": 0.1}}, r"must be \(low, high\)"),
        ({"bounds": {"slip": (0, 0.1, 0.2)}}, r"must be \(low, high\)"),
        ({"bounds": {"guess": (0, 0.8)}}, "must stay under 1"),
    ],
)
def test_impossible_bounds_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        fit(LOG, **options)


def test_a_refit_keeps_the_earlier_models_other_content_and_has_little_to_do():
    first = fit(LOG, Standard(), start=TRUTH.evolve(threshold=0.9)).model
    start = first.evolve(kcs={**first.kcs, "old": USUAL}, problems={"q": {"s": ["old"]}})
    again = fit(LOG, start=start)
    assert again.iterations == 0
    assert (again.model.rule, again.model.threshold) == ("standard", 0.9)
    assert (again.model.kcs["old"], again.model.problems) == (USUAL, start.problems)


def test_a_fit_keeps_all_of_its_starting_model_and_still_refuses_unknown_kcs():
    start = TRUTH.evolve(
        problems={"q": {"s": ["k0000"]}},
        lessons={"first": {"problems": ["q"], "thresholds": {"k0000": 0.9}}},
        course="sums",
        renamed={"old": ["k0001"]},
        prerequisites={"k0001": ["k0000"]},
        min_success=0.7,
    )
    fitted = fit(LOG, start=start).model
    assert fitted.evolve(kcs=start.kcs, rule=None, calibration=None) == start
    assert fitted.default is None


def test_a_refit_keeps_the_offsets_of_what_was_not_practised_and_names_new_kcs():
    first = fit(LOG, start=TRUTH).model
    again = fit(one_kc_log([0, 1], kc="k00001"), start=first)
    assert again.model.calibration.offset("p3", "answer") == first.calibration.offset(
        "p3", "answer"
    )
    assert again.model.calibration.kcs["k0002"] == first.calibration.kcs["k0002"]
    assert "new to the model" in kinds(again)


@pytest.mark.parametrize("truth", [Params(0.9, 0.1, 0.2, 0.05), Params(0.3, 0.8, 0.2, 0.05)])
def test_the_bounds_follow_the_lowest_threshold_of_any_lesson(truth):
    log, _ = mixed_log([8] * 300, kcs=1, items=1, widest=1)
    lesson = {"problems": ["p0"], "thresholds": {"k0000": 0.85}}
    start = Model({"k0000": truth}, {"p0": {"answer": ["k0000"]}}, lessons={"easy": lesson})
    tracer = Tracer(fit(as_predicted(log, start), start=start, calibration=False).model)
    answers = [Event("p0", "answer", at < 2, (), str(at)) for at in range(22)]
    assert not tracer.mastered(tracer.start(), lesson="easy")
    assert not tracer.mastered(tracer.rebuild(answers), lesson="easy")


def test_a_layer_that_saw_no_masters_leaves_confirming_to_the_rule():
    log = one_kc_log(*np.random.default_rng(0).random((200, 2)) < 0.3)
    model = calibrate(log, Model({"a": USUAL}))
    assert model.calibration.typical is None
    assert model_from_json(model_to_json(model)) == model
    tracer = Tracer(model)
    assert tracer.mastered(tracer.rebuild([Event("p", "s", True, ("a",))] * 3))
    assert replay(one_kc_log([1] * 3), model).proven[-1] > 0.95


def test_practice_beyond_the_longest_history_in_the_log_adds_nothing():
    layer = fit(LOG).model.calibration
    assert layer.longest[0] == 40
    few, many = ({"": (count, *[0.0] * 6)} for count in (40, 4000))
    assert layer.student_effect(few) == pytest.approx(layer.student_effect(many))
    assert layer.kc_effect(few, "k0000") == pytest.approx(layer.kc_effect(many, "k0000"))


def test_a_kc_that_masters_still_fail_is_named():
    chances = np.minimum(0.1 + 0.1 * np.arange(25), 0.65)
    fitted = fit(one_kc_log(*np.random.default_rng(0).random((100, 25)) < chances))
    assert "seldom confirmed" in kinds(fitted)


@pytest.mark.parametrize(
    ("rule", "own"),
    [
        (Counts(), {"ease": -0.6, "gain": 0.3, "loss": -0.1}),
        (Elo(), {"ease": 0.5, "stride": 0.8}),
    ],
    ids=["Counts", "Elo"],
)
def test_a_rules_own_parameters_are_recovered_and_no_others_are_reported(rule, own):
    log, _ = mixed_log([12] * 1000, kcs=2, items=6, widest=2)
    fitted = fit(as_predicted(log, Model(default=Params(**USUAL.to_dict(), **own)), rule), rule)
    for kc in fitted.by_kc:
        assert kc.keys() == {"kc", "steps", "students", "success", "intervals", *own}
        assert fitted.model.kcs[kc["kc"]].own == pytest.approx(own, abs=0.12)
    assert kinds(fitted) <= {"seldom confirmed", "threshold seldom reached"}
    assert not fit(log, Standard(), start=fitted.model, calibration=False).model.default.own


def test_counts_are_fitted_even_on_histories_so_long_that_the_start_is_saturated():
    class Plain(Counts):
        def predict(self, kcs):
            return 1 / (
                1 + np.exp(-sum(kc.ease + kc.gain * kc.wins + kc.loss * kc.fails for kc in kcs))
            )

    log = one_kc_log(*np.random.default_rng(0).random((2, 700)) < 0.8)
    assert -fit(log, Plain(), calibration=False).log_likelihood / len(log) < 0.52


def test_a_large_log_starts_on_a_sample_and_ends_as_well_without_keeping_its_plans(monkeypatch):
    log, _ = mixed_log([30] * 600, kcs=5, items=20, widest=2)
    whole, sizes = fit(log), set()
    for name, size in {"SMALLEST_SAMPLE": 2000, "KEPT": 4000}.items():
        monkeypatch.setattr(samples, name, size)
    monkeypatch.setattr(replaying, "PIECE", 12_000)
    staged = fit(log, progress=lambda stage, done, total: sizes.add(total))
    assert len(sizes - {None}) == 2
    assert staged.log_likelihood > whole.log_likelihood - 3
    losses = [evaluate(log, fitted.model).calibrated.log_loss for fitted in (staged, whole)]
    assert losses[0] == pytest.approx(losses[1], abs=2e-3)


def test_a_search_that_is_cut_short_says_so():
    stages = []
    fitted = fit(LOG, max_iterations=1, progress=lambda stage, *_: stages.append(stage))
    assert not fitted.converged
    assert "NOT converged" in fitted.summary
    assert stages


@pytest.mark.parametrize("name", BUILT_IN_RULES)
def test_any_rule_fits_at_least_as_well_as_with_the_true_parameters(name):
    rule = BUILT_IN_RULES[name]()
    fitted = fit(LOG, rule)
    assert fitted.model.rule == name
    own = TRUTH.evolve(promote_on_error=True)
    assert -fitted.log_likelihood / len(LOG) < evaluate(LOG, own, rule).tracer.log_loss


def test_shards_give_the_fit_of_the_whole(monkeypatch):
    whole = fit(LOG).model
    monkeypatch.setattr(shards, "SHARD_STEPS", 1000)
    parts = fit(LOG).model
    np.testing.assert_allclose(table(whole), table(parts), atol=1e-5)
    assert dict(whole.calibration.weights) == pytest.approx(parts.calibration.weights, abs=1e-4)


def test_a_script_without_a_main_guard_starts_no_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\n"
        "from ckt_engine import Event\n"
        "from ckt_engine.log import log_of_events\n"
        "from ckt_engine.fit import fit\n"
        "starts = ('os.fork', 'os.posix_spawn', 'subprocess.Popen')\n"
        "sys.addaudithook(lambda event, _: event in starts and print(event))\n"
        "fit(log_of_events([('s', Event('p', 's', True, ('a',)))] * 9))\n"
        "print('multiprocessing.pool' in sys.modules)\n"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "False\n"


def test_no_kc_of_a_real_tutor_is_degenerate(real_logs):
    for params in fit(read_log(real_logs / "kdd/ct.csv")).model.kcs.values():
        assert_safe(params)


@pytest.mark.parametrize(
    ("name", "tracer", "calibrated", "share", "success"),
    [
        ("assistments09", 0.713, 0.775, 0.27, 0.795),
        ("statics", 0.692, 0.831, 0.53, 0.805),
        ("algebra05", 0.757, 0.821, 0.60, 0.845),
    ],
)
def test_held_out_auc_and_mastery_on_public_logs(
    real_logs, name, tracer, calibrated, share, success
):
    train, test = (read_log(real_logs / f"plain/{name}_{part}.csv") for part in ("train", "test"))
    scored = evaluate(test, fit(train).model)
    assert scored.tracer.auc >= tracer
    assert scored.calibrated.auc >= calibrated
    mastery = scored.mastery
    assert mastery.share >= share
    assert mastery.success >= max(success, mastery.three_in_a_row.success)


def test_a_search_on_many_thin_kcs_ends_where_a_far_longer_one_does(monkeypatch):
    log, _ = mixed_log([60] * 15, kcs=120, items=200, widest=1, seed=3)
    found = fit(log, calibration=False)
    monkeypatch.setattr(search, "_TOLERANCE", 1e-7)
    assert found.pooled == pytest.approx(fit(log, calibration=False).pooled, abs=0.01)


def test_scores_that_all_pass_but_differ_are_not_called_alike():
    score = np.where(LOG.correct, 1.0, 0.6)
    fitted = fit(attrs.evolve(LOG, score=score, correct=score > 0), calibration=False)
    assert "every answer alike" not in kinds(fitted)
    assert all(0.6 < kc["success"] < 1 for kc in fitted.by_kc)
