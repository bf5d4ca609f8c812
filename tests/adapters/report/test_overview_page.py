import pytest

from ckt_adapters.files import save_model
from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine, Lesson, Model, Params
from ckt_engine.maintenance.overview import summary
from tests.adapters.report.reading import by_id, check_figures, rows

MARKED = "<b>carry</b>"
KCS = ["add", MARKED, *(f"unused {letter}" for letter in "abcdefghij")]
MODEL = Model(
    kcs=dict.fromkeys(KCS, Params(0.3, 0.1, 0.2, 0.05, forget=0.2)),
    problems={kc: {"answer": [kc]} for kc in KCS},
    lessons={"sums": Lesson(("add",), {"add": 0.5})},
)
ANSWERS = {
    "ada": [("add", True, "2026-03-01")] * 4,
    "bob": [("add", True, "2026-01-01")] * 4,
    "cy": [("add", True, "2026-03-01")],
    "<i>dee": [(MARKED, False, "2026-03-01")] * 10,
}


@pytest.fixture
def command(tmp_path):
    save_model(MODEL, model := tmp_path / "model.json")
    with SQLiteStore(path := tmp_path / "tutor.db") as store:
        engine = Engine(MODEL, store=store)
        for student, answers in ANSWERS.items():
            for view, (kc, correct, time) in enumerate(answers):
                engine.observe(student, kc, "answer", correct, view=view, time=time)
    return "store", "overview", "--store", path, "--model", model, "--time", "2026-03-01"


def test_the_page_shows_students_by_kcs_with_the_stuck_and_the_due_first(paged, command):
    page = paged(*command)
    assert "1 of 4 students is stuck, and 1 has a skill due for review." in page.text
    assert rows(by_id(page.tree, "needs")) == [
        ["<i>dee", f"{MARKED} 10 attempts", ""],
        ["bob", "", "add"],
    ]
    assert rows(by_id(page.tree, "grid")) == [
        ["<i>dee", "·", "! 11%"],
        ["bob", "↻ 44%", "·"],
        ["cy", "70%", "·"],
        ["ada", "✓", "·"],
    ]
    assert "Skills that nobody has started are left out" in page.text
    assert page.source.count(MARKED) == page.source.count("<i>dee") == 0
    page.tree.find(".//time").text = ""
    check_figures(page.tree, page.json)


def test_a_lesson_and_a_roster_narrow_it(ckt, command):
    found = ckt(*command, "cy", "newcomer", "--lesson", "sums", "--json").json()
    assert (found["students"], found["kcs"], found["finished"]) == (2, 1, 1)
    assert found["by_kc"] == [
        {"kc": "add", "stuck": 0, "due": 0, "mastered": 1, "learning": 0, "new": 1}
    ]
    assert "stuck: 1; due for review: 1" in ckt(*command).out


def test_an_unknown_lesson_is_named_and_no_page_is_written(ckt, command, tmp_path):
    done = ckt(*command, "--lesson", "sum", "--html", page := tmp_path / "class.html")
    assert (done.code, "'sum'" in done.err, page.exists()) == (2, True, False)


def test_an_empty_store_gives_a_page_that_says_so(paged, tmp_path):
    SQLiteStore(path := tmp_path / "empty.db").close()
    page = paged("store", "overview", "--store", path, "--params", "0.3,0.1,0.2,0.1")
    assert "Nobody has answered yet" in page.text


def test_a_kc_that_only_others_have_met_counts_as_not_started():
    engine = Engine(Model(default=Params(0.99, 0.1, 0.2, 0.1)))
    for student, kcs in ("ada", ["add"]), ("bob", ["add", "carry"]):
        engine.observe(student, "p", "s", True, kcs=kcs)
    found = summary(engine.overview())
    assert (found["finished"], [kc["new"] for kc in found["by_kc"]]) == (1, [0, 1])
