"""Splits and merges, and what a model keeps of them."""

import pytest

from ckt_engine import Engine, InputError, Lesson, Model, Params
from ckt_engine.mapping import MapChange, QMatrix, Step, StepMap, applied
from tests.builders import USUAL

EASY = Params(0.6, 0.2, 0.2, 0.1)
MODEL = Model(
    {"area": EASY, "add": USUAL, "sum": USUAL},
    {
        "forward": {"answer": ["area"]},
        "backward": {"answer": ["area", "add"]},
        "both": {"answer": ["add", "sum"]},
        "other": {"answer": ["sum"]},
    },
    lessons={"first": Lesson(("forward", "other"), {"area": 0.9, "sum": 0.8, "add": 0.85})},
    prerequisites={"area": ["sum"], "sum": ["add"]},
)
GIVEN = StepMap.of_model(MODEL)
SPLIT = MapChange.split("area", {"radius": ["backward"], "disc": []})
MERGE = MapChange.merge(["add", "sum"], "plus")


def test_a_split_and_a_merge_give_each_step_its_new_kcs():
    assert GIVEN.changed([SPLIT, MERGE]).to_mapping() == {
        "forward": ["disc"],
        "backward": ["plus", "radius"],
        "both": ["plus"],
        "other": ["plus"],
    }


def test_new_kcs_inherit_parameters_lessons_and_prerequisites():
    model = GIVEN.changed([SPLIT, MERGE]).into(MODEL)
    assert model.kcs == {"radius": EASY, "disc": EASY, "plus": USUAL}
    assert model.renamed == {"area": ("disc", "radius"), "add": ("plus",), "sum": ("plus",)}
    assert model.lessons["first"].thresholds == {"disc": 0.9, "plus": 0.85}
    assert model.prerequisites == {"radius": ("plus",), "disc": ("plus",)}


def test_a_live_student_keeps_their_evidence_through_two_refinements():
    engine = Engine(MODEL)
    known = engine.observe("ada", "unlisted", "answer", True, kcs=["area"]).after["area"]
    once = GIVEN.changed([SPLIT]).into(MODEL)
    twice = StepMap.of_model(once).changed([MapChange.merge(["disc"], "circle")]).into(once)
    progress = Engine(twice, store=engine.store).progress("ada")
    assert (progress["radius"].known, progress["circle"].known) == (known, known)


def test_a_retired_name_cannot_be_given_to_another_kc():
    once = GIVEN.changed([SPLIT]).into(MODEL)
    with pytest.raises(InputError, match="retired 'area'"):
        StepMap.of_model(once).changed([MapChange.merge(["add"], "area")]).into(once)


def test_a_step_whose_kcs_vary_in_the_log_takes_both_sides_and_stays_unlisted():
    varying = frozenset([Step("varies")])
    needs = {**GIVEN.needs, Step("varies"): ("area",)}
    refined = StepMap(needs, unlisted=frozenset(needs), mixed=varying).changed([SPLIT])
    assert refined.needs[Step("varies")] == ("disc", "radius")
    assert refined.into(Model(default=USUAL)).problems.keys() == {"forward", "backward"}


def test_sides_can_be_renamed_and_those_named_alike_are_joined():
    three = MapChange.split("sum", {"x": ["both"], "y": ["other"], "z": []})
    assert GIVEN.changed([three.named("p", "q", "q")]).renamed == {"sum": ("p", "q")}


def test_a_renaming_may_mend_only_the_case_of_a_name():
    model = GIVEN.changed([MapChange.merge(["area"], "Area")]).into(MODEL)
    assert (model.renamed, model.kcs["Area"]) == ({"area": ("Area",)}, EASY)


def test_a_kc_that_is_added_may_be_new_and_is_then_named():
    result = applied(GIVEN, [MapChange("other", "carry", "add")])
    assert result.refined.to_mapping()["other"] == ["carry", "sum"]
    assert "'carry'" in result.notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            [MapChange.split("area", {"x": ["forward", "backward"], "y": []})],
            "leaves 'y' with no step",
        ),
        ([MapChange.split("area", {"x": ["other"], "y": []})], "leaves 'x' with no step"),
        ([MapChange.split("area", {"x": ["forward"]})], "two new names"),
        ([MapChange.split("area", {"x": ["forward"], "y": ["forward"]})], "on two sides"),
        ([MapChange.split("area", {"x": ["nowhere"], "y": []})], "no item 'nowhere'"),
        ([SPLIT.named("radius", "area")], "'area', which is a KC already"),
        ([MapChange.merge(["add", "sum"], "area")], "'area', which is a KC already"),
        ([MapChange.merge(["add", "typo"], "plus")], "no KC 'typo'"),
        ([MERGE, MapChange.merge(["sum"], "total")], "only one split or merge .* 'sum'"),
        ([MERGE, SPLIT.named("plus", "disc")], "only one split or merge .* 'plus'"),
        ([MapChange.merge(["add"], "Area")], "nearly the KC 'area'"),
        ([MapChange("other", "Area ", "add")], "nearly the KC 'area'"),
    ],
)
def test_a_change_that_cannot_be_made_names_the_cause(changes, message):
    with pytest.raises(InputError, match=message):
        GIVEN.changed(changes)


@pytest.mark.parametrize("lock", [(None, "area"), ("forward", None), ("forward", "area")])
def test_a_locked_kc_or_step_cannot_be_split(lock):
    with pytest.raises(InputError, match="both accepted and locked"):
        applied(GIVEN, [SPLIT], locked=[lock])


def test_a_q_matrix_equals_the_same_mapping_from_a_model():
    assert QMatrix.from_mapping(GIVEN.to_mapping()) == GIVEN


def test_a_merge_of_no_kcs_is_refused():
    with pytest.raises(InputError, match="at least one KC to merge into 'sum'"):
        MapChange.merge([], "sum")
