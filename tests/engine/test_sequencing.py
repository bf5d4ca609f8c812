"""Rests, variety, lessons in order, and review."""

import pytest

from ckt_engine import Engine, Lesson, Model, Params
from ckt_engine.errors import InputError, UnknownIdError
from ckt_engine.selectors import BUILT_IN_SELECTORS
from tests.builders import Tally

ROUGH = Params(0.3, 0.2, 0.2, 0.1)
HOUR, DAY = 3600, 86_400


def course(kcs="abc", needs=(), params=ROUGH, drills=12, **settings):
    """A lesson for each KC, named after it."""
    own = {kc: [f"{kc}{number}" for number in range(drills)] for kc in kcs}
    return Model(
        dict.fromkeys(kcs, params),
        {problem: {"s": [kc]} for kc in kcs for problem in own[kc]},
        lessons={kc: Lesson(tuple(own[kc]), {kc: 0.95}, repeats=True) for kc in kcs},
        prerequisites=dict(needs),
        **settings,
    )


def teach(engine, correct, most=100, time=0, **asked):
    """The problems served, and the decision that ended the sitting."""
    served = []
    while (decision := engine.select("ada", time=time, **asked)).problem and len(served) < most:
        served.append(decision.problem)
        for step in decision.steps:
            engine.observe("ada", decision.problem, step, correct, view=decision.view, time=time)
    return served, decision


def test_a_stuck_kc_rests_for_six_hours_unless_the_host_persists():
    engine = Engine(course())
    served, decision = teach(engine, False, lesson="a")
    assert (len(served), decision.status, decision.kcs) == (5, "stuck", {"a"})
    assert engine.select("ada", lesson="a", time=0, persist=True).problem
    assert engine.select("ada", lesson="a", time=6 * HOUR - 1).status == "stuck"
    assert len(teach(engine, False, time=6 * HOUR, lesson="a")[0]) == 5
    assert teach(engine, True, time=DAY, lesson="a")[1].status == "mastered"


@pytest.mark.parametrize("selector", BUILT_IN_SELECTORS.values())
@pytest.mark.parametrize("in_lessons", [False, True])
def test_many_stuck_kcs_do_not_take_turns_for_ever(selector, in_lessons):
    engine = Engine(course("abcdefghijklm", drills=2), selector=selector(), repeats=True)
    lessons = engine.model.lessons if in_lessons else None
    served, decision = teach(engine, False, most=200, lessons=lessons)
    assert (decision.status, len(served) < 200) == ("stuck", True)
    assert engine.select("ada", lessons=lessons, time=0, persist=True).problem
    assert teach(engine, True, most=200, time=DAY, lessons=lessons)[1].status == "mastered"


@pytest.mark.parametrize("errors", range(5, 12))
def test_a_student_who_comes_back_and_is_right_is_not_sent_away_again(errors):
    engine = Engine(course())
    teach(engine, False, most=errors, lesson="a", persist=True)
    assert teach(engine, True, time=DAY, lesson="a")[1].status == "mastered"


def test_a_rest_also_ends_after_ten_other_problems():
    engine = Engine(course())
    teach(engine, False, lesson="a")
    for view in range(10):
        assert engine.select("ada", lesson="a", time=0).status == "stuck"
        engine.observe("ada", "b0", "s", True, view=view, time=0)
    assert engine.select("ada", lesson="a", time=0).problem


def test_the_textbook_has_neither_rests_nor_variety():
    model = course("a").textbook()
    problems = {**model.problems, "long": {"1": ["a"], "2": ["a"]}}
    served, _ = teach(Engine(model.evolve(problems=problems), repeats=True), False, most=20)
    assert served == ["long"] * 20


@pytest.mark.parametrize("selector", BUILT_IN_SELECTORS)
@pytest.mark.parametrize(("drills", "apart"), [(20, 9), (2, 3)])
def test_no_problem_comes_back_within_eight_servings_while_another_would_do(
    selector, drills, apart
):
    model = course("a", drills=drills)
    problems = {**model.problems, "long": {"1": ["a"], "2": ["a"]}}
    engine = Engine(model.evolve(problems=problems), None, BUILT_IN_SELECTORS[selector]())
    served, _ = teach(engine, False, most=50, repeats=True, persist=True)
    assert all(len(set(served[at : at + apart])) == apart for at in range(50 - apart))


def test_lessons_are_taught_in_order_and_one_that_is_held_up_gives_way():
    model = course(needs={"b": ["a"]})
    engine = Engine(model)
    assert engine.lessons("ada") == {"a": "open", "b": "locked", "c": "open"}
    served, decision = teach(engine, False, lessons=model.lessons)
    assert "".join(problem[0] for problem in served) == "aaaaaccccc"
    assert (decision.status, decision.kcs) == ("stuck", {"a", "c"})
    assert engine.select("ada", lessons=model.lessons, time=DAY).lesson == "a"
    served, decision = teach(engine, True, time=DAY, lessons=model.lessons)
    assert served == sorted(served, key=lambda problem: problem[0])
    assert (decision.status, decision.kcs) == ("mastered", set("abc"))
    assert set(engine.lessons("ada").values()) == {"finished"}


def test_blocked_names_only_prerequisites_that_can_be_practised_now():
    decision = Engine(course(needs={"b": ["a"], "c": ["b"]})).select("ada", lesson="c")
    assert (decision.status, decision.kcs) == ("blocked", {"a"})


def test_a_slip_reopens_no_lesson_and_blocks_none_but_makes_the_kc_due():
    model = course("ab", needs={"b": ["a"]})
    engine = Engine(model)
    teach(engine, True, lesson="a")
    engine.observe("ada", "a0", "s", False, view="slip")
    assert engine.lessons("ada") == {"a": "finished", "b": "open"}
    assert engine.select("ada", lesson="a").status == "mastered"
    assert engine.progress("ada")["a"].due
    served, _ = teach(engine, False, most=4, lessons=model.lessons, review=True)
    assert [problem[0] for problem in served] == list("baba")
    engine.reset("ada", ["a"])
    assert engine.lessons("ada") == {"a": "open", "b": "locked"}


def test_a_met_prerequisite_stays_met_in_a_lesson_that_asks_more_of_it():
    model = course("ab", needs={"b": ["a"]})
    lessons = {"a": model.lessons["a"], "ab": Lesson(("ab",), {"a": 0.999, "b": 0.95}, True)}
    model = model.evolve(problems={**model.problems, "ab": {"s": ["a", "b"]}}, lessons=lessons)
    assert teach(Engine(model), True, lessons=lessons)[1].status == "mastered"


def test_reviews_come_from_any_lesson_at_gaps_that_grow():
    model = course("ab", params=Params(0.3, 0.2, 0.2, 0.1, forget=0.2))
    engine = Engine(model)
    teach(engine, True, lesson="a")
    assert engine.select("ada", lesson="b", review=True, time=9 * DAY).lesson == "a"
    days = [
        day
        for day in range(1, 366)
        for _ in teach(engine, True, time=day * DAY, lesson="a", review=True)[0]
    ]
    gaps = [later - earlier for earlier, later in zip([0, *days], days, strict=False)]
    assert 5 <= len(days) <= 15
    assert gaps == sorted(set(gaps))


@pytest.mark.parametrize("rule", [None, Tally()])
def test_a_kc_falls_due_when_its_expected_success_reaches_the_bar(rule):
    engine = Engine(course("a", params=Params(0.3, 0.2, 0.2, 0.1, forget=0.2)), rule)
    teach(engine, True, lesson="a")
    due_at = engine.progress("ada", time=0)["a"].due_at
    before, after = (engine.progress("ada", time=due_at + shift)["a"] for shift in (-1, 1))
    assert (before.due, after.due, after.mastered) == (False, True, True)
    assert before.expected > 0.8 > after.expected


def test_lessons_must_be_named_once_and_exist():
    engine = Engine(course())
    with pytest.raises(InputError, match="not both"):
        engine.select("ada", lesson="a", lessons=["b"])
    with pytest.raises(InputError, match="empty"):
        engine.select("ada", lessons=[])
    with pytest.raises(UnknownIdError, match="'z'"):
        engine.select("ada", lessons=["a", "z"])
