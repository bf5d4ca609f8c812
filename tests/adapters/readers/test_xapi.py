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
    assert read_log(statements).score.tolist() == [1, 0, 0.75]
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


def submitted(activity, attempt, success, minute):
    extensions = {"http://id.tincanapi.com/extension/attempt-id": attempt}
    target = {"id": activity, "definition": {"extensions": extensions}}
    return statement(verb="evaluated", object=target, result={"success": success}, **at(minute))


def at(minute, day=1):
    return {"timestamp": f"2024-05-{day:02}T09:{minute:02}:00Z"}


def test_only_open_edxs_first_attempt_counts():
    attempts = ("q1", 1, False), ("q2", 1, True), ("q1", 2, True), ("q3", 4, True)
    log = read_log([submitted(*attempt, minute) for minute, attempt in enumerate(attempts)])
    assert (log.correct.tolist(), log.skipped) == ([False, True], {"retry": 2})


def test_a_hint_makes_the_next_answer_wrong_and_no_earlier_one():
    hints = [statement(f"{name}/hint/0", "asked", **at(2)) for name in ("q1", "q2", "group")]
    context = under({"id": "group", "objectType": "GroupActivity"})
    parts = [statement(name, "evaluated", context=context, **at(9)) for name in ("g1", "g2")]
    log = read_log([submitted("q1", 1, True, 1), submitted("q2", 1, True, 3), *parts, *hints])
    assert (log.correct.tolist(), log.skipped) == ([True, False, False, False], {"hint": 3})


def test_a_registration_is_a_view_for_one_sitting():
    answers = ("q1", at(1)), ("q2", at(2)), ("q1", at(3)), ("q1", at(3, day=8))
    log = read_log([statement(q, context={"registration": "r"}, **when) for q, when in answers])
    assert log.line.tolist() == [1, 2, 4]


def test_a_registration_is_one_view_in_either_letter_case():
    contexts = [{"registration": name} for name in ("9f1c-ab", "9F1C-AB")]
    assert read_log([statement(context=context) for context in contexts]).skipped == {"retry": 1}


def test_answers_of_one_moment_go_by_when_they_were_stored(save):
    def page(more, *answers):
        stored = [statement(q, stored=f"2024-05-01T09:30:0{s}Z", **at(0)) for q, s in answers]
        return save(json.dumps({"statements": stored, "more": more}), f"page{len(more)}.json")

    first, last = page("/next", ("q4", 3), ("q3", 2), ("q2", 2)), page("", ("q1", 1))
    assert [p.id for p in read_log([first, last]).problem.tolist()] == ["q1", "q2", "q3", "q4"]
    with pytest.raises(LogError, match=r"page5\.json: .*'more' link"):
        read_log(first)


def test_statements_that_cannot_count_are_skipped_one_by_one():
    odd = [
        statement(result={"score": {"raw": 1}}),
        statement(actor={"objectType": "Group", "member": []}),
        statement(object={"objectType": "SubStatement"}),
    ]
    log = read_log([{"statement": one} for one in [statement(), *odd]])
    assert log.skipped == {"no outcome": 1, "anonymous group": 1, "not an answer": 1}


def test_an_h5p_question_set_counts_by_its_questions_unless_the_model_maps_only_the_set():
    statements = [statement("set?subContentId=1", context=under({"id": "set"})), statement("set")]
    assert read_log(statements).skipped == {"parent of questions": 1}
    model = Model(problems={"set": {"answer": ["a"]}}, default=Params(0.3, 0.1, 0.2, 0.1))
    assert read_log(statements, model=model).mapped(model).line.tolist() == [2]


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({}, "cba"),
        ({"as_is": True}, "cab"),
        ({"newest_first": False}, "cab"),
        ({"as_is": True, "newest_first": True}, "cba"),
    ],
)
def test_whether_ties_run_backwards_can_be_stated(options, order):
    hours = {"a": 11, "b": 11, "c": 10}
    given = [statement(name, timestamp=f"2024-05-06T{at}:00:00Z") for name, at in hours.items()]
    assert "".join(problem.id for problem in read_log(given, **options).problem.tolist()) == order
