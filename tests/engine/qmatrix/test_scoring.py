import gc

import attrs
import numpy as np
import pytest

from benchmarks.qmatrix import ColumnMajority
from benchmarks.qmatrix_data import load
from ckt_engine.progress import silent
from ckt_engine.qmatrix import METHODS, Proposal, QMatrix, Tree, score_refiner, simulate_dina


class Spy:
    """Keeps every task, and changes nothing."""

    name = "spy"

    def __init__(self):
        self.tasks = []

    def propose(self, task):
        self.tasks.append(task)
        return Proposal(task.cells)


def reachable_arrays(task):
    waiting = gc.get_referents(task)
    while waiting:
        each = waiting.pop()
        if isinstance(each, np.ndarray):
            yield each
            waiting.append(each.base)
        else:
            assert each is None or each is silent or isinstance(each, int | type)


@pytest.mark.parametrize("real", [True, False])
def test_no_refiner_can_reach_the_trusted_matrix(truth, simulated, real):
    spy = Spy()
    score_refiner(spy, truth, simulated if real else None)
    scored = spy.tasks[:30]
    assert len({task.cells.tobytes() for task in scored}) == 30
    assert len({task.seed for task in scored}) == 1
    for task in scored:
        assert (task.cells != truth.cells).sum() == 1
        assert not task.locked.any()
        for array in reachable_arrays(task):
            assert not np.shares_memory(array, truth.cells)
            assert not np.array_equal(array.ravel(), truth.cells.ravel())


@pytest.mark.parametrize("name", METHODS)
def test_a_proposal_does_not_depend_on_which_matrix_is_trusted(name):
    refiner = METHODS[name]
    if isinstance(refiner, Tree):
        refiner = attrs.evolve(refiner, permutations=1)
    given = QMatrix.from_mapping({"w": ["a"], "x": ["b"], "y": ["a", "b"], "z": ["a"]})
    responses, proposals = simulate_dina(given, 60), []

    class OnGiven:
        name = "on-given"

        def propose(self, task):
            if np.array_equal(task.cells, given.cells):
                proposals.append(refiner.propose(task).cells.tolist())
            return Proposal(task.cells)

    for cell in ("w", "b"), ("y", "a"):
        score_refiner(OnGiven(), given.flipped([cell]), responses)
    first, second = proposals
    assert first == second


def test_doing_nothing_leaves_one_wrong_cell(truth):
    score = score_refiner(Spy(), truth)
    assert (score.f, score.recall, score.precision) == (0, 0, 1)
    assert (score.wrong_left, score.changed_when_right, score.false_alarms) == (1, 0, 0)


def test_the_data_free_baseline_has_a_high_f_and_ruins_the_matrix(reference_data):
    data = [load(reference_data, f"fraction11_qm{n}") for n in "123"]
    scores = [score_refiner(ColumnMajority(), q, responses) for responses, q in data]
    assert np.mean([score.f for score in scores]) == pytest.approx(0.74, abs=0.01)
    assert all(7.5 < score.wrong_left < 11.5 for score in scores)
