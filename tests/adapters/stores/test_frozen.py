import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from ckt_engine import Engine, Event, Model, Params

MODEL = Model(
    kcs={"add": Params(0.96, 0.25, 0.2, 0.05), "multiply": Params(0.3, 0.25, 0.2, 0.05)},
    problems={"mixed": {"answer": ["add", "multiply"]}},
)


def restore(place):
    folder = Path(__file__).with_name("frozen")
    if place.startswith("postgres"):
        with psycopg.connect(place) as connection:
            connection.execute((folder / "format-1.postgres.sql").read_bytes())
    else:
        with closing(sqlite3.connect(place)) as connection:
            connection.executescript((folder / "format-1.sqlite.sql").read_text("utf-8"))


def test_a_database_of_format_1_keeps_its_events_results_and_amendments(place, opened):
    restore(place)
    engine = Engine(MODEL, store=opened())
    [regraded, anonymous] = engine.store.history("学生")[1]
    assert regraded.event == Event(
        "6+3", "sum", False, ("add",), None, "sums", 1700000030, "regraded"
    )
    assert (regraded.amendment, anonymous.event.event_id) == ("regraded", None)

    first = engine.observe("ada", "mixed", "answer", False, event_id="first", view=1)
    assert first.after == pytest.approx({"add": 0.955, "multiply": 0.297}, abs=5e-4)
    assert engine.observe("ada", "mixed", "answer", True, event_id="retry", view=1).retry
    assert engine.observe("ada", "mixed", "answer", False, event_id="retracted").serving == 2
    assert engine.mastery("ada") == pytest.approx(first.after, abs=1e-12)

    assert engine.observe("ada", "mixed", "answer", True, event_id="new").serving == 2
    assert engine.store.contents().events == 6
