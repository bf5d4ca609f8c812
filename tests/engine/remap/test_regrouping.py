"""Splits and merges, found in simulated logs whose true KCs are known."""

import json

import attrs
import numpy as np
import pytest

from ckt_adapters.readers import read_log
from ckt_engine import InputError
from ckt_engine.fit import UNFITTED
from ckt_engine.log import Coded
from ckt_engine.refinement import refine
from ckt_engine.remap import mapping_of, refined_model
from ckt_engine.remap.factors import questions
from ckt_engine.rules import BUILT_IN_RULES
from tests.faults import Course, factors, halved, lumped, uneven
from tests.synthetic import mixed_log

LOG = mixed_log([40] * 160, kcs=4, items=24, widest=1, seed=3)[0]
TRUTH = mapping_of(LOG)
LUMPED, HIDDEN = lumped(TRUTH, 1)
SIDES = {
    frozenset(item for item, kcs in TRUTH.to_mapping().items() if kc in kcs)
    for kc in HIDDEN["lump0"]
}


@pytest.fixture(scope="module")
def explained():
    return refine(LOG, LUMPED, factors=factors(TRUTH, ["k0000"], 0))


def sides(change):
    return {frozenset(side.items) for side in change.sides}


def test_a_hidden_pair_is_split_by_its_factor_among_noise(explained):
    [split] = explained.changes
    assert (split.action, split.kc, split.factor) == ("split", "lump0", "has k0000")
    assert sides(split) == SIDES
    assert split.evidence.held_out_gain == pytest.approx(explained.held_out.gain)
    assert (split.evidence.kind, explained.held_out.cross_validated) == ("transfer", True)
    assert split.evidence.confidence > 0.99
    assert explained.held_out.interval[0] > 0


def test_a_split_comes_with_its_curves_and_its_sides_success(explained):
    [record] = json.loads(json.dumps(explained.to_dict()))["changes"]
    assert [curve["kc"] for curve in record["curves"]["before"]] == ["lump0"]
    after = {curve["kc"]: curve["success"] for curve in record["curves"]["after"]}
    assert after == pytest.approx({side["kc"]: side["success"] for side in record["sides"]})
    assert list(after) == record["into"]


def test_with_only_noise_for_factors_the_answers_find_the_split_and_say_so():
    [split] = refine(LOG, LUMPED, factors=factors(TRUTH, [], 0)).changes
    assert (split.factor, sides(split)) == (None, SIDES)
    assert "unexplained" in split.evidence.reason


def test_a_logs_tags_are_factors_where_they_are_constant_within_a_step():
    tags = {
        "CF (Factor kind)": LOG.kcs.map(lambda kcs: str("k0000" in kcs)),
        "arm": LOG.student.map(lambda name: name[-1]),
    }
    result = refine(attrs.evolve(LOG, tags=tags), LUMPED)
    assert [change.factor for change in result.changes] == ["kind"]
    assert any("vary within a step: 'arm'" in note for note in result.notes)


def test_a_kc_that_keeps_getting_new_steps_is_split_only_if_the_model_lists_them():
    generated = Coded.of(f"new{row}" if row % 4 == 0 else "answer" for row in range(len(LOG)))
    log = attrs.evolve(LOG.mapped(LUMPED.into(UNFITTED)), step=generated)
    result = refine(log)
    assert not any(change.regroups for change in result.changes)
    assert any("new steps keep turning up" in note and "'lump0'" in note for note in result.notes)
    assert "lump0" in [
        change.kc for change in refine(log, mapping_of(log)).changes if change.regroups
    ]


def test_one_skill_under_two_names_is_merged():
    [merge] = refine(LOG, halved(TRUTH, 1)).changes
    assert (merge.action, merge.kcs) == ("merge", ("k0000a", "k0000b"))
    assert merge.evidence.practice_after < merge.evidence.practice_before


@pytest.mark.parametrize("log", [LOG, uneven(LOG, 0)], ids=["even", "uneven"])
def test_a_right_mapping_gets_no_split_or_merge(log):
    assert refine(log, factors=factors(TRUTH, [], 0)).recommended == []


@pytest.mark.parametrize("order", ["random", "fixed", "blocked"])
def test_steps_that_are_only_harder_give_leads_which_are_made_only_if_accepted(order):
    result = refine(Course(kcs=2, spread=1.5, ability=0.5, order=order).log(0))
    assert {change.evidence.kind for change in result.changes} == {"difficulty"}
    assert (result.refined, result.diff, result.held_out.gain) == (result.original, [], 0)
    assert "proposes no change" in result.summary
    lead = result.changes[0]
    assert lead.evidence.held_out_gain > lead.evidence.transfer_gain
    assert lead.evidence.practice_after > lead.evidence.practice_before
    assert result.apply([lead.kc]).renamed == {lead.kc: lead.into}


@pytest.mark.parametrize("order", ["random", "fixed", "blocked"])
def test_a_hidden_skill_is_found_among_steps_of_unequal_difficulty(order):
    log = Course(kcs=3, steps=10, students=250, spread=0.5, order=order).log(1)
    [split] = refine(log, lumped(mapping_of(log), 1)[0]).recommended
    assert sides(split) == {frozenset(f"p{n}" for n in range(at, at + 10)) for at in (0, 10)}
    assert split.evidence.transfer_gain > 20


def test_remembering_a_problem_is_not_taken_for_a_hidden_skill():
    log = Course(kcs=1, steps=6, students=400, spread=0.5, rounds=4).log(0)
    knack = np.random.default_rng(0).random((400, 6)) < 0.3
    log = attrs.evolve(log, correct=log.correct & ~knack[log.student.codes, log.problem.codes])
    assert refine(log).recommended == []


@pytest.mark.parametrize("lock", [(None, "lump0"), (min(min(SIDES, key=min)), None)])
def test_a_locked_kc_is_not_split(lock):
    assert not any(change.regroups for change in refine(LOG, LUMPED, locked=[lock]).changes)


def test_a_split_is_found_under_a_rule_with_parameters_of_its_own_and_partial_scores():
    score = np.where(LOG.correct, np.random.default_rng(0).choice([0.8, 1.0], len(LOG)), 0)
    log, rule = attrs.evolve(LOG, score=score), BUILT_IN_RULES["forgets"]()
    result = refine(log, LUMPED, rule=rule)
    assert [sides(change) for change in result.changes] == [SIDES]
    model, _ = refined_model(result.refined, log=log, rule=rule)
    assert all(0 <= model.params(kc).lapse < 1 for kc in model.renamed["lump0"])


def test_factors_of_unknown_items_are_refused():
    with pytest.raises(InputError, match="'size' names 'p999'"):
        refine(LOG, factors={"size": {"p0": "1", "p999": "2"}})


@pytest.mark.parametrize(
    ("values", "asked"),
    [
        ("aab", ["f = b"]),
        ("aabc", ["f = a", "f = b", "f = c"]),
        (["1", "10", "", "2"], ["f > 1", "f > 2"]),
        (["a", ""], ["f = a"]),
        ("aa", []),
    ],
)
def test_a_factor_divides_steps_by_one_value_or_at_one_number(values, asked):
    found = questions({"f": Coded.of(values)}, np.arange(len(values)))
    assert [question.if_yes for question in found] == asked


@pytest.mark.parametrize("keep", [["CF (*)"], []])
def test_the_two_published_splits_of_the_geometry_data_lead(real_logs, keep):
    log = read_log(real_logs / "datashop/ds76_tx_full.txt", kc_model="Textbook", keep=keep)
    result = refine(log)
    assert result.recommended == []
    best = {change.kc: change.factor for change in result.changes[:2]}
    assert best == {"compose-by-addition": None, "circle-area": "backward" if keep else None}
