from pathlib import Path

import pytest

from ckt_adapters.files import load_model, save_model
from ckt_adapters.readers import read_log
from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine, Lesson, Model, Params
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
        "losing": 0,
        "rejudged": {"students": 1, "kcs": 1, "by_student": {"ada": ["add"]}},
        "due": {"students": 1, "kcs": 1, "by_student": {"ada": ["add"]}},
        "dropped": {"problems": [], "steps": {}, "lessons": [], "kcs": {}},
        "warnings": [],
        "kcs": {},
        "changes": {},
    }
    told = ckt("diff", "model.json", "model.json", "--new-rule", "standard").out
    assert "--rejudge, mastery would go from 1 KC of 1 student" in told
    assert ckt("store", "rebuild", "--model", "new.json", "--json").json() == {"rebuilt": 2}
    assert ckt("store", "prune", "--model", "new.json", "--json").json() == {"pruned": 2}
    assert list(ckt("store", "status", "--json").json()["states"].values()) == [2]
    assert ckt("store", "rebuild", "--model", "new.json", "--rejudge").code == 0
    assert ckt("diff", "new.json", "new.json", "--json").json()["due"]["kcs"] == 0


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


def test_a_regrade_takes_a_score_and_nothing_else(ckt):
    assert ckt("store", "regrade", "ada", "e1", "0.6", *WITH_MODEL).code == 0
    for outcome, complaint in ("60", "score must be"), ("maybe", "right, wrong or a score"):
        assert complaint in ckt("store", "regrade", "ada", "e1", outcome, *WITH_MODEL).err
    ckt("store", "export", "--out", "out.csv")
    assert read_log("out.csv").score.tolist() == [1, 1, 0.6]


def test_overrides_are_shown_and_not_exported_and_tags_are(ckt):
    with SQLiteStore("tutor.db") as store:
        Engine(MODEL, store=store).observe("ada", "p", "s", True, kcs=["add"], meta={"arm": "b"})
    words = "store", "assign", "ada", "multiply", "--mastered", "--reason", "shown in class"
    assert ckt(*words, *WITH_MODEL, "--json").json()["changed"]["multiply"]["after"] == 0.95
    assert "add" in ckt("store", "reset", "ada", "add", "--event-id", "t-2", *WITH_MODEL).out
    assert "'ad'" in ckt("store", "assign", "ada", "ad", "--known", "0.5", *WITH_MODEL).err
    shown = ckt("store", "show", "ada").out
    assert all(part in shown for part in ("arm=b", "multiply: mastered", "in class", "reset add"))
    assert ckt("store", "export", "--out", "out.csv", "--json").json() == {"answers": 4}
    assert sorted(read_log("out.csv", keep=["arm"]).tags["arm"].values) == ["", "b"]


def test_with_two_courses_a_command_asks_which_and_erasure_covers_both(ckt):
    save_model(MODEL.evolve(course="sums"), "sums.json")
    ckt("store", "load", "log.csv", "--model", "sums.json")
    assert ckt("store", "status", "--json").json()["courses"] == {"": 2, "sums": 2}
    assert "--course" in ckt("store", "export", "--out", "out.csv").err
    assert "e1" in ckt("store", "show", "ada", "--course", "sums").out
    ckt("store", "erase", "ada")
    assert ckt("store", "status", "--json").json()["courses"] == {"": 1, "sums": 1}


def test_a_fit_of_an_export_keeps_all_but_the_parameters_of_the_model_in_use(ckt):
    model = MODEL.evolve(
        problems={"mixed": {"answer": ["add", "multiply"]}, "unmet": {"answer": ["add"]}},
        lessons={"sums": Lesson(("unmet",), {"add": 0.9})},
        renamed={"plus": ["add"]},
        course="sums",
    )
    save_model(model, "sums.json")
    ckt("store", "load", "log.csv", "--model", "sums.json", "--store", "sums.db")
    ckt("store", "export", "--store", "sums.db", "--out", "answers.csv")
    assert "answers.csv.model.json" in ckt("fit", "answers.csv", "--out", "new.json").err
    new = load_model("new.json")
    for name in "problems", "lessons", "renamed", "course", "default":
        assert getattr(new, name) == getattr(model, name)
    assert "drops nothing" in ckt("diff", "sums.json", "new.json", "--store", "sums.db").out
    bare = ckt("diff", "sums.json", "model.json", "--store", "sums.db").out
    assert all(part in bare for part in ("no problems", "(2): 'mixed', 'unmet'", "lessons (1)"))
