from collections import Counter, defaultdict

import attrs
import numpy as np
import pytest

from ckt_engine import Conjunctive, Event
from ckt_engine.audit import curves
from ckt_engine.audit.curves import STEPS
from ckt_engine.errors import InputError
from ckt_engine.evaluate import evaluate
from ckt_engine.log import Coded, log_of_events
from ckt_engine.log.shards import LocalShards
from ckt_engine.replay import replay
from tests.builders import one_kc_log, random_answers

MODEL, ANSWERS = random_answers(3, students=12, longest=150, units=("u", "v"))
LOG = log_of_events(ANSWERS)


def simulated(students, prior, learn, guess=0.2, slip=0.1, *, stop_after=None, seed=0):
    """The curve of twelve answers each, or of those up to a run of right ones."""
    random, histories = np.random.default_rng(seed), []
    for _ in range(students):
        knows, history = random.random() < prior, []
        while len(history) < 12 and not (stop_after and sum(history[-stop_after:]) == stop_after):
            history.append(random.random() < (1 - slip if knows else guess))
            knows |= random.random() < learn
        histories.append(history)
    [curve] = curves(one_kc_log(*histories)).by_kc
    return curve


def test_a_learning_curve_averages_each_students_nth_step_with_the_kc():
    seen, points = Counter(), defaultdict(list)
    for row in replay(LOG, MODEL, Conjunctive()).records():
        seen[row["student"], row["kc"]] += 1
        if (nth := seen[row["student"], row["kc"]]) <= 6:
            points[row["kc"], nth].append((row["correct"], row["predicted"]))
    found = curves(LOG, MODEL, opportunities=6).learning
    assert [(point["kc"], point["opportunity"]) for point in found] == sorted(points)
    for point in found:
        steps = points[point["kc"], point["opportunity"]]
        assert point["steps"] == len(steps)
        means = np.mean(steps, axis=0)
        assert [point["observed"], point["predicted"]] == pytest.approx(means, abs=1e-6)
        assert point["interval"][0] <= point["observed"] <= point["interval"][1]


def test_the_calibration_is_that_of_an_evaluation():
    expected = evaluate(LOG, MODEL).tracer.calibration
    assert curves(LOG, MODEL).calibration == [pytest.approx(row, abs=1e-6) for row in expected]


@pytest.mark.parametrize("model", [MODEL, None])
def test_shards_give_what_the_whole_log_gives_even_if_one_is_empty(model):
    shards = LocalShards([LOG.take(LOG.student.codes % 3 == part) for part in (2, 3, 0, 1)])
    assert curves(shards, model).by_kc == curves(LOG, model).by_kc
    assert curves(shards, model).calibration == curves(LOG, model).calibration


def test_verdicts_need_no_model():
    assert curves(LOG).records() == curves(LOG, MODEL.evolve(problems={})).records()


@pytest.mark.parametrize("stop_after", [None, 3])
@pytest.mark.parametrize(
    ("verdict", "truth"),
    [
        ("learning", {"prior": 0.3, "learn": 0.2}),
        ("flat", {"prior": 0.5, "learn": 0}),
        ("too easy", {"prior": 0.95, "learn": 0.2, "slip": 0.05}),
        ("still hard", {"prior": 0.05, "learn": 0.05, "guess": 0.15}),
    ],
)
def test_the_verdict_is_the_truth_whether_or_not_masters_leave(verdict, truth, stop_after):
    assert simulated(400, **truth, stop_after=stop_after)["verdict"] == verdict


def test_partial_credit_counts_as_it_is():
    random = np.random.default_rng(0)
    log = one_kc_log(*[[1] * 10] * 60)
    score = random.uniform(0.4, 0.7, len(log))
    [curve] = curves(attrs.evolve(log, score=score, correct=score >= 0.5)).by_kc
    assert curve["success"] == pytest.approx(score.mean())
    assert curve["points"][0]["observed"] == pytest.approx(score[::10].mean())
    assert curve["verdict"] == "flat"


def test_a_curve_that_falls_is_called_falling_and_in_a_small_class_not_flat():
    def curve(students, seed):
        luck = np.random.default_rng(seed).random((students, 10))
        return curves(one_kc_log(*(luck < np.linspace(0.78, 0.55, 10)))).by_kc[0]

    assert curve(150, 0)["verdict"] == "falling"
    small = [curve(15, seed) for seed in range(20)]
    assert "flat" not in {one["verdict"] for one in small if one["gain"] < -0.1}


def test_arms_get_curves_of_their_own_and_an_interval_for_the_difference_in_learning():
    luck = np.random.default_rng(0).random((200, 8))
    chances = np.array([np.full(8, 0.5), np.linspace(0.5, 0.9, 8)])
    log = one_kc_log(*(luck < chances[np.arange(200) % 2]))
    log = attrs.evolve(log, tags={"arm": Coded(log.student.codes % 2, ["control", "new"])})
    found = curves(log, by="arm")
    assert [(row["group"], row["students"]) for row in found.by_group] == [
        ("control", 100),
        ("new", 100),
    ]
    assert found.by_group[0]["verdict"] != found.by_group[1]["verdict"] == "learning"
    low, high = found.groups.records[1]["learning_difference_interval"]
    assert 0 < low < chances[1, 1:].mean() - 0.5 < high


def test_learning_is_seen_where_the_plain_curve_falls_because_masters_leave():
    curve = simulated(800, prior=0.6, learn=0.2, stop_after=3)
    observed = [point["observed"] for point in curve["points"]]
    assert np.mean(observed[3:8]) < np.mean(observed[:3])
    assert curve["verdict"] == "learning"


def test_a_tutor_that_stops_after_a_lucky_run_does_not_make_coin_flips_look_learnt():
    curve = simulated(1500, prior=0, learn=0, guess=0.65, stop_after=3)
    assert abs(curve["gain"]) < 0.05


def test_slow_learning_in_a_small_class_is_uncertain_and_seldom_called_flat():
    found = Counter(simulated(12, 0.6, 0.08, seed=seed)["verdict"] for seed in range(40))
    assert found["flat"] <= 2
    assert found["too little data"] >= 10


@pytest.mark.parametrize("histories", [[[0, 0, 1, 1]] * 9, [[1]] * 50])
def test_too_few_students_or_opportunities_give_no_gain(histories):
    [curve] = curves(one_kc_log(*histories)).by_kc
    assert (curve["verdict"], curve["gain"]) == ("too little data", None)


def test_a_kcs_most_answered_steps_stand_side_by_side_hardest_first():
    answers = [
        (f"s{student}", Event(f"p{step}", "x", student < step, ("a",)))
        for step in range(STEPS + 1)
        for student in range(STEPS if step != 5 else 2)
    ]
    [curve] = curves(log_of_events(reversed(answers))).by_kc
    assert curve["distinct_steps"] == STEPS + 1
    assert [(step["problem"], step["success"]) for step in curve["by_step"]] == [
        (f"p{step}", step / STEPS) for step in range(STEPS + 1) if step != 5
    ]


@pytest.mark.parametrize("opportunities", [0, 101, 2.5])
def test_an_impossible_length_is_refused(opportunities):
    with pytest.raises(InputError, match="1 to 100 opportunities"):
        curves(LOG, opportunities=opportunities)


def test_a_kc_is_not_blamed_for_the_errors_of_a_harder_one_that_joins_it_later():
    random = np.random.default_rng(0)
    course = [(("easy",), chance) for chance in (0.5, 0.7, 0.85)]
    course += [(("easy", "hard"), 0.3)] * 6
    log = log_of_events(
        (f"s{student}", Event(f"p{at}", "x", bool(random.random() < chance), kcs))
        for student in range(300)
        for at, (kcs, chance) in enumerate(course)
    )
    assert [(c["kc"], c["verdict"], c["basis"]) for c in curves(log).by_kc] == [
        ("easy", "learning", "alone"),
        ("hard", "too little data", "shared"),
    ]
