"""The engine inside the host's own transaction."""

import sqlite3
import threading
from contextlib import closing

import pytest

from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine
from ckt_engine.errors import InputError, StoreError
from ckt_engine.maintenance import latest_model


def test_what_is_written_shows_inside_at_once_and_outside_after_the_commit(model, opened, connect):
    engine, host = Engine(model, store=opened()), connect()
    inside = engine.using(host)
    answer = {"student": "ada", "problem": "sum", "step": "answer", "correct": True}
    [update] = inside.observe_all([answer | {"event_id": "1"}])
    assert inside.mastery("ada")["add"] == update.after["add"]
    assert engine.students() == []
    host.commit()
    assert engine.state("ada") == inside.state("ada")


@pytest.mark.parametrize(
    "write",
    [
        lambda engine: engine.observe("ada", "sum", "answer", False, event_id="2"),
        lambda engine: engine.assign("bob", "add", mastered=True),
        lambda engine: engine.retract("ada", "1"),
        lambda engine: engine.erase("ada"),
    ],
)
def test_a_rollback_leaves_no_trace(write, model, opened, connect):
    store, host = opened(), connect()
    Engine(model, store=store).observe("ada", "sum", "answer", True, event_id="1")
    engine = Engine(model.evolve(margin=0.01), store=store)

    def everything():
        kept = store.contents(), store.courses(), store.erased(), dict(store._snapshots.decoded)
        return kept, store.history("ada"), engine.state("ada"), engine.using(host).state("ada")

    before = everything()
    write(engine.using(host))
    host.rollback()
    assert everything() == before
    assert engine.using(host).observe("ada", "sum", "answer", True, event_id="2").serving == 2
    host.commit()
    assert latest_model(store) == engine.model


def test_a_write_that_fails_leaves_the_hosts_transaction_as_it_was(model, place, opened, connect):
    engine, host = Engine(model, store=opened()), connect()
    engine.observe("ada", "sum", "answer", True)
    host.execute("CREATE TABLE marks (mark INTEGER)")
    host.execute("INSERT INTO marks VALUES (7)")
    host.execute("CREATE UNIQUE INDEX only_one ON ckt_states (fingerprint)")
    with pytest.raises(StoreError, match=r"(?i)unique"):
        engine.using(host).observe("bob", "sum", "answer", True)
    engine.using(host).observe("ada", "sum", "answer", True)
    if place.startswith("postgres"):
        assert host.execute("SHOW lock_timeout").fetchone() == ("0",)
    host.commit()
    assert host.execute("SELECT * FROM marks").fetchall() == [(7,)]
    assert (engine.students(), len(engine.records("ada"))) == (["ada"], 2)


def test_a_connection_in_autocommit_mode_commits_each_call(model, place, opened, connect):
    engine, host = Engine(model, store=opened()), connect()
    if place.startswith("postgres"):
        host.autocommit = True
    else:
        host.isolation_level, host.text_factory, host.row_factory = None, bytes, lambda *_: {}
    engine.using(host).observe("ada", "sum", "answer", True)
    assert engine.students() == engine.using(host).students() == ["ada"]


def test_a_connection_that_cannot_be_used_is_named(model, opened, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        with pytest.raises(InputError, match=r"another database|psycopg\.Connection"):
            Engine(model, store=opened()).using(other)
        with pytest.raises(InputError, match="MemoryStore cannot join"):
            Engine(model).using(other)


@pytest.mark.parametrize(
    "write",
    [
        lambda engine: engine.observe("ada", "sum", "answer", True),
        lambda engine: engine.retract("ada", "1"),
        lambda engine: engine.observe_all(
            [{"student": "ada", "problem": "sum", "step": "answer", "score": 1, "event_id": "2"}],
        ),
    ],
)
def test_a_write_in_a_deferred_sqlite_transaction_waits_for_another_writer(model, tmp_path, write):
    path = tmp_path / "tutor.db"
    with (
        SQLiteStore(path) as store,
        closing(sqlite3.connect(path, timeout=60)) as host,
        closing(sqlite3.connect(path, check_same_thread=False)) as other,
    ):
        engine = Engine(model, store=store)
        engine.observe("ada", "sum", "answer", True, event_id="1")
        before = engine.state("ada")
        other.execute("BEGIN IMMEDIATE")
        other.execute("CREATE TABLE marks (mark)")
        later = threading.Timer(0.2, other.commit)
        later.start()
        host.execute("BEGIN")
        try:
            write(engine.using(host))
        finally:
            later.join()
        host.commit()
        assert engine.state("ada") != before
