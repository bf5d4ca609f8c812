"""Mastery that a student owes to an earlier model, whatever is done to their records."""

import pytest

from ckt_engine import Engine, Event, Lesson, Model, Params
from ckt_engine.loading import load_log
from ckt_engine.log import log_of_events
from ckt_engine.maintenance import copy_students, diff, rebuild_all
from ckt_engine.store import Verdict

EASY = Model(
    dict.fromkeys("ab", Params(0.3, 0.25, 0.2, 0.05)),
    {kc: {"s": [kc]} for kc in "ab"},
    lessons={"first": Lesson(("a",), {})},
)
STRICT = EASY.evolve(kcs=dict.fromkeys("ab", Params(0.05, 0.01, 0.4, 0.1)))


def answer(engine, kc, *outcomes):
    for correct in outcomes:
        number = len(engine.records("ada"))
        engine.observe(
            "ada", kc, "s", correct, view=number, event_id=str(number), time=100 + number
        )


@pytest.fixture
def easy():
    """Answers 0 to 2 master a, and 3 to 5 master b."""
    engine = Engine(EASY)
    for kc in "ab":
        answer(engine, kc, True, True, True)
    return engine


@pytest.fixture
def strict(easy):
    return Engine(STRICT, store=easy.store)


def mastered(engine):
    """As cached, which must be as rebuilt and as copied."""
    cached, copy = engine.mastered("ada"), Engine(engine.model)
    rebuild_all(engine, force=True)
    copy_students(engine.store, copy)
    assert cached == engine.mastered("ada") == copy.mastered("ada")
    return cached


def test_a_new_model_doubts_mastery_and_takes_it_only_when_asked_to_rejudge(easy, strict):
    easy.assign("bob", "a", mastered=True)
    found = diff(easy, strict)
    assert (found.changes, found.rejudged) == ({}, {"ada": {"a", "b"}})
    assert found.due == {"ada": {"a", "b"}}
    assert (mastered(strict), strict.lessons("ada")) == ({"a", "b"}, {"first": "finished"})
    assert rebuild_all(strict, rejudge=True) == 2
    assert (mastered(strict), strict.lessons("ada")) == (set(), {"first": "open"})
    assert strict.mastered("bob") == {"a"}


def test_an_error_loses_it_and_retracting_the_error_gives_it_back(strict):
    answer(strict, "a", False)
    assert (mastered(strict), strict.lessons("ada")) == ({"b"}, {"first": "finished"})
    strict.retract("ada", "6")
    assert mastered(strict) == {"a", "b"}


def test_it_stays_lost_if_another_error_followed_the_one_retracted(strict):
    answer(strict, "a", False, False)
    strict.retract("ada", "6")
    assert mastered(strict) == {"b"}


@pytest.mark.parametrize("amend", [Engine.retract, lambda *which: Engine.regrade(*which, False)])
def test_taking_back_a_success_undoes_only_what_rested_on_it(amend, strict):
    amend(strict, "ada", "1")
    assert (mastered(strict), strict.lessons("ada")) == ({"b"}, {"first": "open"})


def test_a_later_success_is_not_what_mastery_rested_on_until_it_becomes_an_error(strict):
    answer(strict, "a", True, True)
    strict.retract("ada", "6")
    assert mastered(strict) == {"a", "b"}
    strict.regrade("ada", "7", False)
    assert mastered(strict) == {"b"}


def test_a_slip_that_its_own_model_forgave_stays_forgiven(easy, strict):
    answer(easy, "a", True, True, False)
    strict.retract("ada", "4")
    assert mastered(strict) == {"a"}


def test_retracting_a_reset_brings_it_back(strict):
    strict.reset("ada", event_id="reset")
    assert mastered(strict) == set()
    strict.retract("ada", "reset")
    assert mastered(strict) == {"a", "b"}


@pytest.mark.parametrize(("time", "left"), [(5, {"a", "b"}), (500, {"b"})])
def test_a_loaded_error_loses_it_only_if_it_came_afterwards(time, left, strict):
    load_log(strict, log_of_events([("ada", Event("a", "s", False, (), time=time, event_id="x"))]))
    assert mastered(strict) == left


@pytest.mark.parametrize("write", [rebuild_all, lambda engine: answer(engine, "b", True)])
def test_what_a_model_grants_for_old_answers_goes_on_record_at_its_next_write(write):
    first = Engine(STRICT)
    answer(first, "a", True, True, True)
    write(Engine(EASY, store=first.store))
    assert mastered(first) == {"a"}


@pytest.mark.parametrize(
    "write",
    [rebuild_all, lambda engine: answer(engine, "b", True), lambda it: it.retract("ada", "0")],
)
def test_records_from_before_verdicts_are_judged_by_k_alone_and_only_once(write):
    engine = Engine(EASY)
    answer(engine, "b", False)
    answer(engine, "a", False, False, False, True, True, True)
    assert engine.mastered("ada") == set()  # Half right is not convincing.
    version, (*records, last) = engine.store.history("ada")
    records.append(last._replace(verdict=Verdict(awaited=True)))
    engine.store.rewrite("ada", version, records, engine.state("ada")._replace(fingerprint="old"))
    assert engine.mastered("ada") == {"a"}
    write(engine)
    assert mastered(Engine(STRICT, store=engine.store)) == {"a"}
