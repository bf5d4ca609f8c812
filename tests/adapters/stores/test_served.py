import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg

from ckt_adapters.postgres import PostgresStore
from ckt_adapters.server import service
from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine

RIGHT = {"problem": "sum", "step": "answer", "correct": True}


def test_a_lock_that_a_suspended_client_holds_gives_503_and_hangs_nothing(
    place, model, served, monkeypatch
):
    monkeypatch.setattr(service, "PATIENCE", 0.2)
    postgres = place.startswith("postgres")
    kind, connect = (PostgresStore, psycopg.connect) if postgres else (SQLiteStore, sqlite3.connect)

    def answer(student):
        return client.post(f"/students/{student}/observations", json=RIGHT).status_code

    with kind(place, timeout=2) as store, closing(connect(place)) as suspended:
        client = served(engine := Engine(model, store=store))
        assert answer("ada") == 200
        engine.using(suspended).observe("ada", **RIGHT)
        with ThreadPoolExecutor(40) as pool:
            locked = pool.map(answer, ["ada"] * 40)
            for path in "/health", "/students/ada/mastery":
                assert client.get(path).status_code == 200
            assert not postgres or answer("bob") == 200  # SQLite has one lock for all writers.
            assert set(locked) == {503}
        suspended.rollback()
        assert (answer("ada"), len(engine.history("ada"))) == (200, 2)
