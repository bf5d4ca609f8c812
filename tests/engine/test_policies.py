import json

import attrs
import numpy as np
import pytest

from ckt_adapters.readers import read_log
from ckt_engine import Conjunctive, Model
from ckt_engine.errors import InputError
from ckt_engine.evaluate import evaluate
from ckt_engine.evaluate.stopping import Policy, Practice
from ckt_engine.log import Coded
from ckt_engine.policies import policies
from tests.builders import USUAL, one_kc_log
from tests.synthetic import experiment

MODEL = Model(default=USUAL)


def named(found, name):
    return next(record for record in found.policies if record["name"] == name)


def test_each_figure_counts_what_was_skipped():
    log = one_kc_log([1, 1, 1, 0, 1, 1, 1, 1, 1, 1], [1, 1, 0] * 4, [1] * 4)
    found = policies(attrs.evolve(log, seconds=np.full(log.servings, 10.0)), MODEL)
    assert named(found, "3-in-a-row") == {
        "name": "3-in-a-row",
        "threshold": None,
        "min_success": None,
        "share": 8 / 26,
        "seconds": 80,
        "success": 7 / 8,
        "next_success": 1 / 2,
        "never": 1 / 2,
    }


def test_evaluate_means_the_same_by_mastery():
    log = experiment(10)
    found, mastery = policies(log, MODEL), evaluate(log, MODEL).mastery
    for name, stopped in ("default", mastery), ("3-in-a-row", mastery.three_in_a_row):
        assert (stopped.share, stopped.success) == tuple(
            map(named(found, name).get, ["share", "success"])
        )


def test_the_chosen_settings_confirm_mastery_and_reach_the_success_asked_for_or_say_not():
    log = experiment(20)
    easy, hard = (policies(log, MODEL, success=success) for success in (0.1, 1))
    assert easy.chosen["min_success"] > 0
    assert easy.chosen["share"] >= easy.policies[0]["share"]
    assert hard.summary.startswith("No settings reach 100% success")


def test_without_a_model_no_student_is_judged_by_a_fit_that_saw_them():
    # Each student has a KC of their own and always answers alike. A fit that had seen the good
    # ones would give their KCs a high prior; as it is, their first answers are never skipped.
    log = one_kc_log(*[[at % 2] * 12 for at in range(12)])
    log = attrs.evolve(log, kcs=Coded(log.student.codes, [(name,) for name in log.student.values]))
    seen = Model({f"s{at}": attrs.evolve(USUAL, prior=0.99) for at in range(12)})
    assert policies(log, seen).policies[0]["share"] == 1
    assert policies(log, seen, refit=True).policies == policies(log).policies


def test_a_sample_is_of_whole_students_and_is_owned_up_to():
    found = policies(one_kc_log(*[[1] * 10] * 9), MODEL, sample=25)
    assert (found.students, found.steps) == (3, 30)
    assert "3 of 9 students" in found.notes[1]
    assert policies(one_kc_log(*[[1] * 10] * 9), sample=1).students == 1
    with pytest.raises(InputError, match="a sample takes 1 step or more"):
        policies(one_kc_log([1]), MODEL, sample=0)


def test_one_student_needs_a_model():
    with pytest.raises(InputError, match="give a model"):
        policies(one_kc_log([1]))


def test_a_log_in_which_nothing_is_skipped_says_so():
    found = policies(one_kc_log([0]), MODEL)
    assert "None of these settings" in json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("assistments09", [0.433, 0.738, 0.303, 0.760]),
        ("statics", [0.652, 0.787, 0.583, 0.784]),
        ("algebra05", [0.727, 0.835, 0.657, 0.848]),
        ("lkt", [0.219, 0.756, 0.128, 0.776]),
    ],
)
def test_so_many_in_a_row_gives_the_reference_figures_on_real_logs(real_logs, name, figures):
    log = read_log(real_logs / "plain" / f"{name}_test.csv").mapped()
    practice = Practice.of(log, MODEL)
    skips = [practice.skipped(Policy(in_a_row=count), MODEL, Conjunctive()) for count in (3, 4)]
    found = [share for rows in skips for share in (rows.mean(), log.correct[rows].mean())]
    assert found == pytest.approx(figures, abs=5e-4)
