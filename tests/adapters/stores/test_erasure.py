from concurrent.futures import ThreadPoolExecutor

from ckt_engine import Engine, Event
from ckt_engine.loading import load_log
from ckt_engine.log import log_of_events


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
    for time in 100.2, 200.7:
        engine.observe("ada", "sum", "answer", True, time=time)
    engine.erase("ada")
    log = log_of_events(("ada", Event("sum", "answer", True, (), time=at)) for at in (100, 201))
    loaded = load_log(engine, log)
    assert (loaded.added, loaded.present, loaded.skipped) == (0, 0, {"erased from the store": 2})
    assert engine.students() == []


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
