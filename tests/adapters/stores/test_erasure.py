import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from ckt_engine import Engine, Event, MemoryStore
from ckt_engine.errors import EventConflictError
from ckt_engine.loading import load_log
from ckt_engine.log import log_of_events
from ckt_engine.maintenance import answers, copy_students, latest_model


def test_a_late_redelivery_does_not_bring_an_erased_student_back(model, store):
    engine = Engine(model, store=store)
    late = {"student": "ada", "problem": "sum", "step": "answer", "correct": True, "event_id": "1"}
    engine.observe(**late)
    engine.erase("ada")
    update, _ = engine.observe_all([late, late | {"student": "bob"}])
    assert (update.retry, update.after, engine.students()) == (True, update.before, ["bob"])

    engine.observe(**late | {"event_id": "2"})
    engine.observe(**late)
    assert [record.event.event_id for record in engine.records("ada")] == ["2"]


def test_the_hosts_log_does_not_bring_an_erased_student_back(model, store):
    engine = Engine(model, store=store)
    for at in 100.2, 200.7:
        engine.observe("ada", "sum", "answer", True, time=at)
    engine.erase("ada")
    log = log_of_events(("ada", Event("sum", "answer", True, (), time=at)) for at in (100, 201))
    loaded = load_log(engine, log)
    assert (loaded.added, loaded.present, loaded.skipped) == (0, 0, {"erased from the store": 2})
    assert engine.students() == []


def with_students(model, store):
    engine = Engine(model, store=store)
    for student in "ada", "bob":
        engine.observe(student, "sum", "answer", True, time=100, event_id="1")
        engine.observe(student, "product", "answer", False, time=200)
    return engine


def test_a_student_erased_from_the_course_that_they_were_copied_into_is_not_copied_again(
    model, store
):
    with_students(model, store)
    sums = Engine(model.evolve(course="sums"), store=store)
    copy_students(store, sums, from_course="")
    sums.erase("ada")
    with pytest.raises(EventConflictError, match="'ada' was erased"):
        copy_students(store, sums, from_course="")
    assert sums.students() == ["bob"]


@pytest.mark.parametrize("names", [[None, "sums"], ["2025", "2026", "2027"]])
def test_an_erasure_follows_the_students_from_course_to_course(names, model, store):
    engine = with_students(model.evolve(course=names[0]), store)
    exported = log_of_events(answers(store))
    engine.erase("ada")
    for was, name in pairwise(names):
        engine = Engine(model.evolve(course=name), store=store)
        copy_students(store, engine, from_course=was or "")
    assert load_log(engine, exported).skipped == {"erased from the store": 2}
    assert engine.observe("ada", "sum", "answer", True, event_id="1").status == "erased"
    assert (engine.students(), latest_model(store, names[-1])) == (["bob"], engine.model)


def test_an_erasure_from_one_course_leaves_another_alone(model, store):
    algebra, chemistry = (Engine(model.evolve(course=name), store=store) for name in "ac")
    algebra.observe("ada", "sum", "answer", True, time=100, event_id="1")
    algebra.erase("ada")
    assert chemistry.observe("ada", "sum", "answer", True, event_id="1").status == "counted"
    older = log_of_events([("ada", Event("product", "answer", True, (), time=50))])
    assert load_log(chemistry, older).added == 1


def test_a_student_who_has_come_back_is_copied_like_any_other(model, store):
    source, target = with_students(model, MemoryStore()), Engine(model, store=store)
    copy_students(source.store, target)
    for engine in source, target:
        engine.erase("ada")
    source.observe("ada", "sum", "answer", True, time=time.time() + 60, event_id="2")
    assert copy_students(source.store, target) == 1
    assert target.records("ada") == source.records("ada")


@pytest.mark.parametrize("name", ["{view}/answer", "serving-{number}/{problem}", "{number}", ""])
def test_what_is_kept_is_the_same_whatever_the_student_did(name, model):
    def kept(problems, correct, times):
        store = MemoryStore()
        store.clock = lambda: 1000.0
        engine = Engine(model, store=store)
        for number, (problem, at) in enumerate(zip(problems, times, strict=True)):
            view = engine.select("ada", [problem], repeats=True).view
            event_id = name.format(view=view, number=number, problem=problem) or None
            engine.observe("ada", problem, "answer", correct, view=view, time=at, event_id=event_id)
        engine.erase("ada")
        return store.erased()

    assert kept(["sum", "mixed"], True, [1, 2]) == kept(["product", "sum"], False, [30, 400])


def test_no_table_names_an_erased_student(model, opened, sql):
    engine = Engine(model, store=opened())
    engine.observe("lovelace", "sum", "answer", True, event_id="lovelace-1")
    engine.erase("lovelace")
    tables = ["ckt_learners", "ckt_events", "ckt_states", "ckt_erased", "ckt_courses"]
    assert "lovelace" not in str([sql(f"SELECT * FROM {table}") for table in tables])
    assert sql("SELECT count(*) FROM ckt_events") == [(0,)]


def test_many_erasures_at_once_all_succeed_beside_live_answers(model, opened):
    engines = [Engine(model, store=opened()) for _ in range(2)]
    for number in range(30):
        engines[0].observe(f"s{number}", "sum", "answer", True)
    with ThreadPoolExecutor(31) as workers:
        erasures = [workers.submit(engines[n % 2].erase, f"s{n}") for n in range(30)]
        for _ in range(10):
            engines[1].observe("ada", "sum", "answer", True)
    assert all(erasure.result() for erasure in erasures)
    assert engines[0].students() == ["ada"]
