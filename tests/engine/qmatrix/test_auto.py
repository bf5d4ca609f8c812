import itertools

import numpy as np
import pytest

from ckt_engine.errors import InputError
from ckt_engine.mapping import Ambiguity
from ckt_engine.qmatrix import Auto, QMatrix, Responses, refine, simulate_dina
from ckt_engine.qmatrix.dina import Classes, all_sets
from ckt_engine.qmatrix.plausibility import RowPrior
from ckt_engine.qmatrix.pooled import PooledDina, misfit
from ckt_engine.qmatrix.trees import WORLDS, World


def answered_in(world, q, students):
    answers = world.answers(q.cells, students, np.random.default_rng(0))
    return Responses(map(str, range(students)), q.items, answers)


def test_a_proposal_carries_confidence_votes_and_held_out_gain(truth, simulated):
    (change,) = refine(simulated, truth.flipped([("item6", "b")])).to_dict()["changes"]
    assert (change["item"], change["kc"], change["action"]) == ("item6", "b", "add")
    assert 0.99 < change["evidence"]["confidence"] <= 1
    assert change["evidence"]["votes"] == {"minrss": True, "maxdiff": True, "alsc": True}
    assert change["evidence"]["held_out_gain"] > 20


def test_several_faults_and_a_swap_are_repaired_together(truth, simulated):
    wrong = [("item0", "a"), ("item0", "b"), ("item7", "b"), ("item9", "c")]
    assert refine(simulated, truth.flipped(wrong)).refined == truth


@pytest.mark.parametrize("world", WORLDS, ids=lambda world: world.name)
def test_a_right_matrix_is_left_alone_whatever_the_students_are_like(truth, world):
    assert refine(answered_in(world, truth, 500), truth).changes == ()


def test_a_handful_of_students_is_too_weak_to_change_a_cell(truth):
    result = refine(simulate_dina(truth, 8), truth.flipped([("item6", "b")]))
    assert result.changes == ()
    assert ("item6", "b", "add") in [(a.item, a.kc, a.action) for a in result.ambiguities]


def test_plenty_of_answers_to_a_good_test_leave_nothing_ambiguous(truth, simulated):
    assert refine(simulated, truth).ambiguities == ()


def test_a_kc_that_is_never_needed_alone_is_reported_as_ambiguous():
    q = QMatrix.from_mapping({f"item{n}": ["a", "b"] if n == 0 else ["a"] for n in range(8)})
    result = refine(simulate_dina(q, 300), q)
    assert Ambiguity("item0", "a", "drop", structural=True) in result.ambiguities


def test_a_kc_keeps_its_last_item(truth, simulated):
    stray = QMatrix.from_mapping(truth.to_mapping() | {"item0": ["a", "rare"]})
    assert refine(simulated, stray, Auto(min_confidence=0)).refined.cells.any(axis=0).all()


def test_misfit_is_near_one_under_dina_and_grows_without_it(truth):
    def measured(world):
        model = PooledDina.of(answered_in(world, truth, 3000).answers, 3)
        weights = model.fit(truth.cells).weights
        return misfit(model.expect(Classes.of(truth.cells), weights), truth.cells)

    assert 0.3 < measured(World("DINA", correlated=True)) < 2
    assert measured(World("not DINA", correlated=True, general_ability=True)) > 4


def test_a_discount_for_misfit_is_reported(truth):
    responses = answered_in(World("not DINA", general_ability=True), truth, 2000)
    assert "discounted" in refine(responses, truth).notes[0]


def test_the_prior_of_a_matrix_is_the_same_from_any_of_its_rows(truth):
    prior, cells = RowPrior.of(10, 3), truth.cells
    chances = [prior.log_chances(cells, item, cells[[item]])[0] for item in range(10)]
    assert chances == pytest.approx([chances[0]] * 10)


def test_copies_are_favoured_only_where_rows_repeat():
    pairs = all_sets(6)[all_sets(6).sum(axis=1) == 2]

    def pull_to_a_copy(cells):
        copy, new = RowPrior.of(12, 6).log_chances(cells, 0, pairs[[1, 14]])
        return copy - new

    assert pull_to_a_copy(pairs[:12]) < 0.5
    assert pull_to_a_copy(pairs[np.arange(12) % 3]) > 2


def test_progress_counts_up_in_each_stage(truth, simulated):
    calls = []
    refine(simulated, truth.flipped([("item6", "b")]), progress=lambda *call: calls.append(call))
    assert calls[-1] == ("checking on held-out students", 5, 5)
    assert all(a[1] < b[1] for a, b in itertools.pairwise(calls) if a[0] == b[0])


def test_the_confidence_asked_for_must_be_a_chance():
    with pytest.raises(InputError, match="from 0 to 1"):
        Auto(min_confidence=70)
