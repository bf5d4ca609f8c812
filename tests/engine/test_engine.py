import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from ckt_engine import Engine, MemoryStore, Model, Params
from ckt_engine.errors import EventConflictError, InputError
from tests.builders import PUBLISHED, USUAL

ONE_KC = Model({"a": USUAL}, {"p": {"s": ["a"]}})


def test_the_published_example_end_to_end():
    engine = Engine(PUBLISHED)
    assert engine.predict("ada", "3*4+5", "answer") == pytest.approx(0.92 * 0.425)
    engine.observe("ada", "3*4+5", "answer", correct=False)
    assert engine.mastery("ada") == pytest.approx({"add": 0.955, "multiply": 0.297}, abs=5e-4)
    assert engine.mastered("ada") == frozenset({"add"})
    assert engine.select("ada").problem == "4*8"


def test_a_new_student_has_the_priors_and_their_state_holds_only_what_they_have_met():
    engine = Engine(PUBLISHED)
    assert engine.mastery("ada") == {"add": 0.96, "multiply": 0.3}
    engine.observe("ada", "4*8", "answer", True)
    assert list(engine.state("ada").beliefs) == ["multiply"]


def test_reading_stores_nothing():
    engine = Engine(PUBLISHED)
    assert engine.select("ada") == engine.select("ada")
    engine.mastery("ada")
    engine.predict("ada", "6+3", "answer")
    assert not list(engine.store.students())


def test_an_answer_delivered_twice_counts_once():
    engine = Engine(ONE_KC)
    first = engine.observe("ada", "p", "s", True, event_id="e", time=1e9)
    assert engine.observe("ada", "p", "s", True, event_id="e", time=datetime.now(UTC)) == first
    with pytest.raises(EventConflictError, match="correct=True"):
        engine.observe("ada", "p", "s", False, event_id="e")
    assert engine.mastery("ada")["a"] == pytest.approx(0.692683, abs=1e-6)


def test_changing_a_result_does_not_change_the_student():
    engine = Engine(ONE_KC)
    engine.observe("ada", "p", "s", True).after["a"] = 0
    engine.mastery("ada")["a"] = 0
    assert engine.mastery("ada")["a"] == pytest.approx(0.692683, abs=1e-6)


def test_ids_are_neither_patterns_nor_numbers():
    engine = Engine(Model(default=USUAL))
    names = ["plain", "add (x+y)", "C++", "f(x", "1_13", "113", "NA", "None"]
    for name in names:
        engine.observe("007", name, name, True, kcs=[name])
    assert engine.mastery("007") == pytest.approx(dict.fromkeys(names, 0.692683), abs=1e-6)
    assert engine.mastery("7") == {}


def test_state_goes_by_name_when_the_model_gains_a_kc():
    store = MemoryStore()
    old = Engine(ONE_KC, store=store)
    old.observe("ada", "p", "s", True)
    new = Engine(ONE_KC.evolve(kcs={"angles": Params(0.1, 0.1, 0.1, 0.1), "a": USUAL}), store=store)
    assert new.mastery("ada") == {"angles": 0.1, **old.mastery("ada")}


def test_numpy_outcomes_are_outcomes():
    engine = Engine(ONE_KC)
    assert engine.observe("a", "p", "s", np.True_) == engine.observe("b", "p", "s", 1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"student": 7}, "student must be a non-empty string"),
        ({"student": ""}, "student must be a non-empty string"),
        ({"problem": "9-1"}, "unknown problem '9-1'"),
        ({"problem": ["6+3"]}, "problem must be a non-empty string"),
        ({"step": "carry"}, r"unknown step 'carry' of problem '6\+3'"),
        ({"problem": "9-1", "kcs": ["add", "subtract"]}, "unknown KC 'subtract'"),
        ({"problem": "9-1", "kcs": "add"}, "must be a list"),
        ({"problem": "9-1", "kcs": []}, "from 1 to 256"),
        ({"correct": 0.9}, "give a score"),
        ({"correct": "false"}, "True or False"),
        ({"correct": None}, "True or False"),
        ({"time": "yesterday"}, "time must be"),
        ({"time": 1.7e12}, "Unix seconds"),
        ({"view": 1.5}, "view must be"),
        ({"event_id": 12}, "event_id must be"),
    ],
)
def test_a_bad_answer_names_its_cause_and_changes_nothing(change, cause):
    engine = Engine(PUBLISHED)
    answer = {"student": "ada", "problem": "6+3", "step": "answer", "correct": False}
    engine.observe(**answer)
    before = engine.store.history("ada")
    with pytest.raises(InputError, match=cause):
        engine.observe(**answer | change)
    assert engine.store.history("ada") == before


def test_threads_lose_and_double_no_answer():
    engine = Engine(ONE_KC)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)

    def deliver(thread):
        for number in range(300):
            engine.observe(f"s{number % 2}", "p", "s", True, event_id=f"shared {number}")
            engine.observe(f"s{number % 2}", "p", "s", True)

    try:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(deliver, range(6)))
    finally:
        sys.setswitchinterval(interval)
    assert [engine.state(student).served["p"] for student in ("s0", "s1")] == [150 * 7] * 2


@pytest.mark.parametrize(
    "time", ["1970-01-02 00:00", "1970-01-02T01:00+01:00", datetime(1970, 1, 2), 86400]
)
def test_a_time_without_a_zone_is_utc(time):
    engine = Engine(ONE_KC)
    engine.observe("ada", "p", "s", True, time=time)
    assert engine.store.history("ada")[1][0].event.time == 86400
