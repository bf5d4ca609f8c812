import numpy as np
import pytest

from ckt_engine.errors import InputError, UnknownIdError
from ckt_engine.mapping import QMatrix, Responses


def test_a_mapping_survives_a_round_trip():
    mapping = {"x": ["add"], "y": ["add", "carry"], "z": []}
    assert QMatrix.from_mapping(mapping).to_mapping() == mapping


def test_a_bare_string_is_not_taken_for_a_list_of_letters():
    with pytest.raises(InputError, match=r"\['add'\]"):
        QMatrix.from_mapping({"x": "add"})


@pytest.mark.parametrize("entry", [2, -1, 0.5, "1", None, float("nan")])
def test_a_cell_other_than_0_or_1_is_named(entry):
    with pytest.raises(InputError, match=r"item 'y', KC 'a': the entry is .* must be 0 or 1"):
        QMatrix(["x", "y"], ["a", "b"], [[1, 0], [entry, 1]])


@pytest.mark.parametrize("answers", [[[1, 9]], np.array([[1, np.inf]]), [[1, "yes"]]])
def test_an_answer_other_than_0_1_or_missing_is_named(answers):
    with pytest.raises(InputError, match="student 'ada', item 'y'"):
        Responses(["ada"], ["x", "y"], answers)


def test_none_and_nan_are_both_missing():
    assert Responses(["s"], ["x", "y"], [[True, None]]) == Responses(
        ["s"], ["x", "y"], np.array([[1, np.nan]])
    )


def test_a_table_without_one_answer_is_refused():
    with pytest.raises(InputError, match="every answer is missing"):
        Responses(["s"], ["x"], [[None]])


@pytest.mark.parametrize(
    ("items", "cells", "message"),
    [
        (["x", "x"], [[1], [1]], "repeated: 'x'"),
        (["x", 7], [[1], [1]], "each item's name must be a non-empty string, not 7"),
        ([], [], "at least one item"),
        (["x", "y"], [[1], [1, 0]], "expected 2 rows"),
    ],
)
def test_bad_names_and_shapes_are_refused(items, cells, message):
    with pytest.raises(InputError, match=message):
        QMatrix(items, ["a"], cells)


def test_a_matrix_does_not_follow_the_array_it_was_made_from():
    cells = np.array([[True]])
    q = QMatrix(["x"], ["a"], cells)
    cells[0, 0] = False
    assert q.cells[0, 0]
    assert not q.cells.flags.writeable


def test_items_are_matched_by_name():
    q = QMatrix.from_mapping({"x": ["a"], "y": ["a"]})
    assert Responses(["s"], ["y", "x"], [[0, 1]]).aligned_with(q).tolist() == [[1, 0]]


def test_items_that_do_not_match_are_named_on_both_sides():
    q = QMatrix.from_mapping({"x": ["a"], "y": ["a"]})
    with pytest.raises(InputError, match="responses: 'Y'; only in the Q-matrix: 'y'"):
        Responses(["s"], ["x", "Y"], [[0, 1]]).aligned_with(q)


@pytest.mark.parametrize("cell", [("nope", "a"), ("item0", "nope")])
def test_an_unknown_cell_is_named(cell):
    with pytest.raises(UnknownIdError, match="'nope'"):
        QMatrix.from_mapping({"item0": ["a"]}).flipped([cell])
