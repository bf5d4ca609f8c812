"""The engine inside the host's own transaction."""

import sqlite3
import sys
import threading
from contextlib import closing

import psycopg
import pytest
from psycopg_pool import ConnectionPool
from sqlalchemy.ext.asyncio import AsyncSession

from ckt_adapters.sqlite import SQLiteStore
from ckt_adapters.stores.migrations import set_up
from ckt_adapters.stores.postgres import PostgresSession, PostgresStore
from ckt_engine import Engine
from ckt_engine.errors import InputError, StoreError, StoreUnavailableError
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


def answer(engine, event_id=None):
    return engine.observe("ada", "sum", "answer", True, event_id=event_id)


def test_a_pipeline_is_refused_and_the_student_can_go_on(model, postgres_url):
    with PostgresStore(postgres_url) as store, psycopg.connect(postgres_url) as host:
        inside = Engine(model, store=store).using(host)
        with host.pipeline(), pytest.raises(InputError, match="outside the pipeline"):
            answer(inside)
        assert [answer(inside).serving for _ in range(2)] == [1, 2]


@pytest.mark.parametrize("elsewhere", ["database", "schema", "no store"])
def test_a_connection_to_another_store_is_refused(elsewhere, model, postgres_url, request):
    url = request.getfixturevalue("new_database")() if elsewhere == "database" else postgres_url
    with PostgresStore(postgres_url) as store, closing(psycopg.connect(url)) as host:
        inside = Engine(model, store=store).using(host)
        if elsewhere != "database":
            host.execute("CREATE SCHEMA another; SET search_path = another")
        if elsewhere != "no store":
            set_up(PostgresSession(host), "", create=True)
        for call in answer, lambda engine: engine.erase("ada"), lambda engine: engine.state("ada"):
            with pytest.raises(InputError, match="does not lead to the engine's store"):
                call(inside)
        assert host.execute("SELECT 1").fetchone() == (1,)  # Its transaction is unharmed.


def test_the_hosts_retry_loop_knows_a_serialization_failure(model, postgres_url):
    with PostgresStore(postgres_url) as store, psycopg.connect(postgres_url) as host:
        engine, host.isolation_level = (
            Engine(model, store=store),
            psycopg.IsolationLevel.SERIALIZABLE,
        )
        answer(engine)
        engine.using(host).select("ada")
        answer(engine)
        with pytest.raises(psycopg.errors.SerializationFailure) as failure:
            answer(engine.using(host))
        assert isinstance(failure.value, StoreUnavailableError)
        assert failure.value.sqlstate == failure.value.__cause__.sqlstate == "40001"
        host.rollback()
        assert answer(engine.using(host)).serving == 3


class AlwaysInATransaction(sqlite3.Connection):
    """What `autocommit=False` gives from Python 3.12."""

    def __init__(self, path, autocommit):
        super().__init__(path, isolation_level=None)
        self.execute("BEGIN")

    def commit(self):
        self.execute("COMMIT").execute("BEGIN")

    def rollback(self):
        self.execute("ROLLBACK").execute("BEGIN")


def test_sqlite_without_autocommit_works_and_says_what_to_do_after_a_stale_read(model, tmp_path):
    path = tmp_path / "tutor.db"
    connect = sqlite3.connect if sys.version_info >= (3, 12) else AlwaysInATransaction
    with SQLiteStore(path) as store, closing(connect(path, autocommit=False)) as host:
        engine = Engine(model, store=store)
        answer(engine.using(host))
        host.commit()
        engine.using(host).select("ada")
        answer(engine)
        with pytest.raises(sqlite3.OperationalError, match=r"Roll back.*lock_ahead") as failure:
            answer(engine.using(host))
        assert isinstance(failure.value, StoreUnavailableError)
        host.rollback()
        engine.using(host).store.lock_ahead()
        engine.using(host).select("ada")
        answer(engine.using(host))
        host.commit()
        assert len(engine.records("ada")) == 3


def test_an_async_session_and_a_connection_not_yet_made_are_told_the_way_out(model, opened):
    engine = Engine(model, store=opened())
    for connection, way_out in (AsyncSession(), "asyncio.to_thread"), (None, "transaction.atomic"):
        with pytest.raises(InputError, match=way_out):
            engine.using(connection)


def test_a_pool_that_is_not_open_yet_says_so(model, postgres_url):
    pool = ConnectionPool(postgres_url, min_size=1, open=False)
    with pytest.raises(StoreError, match=r"not open.*ensure_connection"):
        PostgresStore(pool)
    with pool:
        assert answer(Engine(model, store=PostgresStore(pool))).status == "counted"
