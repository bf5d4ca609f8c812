import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine, model_to_json
from ckt_engine.errors import StoreError, StoreUnavailableError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tutor.db"


def on_disk(path):
    # Another process reads, since closing the file in this one would drop SQLite's locks.
    return subprocess.check_output(["cat", *path.parent.iterdir()])


def test_an_erased_student_is_in_no_page_and_no_wal(model, path):
    draw = random.Random(0)
    students = [f"student-{number:02}-" + "x" * draw.randrange(200) for number in range(24)]
    with (
        SQLiteStore(path) as store,
        closing(sqlite3.connect(path, isolation_level=None)) as host,
    ):
        host.execute("PRAGMA secure_delete = OFF")
        engine = Engine(model, store=store).using(host)
        for batch in range(12):
            host.execute("BEGIN IMMEDIATE")
            for number in range(100):
                student = draw.choice(students[batch:])
                name = f"{student[:11]}{batch}-{number}"
                meta = {"note": name * draw.choice([1, 3, 50])}
                engine.observe(student, "sum", "answer", True, event_id=name, view=name, meta=meta)
                if number % 25 == 0:
                    engine.regrade(student, name, score=0.25)
            host.execute("COMMIT")
            assert students[batch].encode() in on_disk(path)
            assert store.erase(students[batch])
            assert students[batch][:11].encode() not in on_disk(path)
        assert list(store.students()) == students[12:]
        assert host.execute("PRAGMA secure_delete").fetchall() == [(0,)]


def test_an_erasure_rewrites_only_the_students_pages(model, path):
    with SQLiteStore(path) as store, closing(sqlite3.connect(path)) as host:
        engine = Engine(model, store=store).using(host)
        for number in range(1000):
            engine.observe(f"s{number % 250}", "sum", "answer", True, event_id=str(number))
        host.commit()
        [(pages,)] = host.execute("PRAGMA page_count")
        host.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert engine.erase("s7")
        host.commit()
        [(_, written, _)] = host.execute("PRAGMA wal_checkpoint")
        assert written < 25 < pages / 5


def test_an_erasure_leaves_the_hosts_implicit_row_ids_alone(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as host, SQLiteStore(path) as store:
        host.executescript(
            "CREATE TABLE pupils (name); INSERT INTO pupils VALUES ('Al'), ('Ann'), ('Bob');"
            "DELETE FROM pupils WHERE name = 'Al'"
        )
        assert not store.erase("nobody")
        assert host.execute("SELECT rowid, * FROM pupils").fetchall() == [(2, "Ann"), (3, "Bob")]


def test_a_library_too_old_is_refused_at_opening(path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(StoreError, match=r"needs 3\.24 or later"):
        SQLiteStore(path)
    assert not path.exists()


def test_an_erasure_held_up_by_a_reader_says_so_and_can_be_finished(model, path):
    with SQLiteStore(path, timeout=0.05) as store, closing(sqlite3.connect(path)) as reader:
        Engine(model, store=store).observe("lovelace", "sum", "answer", True)
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM ckt_events").fetchall()
        with pytest.raises(StoreUnavailableError, match="erase again"):
            store.erase("lovelace")
        reader.rollback()
        store.erase("lovelace")
        assert b"lovelace" not in on_disk(path)


def test_a_full_disk_loses_nothing_and_the_store_carries_on(model, path):
    script = """
import itertools, resource, sys
from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine, model_from_json
from ckt_engine.errors import StoreUnavailableError

engine = Engine(model_from_json(sys.argv[2]), store=SQLiteStore(sys.argv[1]))
room = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, room[1]))
try:
    for number in range(1000):
        engine.observe("ada", "sum", "answer", True, event_id=str(number))
except StoreUnavailableError:
    assert engine.state("ada").servings == number
    resource.setrlimit(resource.RLIMIT_FSIZE, room)
    engine.observe("ada", "sum", "answer", True, event_id=str(number))
    print(number + 1)
"""
    delivered = int(
        subprocess.check_output([sys.executable, "-c", script, path, model_to_json(model)])
    )
    with SQLiteStore(path) as store:
        ids = [record.event.event_id for record in store.history("ada")[1]]
    assert delivered > 1
    assert ids == list(map(str, range(delivered)))


def test_a_locked_database_is_unavailable_for_writing_but_can_be_read(model, path):
    with SQLiteStore(path, timeout=0.05) as store, closing(sqlite3.connect(path)) as other:
        engine = Engine(model, store=store)
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailableError, match="locked"):
            engine.observe("ada", "sum", "answer", True)
        assert engine.select("ada").status == "selected"


def test_no_answer_is_accepted_into_a_deleted_file(model, path):
    with SQLiteStore(path) as store:
        engine = Engine(model, store=store)
        engine.observe("ada", "sum", "answer", True)
        path.unlink()
        with pytest.raises(StoreUnavailableError, match="deleted"):
            engine.observe("ada", "sum", "answer", True)


def test_a_newer_file_keeps_every_byte(path):
    with closing(sqlite3.connect(path)) as newer:
        newer.executescript("CREATE TABLE ckt_format (format); INSERT INTO ckt_format VALUES (4)")
    before = on_disk(path)
    with pytest.raises(StoreError, match="upgrade"):
        SQLiteStore(path)
    assert on_disk(path) == before


def test_a_file_that_is_no_database_is_left_alone(path):
    path.write_text("student,correct\n" * 100)
    with pytest.raises(StoreError, match=r"tutor\.db: file is not a database"):
        SQLiteStore(path)
    assert on_disk(path) == b"student,correct\n" * 100


def test_the_hosts_own_tables_and_an_odd_file_name_are_fine(model, tmp_path):
    path = tmp_path / "a b?mode=ro#%é.db"
    with closing(sqlite3.connect(path)) as host:
        host.executescript("CREATE TABLE events (x); INSERT INTO events VALUES (1)")
        with SQLiteStore(path) as store:
            Engine(model, store=store).observe("ada", "sum", "answer", True)
        assert host.execute("SELECT x, student FROM events, ckt_students").fetchall() == [
            (1, "ada")
        ]


@pytest.mark.parametrize("name", ["", ":memory:"])
def test_a_name_that_would_keep_nothing_is_refused(name):
    with pytest.raises(StoreError, match="MemoryStore"):
        SQLiteStore(name)
