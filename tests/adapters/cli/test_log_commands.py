"""audit, replay, fit, evaluate and demo, as a user runs them."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

from ckt_adapters.files import load_model, save_model
from ckt_engine import Model, Params
from tests.builders import PUBLISHED, USUAL

PARAMS = "--params", "0.3,0.1,0.2,0.1"
COMMANDS = [["audit"], ["evaluate"], ["replay", "--out", "out"], ["fit", "--out", "out"]]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def demo(ckt):
    return ckt("demo", "--students", 12, "--out", ".", "--json").json()


def replayed(ckt, text, *options):
    Path("log.csv").write_text(text)
    assert ckt("replay", "log.csv", *(options or PARAMS), "--out", "out.csv").code == 0
    with Path("out.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_replay_gives_one_prediction_for_an_answer_logged_as_a_row_per_kc(ckt):
    save_model(Model({"a": USUAL, "b": Params(0.95, 0.1, 0.2, 0.1)}), "model.json")
    text = "student,event_id,kcs,correct\ns,7,a,0\ns,7,b,0\n"
    rows = replayed(ckt, text, "--model", "model.json")
    header = "student,problem,step,kc,correct,predicted,before,after,calibrated,mastered"
    assert ",".join(rows[0]) == header
    assert [float(row["predicted"]) for row in rows] == pytest.approx([0.35465] * 2)
    assert [float(row["after"]) for row in rows] == pytest.approx([0.192671, 0.935988], abs=1e-6)


def test_replay_goes_by_time(ckt):
    rows = replayed(ckt, "student,kcs,correct,time\ns,a,0,2\ns,a,1,1\n")
    assert float(rows[-1]["after"]) == pytest.approx(0.297833, abs=1e-6)


def test_fit_then_evaluate(ckt, demo):
    options = "--rule", "standard", "--fix", "simplify:guess=0.25", "--bound", "slip=0,0.04"
    assert "converged" in ckt("fit", "log.csv", *options, "--out", "fitted.json").out
    model = load_model("fitted.json")
    assert (model.rule, model.kcs["simplify"].guess) == ("standard", 0.25)
    assert model.default.slip <= 0.04
    scored = ckt("evaluate", "log.csv", "--model", "fitted.json", "--json").json()
    assert (scored["rule"], scored["steps"]) == ("standard", demo["steps"])
    assert scored["calibrated"]["log_loss"] < scored["tracer"]["log_loss"]
    assert "several KCs, calibrated" in ckt("evaluate", "log.csv", "--model", "fitted.json").out


def test_cross_validation_leads_with_its_verdict(ckt, demo):
    assert ckt("evaluate", "log.csv", "--folds", 2).out.startswith("On steps with several KCs")


def test_cross_validation_without_parameters_heeds_the_threshold(ckt, demo):
    words = "evaluate", "log.csv", "--folds", 2, "--textbook", "--threshold"
    low, high = (ckt(*words, k, "--json").json()["mastery"]["share"] for k in (0.7, 0.99))
    assert low > high


@pytest.mark.parametrize("command", COMMANDS, ids=lambda words: words[0])
@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", PARAMS, "log.csv"),
        ("student,kcs,correct\n", PARAMS, "log.csv"),
        ("student,kcs,correct\ns,,1\n", PARAMS, "KC"),
        ("student,kcs\ns,a\n", PARAMS, "correct"),
        ("student,kcs,correct\ns,a,1\ns,a,maybe\n", PARAMS, "line 3"),
        ("student,kcs,correct\ns,a,90\n", PARAMS, "--pass-mark"),
        ("student,kcs,correct,time\ns,a,1,soon\n", PARAMS, "'soon'"),
        ("student,kcs,correct\ns,a,1\n", ("--params", "0.3,0.1,0.6,0.5"), "guess + slip"),
        ("student,kcs,correct\ns,a,1\n", ("--params", "0.3"), "four numbers"),
        ("student,kcs,correct\ns,a,1\n", ("--model", "gone.json"), "gone.json"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_writes_nothing(ckt, command, text, options, cause):
    Path("log.csv").write_text(text)
    Path("out").write_text("old")
    done = ckt(command[0], "log.csv", *options, *command[1:])
    assert (done.code, done.out, Path("out").read_text()) == (2, "", "old")
    assert cause in done.err


def test_an_unknown_kc_is_reported_at_its_line(ckt):
    save_model(PUBLISHED, "model.json")
    Path("log.csv").write_text("student,kcs,correct\ns,add,1\ns,divide,1\n")
    assert (
        "log.csv, line 3: unknown KC 'divide'"
        in ckt("audit", "log.csv", "--model", "model.json").err
    )


@pytest.mark.parametrize("command", ["replay", "fit"])
def test_an_output_never_replaces_an_input(ckt, demo, command):
    before = Path("log.csv").read_bytes()
    assert ckt(command, "log.csv", *PARAMS, "--out", "./log.csv").code == 2
    assert Path("log.csv").read_bytes() == before


@pytest.mark.parametrize(
    "command", [["audit"], ["fit", "--out", "out"]], ids=lambda words: words[0]
)
def test_fitting_needs_no_extra(demo, command):
    script = "import sys; sys.modules['scipy'] = None; import ckt_adapters.cli.__main__"
    words = [sys.executable, "-c", script, *command, "log.csv"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("before", [["audit"], ["demo"], ["fit", "x", "--out"], []])
def test_a_misplaced_database_url_is_not_quoted_with_its_password(ckt, before):
    done = ckt(*before, "postgresql://me:secret@localhost/tutor")
    assert done.code == 2
    assert "...@localhost" in done.err
    assert "secret" not in done.err


@pytest.mark.parametrize("command", COMMANDS, ids=lambda words: words[0])
def test_a_plug_in_that_raises_is_reported_at_its_own_line(ckt, demo, command, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.delitem(sys.modules, "typo", raising=False)
    Path("typo.py").write_text(
        "from ckt_engine import Standard\n"
        "class Rule(Standard):\n"
        "    def update(self, kcs, correct):\n"
        "        return [kc.nown for kc in kcs]\n"
    )
    done = ckt(command[0], "log.csv", *PARAMS, "--rule", "typo:Rule", *command[1:])
    assert done.code == 2
    assert "typo.py, line 4: Rule.update raised AttributeError" in done.err


@pytest.mark.parametrize("page", ["x" * 300, "/proc/page.html"])
def test_a_page_that_cannot_be_written_leaves_no_model_behind(ckt, demo, page):
    done = ckt("audit", "log.csv", *PARAMS, "--save-model", "saved.json", "--html", page)
    assert (done.code, Path("saved.json").exists()) == (2, False)


def test_a_refinement_without_changes_does_not_change_the_audit(ckt):
    rows = [f"ada,p,{view},easy,a,1" for view in range(9)] + ["bob,p,1,hard,b,0", "bob,q,1,s,a,1"]
    Path("log.csv").write_text("\n".join(["student,problem,view,step,kcs,correct", *rows]))
    refined = ckt("refine", "log.csv", *PARAMS, "--keep-params", "--out", "m.json", "--json").json()
    before, after = (ckt("audit", "log.csv", *o, "--json") for o in (PARAMS, ("--model", "m.json")))
    assert (refined["changes"], list(load_model("m.json").problems)) == ([], ["q"])
    assert after.json()["rules"] == before.json()["rules"]
