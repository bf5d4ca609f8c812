import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ckt_adapters.sqlite import SQLiteStore
from ckt_adapters.stores import open_store
from ckt_adapters.stores import sql as sql_module
from ckt_engine import Engine, Event, MemoryStore, Standard
from ckt_engine.errors import InputError, LogError, StoreError
from ckt_engine.loading import load_log
from ckt_engine.log import log_of_events
from ckt_engine.maintenance import copy_students
from ckt_engine.testing.stores import STORE_CHECKS


def taught(model, store):
    engine = Engine(model, store=store)
    for number, correct in enumerate([True, False, True]):
        engine.observe("ada", "mixed", "answer", correct, event_id=f"e{number}", time=number)
    return engine


@pytest.mark.parametrize("check", STORE_CHECKS)
def test_each_database_conforms(check, opened):
    check(opened())


def test_a_missing_time_is_stamped_and_a_given_one_kept(model, opened):
    engine, started = taught(model, opened()), time.time()
    engine.observe("ada", "sum", "answer", True)
    *given, stamped = [record.event for record in opened().history("ada")[1]]
    assert [event.time for event in given] == [0, 1, 2]
    assert started - 0.001 <= stamped.time <= time.time() + 0.001
    assert stamped.kcs == ("add",)


def test_workers_may_create_the_schema_and_a_student_at_once(model, place, opened):
    together = threading.Barrier(6, timeout=30)

    def work(number):
        together.wait()
        with open_store(place) as store:
            together.wait()
            Engine(model, store=store).observe("ada", "sum", "answer", True, event_id=str(number))

    with ThreadPoolExecutor(6) as workers:
        list(workers.map(work, range(6)))
    assert sorted(record.event.event_id for record in opened().history("ada")[1]) == list("012345")


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: b"",
        lambda state: state[:-5],
        lambda state: state[:90] + bytes([state[90] ^ 1]) + state[91:],
    ],
)
def test_a_corrupt_state_is_rebuilt_from_events_and_mended_by_the_next_answer(
    damage, model, opened, sql
):
    engine, twin = taught(model, opened()), taught(model, MemoryStore())
    [(state,)] = sql("SELECT state FROM ckt_states")
    sql("UPDATE ckt_states SET state = ?", damage(state))
    assert engine.state("ada") == twin.state("ada")
    taught(model, engine.store)
    assert engine.observe("ada", "sum", "answer", True) == twin.observe(
        "ada", "sum", "answer", True
    )
    assert engine.store.load("ada", engine.tracer.fingerprint).state == twin.state("ada")


def test_a_corrupt_event_is_an_error_and_not_skipped_but_can_be_erased(model, place, opened, sql):
    store = taught(model, opened()).store
    table = "ckt_events" if place.startswith("postgres") else "ckt_records"
    sql(f"UPDATE {table} SET event = '{{' WHERE position = 1")
    with pytest.raises(StoreError, match="event of student 'ada' is damaged"):
        Engine(model, Standard(), store=store).mastery("ada")
    assert store.erase("ada")


def test_an_event_of_an_unknown_kind_asks_for_an_upgrade(model, place, opened, sql):
    store = taught(model, opened()).store
    table = "ckt_events" if place.startswith("postgres") else "ckt_records"
    sql(f"UPDATE {table} SET event = replace(event, ?, ?)", '"kind": "answer"', '"kind": "hint"')
    with pytest.raises(StoreError, match=r"kind 'hint'.*upgrade"):
        Engine(model, Standard(), store=store).mastery("ada")


def test_an_answer_from_a_clock_that_is_decades_ahead_is_refused_live_and_in_a_log(model, store):
    engine, far = Engine(model, store=store), time.time() + 70 * 365 * 86_400
    with pytest.raises(InputError, match="check the clock"):
        engine.observe("ada", "sum", "answer", True, time=far)
    log = log_of_events(("ada", Event("sum", "answer", True, (), time=at)) for at in (5, far))
    with pytest.raises(LogError, match=r"line 2: .*check the clock"):
        load_log(engine, log)
    assert engine.students() == []


def test_a_newer_format_is_refused_and_left_as_it_was(model, place, opened, sql):
    taught(model, opened())
    sql("UPDATE ckt_format SET format = 4")
    sql("DROP TABLE ckt_states")
    before = sql("SELECT * FROM ckt_events ORDER BY position")
    with pytest.raises(StoreError, match=r"format is 4 .* upgrade"):
        open_store(place)
    assert sql("SELECT * FROM ckt_events ORDER BY position") == before
    assert sql("SELECT format FROM ckt_format") == [(4,)]
    with pytest.raises(Exception, match="ckt_states"):
        sql("SELECT * FROM ckt_states")


def test_a_write_that_fails_at_its_last_step_leaves_nothing(model, place, opened, sql):
    engine = taught(model, opened())
    before = engine.store.history("ada"), engine.state("ada")
    if place.startswith("postgres"):
        sql(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN RAISE disk_full; END'"
        )
        sql("CREATE TRIGGER t BEFORE INSERT ON ckt_states FOR EACH ROW EXECUTE FUNCTION no_room()")
    else:
        sql("CREATE TRIGGER t BEFORE INSERT ON ckt_states BEGIN SELECT RAISE(ABORT, 'full'); END")
    for write in (
        lambda: engine.observe("ada", "sum", "answer", True, event_id="late"),
        lambda: engine.observe("bob", "sum", "answer", True),
        lambda: engine.retract("ada", "e0"),
    ):
        with pytest.raises(StoreError, match="full"):
            write()
    assert (engine.store.history("ada"), engine.state("ada")) == before
    assert list(engine.store.students()) == ["ada"]
    sql("DROP TRIGGER t ON ckt_states" if place.startswith("postgres") else "DROP TRIGGER t")
    engine.observe("ada", "sum", "answer", True, event_id="late")
    assert len(engine.store.history("ada")[1]) == 4


@pytest.mark.parametrize("name", ["a\0b", "é" * 513])
def test_an_id_that_a_database_cannot_keep_is_refused(name, model, opened):
    engine = Engine(model, store=opened())
    for student, event_id in (name, "e"), ("ada", name):
        with pytest.raises(InputError, match="cannot keep the id"):
            engine.observe(student, "sum", "answer", True, event_id=event_id)
    assert engine.store.contents().students == 0


def test_the_longest_ids_and_any_other_text_are_kept(model, opened):
    student, event_id = (
        "".join(chr(start + 7919 * n % 60000) for n in range(256)) for start in (70000, 140000)
    )
    engine = Engine(model, store=opened())
    engine.observe(student, "p\0", "$1 ?", True, event_id=event_id, kcs=["k\0"])
    assert engine.store.history(student)[1][0].event[:4] == ("p\0", "$1 ?", True, ("k\0",))


def test_students_are_listed_across_pages(model, opened, monkeypatch):
    monkeypatch.setattr(sql_module, "_PAGE", 2)
    engine = Engine(model, store=opened())
    for student in "aBcDé":
        engine.observe(student, "sum", "answer", True)
    assert sorted(engine.store.students()) == sorted("aBcDé")


def test_a_copy_keeps_retractions_and_first_results(model, opened, tmp_path):
    with SQLiteStore(tmp_path / "source.db") as source:
        taught(model, source).retract("ada", "e1")
        engine = Engine(model, store=opened())
        assert [copy_students(source, engine), copy_students(source, engine)] == [1, 0]
        assert engine.store.history("ada")[1] == source.history("ada")[1]


def test_a_store_is_not_created_unless_asked(place, tmp_path):
    with pytest.raises(StoreError, match="there is no store here"):
        open_store(place, create=False)
    assert not list(tmp_path.iterdir())
