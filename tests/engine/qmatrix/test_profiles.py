import numpy as np
import pytest

from benchmarks.qmatrix_data import load
from ckt_engine.qmatrix.dina import Classes, Patterns, all_sets, irrefutable_flips
from ckt_engine.qmatrix.trees import flipped


def possible_answers(cells):
    profiles = all_sets(cells.shape[1])
    return {tuple(bool((profile >= row).all()) for row in cells) for profile in profiles}


@pytest.fixture(params=range(8))
def cells(request):
    return np.random.default_rng(request.param).random((5, 4)) < 0.55


def test_there_is_one_class_for_each_pattern_of_ideal_answers(cells):
    ideal = Classes.of(cells).ideal
    assert sorted(map(tuple, ideal)) == sorted(possible_answers(cells))


def test_totals_run_over_the_profiles_that_have_a_set(cells):
    classes = Classes.of(cells)
    totals = classes.totals_with(classes.sizes[:, None].astype(float))
    assert totals[:, 0].tolist() == (2 ** (~all_sets(4)).sum(axis=1)).tolist()


def test_a_flip_is_irrefutable_when_it_keeps_every_ideal_pattern(cells):
    expected = [
        possible_answers(flipped(cells, flip)) >= possible_answers(cells) for flip in range(20)
    ]
    assert irrefutable_flips(cells).ravel().tolist() == expected


def test_a_missing_answer_makes_a_pattern_of_its_own():
    patterns = Patterns.of(np.array([[1, 0], [1, np.nan], [1, 0]]))
    assert sorted(patterns.counts) == [1, 2]


def test_19_flips_of_the_five_kc_fraction_matrix_are_irrefutable(reference_data):
    assert irrefutable_flips(load(reference_data, "fraction11_qm2")[1].cells).sum() == 19
