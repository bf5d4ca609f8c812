import os
import secrets
import sqlite3
from contextlib import ExitStack, closing

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from ckt_adapters.stores import open_store
from ckt_engine import MemoryStore, Model, Params


@pytest.fixture
def model():
    steps = {"sum": ["add"], "product": ["multiply"], "mixed": ["add", "multiply"]}
    return Model(
        default=Params(0.3, 0.1, 0.2, 0.1),
        problems={problem: {"answer": kcs} for problem, kcs in steps.items()},
    )


@pytest.fixture
def server_url():
    if not os.environ.get("CKT_POSTGRES_URL"):
        pytest.skip("set CKT_POSTGRES_URL to a PostgreSQL database that tests may write to")
    return os.environ["CKT_POSTGRES_URL"]


@pytest.fixture
def postgres_url(server_url):
    """A schema that this test has to itself."""
    schema = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE SCHEMA {schema}")
        yield f"{server_url}{'&' if '?' in server_url else '?'}options=-csearch_path%3D{schema}"
        admin.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "tutor.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def opened(place):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(open_store(place))


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "memory":
        yield MemoryStore()
        return
    sqlite = request.param == "sqlite"
    place = str(tmp_path / "tutor.db") if sqlite else request.getfixturevalue("postgres_url")
    with open_store(place) as opened:
        yield opened


@pytest.fixture
def new_database(server_url):
    """Makes databases that this test has to itself, and gives each one's URL."""
    with psycopg.connect(server_url, autocommit=True) as admin, ExitStack() as stack:

        def create(encoding="UTF8"):
            name = f"test_{secrets.token_hex(6)}"
            settings = f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
            admin.execute(f"CREATE DATABASE {name} {settings}")
            stack.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
            return make_conninfo(server_url, dbname=name)

        yield create


@pytest.fixture
def connect(place):
    """Opens connections of the host's own."""
    opener = psycopg.connect if place.startswith("postgres") else sqlite3.connect
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(opener(place)))


@pytest.fixture
def sql(place, connect):
    """Run a statement behind the store's back."""

    def run(statement, *values):
        postgres = place.startswith("postgres")
        with connect() as connection:
            cursor = connection.execute(statement.replace("?", "%s" if postgres else "?"), values)
            return cursor.fetchall() if cursor.description else None

    return run
