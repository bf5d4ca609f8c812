import sys

import pytest

from ckt_adapters.files import save_model
from ckt_adapters.readers import read_log
from ckt_engine import Lesson, Model, Params
from ckt_engine.simulate import demo_model

FEW = "--students", 3, "--max-problems", 8


@pytest.fixture
def model(tmp_path):
    save_model(demo_model(), tmp_path / "model.json")
    return tmp_path / "model.json"


def test_weak_students_guessers_and_a_random_baseline_are_shown_by_default(ckt):
    out = ckt("simulate", "--students", 1, "--max-problems", 2).out
    assert out.startswith("Simulated students: 1")
    assert "+-" not in out
    for learner in "independent", "gradual", "strong", "weak", "guesser":
        assert f"The {learner} learner. " in out
    assert out.count("\nrandom ") == out.count("\nexpected-gain ") == 10


def test_the_output_marks_unsafe_runs_and_ends_with_a_recommendation_and_its_risks(ckt):
    asked = "--rule", "conjunctive", "--learner", "gradual", "--students", 4, "--max-problems", 90
    out = ckt("simulate", "--textbook", *asked).out
    marked = {line.split()[0] for line in out.splitlines() if line.endswith("!")}
    assert "maximize-unmastered" in marked
    advice, *risks = out.split("\n\n")[-1].splitlines()
    assert not [name for name in marked if name in advice]
    assert risks[-1].startswith("- Learners not tried: independent, strong, weak, guesser")


def test_a_whole_course_is_run_and_its_log_marks_the_placement_test(ckt, tmp_path):
    lessons = {name: Lesson((name,), {}) for name in list(demo_model().problems)[:2]}
    save_model(demo_model().evolve(lessons=lessons), path := tmp_path / "course.json")
    asked = "--model", path, "--lessons", "--placement", "--review", "--days", 2, *FEW
    few = "--learner", "strong", "--rule", "conjunctive", "--selector", "random"
    found = ckt("simulate", *asked, *few, "--out", tmp_path / "log.csv", "--json").json()
    assert (found["lessons"], found["curriculum"]) == (list(lessons), {"kcs": 2, "problems": 2})
    assert found["runs"][0]["answers"] > found["runs"][0]["steps"]
    log, [run] = read_log(tmp_path / "log.csv"), found["runs"]
    assert (len(log), log.learn.sum()) == (round(3 * run["answers"]), round(3 * run["steps"]))
    assert " credited " in ckt("simulate", *asked, *few).out


LEARNERS = """
from ckt_engine.simulate import Independent

class Sloppy(Independent):
    'Loses a few marks.'
    def attempt(self, problem, step, kcs):
        return 0.9 * super().attempt(problem, step, kcs)

class Broken(Independent):
    def knows(self, kc):
        raise KeyError(kc)

class Unseeded(Independent):
    def __init__(self):
        pass
"""


def test_a_learner_is_named_like_any_plug_in(ckt, tmp_path, monkeypatch):
    (tmp_path / "pupils.py").write_text(LEARNERS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    out = ckt("simulate", "--learner", "pupils:Sloppy", "uneven", *FEW, "--out", "log.csv").out
    assert "The pupils:Sloppy learner. Loses a few marks." in out
    assert "The uneven learner." in out
    assert set(read_log("log.csv").score) == {0, 0.9}
    assert "Broken.knows raised KeyError" in ckt("simulate", "--learner", "pupils:Broken").err
    assert "takes (truth, seed)" in ckt("simulate", "--learner", "pupils:Unseeded").err
    assert "use independent, gradual, strong" in ckt("simulate", "--learner", "fast").err


def test_json_has_a_run_for_each_rule_and_selector_asked_for(ckt, model):
    asked = "--rule", "noisy-and", "ckt_engine:Standard", "--selector", "fewest-unmastered"
    words = "simulate", "--model", model, *asked, "--learner", "gradual", *FEW, "--json"
    runs = ckt(*words).json()["runs"]
    assert [(run["selector"], run["rule"]) for run in runs] == [
        (selector, rule)
        for selector in ("fewest-unmastered", "random")
        for rule in ("noisy-and", "ckt_engine:Standard")
    ]
    assert all(run["wasted"] <= run["problems"] <= 8 for run in runs)
    assert runs == ckt(*words).json()["runs"] != ckt(*words, "--seed", 1).json()["runs"]


def test_the_log_written_is_the_first_run_reported(ckt, tmp_path):
    path = tmp_path / "log.csv"
    first = ckt(
        "simulate", "--rule", "conjunctive", "--learner", "weak", *FEW, "--out", path, "--json"
    ).json()["runs"][0]
    log = read_log(path)
    assert (len(log.student.values), log.skipped) == (3, {})
    assert log.servings == pytest.approx(3 * first["problems"])


def test_the_truth_may_differ_from_the_tutors_model(ckt, tmp_path):
    save_model(Model(default=Params(1, 0, 0, 0)), tmp_path / "truth.json")
    runs = ckt(
        "simulate", "--truth", tmp_path / "truth.json", "--learner", "weak", *FEW, "--json"
    ).json()["runs"]
    assert all(run["wasted"] == run["problems"] > 0 for run in runs)


def test_the_log_never_replaces_the_model(ckt, model):
    before = model.read_bytes()
    assert ckt("simulate", "--model", model, "--out", model).code == 2
    assert model.read_bytes() == before


@pytest.mark.parametrize("words", [("--students", 0), ("--rule", "nope"), ("--lesson", "nope")])
def test_bad_input_exits_2_and_writes_nothing(ckt, tmp_path, words):
    result = ckt("simulate", *words, "--out", tmp_path / "log.csv")
    assert (result.code, result.out, list(tmp_path.iterdir())) == (2, "", [])
