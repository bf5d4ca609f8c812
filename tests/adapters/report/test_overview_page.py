import pytest

from ckt_adapters.files import save_model
from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine, Lesson, Model, Params
from ckt_engine.maintenance import summarise_class
from tests.adapters.report.reading import by_id, check_figures, rows, text
from tests.browsing import MISPLACED_TEXT

MARKED = "<b>carry</b>"
KCS = ["add", MARKED, *(f"skill {letter}" for letter in "abcdefghij")]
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
    "eve": [(kc, False, "2026-03-01") for kc in KCS[1:6] for _ in range(4 - (kc != KCS[4]))],
    "flo": [(MARKED, right, "2026-03-01") for right in (False, False, True, False)],
    "gus": [("add", right, "2026-03-01") for right in (False, True, False)],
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


def test_the_page_names_three_students_by_need_and_the_skill_to_teach_again(paged, command):
    page = paged(*command)
    assert "4 of 7 students are in trouble with a skill, and 1 has a skill due" in page.text
    assert [text(item) for item in by_id(page.tree, "first").iter("li")] == [
        f"eve skill c 0 of the last 4 right {MARKED} 0 of the last 3 right "
        "skill a 0 of the last 3 right These are the worst of 5 skills.",
        f"<i>dee {MARKED} stuck, 0 of the last 10 right",
        f"flo {MARKED} 1 of the last 4 right",
    ]
    again = f"{MARKED} 3 students are in trouble with it: eve, <i>dee, flo."
    assert again in text(by_id(page.tree, "again"))
    assert rows(by_id(page.tree, "needs")) == [["gus", "add 1 of the last 3 right"]]
    faded = page.json["by_student"][4]["kcs"]["add"]["expected"]
    assert [row[:3] for row in rows(by_id(page.tree, "grid"))] == [
        ["eve", "·", "0/3"],
        ["<i>dee", "·", "! 0/10"],
        ["flo", "·", "1/4"],
        ["gus", "1/3", "·"],
        ["bob", f"↻ {faded:.0%}", "·"],
        ["cy", "1/1", "·"],
        ["ada", "✓", "·"],
    ]
    assert "Skills that nobody has started are left out" in page.text
    assert page.source.count(MARKED) == page.source.count("<i>dee") == 0
    page.tree.find(".//time").text = ""
    check_figures(page.tree, page.json)


def test_a_lesson_and_a_roster_narrow_it(ckt, command):
    found = ckt(*command, "cy", "eve", "--lesson", "sums", "--json").json()
    assert (found["students"], found["kcs"], found["finished"]) == (2, 1, 1)
    counts = {"stuck": 0, "due": 0, "mastered": 1, "learning": 0, "new": 1, "trouble": 0, "need": 0}
    assert (found["by_kc"], found["teach_again"]) == ([{"kc": "add", **counts}], None)
    assert "stuck: 1; due for review: 1" in ckt(*command).out


@pytest.mark.parametrize(
    ("words", "named"),
    [(["--lesson", "sum"], "'sum'"), (["ada", "bbo"], "'bbo'"), (["--time", "1990-01-01"], "1990")],
)
def test_a_wrong_lesson_id_or_time_is_named_and_no_page_is_written(
    ckt, command, tmp_path, words, named
):
    done = ckt(*command[:-2], *words, "--html", page := tmp_path / "class.html")
    assert (done.code, named in done.err, page.exists()) == (2, True, False)


@pytest.mark.parametrize("width", [1100, 360])
def test_in_a_browser_the_first_screen_says_whom_to_help_and_only_the_grid_scrolls(
    paged, command, opened, width
):
    tab = opened(paged(*command).path, width)
    for answer in "#first li:last-child", "#again b":
        box = tab.locator(answer).bounding_box()
        assert box["y"] + box["height"] < tab.viewport_size["height"]
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    tab.locator(".sideways").evaluate("grid => grid.scrollLeft = 1000")
    for cell in tab.locator("#grid tbody tr:first-child > :is(:first-child, :last-child)").all():
        box = cell.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= width
    tab.locator(".sideways").evaluate("grid => grid.remove()")
    assert tab.evaluate(MISPLACED_TEXT) == []


def test_an_empty_store_gives_a_page_that_says_so(paged, tmp_path):
    SQLiteStore(path := tmp_path / "empty.db").close()
    page = paged("store", "overview", "--store", path, "--params", "0.3,0.1,0.2,0.1")
    assert "Nobody has answered yet" in page.text


def test_a_kc_that_only_others_have_met_counts_as_not_started():
    engine = Engine(Model(default=Params(0.99, 0.1, 0.2, 0.1)))
    for student, kcs in ("ada", ["add"]), ("bob", ["add", "carry"]):
        engine.observe(student, "p", "s", True, kcs=kcs)
    found = summarise_class(engine)
    assert (found["finished"], [kc["new"] for kc in found["by_kc"]]) == (1, [0, 1])
