import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from ckt_adapters.postgres import PostgresStore
from ckt_engine import Engine, Event, Model, Params
from ckt_engine.events import Reset
from ckt_engine.maintenance import answers, latest_model

MODEL = Model(
    kcs={"add": Params(0.96, 0.25, 0.2, 0.05), "multiply": Params(0.3, 0.25, 0.2, 0.05)},
    problems={"mixed": {"answer": ["add", "multiply"]}},
)


def restore(place, format=1):
    folder = Path(__file__).with_name("frozen")
    if not place.endswith(".db"):
        with psycopg.connect(place, client_encoding="UTF8") as connection:
            connection.execute((folder / f"format-{format}.postgres.sql").read_bytes())
    else:
        with closing(sqlite3.connect(place)) as connection:
            connection.executescript((folder / f"format-{format}.sqlite.sql").read_text("utf-8"))


def test_a_database_of_format_1_keeps_its_events_results_and_amendments(place, opened):
    restore(place)
    engine = Engine(MODEL, store=opened())
    [regraded, anonymous] = engine.store.history("学生")[1]
    assert regraded.event == Event(
        "6+3", "sum", False, ("add",), None, "sums", 1700000030, "regraded"
    )
    assert (regraded.amendment, anonymous.event.event_id) == ("regraded", None)
    assert anonymous.verdict.awaited  # The first model to write will say what was mastered.

    first = engine.observe("ada", "mixed", "answer", False, event_id="first", view=1)
    assert first.after == pytest.approx({"add": 0.955, "multiply": 0.297}, abs=5e-4)
    assert engine.observe("ada", "mixed", "answer", True, event_id="retry", view=1).retry
    assert engine.observe("ada", "mixed", "answer", False, event_id="retracted").serving == 2
    assert engine.mastery("ada") == pytest.approx(first.after, abs=1e-12)

    assert engine.observe("ada", "mixed", "answer", True, event_id="new").serving == 2
    assert engine.store.contents().events == 6


def test_format_1_answers_without_views_all_count_as_they_did(place, opened, sql):
    restore(place)
    sql("UPDATE ckt_events SET amendment = NULL WHERE student = 'ada'")
    sql("""UPDATE ckt_events SET event = replace(event, '"view": "1"', '"view": null')""")
    sql("""UPDATE ckt_events SET result = replace(result, '"retry": true', '"retry": false')""")
    engine = Engine(MODEL, store=opened())
    assert engine.progress("ada")["multiply"].attempts == 3
    engine.regrade("ada", "retracted", score=0.25)
    assert engine.progress("ada")["multiply"].attempts == 3
    assert not any(event.may_retry for _, event in answers(engine.store))


def test_a_running_worker_of_format_1_is_told_to_upgrade(place, opened, sql):
    restore(place)
    store = opened()
    statements = [
        "SELECT s.version, s.events FROM ckt_students s WHERE s.student = 'ada'",
        "SELECT s.version, s.events FROM ckt_students s WHERE s.student = 'someone new'",
        "SELECT count(*), sum(events) FROM ckt_students",
    ]
    for statement in statements:
        with pytest.raises((sqlite3.Error, psycopg.Error), match="format 3, so upgrade ckt-engine"):
            sql(statement)
    assert sql("SELECT count(*) FROM ckt_events") == [(5,)]
    store.prune([])
    assert sql(statements[-1]) == [(2, 5)]
    with pytest.raises((sqlite3.Error, psycopg.Error), match="view"):
        sql("UPDATE ckt_students SET version = 1, events = events + 1 WHERE student = 'ada'")


@pytest.mark.parametrize("format", [1, 2])
def test_a_migration_that_is_killed_at_its_last_step_changes_nothing(format, place, opened, sql):
    script = """
import os, sys
from ckt_adapters.stores import migrations, open_store

give = migrations._give_verdicts
migrations._give_verdicts = lambda session: (give(session), os.kill(os.getpid(), 9))
open_store(sys.argv[1])
"""
    restore(place, format)
    tables = ["ckt_format", "ckt_students", "ckt_events", "ckt_states"]
    before = [sql(f"SELECT * FROM {table}") for table in tables]
    assert subprocess.run([sys.executable, "-c", script, place], check=False).returncode == -9
    assert [sql(f"SELECT * FROM {table}") for table in tables] == before
    assert opened().contents().events == {1: 5, 2: 3}[format]


def test_a_postgres_migration_keeps_ids_in_another_encoding(new_database):
    url = new_database("EUC_JP")
    restore(url)
    with PostgresStore(url) as store:
        assert {name: len(store.history(name)[1]) for name in store.students()} == {
            "ada": 3,
            "学生": 2,
        }


def test_a_database_of_format_2_keeps_courses_overrides_scores_and_erasures(place, opened):
    restore(place, 2)
    model = Model({"times": MODEL.kcs["multiply"], "add": MODEL.kcs["add"]}, course="sums")
    engine = Engine(model, store=opened())
    scored, placed, assigned = engine.records("学生")
    assert (scored.event.meta, scored.amendment) == ({"arm": "b"}, "regraded to 0.75")
    assert (placed.event.learn, assigned.event.reason) == (False, "shown in class")
    assert engine.mastery("学生") == pytest.approx(
        {"add": 0.6, "times": 0.8936419637857009}, abs=1e-12
    )
    assert latest_model(engine.store, "sums").renamed == {"multiply": ("times",)}
    assert engine.observe("gone", "mixed", "answer", True, event_id="1", kcs=["add"]).retry
    assert engine.students() == ["学生"]


HARSH = Model(
    dict.fromkeys(["add", "carry"], Params(0.01, 0.01, 0.45, 0.2)),
    {"6+3": {"answer": ["add"]}},
    course="sums",
)


def test_students_of_format_2_keep_their_mastery_even_if_the_model_changes_at_once(place, opened):
    restore(place, "2-mastery")  # Nobody here has a state under the latest model, except bob.
    engine = Engine(HARSH, store=opened())
    mastered = {student: engine.mastered(student) for student in engine.students()}
    assert mastered == {"ada": {"add"}, "away": {"add"}, "bob": set()}
    assert Engine(HARSH.evolve(course="own rule"), store=engine.store).mastered("cy") == {"add"}
    assert engine.progress("ada")["add"].due
    assert engine.mastery("bob") == {"add": 0.6, "carry": 0.01}  # It was assigned after the split.
    engine.observe("ada", "6+3", "answer", False)
    assert engine.mastered("ada") == set()


def test_a_running_worker_of_format_2_can_neither_read_nor_write(place, opened, sql):
    restore(place, 2)
    store = opened()
    for statement, complaint in [
        ("SELECT version FROM ckt_roster WHERE student <> 'ada'", "format 3, so upgrade"),
        ("UPDATE ckt_roster SET version = 1", "view|upgrade"),
        ("INSERT INTO ckt_roster (student, version) VALUES ('new', 1)", "view|upgrade"),
    ]:
        with pytest.raises((sqlite3.Error, psycopg.Error), match=complaint):
            sql(statement)
    assert sql("SELECT count(*), sum(events) FROM ckt_students") == [(1, 3)]
    store.prune([])
    with pytest.raises((sqlite3.Error, psycopg.Error), match="ckt_roster"):
        sql("SELECT * FROM ckt_roster")


def test_a_database_of_format_3_keeps_verdicts_splits_and_erasures(place, opened):
    restore(place, 3)
    engine = Engine(HARSH, store=opened())
    *_, reset, credit = (record.event for record in engine.records("ada"))
    assert reset == Reset(("add",), 1700000100, "t-1", "a fresh start", ("carry",))
    assert (credit.kind, engine.mastered("ada")) == ("credit", {"carry"})
    assert engine.observe("gone", "6+3", "answer", True, event_id="0").status == "erased"


def test_a_format_1_id_that_begins_like_a_course_keeps_its_answers(place, opened, sql):
    restore(place)
    for table in "ckt_students", "ckt_events":
        sql(f"UPDATE {table} SET student = ? WHERE student = 'ada'", "\x1fada")
    assert len(Engine(MODEL, store=opened()).records("\x1fada")) == 3
