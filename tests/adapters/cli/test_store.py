from pathlib import Path

import pytest

from ckt_adapters.files import load_model, save_model
from ckt_adapters.readers import read_log
from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine, Model, Params
from ckt_engine.replay import replay

MODEL = Model({"add": Params(0.96, 0.25, 0.2, 0.05), "multiply": Params(0.3, 0.25, 0.2, 0.05)})
LOG = """\
student,problem,kcs,correct,event_id
ada,mixed,add~~multiply,0,e1
=bob,product,multiply,1,e2
=bob,product,multiply,1,e3
=bob,survey,,1,e4
"""
WITH_MODEL = ("--model", "model.json")


@pytest.fixture(autouse=True)
def loaded(ckt, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CKT_STORE", "tutor.db")
    save_model(MODEL, "model.json")
    Path("log.csv").write_text(LOG)
    return ckt("store", "load", "log.csv", *WITH_MODEL, "--json").json()


def test_a_load_accounts_for_every_row_and_may_be_repeated(ckt, loaded):
    assert loaded == {"students": 2, "added": 3, "present": 0, "skipped": {"no KC": 1}}
    assert "already stored: 3" in ckt("store", "load", "log.csv", *WITH_MODEL).out
    assert "answers: 3" in ckt("store", "status").out


def test_an_export_replays_as_the_store_ran_and_loads_back_as_nothing_new(ckt):
    with SQLiteStore("tutor.db") as store:
        engine = Engine(MODEL, store=store)
        for correct, view in (False, 1), (True, 1), (False, None), (True, None):
            engine.observe("ada", "p", "s", correct, view=view, kcs=["add", "multiply"])
        engine.regrade("=bob", "e2", False)
        live = {(s, kc): k for s in ("ada", "=bob") for kc, k in engine.mastery(s).items()}
    assert ckt("store", "export", "--out", "out.csv", "--json").json() == {"answers": 7}
    rows = replay(read_log("out.csv"), MODEL).records()
    last = {("=bob", "add"): 0.96} | {(row["student"], row["kc"]): row["after"] for row in rows}
    assert last == pytest.approx(live, abs=1e-12)
    assert ckt("store", "load", "out.csv", *WITH_MODEL, "--json").json()["added"] == 0


def test_an_export_cannot_replace_the_store(ckt):
    assert ckt("store", "export", "--out", "./tutor.db").code == 2
    assert ckt("store", "status").code == 0


def test_amending_and_erasing(ckt):
    changed = ckt("store", "retract", "ada", "e1", *WITH_MODEL, "--json").json()["changed"]
    assert changed["add"] == pytest.approx({"before": 0.955, "after": 0.96}, abs=5e-4)
    assert "retracted" in ckt("store", "show", "ada").out
    assert "multiply" in ckt("store", "regrade", "ada", "e1", "right", *WITH_MODEL).out
    assert ckt("store", "erase", "ada", "--json").json() == {"erased": True}
    assert "nothing is stored" in ckt("store", "show", "ada").err


def test_a_change_of_model_is_previewed_rebuilt_and_pruned(ckt):
    save_model(load_model("model.json").evolve(rule="standard"), "new.json")
    assert ckt("diff", "model.json", "new.json", "--json").json() == {
        "students": 2,
        "gaining": 0,
        "losing": 1,
        "dropped": {"problems": [], "steps": {}, "lessons": [], "kcs": {}},
        "warnings": [],
        "kcs": {"add": {"gained": 0, "lost": 1}},
        "changes": {"ada": {"gained": [], "lost": ["add"]}},
    }
    assert "1 would lose" in ckt("diff", "model.json", "model.json", "--new-rule", "standard").out
    assert ckt("store", "rebuild", "--model", "new.json", "--json").json() == {"rebuilt": 2}
    assert ckt("store", "prune", "--model", "new.json", "--json").json() == {"pruned": 2}
    assert list(ckt("store", "status", "--json").json()["states"].values()) == [2]


def test_a_copy_makes_its_target(ckt):
    assert ckt("store", "copy", "tutor.db", "--store", "copy.db", *WITH_MODEL).code == 0
    assert ckt("store", "status", "--store", "copy.db").out == ckt("store", "status").out


@pytest.mark.parametrize(
    "words",
    [
        ["store", "erase", "ada"],
        ["store", "rebuild", *WITH_MODEL],
        ["store", "load", "absent.csv", *WITH_MODEL],
        ["diff", "model.json", "model.json"],
    ],
)
def test_a_mistake_creates_no_store(words, ckt):
    assert ckt(*words, "--store", "typo.db").code == 2
    assert not Path("typo.db").exists()
