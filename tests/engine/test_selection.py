import math
import os
import subprocess
import sys

import pytest

from ckt_adapters.selectors import ExpectedGain, FewestUnmastered, MaximizeUnmastered
from ckt_engine import Engine, Lesson, Model, Params, Problem, Student
from ckt_engine.errors import InputError, RuleError

EACH = pytest.mark.parametrize(
    "selector", [ExpectedGain(), FewestUnmastered(), MaximizeUnmastered()]
)


def engine_for(priors, problems, selector=None, lessons=None, **options):
    """KCs are letters, and each problem is a list of steps such as "ab"."""
    model = Model(
        {kc: Params(prior, 0.1, 0.2, 0.1) for kc, prior in priors.items()},
        {
            name: {str(at): list(kcs) for at, kcs in enumerate(steps)}
            for name, steps in problems.items()
        },
        lessons=lessons or {},
    )
    return Engine(model, selector=selector, **options)


@EACH
def test_a_lesson_of_mastered_kcs_is_finished(selector):
    decision = engine_for({"a": 0.96, "b": 0.96}, {"p": ["ab"]}, selector).select("ada")
    assert (decision.problem, decision.status, decision.kcs) == (None, "mastered", {"a", "b"})


@EACH
def test_a_long_problem_does_not_outrank_a_needed_one(selector):
    engine = engine_for({"a": 0.96, "b": 0.7}, {"long": ["a"] * 10, "needed": ["b"]}, selector)
    decision = engine.select("ada")
    assert (decision.problem, decision.status, decision.kcs) == ("needed", "selected", {"b"})
    assert decision.reason.startswith("it practises b; ")


def test_fewest_unmastered_counts_distinct_kcs_and_then_the_widest_step():
    problems = {"two": ["a", "b"], "wide": ["am"], "narrow": ["a", "a", "a", "m"]}
    engine = engine_for({"a": 0.3, "b": 0.3, "m": 0.99}, problems, FewestUnmastered())
    assert engine.select("ada").problem == "narrow"
    assert engine.select("ada", ["two", "wide"]).problem == "wide"


def test_maximize_unmastered_sums_over_steps_and_then_avoids_mastered_kcs():
    problems = {"once": ["a"], "padded": ["b", "bm"], "twice": ["b", "b"]}
    engine = engine_for({"a": 0.3, "b": 0.6, "m": 0.99}, problems, MaximizeUnmastered())
    assert engine.select("ada").problem == "twice"
    assert engine.select("ada", ["once", "padded"]).problem == "padded"


def test_the_default_starts_boldly_and_retreats_to_a_drill_after_errors():
    problems = {f"{kcs}{copy}": [kcs] for kcs in ("a", "b", "ab") for copy in range(9)}
    engine, served = engine_for({"a": 0.3, "b": 0.3}, problems), []
    for _ in range(4):
        decision = engine.select("ada")
        engine.observe("ada", decision.problem, "0", False, view=decision.view)
        served.append(decision.problem)
    assert [len(problem) for problem in served] == [3, 3, 2, 2]


def test_expected_gain_counts_each_unmastered_kc_for_the_chance_that_the_others_are_ready():
    known, attempts = {"a": 0.2, "b": 0.6, "new": 0.1, "m": 0.96}, {"a": 1, "b": 2, "m": 9}
    student = Student("ada", known, frozenset("m"), {}, None, attempts)
    problem = Problem.of("p", {"1": ("a", "b", "m", "new"), "2": ("a",), "3": ("m",)})
    a, b = (0.2 + 0.8 * 0.5) ** 2, (0.6 + 0.4 * 0.25) ** 2
    gain, _ = ExpectedGain(caution=2, optimism=0.5).score(problem, student)
    assert gain == pytest.approx((b + a + a * b + 1) / 3)


def test_expected_gain_gains_nothing_from_kcs_outside_the_lessons_goals():
    problems = {"goal": ["a"], "padded": ["abc", "a"]}
    lessons = {"narrow": Lesson(tuple(problems), {"a": 0.95})}
    engine = engine_for(dict.fromkeys("abc", 0.3), problems, lessons=lessons)
    assert engine.select("ada").problem == "padded"
    assert engine.select("ada", lesson="narrow").problem == "goal"


def test_a_large_catalogue_gives_the_same_choice_in_any_order():
    class ByRemainder:
        def score(self, problem, student):
            return None if int(problem.id) < 600 else int(problem.id) % 700

    names = list(map(str, range(2200)))
    engine = engine_for({"a": 0.3}, {name: ["a"] for name in names}, ByRemainder())
    decision = engine.select("ada")
    assert decision.reason.endswith("score, 699 (2200 eligible, 3 tied)")
    assert decision == engine.select("ada", names[::-1])


def test_problems_run_out_unless_they_may_repeat():
    engine = engine_for({"a": 0.3, "b": 0.3}, {"p": ["a"], "q": ["b"]})
    engine.observe("ada", "p", "0", False)
    decision = engine.select("ada", ["p"])
    assert (decision.problem, decision.status, decision.kcs) == (None, "exhausted", {"a"})
    assert engine.select("ada", ["p"], repeats=True).problem == "p"


def test_ties_go_to_the_least_served():
    engine = engine_for({"a": 0.3}, {name: ["a"] for name in "pqrst"}, repeats=True)
    for _ in range(10):
        engine.observe("ada", engine.select("ada", persist=True).problem, "0", False)
    assert dict(engine.state("ada").served) == dict.fromkeys("pqrst", 2)


def test_other_ties_vary_with_student_and_seed_but_not_with_order():
    problems = {f"p{at}": ["a"] for at in range(20)}
    engine = engine_for({"a": 0.3}, problems)
    assert engine.select("ada", reversed(problems)) == engine.select("ada")
    assert len({engine.select(f"s{at}").problem for at in range(30)}) > 10
    seeded = (engine_for({"a": 0.3}, problems, seed=seed) for seed in range(30))
    assert len({each.select("ada").problem for each in seeded}) > 10


def test_ties_fall_the_same_way_in_every_process():
    script = (
        "from ckt_engine import *; "
        "m = Model(default=Params(.3,.1,.2,.1), problems={f'p{i}': {'s': 'a b'.split()} "
        "for i in range(99)}); e = Engine(m); print(e.select('ada').problem, e.tracer.fingerprint)"
    )
    environments = ({**os.environ, "PYTHONHASHSEED": seed} for seed in "12")
    outputs = {subprocess.check_output([sys.executable, "-c", script], env=e) for e in environments}
    assert len(outputs) == 1


def test_a_lesson_has_its_own_problems_goals_and_thresholds():
    lessons = {"easy": Lesson(("p",), {"a": 0.8}), "hard": Lesson(("p",), {"a": 0.9})}
    engine = engine_for({"a": 0.85, "b": 0.1}, {"p": ["ab"], "q": ["a"]}, lessons=lessons)
    assert engine.select("ada", lesson="easy").status == "mastered"
    assert engine.select("ada", lesson="hard").problem == "p"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"candidates": ["x"]}, "unknown problem 'x'"),
        ({"candidates": "p"}, "must be a list"),
        ({"candidates": []}, "no problem to select from: list some as candidates"),
        ({"lesson": "x"}, "unknown lesson 'x'"),
    ],
)
def test_bad_candidates_are_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        engine_for({"a": 0.3}, {"p": ["a"]}).select("ada", **arguments)


@pytest.mark.parametrize("score", [math.nan, (1, math.nan), [1]])
def test_a_score_that_cannot_be_ranked_is_an_error(score):
    class Broken:
        def score(self, problem, student):
            return score

    with pytest.raises(RuleError, match="Broken"):
        engine_for({"a": 0.3}, {"p": ["a"], "q": ["a"]}, Broken()).select("ada")
