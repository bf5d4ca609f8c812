"""Real processes, really killed."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from ckt_engine import Engine, model_to_json

EVENTS = 120

WORKER = """
import json, sys
from ckt_adapters.stores import open_store
from ckt_engine import Engine, model_from_json

place, model, answers = json.load(sys.stdin)
with open_store(place) as store:
    engine = Engine(model_from_json(model), store=store)
    for student, problem, correct, event_id in answers:
        update = engine.observe(student, problem, "answer", correct, event_id=event_id)
        print(json.dumps([event_id, update.after]), flush=True)
"""


def deliver(place, model, answers, seed):
    """Deliver each answer twice through a worker that keeps being killed, as a queue would."""
    draw, results = random.Random(seed), []
    queue = draw.sample(answers * 2, 2 * len(answers))
    # Early in the run most deliveries are still writes.
    for lifetime in [*(draw.randint(1, 60) for _ in range(2)), None]:
        with subprocess.Popen(
            [sys.executable, "-c", WORKER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as worker:
            json.dump([place, model_to_json(model), queue[len(results) :]], worker.stdin)
            worker.stdin.close()
            for done, line in enumerate(worker.stdout, 1):
                results.append(json.loads(line))
                if done == lifetime:
                    worker.kill()
                    break
        assert worker.returncode == (0 if lifetime is None else -9)
    return results


def test_killed_workers_neither_lose_nor_double_an_answer(model, place, opened):
    draw = random.Random(0)
    answers = [
        (f"s{draw.randrange(12)}", draw.choice(list(model.problems)), draw.random() < 0.5, f"e{n}")
        for n in range(EVENTS)
    ]
    with ThreadPoolExecutor(4) as queues:
        runs = list(queues.map(lambda seed: deliver(place, model, answers, seed), range(3)))

    store, replay = opened(), Engine(model)
    stored, replayed = [], {}
    for student in store.students():
        for event in (record.event for record in store.history(student)[1]):
            stored.append((student, event.problem, event.correct, event.event_id))
            replayed[event.event_id] = replay.observe(
                student, event.problem, event.step, event.correct, time=event.time
            ).after
        cached = store.load(student, replay.tracer.fingerprint)
        assert (cached.state, list(cached.pending)) == (replay.state(student), [])
    assert sorted(stored) == sorted(answers)
    for results in runs:
        assert len(results) == 2 * EVENTS
        assert all(after == replayed[event_id] for event_id, after in results)


def test_a_store_can_be_forked_while_threads_write_to_it(model, place, opened):
    script = """
import os, signal, sys, threading
from ckt_adapters.stores import open_store
from ckt_engine import Engine, model_from_json

store, model, stop, count = open_store(sys.argv[1]), model_from_json(sys.argv[2]), False, []
engines = [Engine(model, store=store), Engine(model)]

def keep_answering(engine):
    while not stop:
        engine.observe("ada", "sum", "answer", True)
        count.append(engine is engines[0])

threads = [threading.Thread(target=keep_answering, args=[engine]) for engine in engines]
for thread in threads:
    thread.start()
children = []
for _ in range(6):
    if not (child := os.fork()):
        signal.alarm(100)
        for engine in engines * 5:
            engine.observe("ada", "sum", "answer", True)
        os._exit(0)
    children.append(child)
stop = True
for thread in threads:
    thread.join()
store.close()
assert [os.waitpid(child, 0)[1] for child in children] == [0] * 6
print(sum(count) + 30)
"""
    command = [sys.executable, "-W", "ignore", "-c", script, place, model_to_json(model)]
    acknowledged = int(subprocess.check_output(command))
    assert len(opened().history("ada")[1]) == acknowledged
