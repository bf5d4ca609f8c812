import json
import math

import attrs
import numpy as np
import pytest

from ckt_engine import Model
from ckt_engine.compare import compare
from ckt_engine.errors import InputError
from ckt_engine.evaluate import cross_validate
from ckt_engine.fit import fit
from ckt_engine.log import Coded
from ckt_engine.mapping import QMatrix
from tests.builders import USUAL, one_kc_log
from tests.faults import Course
from tests.synthetic import mixed_log

LOG, _ = mixed_log([30] * 120, kcs=4, items=24, widest=1)
NEEDS = {LOG.problem[row].name: LOG.kcs[row] for row in range(len(LOG))}


def relabelled(name_of):
    """The log with each step's one KC named after its problem and its true KC; or with none."""
    names = (name_of(LOG.problem[row].name, LOG.kcs[row][0]) for row in range(len(LOG)))
    return attrs.evolve(LOG, kcs=Coded.of((name,) if name else () for name in names))


SINGLE, UNIQUE = relabelled(lambda *_: "all"), relabelled(lambda problem, _: problem)


@pytest.fixture(scope="module")
def found():
    renamed = relabelled(lambda _, kc: kc.upper())
    return compare({"single": SINGLE, "unique": UNIQUE, "true": LOG, "renamed": renamed}, folds=3)


def test_the_true_mapping_wins_by_every_measure_and_by_more_than_chance(found):
    true, _, *rivals = found.models
    assert (true["name"], true["kcs"]) == ("true", 4)
    for rival in rivals:
        assert rival["bic"] > true["bic"]
        for score in "rmse", "log_loss", "item_rmse", "item_log_loss", "adjusted_rmse":
            low, high = rival[f"{score}_interval"]
            assert 0 < low < rival[f"{score}_difference"] < high
            assert rival[f"{score}_difference"] == pytest.approx(rival[score] - true[score])
    assert found.verdict == "'true' predicts best, by more than chance."
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["steps"] == len(LOG)


def test_a_mapping_that_only_renames_kcs_shares_its_twins_scores(found):
    assert found.models[1] == found.models[0] | {"name": "renamed", "same_as": "true"}


def test_the_scores_are_those_of_cross_validation_and_of_a_whole_fit(found):
    tracer = cross_validate(LOG, 3).models["conjunctive"].tracer
    assert found.models[0]["rmse"] == pytest.approx(tracer.rmse, abs=1e-4)
    assert found.models[0]["log_loss"] == pytest.approx(tracer.log_loss, abs=1e-4)
    bic = 4 * 4 * math.log(len(LOG)) - 2 * fit(LOG, calibration=False).log_likelihood
    assert found.models[0]["bic"] == pytest.approx(bic, abs=0.1)


def test_a_kc_for_each_item_does_not_win_by_memorising_the_items():
    random, easy = np.random.default_rng(0), LOG.kcs.where(lambda kcs: kcs < ("k0002",))
    chance = np.where(easy, 0.8, 0.3) + random.uniform(-0.15, 0.15, 24)[LOG.problem.codes]
    right = random.random(len(LOG)) < chance
    logs = {"unique": attrs.evolve(UNIQUE, correct=right), "true": attrs.evolve(LOG, correct=right)}
    found = compare(logs, folds=3)
    first, second = found.models
    assert (first["name"], second["name"]) == ("true", "unique")
    assert second["rmse_difference"] < 0 < second["item_rmse_difference"]
    assert "not surely better than 'unique'" in found.verdict


def test_models_and_q_matrices_count_for_their_mapping_alone():
    problems = {name: {"answer": kcs} for name, kcs in NEEDS.items()}
    given = {"log": LOG, "model": Model({}, problems, default=USUAL)}
    models = compare(given | {"q": QMatrix.from_mapping(NEEDS)}, folds=2).models
    assert [model["same_as"] for model in models] == [None, "log", "log"]


def test_all_are_scored_on_the_steps_that_all_map_and_the_rest_are_counted():
    narrow = relabelled(lambda _, kc: kc == "k0000" and "one")
    found = compare({"true": LOG, "narrow": narrow, "empty": relabelled(lambda *_: "")}, folds=2)
    steps = int(narrow.widths.sum())
    assert (found.steps, sum(found.skipped.values())) == (steps, len(LOG) - steps)
    assert [(each["kcs"], each["mapped"]) for each in found.models] == [(1, len(LOG)), (1, steps)]
    assert "'empty'" in found.notes[0]
    assert "Map the same steps in both" in found.notes[1]
    assert "helped to choose it" in found.notes[-1]


def test_the_advice_leaves_out_only_the_models_that_narrow_the_comparison():
    kc_models = {f"wide{n}": LOG for n in range(3)}
    kc_models |= {name: relabelled(lambda _, kc: kc == "k0000" and kc) for name in "ab"}
    note = compare(kc_models, folds=2).notes[0]
    assert note.endswith(f"To judge by {len(LOG):,}, leave out 'a', 'b'.")


def test_a_lead_that_step_difficulty_would_give_is_called_that():
    log = Course(kcs=2, spread=1.3).log(0)
    success = np.bincount(log.problem.codes, log.correct) / 150
    hard = Coded(1 * (success < np.median(success))[log.problem.codes], ["easy", "hard"])
    false = attrs.evolve(log, kcs=log.kcs.beside(hard).map(lambda pair: (str(pair),)))
    found = compare({"true": log, "false": false}, folds=3)
    assert found.verdict == (
        "'false' predicts best, but its lead over 'true' is no more than step difficulty would "
        "give. With difficulty allowed for, 'true' predicts better."
    )


def test_a_handful_of_students_settle_nothing():
    few = LOG.student.codes < 4
    found = compare({"true": LOG.take(few), "single": SINGLE.take(few)}, folds=2)
    assert found.verdict.startswith("4 students are too few")


def test_a_log_with_too_few_items_is_validated_over_students_alone_with_progress():
    calls, log = [], one_kc_log([0, 1], [1, 1], [0, 0])
    [only] = compare({"a": log}, folds=2, progress=lambda *call: calls.append(call[1:])).models
    assert only["item_rmse"] is None
    assert calls == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(
    ("kc_models", "message"),
    [
        ({}, "nothing to compare"),
        ({"a": LOG, "b": LOG.take(slice(9))}, "'b' is a log of other answers"),
        ({"a": LOG, "b": "b.json"}, "'b' must be a Log"),
        ({"a": LOG, "b": QMatrix.from_mapping({"x": ["y"]})}, "'b': none of the mapping's items"),
        ({"a": LOG, "b": SINGLE, "c": Model(default=USUAL)}, "'c': it gives none of the log"),
        (
            {
                "a": relabelled(lambda _, kc: kc == "k0000" and kc),
                "b": relabelled(lambda _, kc: kc != "k0000" and kc),
            },
            "no step is mapped by every KC model",
        ),
    ],
)
def test_what_cannot_be_compared_is_named(kc_models, message):
    with pytest.raises(InputError, match=message):
        compare(kc_models)
