import os
import secrets
import sqlite3
from contextlib import ExitStack, closing

import psycopg
import pytest

from ckt_adapters.stores import open_store
from ckt_engine import Model, Params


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


@pytest.fixture
def sql(place):
    """Run a statement behind the store's back."""

    def run(statement, *values):
        postgres = place.startswith("postgres")
        connection = psycopg.connect(place) if postgres else sqlite3.connect(place)
        with closing(connection), connection:
            cursor = connection.execute(statement.replace("?", "%s" if postgres else "?"), values)
            return cursor.fetchall() if cursor.description else None

    return run
