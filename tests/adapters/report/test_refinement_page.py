import json

from ckt_adapters.report import refinement_page
from ckt_engine.fit import UNFITTED
from ckt_engine.mapping import Ambiguity, Evidence, MapChange, QMatrix, Refinement, Side
from ckt_engine.remap import mapping_of
from tests.adapters.report.reading import by_id, check_figures, parsed, text
from tests.faults import lumped
from tests.synthetic import mixed_log, write_plain


def refinement(*changes, **more):
    matrix = QMatrix.from_mapping({"<b>one": ["a"], "two": ["a", "b"]})
    return json.loads(json.dumps(Refinement("auto", matrix, changes, **more).to_dict()))


def test_each_change_comes_with_its_evidence():
    evidence = Evidence(0.9999, {"alsc": True, "minrss": False}, 12.34, "Half were right.")
    result = refinement(
        MapChange("<b>one", "b", "add", evidence),
        MapChange("two", "a", "drop"),
        ambiguities=(Ambiguity("two", "a", "add", structural=True),),
        notes=("Few students.",),
    )
    tree = parsed(refinement_page(result))
    changes = text(by_id(tree, "changes"))
    assert "Add b to <b>one Half were right. Held-out gain: 12.3. Confidence: >99%." in changes
    assert "Drop a from two" in changes
    assert "Other problems" in text(by_id(tree, "ambiguities"))
    assert "Few students." in text(tree)
    check_figures(tree, result)


def test_a_split_shows_its_steps_its_curves_and_the_command_that_accepts_it(paged, tmp_path):
    log = mixed_log([40] * 120, kcs=3, items=18, widest=1, seed=3)[0]
    write_plain(log.mapped(lumped(mapping_of(log), 1)[0].into(UNFITTED)), tmp_path / "log.csv")
    page = paged("refine", tmp_path / "log.csv")
    [split], [shown] = page.json["changes"], page.tree.iter("article")
    assert page.json["summary"] in page.text
    assert split["evidence"]["reason"] in text(shown)
    assert [text(item) for item in shown.iter("li")] == [
        item for side in split["sides"] for item in side["items"]
    ]
    captions = [text(next(figure.iter("bdi"))) for figure in shown.iter("figure")]
    assert captions == ["lump0", *split["into"]]
    assert [text(command) for command in shown.iter("pre")] == [split["command"]]
    check_figures(page.tree, page.json)


def test_a_sides_condition_is_given_only_where_its_name_does_not_say_it():
    sides = Side("a (n = 1)", ("<b>one",), "n = 1"), Side("a (part 2)", ("two",), "n = 0")
    page = text(parsed(refinement_page(refinement(MapChange("", "a", "split", sides=sides)))))
    assert ("where n = 1" in page, "where n = 0" in page) == (False, True)


def test_a_result_without_changes_says_so():
    assert "proposes no change" in text(parsed(refinement_page(refinement())))


def test_a_mapping_that_nobody_could_judge_is_not_called_sound():
    assert "Too few students" in text(parsed(refinement_page(refinement(weighed=0))))
