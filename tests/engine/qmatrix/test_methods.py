import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from benchmarks.qmatrix_data import load, read_table
from ckt_engine.errors import InputError, RuleError, UnknownIdError
from ckt_engine.mapping import MapChange, Refinement
from ckt_engine.qmatrix import (
    METHODS,
    Boosted,
    Proposal,
    QMatrix,
    Responses,
    Tree,
    refine,
    simulate_dina,
)
from ckt_engine.qmatrix.classics import hamming_distances
from ckt_engine.qmatrix.dina import Classes, Patterns

NUMPY_ONLY = ["auto", "minrss", "maxdiff", "alsc"]
EVERY_METHOD = [
    *NUMPY_ONLY,
    pytest.param(Tree(permutations=2), id="tree"),
    pytest.param(Boosted(permutations=2), id="boosted"),
]


class Fixed:
    name = "fixed"

    def __init__(self, result):
        self.result = result

    def propose(self, task):
        return self.result


@pytest.mark.parametrize("method", NUMPY_ONLY)
def test_a_right_matrix_is_left_alone(truth, simulated, method):
    assert refine(simulated, truth, method).changes == ()


@pytest.mark.parametrize("method", NUMPY_ONLY)
@pytest.mark.parametrize(("cell", "action"), [(("item6", "b"), "add"), (("item0", "c"), "drop")])
def test_a_wrong_cell_is_restored(truth, simulated, method, cell, action):
    result = refine(simulated, truth.flipped([cell]), method)
    assert [(change.cell, change.action) for change in result.changes] == [(cell, action)]
    assert result.refined == truth


@pytest.mark.parametrize("method", NUMPY_ONLY)
def test_items_left_without_a_kc_are_repaired(truth, simulated, method):
    emptied = truth.flipped([("item0", "a"), ("item4", "b")])
    assert refine(simulated, emptied, method).refined == truth


@pytest.mark.parametrize("method", NUMPY_ONLY)
def test_missing_answers_are_not_taken_for_errors(truth, method):
    responses = simulate_dina(truth, 2000, guess=0.1, slip=0.1, missing=0.2)
    assert refine(responses, truth.flipped([("item6", "b")]), method).refined == truth


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_locked_cells_stay_and_no_item_is_left_empty(truth, simulated, method):
    wrong = [("item0", "a"), ("item1", "c")]
    result = refine(simulated, truth.flipped(wrong), method, locked=wrong)
    assert not {(each.item, each.kc) for each in (*result.changes, *result.ambiguities)} & set(
        wrong
    )
    assert result.refined.cells.any(axis=1).all()


@pytest.mark.parametrize("method", NUMPY_ONLY)
def test_noise_gives_the_same_result_twice(truth, method):
    noise, q = simulate_dina(truth, 80, guess=0.5, slip=0.5), truth.flipped([("item0", "a")])
    assert refine(noise, q, method) == refine(noise, q, method)


@pytest.mark.parametrize("method", NUMPY_ONLY)
@pytest.mark.parametrize("seed", range(12))
def test_tiny_and_degenerate_tables_give_a_usable_matrix(method, seed):
    random = np.random.default_rng(seed)
    students, items, kcs = random.choice([1, 2, 4], size=3)
    names = [f"item{n}" for n in range(items)]
    q = QMatrix(names, list("abcd")[:kcs], random.random((items, kcs)) < seed % 3 / 2)
    answers = random.random((students, items)) < seed % 4 / 3
    result = refine(Responses(map(str, range(students)), names, answers), q, method)
    assert all(json.loads(json.dumps(result.to_dict(), allow_nan=False))["refined"].values())


def test_an_item_that_nobody_answered_is_left_as_given(truth, simulated):
    answers = simulated.answers.copy()
    answers[:, 9] = np.nan
    responses = Responses(simulated.students, simulated.items, answers)
    result = refine(responses, truth, "maxdiff")
    assert result.refined == truth
    assert "'item9'" in result.notes[0]


def test_an_empty_item_that_is_wholly_locked_is_refused(truth, simulated):
    with pytest.raises(InputError, match="'item0': no KC"):
        refine(simulated, truth.flipped([("item0", "a")]), locked=[("item0", kc) for kc in "abc"])


@pytest.fixture(scope="module")
def forty_kcs():
    q = QMatrix.from_mapping({f"item{n}": [f"kc{n % 40}"] for n in range(120)})
    return simulate_dina(q, 300, guess=0.05, slip=0.05), q


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"alsc"}))
def test_too_many_kcs_are_refused_before_any_large_allocation(forty_kcs, method):
    tracemalloc.start()
    with pytest.raises(InputError, match=f"40 KCs are too many for {method}.*'alsc'"):
        refine(*forty_kcs, method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21


def test_alsc_takes_the_kcs_that_the_others_refuse(forty_kcs):
    responses, q = forty_kcs
    assert refine(responses, q.flipped([("item0", "kc7")]), "alsc").refined == q


def test_an_unknown_method_lists_the_known_ones(truth, simulated):
    with pytest.raises(InputError, match="auto, minrss, maxdiff, alsc, tree, boosted"):
        refine(simulated, truth, "best")


def test_a_plug_in_cannot_override_a_lock(truth, simulated):
    everything = Fixed(Proposal(np.ones((10, 3), dtype=int)))
    refined = refine(simulated, truth, everything, locked=[("item0", "b")]).refined
    assert refined.to_mapping()["item0"] == ["a", "c"]


@pytest.mark.parametrize(
    "result", [None, Proposal(np.ones((2, 2))), Proposal(np.full((10, 3), 0.5))]
)
def test_a_plug_in_that_breaks_the_protocol_is_named(truth, simulated, result):
    with pytest.raises(RuleError, match="'fixed'"):
        refine(simulated, truth, Fixed(result))


def test_only_accepted_proposals_are_applied(truth):
    add, drop = MapChange("item0", "b", "add"), MapChange("item0", "a", "drop")
    result = Refinement("made-up", truth, (add, drop))
    assert result.apply([]) == truth
    assert result.apply([("item0", "b")]).to_mapping()["item0"] == ["a", "b"]
    assert result.apply([add, drop, add]) == result.refined
    with pytest.raises(InputError, match="'item0' without a KC"):
        result.apply([drop])
    with pytest.raises(UnknownIdError, match="no change was proposed"):
        result.apply([("item1", "a")])


def test_only_the_trees_need_more_than_numpy():
    program = f"""
import sys
sys.modules["sklearn"] = sys.modules["scipy"] = None
from ckt_engine.qmatrix import QMatrix, refine, simulate_dina
q = QMatrix.from_mapping({{"x": ["a"], "y": ["b"], "z": ["a", "b"]}})
for method in {[*NUMPY_ONLY, "tree"]}:
    print(refine(simulate_dina(q, 20), q, method).method)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout.split() == NUMPY_ONLY
    assert "needs the 'analysis' extra" in run.stderr


@pytest.mark.parametrize("matrix", ["fraction11_qm1", "fraction11_qm2", "fraction11_qm3"])
def test_nearest_profiles_match_the_r_package_npcd(reference_data, matrix):
    responses, q = load(reference_data, matrix)
    answers, classes = responses.aligned_with(q), Classes.of(q.cells)
    students = Patterns(answers, 1 - answers, np.ones(len(answers)))
    distances = hamming_distances(students, classes, np.ones(11))
    nearest = distances.min(axis=1)
    ties = (distances == nearest[:, None]) @ classes.sizes
    expected = read_table(reference_data, f"reference/alphanp_{matrix}")[2]
    assert np.column_stack([nearest, ties]).tolist() == expected.tolist()
