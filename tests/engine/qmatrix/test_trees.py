import numpy as np
import pytest

from ckt_engine.errors import InputError
from ckt_engine.qmatrix import Boosted, MinRss, Proposal, QMatrix, Task, Tree, refine, simulate_dina
from ckt_engine.qmatrix.trees import Trials


class FirstCellAlways:
    name = "first-cell-always"

    def propose(self, task):
        cells = task.cells.copy()
        cells[0, 0] = ~cells[0, 0]
        return Proposal(cells)


@pytest.mark.parametrize("ensemble", [Tree, Boosted])
def test_a_tree_restores_a_flipped_cell(truth, simulated, ensemble):
    result = refine(simulated, truth.flipped([("item6", "b")]), ensemble(permutations=6))
    assert ("item6", "b") in [change.cell for change in result.changes]
    assert len(result.changes) <= 3


def test_any_refiner_can_be_an_input_and_a_useless_one_is_not_followed(truth, simulated):
    tree = Tree(inputs=(FirstCellAlways(), MinRss()), permutations=8)
    result = refine(simulated, truth.flipped([("item6", "b")]), tree)
    cells = [change.cell for change in result.changes]
    assert ("item6", "b") in cells
    assert ("item0", "a") not in cells


def test_stickiness_is_the_share_of_other_flips_that_change_a_cell(truth, simulated):
    trials = Trials([FirstCellAlways()], simulated.answers, seed=0)
    assert trials.stickiness(truth.cells, iter(range(30)))[:, 0].tolist() == [1] + [0] * 29


def test_training_takes_only_the_shape_and_the_density(truth, simulated):
    first, second = (
        Tree(permutations=2).train(task).classifier.tree_
        for task in (
            Task(simulated.answers, truth.cells),
            Task(1 - simulated.answers, np.sort(truth.cells, axis=0)),
        )
    )
    assert first.node_count > 1
    assert np.array_equal(first.value, second.value)


def test_eleven_kcs_are_sent_to_auto():
    q = QMatrix.from_mapping({f"item{n}": [f"kc{n}"] for n in range(11)})
    with pytest.raises(InputError, match=r"11 KCs are too many for boosted.*'auto'"):
        refine(simulate_dina(q, 10), q, "boosted")


def test_a_matrix_with_nothing_to_learn_from_is_refused():
    q = QMatrix(["x"], ["a", "b"], [[1, 0]])
    with pytest.raises(InputError, match="could not learn"):
        refine(simulate_dina(q, 10), q, Boosted(inputs=[FirstCellAlways()], permutations=1))
