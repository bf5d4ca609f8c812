import pytest

from tests.adapters.report.reading import by_id, check_figures, rows, text


@pytest.mark.parametrize("options", [("--students", 4), ("--students", 1, "--rule", "standard")])
def test_the_simulation_page_shows_every_run_as_in_the_json(paged, options):
    page = paged("simulate", *options)
    ranking, *by_learner = (
        [(r[0], r[1].split()[0]) for r in rows(t)] for t in page.tree.iter("table")
    )
    assert ranking == [(it["selector"], f"{it['problems']:.1f}") for it in page.json["ranking"]]
    assert sorted(row for table in by_learner for row in table) == sorted(
        (run["selector"], f"{run['problems']:.1f}") for run in page.json["runs"]
    )
    best = page.json["recommendation"]
    assert all(words in text(by_id(page.tree, "recommendation")) for words in best["risks"])
    assert "from the demo curriculum" in page.text
    assert "simulated student" in page.text
    check_figures(page.tree, page.json)


def test_a_simulation_that_was_cut_short_says_so(paged):
    page = paged("simulate", "--students", 4, "--max-problems", 3)
    assert "No policy tried is safe" in page.text
    assert text(by_id(page.tree, "ranking")).count("Leaves students unfinished") == 8
    assert "Recommended" not in page.text
