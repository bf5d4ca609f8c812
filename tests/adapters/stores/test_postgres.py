import os
import shutil
import socket
import subprocess
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from ckt_adapters.stores import open_store
from ckt_adapters.stores.postgres import PostgresSession, PostgresStore
from ckt_adapters.stores.sql import LOAD_MANY
from ckt_engine import Engine, Standard
from ckt_engine.errors import StoreError, StoreUnavailableError
from ckt_engine.testing.stores import check_store


def test_a_hosts_pool_conforms_however_it_is_set_up_and_stays_open(postgres_url):
    def configure(connection):
        connection.isolation_level = psycopg.IsolationLevel.SERIALIZABLE

    settings = {"row_factory": dict_row, "cursor_factory": psycopg.ClientCursor}
    with ConnectionPool(postgres_url, kwargs=settings, configure=configure, open=True) as pool:
        with PostgresStore(pool) as store:
            check_store(store)
        with pool.connection() as connection:
            assert connection.execute("SELECT 1 AS one").fetchone() == {"one": 1}


def test_commits_are_durable_on_a_server_that_does_not_wait_for_the_disk(postgres_url):
    with PostgresStore(f"{postgres_url}%20-csynchronous_commit%3Doff") as store:
        assert store._read(lambda session: session.rows("SHOW synchronous_commit")) == [("on",)]


@pytest.fixture
def database(server_url, new_database):
    """A database that can be cut off, and let back in."""
    url = new_database()
    name = conninfo_to_dict(url)["dbname"]
    with psycopg.connect(server_url, autocommit=True) as admin:

        def reachable(allowed):
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS {allowed}")
            if not allowed:
                statement = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                admin.execute(f"{statement} WHERE datname = %s", [name])

        yield url, reachable


def test_a_lost_database_is_503_and_the_service_recovers_by_itself(model, database, served, caplog):
    url, reachable = database
    answer = {"problem": "sum", "step": "answer", "correct": True}
    with PostgresStore(url, timeout=1) as store:
        client = served(Engine(model, store=store))

        def observe(event_id):
            return client.post("/students/ada/observations", json=answer | {"event_id": event_id})

        assert observe("1").status_code == 200
        reachable(False)
        reachable(True)
        assert observe("2").status_code == 200
        reachable(False)
        assert [observe("3").status_code, client.get("/health").status_code] == [503, 503]
        reachable(True)
        assert any(client.get("/health").status_code == 200 for _ in range(10))
        assert observe("3").json()["serving"] == 3
    assert "Reconnecting" in caplog.text


def test_a_refused_login_names_no_credential(server_url):
    with pytest.raises(StoreError, match="PostgreSQL: connection") as refusal:
        PostgresStore(make_conninfo(server_url, user="hush_user", password="hush_word"))
    assert "hush" not in "".join(traceback.format_exception(refusal.value, limit=0))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://hush:hush@/db?host={nowhere}",
        "postgresql:///db?host={nowhere}&password=hush",
        "postgresql://hush:hu%zzhush@/db?host={nowhere}",
        "postgresql://hush:hush/hush@/db?host={nowhere}",
        "postgresql://hush:hush@{nowhere}hush@x/db",
        "postgresql://hush:hush@[/db?host={nowhere}",
        "postgresql://hush:hush@/db?host={nowhere}&hush",
        "postgresql+psycopg://hush:hush@/db?host={nowhere}",
        "postgresql:/hush:hush@/db",
        "host={nowhere} password=hush",
    ],
)
def test_no_part_of_a_bad_urls_credentials_is_shown(url, tmp_path, caplog):
    with pytest.raises(StoreError) as refusal:
        open_store(url.format(nowhere=quote(str(tmp_path.parent / "absent"), safe="")))
    assert "hush" not in "".join(traceback.format_exception(refusal.value, limit=0)) + caplog.text


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1", "EUC_JP"])
def test_any_server_encoding_keeps_any_text_and_its_amendments(encoding, model, new_database):
    url, names = new_database(encoding), ["zoë", "学生", "🙂", "\x1e0000e9", "é"]
    model = model.evolve(course="алгебра")
    with PostgresStore(url) as store, closing(psycopg.connect(url)) as host:
        engine = Engine(model, store=store)
        for name in names:
            engine.observe(name, "sum", "answer", False, event_id=name, meta={"by": name})
            engine.using(host).retract(name, name)
        host.commit()
        for later in Engine(model, Standard(), store=store), engine.using(host):
            assert sorted(later.students()) == sorted(names)
            for name in names:
                [record] = later.records(name)
                assert (record.amendment, record.event.meta) == ("retracted", {"by": name})
                assert later.mastery(name) == later.mastery("nobody")


@pytest.fixture
def bouncer(new_database):
    """A PgBouncer of our own on a private socket, whose clients share four server connections."""
    if not (program := shutil.which("pgbouncer")):
        pytest.skip("install pgbouncer")
    with psycopg.connect(new_database()) as direct:
        info = direct.info
        target = f"host={info.host} port={info.port} dbname={info.dbname} user={info.user}"
        target += f" password={info.password}" if info.password else ""
        user = info.user
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "bouncer.ini")
        settings.write_text(
            f"[databases]\ntutor = {target}\n[pgbouncer]\nunix_socket_dir = {folder}\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 4\n"
            "server_round_robin = 1\n"
        )
        owner = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if owner:
            shutil.chown(folder, owner)
        with subprocess.Popen([program, "--quiet", settings], user=owner) as server:
            try:
                while not Path(folder, ".s.PGSQL.6432").exists():
                    assert server.poll() is None
                    time.sleep(0.01)
                yield make_conninfo(host=folder, port=6432, dbname="tutor", user=user)
            finally:
                server.kill()


def test_postgres_behind_pgbouncer_stores_every_answer_and_leaves_no_setting(model, bouncer):
    with PostgresStore(bouncer) as store, ThreadPoolExecutor(6) as workers:
        engine = Engine(model, store=store)

        def answer(number):
            engine.observe(f"s{number % 4}", "sum", "answer", True, event_id=str(number))
            engine.regrade(f"s{number % 4}", str(number), False)

        list(workers.map(answer, range(40)))
        assert store.contents().events == 40
        with psycopg.connect(bouncer, prepare_threshold=None) as host:
            assert host.execute("SHOW lock_timeout").fetchone() == ("0",)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_locked_student_is_refused_in_time_and_holds_up_no_other(pooled, model, request, caplog):
    url = request.getfixturevalue("bouncer" if pooled else "postgres_url")
    with (
        PostgresStore(url, timeout=2) as store,
        ThreadPoolExecutor(40) as workers,
        closing(psycopg.connect(url)) as suspended,
    ):
        engine = Engine(model, store=store)
        engine.observe("ada", "sum", "answer", True)
        engine.using(suspended).observe("ada", "sum", "answer", True)
        calls = [workers.submit(engine.observe, "ada", "sum", "answer", True) for _ in range(40)]
        assert engine.observe("bob", "sum", "answer", True).serving == 1
        assert all(isinstance(call.exception(60), StoreUnavailableError) for call in calls)
        suspended.rollback()
        assert engine.observe("ada", "sum", "answer", True).serving == 2
    assert "Contention" in caplog.text
    assert "ada" not in caplog.text


def test_a_server_that_falls_silent_is_given_up(postgres_url):
    with PostgresStore(postgres_url) as store, store._session() as session:
        connection = session.connection
        connection.silence = 0.2
        ours, silent = socket.socketpair()
        with ours, silent:
            ours.setblocking(False)
            os.dup2(ours.fileno(), connection.fileno())
            with pytest.raises(psycopg.OperationalError, match="no reply"):
                session.rows("SELECT 1")
        assert connection.closed


def test_a_host_that_is_suspended_in_a_models_first_write_holds_up_no_other(model, postgres_url):
    with PostgresStore(postgres_url) as store, closing(psycopg.connect(postgres_url)) as suspended:
        engine = Engine(model, store=store)
        engine.using(suspended).observe("ada", "sum", "answer", True)
        engine.observe("bob", "sum", "answer", True)
        suspended.rollback()
        engine.observe("bob", "sum", "answer", True)
        assert (engine.students(), list(store.courses())) == (["bob"], [""])


def test_a_class_is_read_by_looking_up_each_students_new_events_whatever_the_planner(postgres_url):
    statement = PostgresSession.in_dialect(LOAD_MANY)
    with PostgresStore(postgres_url), psycopg.connect(postgres_url) as connection:
        connection.execute("SET enable_nestloop = off; SET enable_seqscan = off")
        cursor = psycopg.RawCursor(connection)
        plan = cursor.execute(f"EXPLAIN {statement}", [["ada", "bob"], "model", None]).fetchall()
    assert any("Index Cond" in line and '"position" >=' in line for (line,) in plan)
