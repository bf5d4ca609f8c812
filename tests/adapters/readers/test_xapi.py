import json

import pytest

from ckt_adapters.readers import read_log
from ckt_engine import Model, Params
from ckt_engine.errors import LogError


def statement(activity="q1", verb="answered", site="https://a.example", **more):
    return {
        "actor": {"account": {"homePage": site, "name": "1"}},
        "verb": {"id": f"https://verbs.example/{verb}"},
        "object": {"id": activity},
        "result": {"success": True},
        **more,
    }


def under(parent, **context):
    return {"contextActivities": {"parent": [parent]}, **context}


@pytest.mark.parametrize(
    "wrap", [lambda one: one, lambda one: [one], lambda one: {"statements": [one], "more": ""}]
)
def test_a_statement_may_stand_alone_in_an_array_or_in_a_page(read, wrap):
    assert read(json.dumps(wrap(statement()), indent=2)).problem[0].id == "q1"
    assert read_log(wrap(statement())).problem[0].id == "q1"


def test_the_model_maps_an_activity_as_a_problem_or_as_a_step():
    problems = {"q1": {"only": ["a"]}, "quiz": {"q2": ["b"], "q3": ["c"]}}
    model = Model(problems=problems, default=Params(0.3, 0.1, 0.2, 0.1))
    log = read_log(map(statement, ["q1", "q2", "q3", "q4"]), model=model).mapped(model)
    assert (log.kc_names, log.serving.tolist()) == (["a", "b", "c"], [0, 1, 1])
    assert log.skipped == {"no KC": 1}


def test_only_graded_answers_count():
    statements = [statement(verb="completed"), statement(result={"response": "an essay"})]
    with pytest.raises(LogError, match=r"no graded answer.*not an answer: 1; no outcome: 1"):
        read_log(statements)


def test_a_score_stands_in_for_success():
    scores = [{"scaled": 1}, {"raw": 2, "min": 2, "max": 6}, {"raw": 3, "max": 4}]
    statements = [statement(f"q{at}", result={"score": score}) for at, score in enumerate(scores)]
    with pytest.raises(LogError, match=r"line 3: the score 0\.75 .*--pass-mark"):
        read_log(statements)
    assert read_log(statements, pass_mark=0.75).correct.tolist() == [True, False, True]


@pytest.mark.parametrize("kind", ["GroupActivity", "Activity"])
def test_the_questions_count_and_their_parent_does_not(kind):
    group = {"id": "problem", "objectType": kind}
    context = under(group, statement={"id": "whole"})
    questions = [statement(name, "evaluated", context=context) for name in ("q1", "q2")]
    log = read_log([statement(verb="evaluated", id="whole", object=group), *questions])
    assert [problem.id for problem in log.problem.values] == ["q1", "q2"]
    assert log.skipped == {"parent of questions": 1}


def test_a_question_counts_once_in_each_quiz_attempt():
    attempts = [{"id": name, "definition": {"type": "types/attempt"}} for name in "112"]
    log = read_log([statement(context=under(attempt)) for attempt in attempts])
    assert (log.line.tolist(), log.skipped) == ([1, 3], {"retry": 1})


def test_a_statement_voided_in_another_file_does_not_count(save):
    answers = save(json.dumps([statement(id="AB"), statement("q2", id="cd")]), "1.json")
    voiding = save(json.dumps(statement("ab", "voided")), "2.json")
    log = read_log([voiding, answers])
    assert (log.event_id.tolist(), log.skipped) == (["cd"], {"not an answer": 1, "voided": 1})


def test_accounts_on_two_sites_are_two_students():
    by_mail = statement(actor={"mbox": "mailto:ann@a.example"})
    log = read_log([statement(), statement(site="https://b.example"), by_mail])
    assert log.student.values == ["1@https://a.example", "1@https://b.example", "ann@a.example"]


def test_a_broken_statement_is_found_within_its_page(read):
    with pytest.raises(LogError, match="line 1: statement 2: the statement's actor has no"):
        read(json.dumps({"statements": [statement(), statement(actor={})]}))
