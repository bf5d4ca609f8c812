"""DataShop, KDD Cup and ASSISTments, on made-up rows in their shapes."""

import io

import pytest

from ckt_adapters.readers import read_kc_models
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
    with pytest.raises(
        LogError, match=r"--kc-model.*ckt compare(?s:.*)50\.0%  'Fine'.*\n +0\.0%  'Coarse'"
    ):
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


def test_a_later_attempt_is_never_the_first_and_a_bug_message_is_an_error(read):
    log = read(
        export(
            "Anon Student Id|Problem Name|Step Name|Attempt At Step|Outcome|KC (m)",
            *("s|p|x|1|JIT|a", "s|p|x|2|OK|a", "s|p|y|3|OK|a", "s|p|z||OK|a"),
        )
    )
    assert (log.step.tolist(), log.correct.tolist()) == (["x", "z"], [False, True])


def test_an_export_that_went_through_r_reads_alike(read):
    log = read(
        '"","Anon.Student.Id","Level..Unit.","Problem.Name","Step.Name","Outcome","KC..My.KCs.",'
        '"KC.Category..My.KCs.","KC..My.KCs..1","KC..Single.KC."\n'
        '"1","s","U","p","x","CORRECT","a","c","b","all"\n"2","s","U","p","y","HINT","a",NA,NA,"all"\n',
        kc_model="My KCs",
    )
    assert (log.kcs.tolist(), log.problem[0].id) == ([("a", "b"), ("a",)], "Unit U / p")


def levelled(*levels):
    titles = "|".join(f"Level ({level})" for level in levels)
    return export(
        f"Anon Student Id|{titles}|Problem Name|Step Name|Outcome|KC (m)", "s|A|B|p|x|OK|a"
    )


def test_olis_levels_are_spelt_as_in_its_other_exports(read):
    assert read(levelled("Sequence", "Module")).problem[0].id == "sequence A, module B / p"


def test_a_model_may_spell_the_levels_in_other_capitals_but_must_map_some_step(read):
    model = Model({"k": Params(0.3, 0.1, 0.2, 0.1)}, {"unit A, part B / p": {"x": ["k"]}})
    assert read(levelled("Unit", "Part"), model=model).mapped(model).kc_names == ["k"]
    with pytest.raises(LogError, match=r"maps none of the log's steps.*'Unit A, Page B / p'"):
        read(levelled("Unit", "Page"), model=model)


def test_every_kc_model_comes_from_one_pass_with_the_same_rows():
    logs = read_kc_models(io.StringIO(export(*TWO_MODELS), newline=""))
    assert logs["Fine"].kcs.tolist() == [("d",), ("a, b; [c]", "d"), ()]
    assert (logs["Coarse"].kcs.tolist(), logs["Coarse"].tags) == ([("x",)] * 3, {})
    assert list(read_kc_models(io.StringIO(export(*TWO_MODELS)), ["coarse"])) == ["Coarse"]


def test_custom_fields_are_kept_as_tags_on_request(read):
    content = export(f"{STEPS}|CF (shape)|CF (hard)|School", "s|U|p|1|x|||hint|a|b|round|.|north")
    tags = read(content, kc_model="Fine", keep=["CF (*)", "school", "none*"]).tags
    assert {name: tag[0] for name, tag in tags.items()} == {
        "CF (shape)": "round",
        "CF (hard)": "",
        "school": "north",
    }
    with pytest.raises(LogError, match="keep: no columns are named 'arm'"):
        read(content, kc_model="Fine", keep=["arm"])


def test_each_type_of_condition_can_be_kept(read):
    text = (
        "Anon Student Id,Problem Name,Step Name,Outcome,KC (m)"
        + ",Condition Name,Condition Type" * 2
        + "\na,p,x,OK,k,early,Feedback,pairs,seating\nb,p,x,OK,k,alone,seating,late,Feedback\n"
    )
    tags = read(text, keep=["feedback", "seating"]).tags
    assert tags["feedback"].tolist() == ["early", "late"]
    assert tags["seating"].tolist() == ["pairs", "alone"]
    with pytest.raises(LogError, match="no type of condition, is 'music'"):
        read(text, keep="music")
