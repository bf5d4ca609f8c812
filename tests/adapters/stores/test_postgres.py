import secrets
import traceback
from urllib.parse import quote

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from ckt_adapters.postgres import PostgresStore
from ckt_adapters.stores import open_store
from ckt_engine import Engine
from ckt_engine.errors import StoreError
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
def database(server_url):
    """A database that can be cut off, and let back in."""
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(server_url, autocommit=True) as admin:

        def reachable(allowed):
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS {allowed}")
            if not allowed:
                statement = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                admin.execute(f"{statement} WHERE datname = %s", [name])

        admin.execute(f"CREATE DATABASE {name}")
        yield make_conninfo(server_url, dbname=name), reachable
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_a_lost_database_is_503_and_the_service_recovers_by_itself(model, database, served):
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
