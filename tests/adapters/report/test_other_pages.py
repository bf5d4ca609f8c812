import json

import pytest

from ckt_adapters.report import refinement_page
from ckt_engine.refinement import Ambiguity, Change, Evidence, QMatrix, Refinement
from tests.adapters.report.reading import by_id, check_figures, parsed, rows, text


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


def refinement(*changes, **more):
    matrix = QMatrix.from_mapping({"<b>one": ["a"], "two": ["a", "b"]})
    return json.loads(json.dumps(Refinement("auto", matrix, changes, **more).to_dict()))


def test_the_refinement_page_gives_each_change_with_its_evidence():
    result = refinement(
        Change("<b>one", "b", "add", Evidence(0.9999, {"alsc": True, "minrss": False}, 12.34)),
        Change("two", "a", "drop"),
        ambiguities=(Ambiguity("two", "a", "add", structural=True),),
        notes=("Few students.",),
    )
    tree = parsed(refinement_page(result))
    changes = by_id(tree, "changes")
    assert rows(changes) == [["<b>one", ">99%", "12.3"], ["two", "\u2013", "\u2013"]]
    assert "Add b For: alsc. Not proposed by: minrss." in text(changes)
    assert "Other problems" in text(by_id(tree, "ambiguities"))
    assert "Few students." in text(tree)
    check_figures(tree, result)


def test_the_refine_command_writes_a_page_that_matches_its_json(paged, ckt, tmp_path):
    ckt("demo", "--students", 20, "--out", tmp_path)
    page = paged("refine", tmp_path / "log.csv", "--model", tmp_path / "model.json")
    assert page.json["summary"] in page.text
    assert tmp_path.name not in page.source
    check_figures(page.tree, page.json)


def test_a_refinement_without_changes_says_so():
    assert "proposes no change" in text(parsed(refinement_page(refinement())))
