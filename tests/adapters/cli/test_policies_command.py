"""`ckt policies`, and `ckt evaluate` by groups and under several rules, as a user runs them."""

import shlex
from pathlib import Path

import pytest

from ckt_adapters.files import load_model
from tests.synthetic import experiment

PARAMS = "--params", "0.3,0.1,0.2,0.1"


@pytest.fixture(autouse=True)
def _beside_an_experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = experiment(30, learn=(0.05, 0.4))
    rows = zip(
        *(x.tolist() for x in (log.student, log.problem, log.kcs, log.correct, log.tags["arm"])),
        strict=True,
    )
    lines = (
        f"{who},{problem.name},{kc},{right:d},<b>{arm}\n"
        for who, problem, (kc,), right, arm in rows
    )
    Path("a log.csv").write_text("student,problem,kcs,correct,arm\n" + "".join(lines))


def test_the_page_ends_with_commands_that_write_the_chosen_settings(ckt):
    found = ckt("policies", "a log.csv", "--by", "arm", "--html", "page.html", "--json").json()
    page = Path("page.html").read_text()
    assert "--out chosen.json</code></pre>\n</main>" in page
    assert "<b>arm" not in page
    assert "&lt;b&gt;arm 1" in page
    for words in map(shlex.split, found["commands"]):
        ckt(*words[words.index("fit" if "fit" in words else "model") :])
    model, chosen = load_model("chosen.json"), found["chosen"]
    assert (model.threshold, model.min_success) == (chosen["threshold"], chosen["min_success"])


def test_a_page_is_drawn_where_no_policy_skips_anything(ckt):
    Path("one.csv").write_text("student,kcs,correct\nann,a,0\n")
    assert "None of these" in ckt("policies", "one.csv", *PARAMS, "--html", "page.html").out
    assert "this log cannot show it" in Path("page.html").read_text()


@pytest.mark.parametrize("how", [PARAMS, ("--folds", 2)])
def test_evaluate_compares_learning_predictions_and_mastery_by_group(ckt, how):
    groups = ckt("evaluate", "a log.csv", *how, "--by", "arm", "--json").json()["groups"]
    slow, fast = groups["groups"]
    assert fast["learning_difference_interval"][0] > 0
    assert fast["bias"] < slow["bias"]
    assert min(slow["auc"], fast["auc"], fast["success"]) > 0.5
    assert groups["verdict"] in ckt("evaluate", "a log.csv", *how, "--by", "arm").out


@pytest.mark.parametrize("how", [PARAMS, ("--folds", 2)])
def test_evaluate_scores_every_rule_that_it_is_given(ckt, how):
    rules = "--rule", "noisy-and", "--rule", "blame-hardest"
    scored = ckt("evaluate", "a log.csv", *how, *rules, "--json").json()
    assert scored["models"].keys() >= {"noisy-and", "blame-hardest"}
