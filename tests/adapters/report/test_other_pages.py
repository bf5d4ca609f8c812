import pytest

from ckt_adapters.files import save_model
from ckt_engine import Lesson
from ckt_engine.audit.problems import MOST_AFFECTED
from ckt_engine.simulate import demo_model
from tests.adapters.report.reading import by_id, check_figures, rows, text


@pytest.mark.parametrize(
    "options",
    [
        ("--students", 2, "--learner", "weak", "guesser"),
        ("--students", 1, "--rule", "standard", "--placement", "--days", 3),
    ],
)
def test_the_simulation_page_shows_every_run_as_in_the_json(paged, options):
    page = paged("simulate", "--max-problems", 12, *options)
    ranking, *by_learner = (
        [(r[0], r[1].split()[0]) for r in rows(t)] for t in page.tree.iter("table")
    )
    assert ranking == [(it["selector"], f"{it['answers']:.1f}") for it in page.json["ranking"]]
    assert sorted(row for table in by_learner for row in table) == sorted(
        (run["selector"], f"{run['answers']:.1f}") for run in page.json["runs"]
    )
    best = page.json["recommendation"]
    assert all(words in text(by_id(page.tree, "recommendation")) for words in best["risks"])
    assert "from the demo curriculum" in page.text
    assert "simulated student" in page.text
    check_figures(page.tree, page.json)


def test_a_simulation_that_was_cut_short_says_so(paged):
    page = paged("simulate", "--students", 1, "--max-problems", 3)
    assert "No policy tried is safe" in page.text
    assert text(by_id(page.tree, "ranking")).count("Leaves students unfinished") == 8
    assert "Recommended" not in page.text


def test_the_page_says_what_was_simulated_and_calls_nothing_safe_on_one_student(paged, tmp_path):
    lessons = {MOST_AFFECTED: Lesson(("drill: simplify 6/8",), {})}
    save_model(demo_model().evolve(lessons=lessons), path := tmp_path / "saved.json")
    asked = "--model", path, "--lesson", MOST_AFFECTED, "--learner", "strong", "--students", 1
    page = paged("simulate", *asked)
    assert "the problems that the audit picked from its log" in page.text
    assert "Fair blame" in text(by_id(page.tree, "ranking"))
    assert set(page.json["selectors"]) <= {text(term) for term in page.tree.iter("dt")}
    assert not [word for word in (MOST_AFFECTED, "safely", "Recommended") if word in page.text]
