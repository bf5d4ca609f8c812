"""DataShop, KDD Cup and ASSISTments, on made-up rows in their shapes."""

import pytest

from ckt_engine import Model, Params
from ckt_engine.errors import LogError

TRANSACTIONS = (
    "Sample Name|Anon Student Id|Time|Duration (sec)|Student Response Subtype|Level (Unit)|"
    "Level (Section)|Problem Name|Problem View|Step Name|Outcome|KC (Mine)|KC (Mine)|KC (Single-KC)"
)
STEPS = (
    "Anon Student Id|Problem Hierarchy|Problem Name|Problem View|Step Name|Step Start Time|"
    "First Transaction Time|First Attempt|KC(Fine)|Knowledge Component(Coarse)"
)
TWO_MODELS = (
    STEPS,
    "s|Unit 1|p|1|late|.|10/14/05 14:55|correct|a, b; [c]~~d|x",
    "s|Unit 1|p|1|early|10/14/05 14:51|.|hint|d|x",
    "s|Unit 2|p|1|early|.|10/14/05 14:56|incorrect|.|x",
    "s|Unit 2|p|1|other|.|10/14/05 14:57|unknown",
)


def export(*lines):
    return "\r\n".join(lines).replace("|", "\t")


def transactions(*rows):
    return export(TRANSACTIONS, *(f"All|s|{at}|2|{row}" for at, row in enumerate(rows)))


def test_the_first_graded_transaction_of_the_student_counts(read):
    log = read(
        transactions(
            "|1|A|p|1",
            "tutor-performed|1|A|p|1|x|CORRECT|a|b",
            "|1|A|p|1|x|INITIAL_HINT|a|b",
            "|1|A|p|1|x|OK|a|b",
            "|1|A|p|1|.|ERROR",
            "|1||p|1|x|STUDIED|a",
            "|1||p|1|x|ok|a|.",
        )
    )
    assert (log.correct.tolist(), log.kcs.tolist()) == ([False, True], [("a", "b"), ("a",)])
    assert [problem.id for problem in log.problem.values] == ["Unit 1, Section A / p", "Unit 1 / p"]
    assert log.skipped == {"no outcome": 2, "performed by the tutor": 1, "no step": 1, "retry": 1}
    assert log.seconds.tolist() == [10, 4]


def test_a_blank_view_lasts_until_another_problem_comes_between(read):
    answer = "|1|A|p||x|CORRECT|a"
    assert read(transactions(answer, answer, "|1|A|q|", answer)).line.tolist() == [2, 5]


def test_rows_that_a_second_sample_repeats_count_once(read):
    rows = ["s|0|2||1|A|p|1|x|BUG|a", "s|0|3||1|A|p|1|x|BUG|a"]
    log = read(export(TRANSACTIONS, *(f"{sample}|{row}" for sample in "XY" for row in rows)))
    assert (log.skipped, log.seconds.tolist()) == ({"duplicate": 2, "retry": 1}, [5])


def test_steps_go_by_their_first_transaction_and_units_keep_problems_apart(read):
    log = read(export(*TWO_MODELS), kc_model="fine")
    assert log.step.tolist() == ["early", "late", "early"]
    assert log.kcs.tolist() == [("d",), ("a, b; [c]", "d"), ()]
    assert (log.serving.tolist(), log.skipped) == ([0, 0, 1], {"no outcome": 1})


def test_several_kc_models_are_listed_with_their_share_of_multi_kc_steps(read):
    with pytest.raises(LogError, match=r"--kc-model(?s:.*)50\.0%  'Fine'.*\n +0\.0%  'Coarse'"):
        read(export(*TWO_MODELS))
    with pytest.raises(LogError, match=r"no KC model 'Other'.*'Fine', 'Coarse'"):
        read(export(*TWO_MODELS), kc_model="Other")


def test_a_model_that_maps_the_steps_needs_no_choice_of_kc_model(read):
    model = Model({"k": Params(0.3, 0.1, 0.2, 0.1)}, {"p": {"early": ["k"]}})
    assert read(export(*TWO_MODELS), model=model).mapped(model).kcs.tolist() == [("k",)] * 2


def test_a_kc_model_export_is_not_a_log(read):
    with pytest.raises(LogError, match="export of a KC model"):
        read(export("Step ID|Problem Name|Max Problem View|Step Name|KC (Mine)", "1f|p|1|x|a"))


@pytest.mark.parametrize(
    "release",
    [
        "order_id,user_id,problem_id,original,correct,skill_id,skill_name,opportunity\n"
        "20,7,5,1,0,1,Add,1\n20,7,5,1,0,1,Add,2\n21,7,6,0,1,1,Add,3\n"
        "9,7,4,1,1,113,,1\n20,7,5,1,0,13,Divide,1\n22,7,8,1,1,,,1\n",
        ",order_id,user_id,problem_id,original,correct,skill_id,skill_name\n"
        "0,20,7,5,1,0.0,1_13,Add\n1,21,7,6,0,1.0,1,Add\n2,9,7,4,1,1.0,113.0,\n3,22,7,8,1,1,NA,NA\n",
    ],
    ids=["a row per skill", "collapsed"],
)
@pytest.mark.parametrize("columns", [{}, {"order": "order_id"}])
def test_both_assistments_releases_give_the_same_answers(read, release, columns):
    log = read(release, columns=columns).mapped()
    assert (log.kcs.tolist(), log.correct.tolist()) == ([("113",), ("1", "13")], [True, False])
    assert (log.skipped["scaffolding"], log.skipped["no KC"]) == (1, 1)
    assert len(read(release, scaffolding=True).mapped()) == 3
    assert "Add" in read(release, kc_model="skill_name").kc_names
