import sys

import pytest

MODULE = """
from ckt_engine import Standard

print("loading")

class Forgiving:
    def predict(self, kcs):
        return Standard().predict(kcs)

    def update(self, kcs, correct):
        return Standard().update(kcs, correct) if correct else [kc.known for kc in kcs]

class FirstOnly(Forgiving):
    def predict(self, kcs):
        return Standard().predict(kcs[:1])
"""
QUICK = "--effort", 0.1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "on_trial.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    sys.modules.pop("on_trial", None)


def test_a_sound_rule_exits_0_and_leaves_no_files(ckt, folder):
    result = ckt("check", "on_trial:Forgiving", *QUICK)
    assert result.code == 0
    assert result.out.startswith("on_trial:Forgiving passed all 11 checks.")
    assert [path.name for path in folder.iterdir()] == ["on_trial.py"]


def test_a_broken_rule_exits_1_with_the_law_and_a_counter_example(ckt):
    result = ckt("check", "on_trial:FirstOnly", *QUICK)
    assert result.code == 1
    assert "kc-order failed. The law: A step's KCs are a set" in result.out
    assert result.out.count("KC(known=") == 2


def test_a_claim_is_held_to_and_json_is_all_that_is_printed(ckt):
    result = ckt("check", "on_trial:Forgiving", "--claim", "exact-bayes", "--json", *QUICK)
    [failed] = [each for each in result.json()["checks"] if each["status"] == "failed"]
    assert (result.code, result.json()["passed"], failed["name"]) == (1, False, "exact-bayes")
    assert failed["counter_example"].startswith("kcs = [")


@pytest.mark.parametrize("command", ["audit", "evaluate"])
def test_what_a_plug_in_prints_stays_out_of_any_commands_result(command, ckt, folder):
    (folder / "log.csv").write_text("student,problem,step,correct,kcs\nada,p,s,1,add\n")
    given = "--params", "0.3,0.25,0.2,0.05", "--rule", "on_trial:Forgiving"
    result = ckt(command, "log.csv", *given, "--json")
    assert (result.json()["steps"], "loading" in result.err) == (1, True)


def test_what_cannot_be_loaded_exits_2(ckt):
    result = ckt("check", "on_trial:Missing")
    assert (result.code, result.out) == (2, "")
    assert "has no 'Missing'" in result.err
