import logging
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from itertools import islice

import pytest

from ckt_adapters.stores import turns
from ckt_engine import Engine, Standard
from ckt_engine.errors import StoreUnavailableError


class Slow(Standard):
    """So slow that another worker stores an answer while it traces every third one."""

    calls = 0

    def update(self, kcs, correct):
        Slow.calls += 1
        if Slow.calls % 3 == 0:
            Slow.overtake()
        return super().update(kcs, correct)


@pytest.mark.parametrize(
    "write",
    [
        lambda engine: engine.ledger.cache("ada"),
        lambda engine: engine.assign("ada", "multiply", known=0.6),
        lambda engine: engine.regrade("ada", "0", True),
    ],
)
def test_a_long_rebuild_catches_up_with_a_student_who_keeps_answering(write, model, store, caplog):
    store.turn = nullcontext  # Workers in two processes take no turns.
    old, new = Engine(model, store=store), Engine(model, Slow(), store=store)
    for number in range(30):
        old.observe("ada", "sum", "answer", True, event_id=str(number))
    Slow.calls, Slow.overtake = 0, lambda: old.observe("ada", "sum", "answer", True)
    with caplog.at_level(logging.DEBUG, "ckt_engine"):
        write(new)
    answers = [record for record in new.records("ada") if record.event.kind == "answer"]
    assert len(answers) == new.progress("ada")["add"].attempts > 40
    assert Slow.calls <= 2 * len(answers)  # A regrade also traces the answers as they were.
    assert "Contention" in caplog.text
    assert "ada" not in caplog.text


def test_a_retraction_during_a_rebuild_is_not_missed(model, store):
    old, new = Engine(model, store=store), Engine(model, Slow(), store=store)
    for number in range(3):
        old.observe("ada", "sum", "answer", True, event_id=str(number))
    Slow.calls, Slow.overtake = 0, lambda: old.retract("ada", "0")
    new.ledger.cache("ada")
    assert new.progress("ada")["add"].attempts == 2


def test_only_a_short_queue_waits_behind_a_stalled_turn(monkeypatch):
    monkeypatch.setattr(turns, "STALLED", 0.01)
    queues = turns.Turns(timeout=600)

    def write(student):
        with queues.take(student):
            return student

    with ThreadPoolExecutor(20) as workers, queues.take("ada"):
        calls = [workers.submit(write, "ada") for _ in range(20)]
        refused = list(islice(as_completed(calls), 20 - turns.SHORT_QUEUE))
        assert write("bob") == "bob"
    assert all(isinstance(call.exception(), StoreUnavailableError) for call in refused)
    assert sum(call.exception() is None for call in calls) == turns.SHORT_QUEUE


def test_an_overview_takes_as_many_reads_for_many_students_as_for_one(model, opened, monkeypatch):
    store, names, reads = opened(), [f"s{number}" for number in range(12)], []
    engines = [Engine(model, store=store), Engine(model, Standard(), store=store)]
    for number, name in enumerate(names[:10] * 3):
        engines[number % 7 > 2].observe(name, "mixed", "answer", number % 2, view=number)
    read = store._read
    monkeypatch.setattr(store, "_read", lambda work: reads.append(work) or read(work))
    engines[0].overview(names[:1])
    for_one = len(reads)
    overview = engines[0].overview(names)
    assert len(reads) - for_one <= for_one <= 3
    assert overview == {name: engines[0].progress(name) for name in names}
