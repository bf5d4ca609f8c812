import copy
import json
import math
from pathlib import Path

import pytest
from hypothesis import given

from ckt_engine import Lesson, Model, Params, model_from_json, model_to_json
from ckt_engine.calibration import INPUTS
from ckt_engine.errors import ModelError
from ckt_engine.testing import strategies
from tests.builders import PUBLISHED, USUAL

SAMPLES = Path(__file__).parents[1] / "samples"
KCS = {"a": USUAL}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ((1.2, 0.1, 0.2, 0.1), "prior must be from 0 to 1"),
        ((0.3, -0.1, 0.2, 0.1), "learn must be from 0 to 1"),
        ((0.3, 0.1, math.nan, 0.1), "guess must be a finite number"),
        ((0.3, 0.1, 0.2, "0.1"), "slip must be a finite number"),
        ((True, 0.1, 0.2, 0.1), "prior must be a finite number"),
        ((0.3, 0.1, 0.6, 0.4), r"guess \+ slip must be under 1"),
    ],
)
def test_impossible_parameters_are_refused_by_name(values, cause):
    with pytest.raises(ModelError, match=cause):
        Params(*values)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "no parameters"),
        ({"kcs": {7: USUAL}}, "must be a non-empty string"),
        ({"kcs": KCS, "problems": {"p": {"s": ["b"]}}}, "problem 'p', step 's': unknown KC 'b'"),
        ({"kcs": KCS, "problems": {"p": {"s": "a"}}}, "step 's' must be a list"),
        ({"kcs": KCS, "problems": {"p": {"s": []}}}, "from 1 to 256"),
        ({"kcs": KCS, "problems": {"p": {}}}, "problem 'p' has no steps"),
        ({"kcs": KCS, "threshold": 1}, "cannot be crossed"),
        ({"kcs": KCS, "margin": 0}, "margin must be from"),
        ({"kcs": KCS, "promote_on_error": "no"}, "true or false"),
        ({"kcs": KCS, "lessons": {"l": Lesson(("p",), {})}}, "lesson 'l': problem 'p' is not"),
        ({"kcs": KCS, "calibration": {"rule": "standard"}}, "calibration has no 'weights'"),
    ],
)
def test_an_impossible_model_is_refused_with_the_place(arguments, cause):
    with pytest.raises(ModelError, match=cause):
        Model(**arguments)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        ("[]", "must map names"),
        ('{"kcs": {}}', "has no 'format'"),
        ('{"format": 4, "new": 1}', "format 4 is unknown"),
        ('{"format": 1, "treshold": 0.9}', "unknown key 'treshold'"),
        ('{"format": 1, "kcs": {"a": {"prior": 0.3}}}', "KC 'a' has no 'learn'"),
        ('{"format": 1, "kcs": {"a": {}, "a": {}}}', "'a' appears twice"),
    ],
)
def test_a_bad_model_file_is_refused_with_the_cause(text, cause):
    with pytest.raises(ModelError, match=cause):
        model_from_json(text)


def test_a_model_does_not_change_with_its_inputs_and_cannot_be_changed():
    kcs, needs = dict(KCS), ["a"]
    model = Model(kcs, {"p": {"s": needs}})
    kcs.clear()
    needs.append("b")
    assert (list(model.kcs), model.problems["p"]["s"]) == (["a"], ("a",))
    with pytest.raises(TypeError):
        model.problems["p"]["t"] = ("a",)


def test_a_problem_is_listed_under_its_id_before_its_bare_name():
    model = Model(KCS, {"p": {"s": ["a"]}, "u / p": {"s": ["a"]}})
    assert [model.listed_as("p", unit) for unit in ("u", "v", None)] == ["u / p", "p", "p"]
    assert model.listed_as("v / p") is None


@given(strategies.models())
def test_a_model_survives_json_and_copying(model):
    assert model_from_json(model_to_json(model)) == model == copy.deepcopy(model)


def test_the_shortest_model_file_takes_the_defaults():
    fields = {key: PUBLISHED.to_dict()[key] for key in ("format", "kcs", "problems")}
    assert model_from_json(json.dumps(fields)) == PUBLISHED


def in_format_3(text):
    stored = json.loads(text) | {"format": 3, "spacing": 0}
    stored["calibration"]["weights"] = dict(
        zip(INPUTS, stored["calibration"]["weights"], strict=False)
    )
    return stored


def test_the_frozen_model_of_format_1_opens_whole():
    text = (SAMPLES / "model-1.json").read_text(encoding="utf-8")
    stored = in_format_3(text) | {"min_success": 0.8}
    stored["lessons"]["products"]["repeats"] = False
    assert model_from_json(text).to_dict() == stored


def test_a_textbook_model_of_format_1_stays_textbook():
    stored = json.loads((SAMPLES / "model-1.json").read_text(encoding="utf-8"))
    textbook = Model.from_dict(stored | {"margin": 1e-12, "promote_on_error": True})
    assert textbook == Model.from_dict(stored).textbook()


def test_the_frozen_model_of_format_2_opens_whole():
    text = (SAMPLES / "model-2.json").read_text(encoding="utf-8")
    assert model_from_json(text).to_dict() == in_format_3(text)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"prerequisites": {"add": ["multiply"], "multiply": ["add"]}}, "cycle.*'add'"),
        ({"prerequisites": {"add": ["add"]}}, "cycle.*'add'"),
        ({"prerequisites": {"add": ["count"]}}, "prerequisites: unknown KC 'count'"),
        ({"renamed": {"plus": ["sum"]}}, "renamed: unknown KC 'sum'"),
        ({"renamed": {"a": ["b"], "b": ["a"]}}, "renamed: there is a cycle"),
        ({"renamed": {"plus": "add"}}, "list of names"),
        ({"min_success": 1}, "min_success"),
        ({"forget_speed": 0}, "forget_speed"),
        ({"course": ""}, "course"),
    ],
)
def test_impossible_links_and_settings_are_refused_by_name(change, cause):
    with pytest.raises(ModelError, match=cause):
        PUBLISHED.evolve(**change)


def test_successors_follow_chains_splits_and_merges():
    renamed = {"a": ["b"], "b": ["c", "d"], "e": ["d"], "f": ["f", "g"]}
    model = Model(default=Params(0.3, 0.1, 0.2, 0.1), renamed=renamed)
    assert model.successors(["a"]) == ("c", "d")
    assert model.successors(["e", "d", "x"]) == ("d", "x")
    assert model.successors(["f"]) == ("f", "g")
