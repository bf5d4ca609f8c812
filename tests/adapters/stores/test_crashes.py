"""Real processes, really killed."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from ckt_engine import Engine, model_to_json

EVENTS = 2_000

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
    for lifetime in [*(draw.randint(1, 120) for _ in range(4)), None]:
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
        runs = list(queues.map(lambda seed: deliver(place, model, answers, seed), range(4)))

    store, replay = opened(), Engine(model)
    stored, replayed = [], {}
    for student in store.students():
        for event, _, _ in store.history(student)[1]:
            stored.append((student, event.problem, event.correct, event.event_id))
            replayed[event.event_id] = replay.observe(student, *event[:3]).after
        cached = store.load(student, replay.tracer.fingerprint)
        assert (cached.state, list(cached.pending)) == (replay.state(student), [])
    assert sorted(stored) == sorted(answers)
    for results in runs:
        assert len(results) == 2 * EVENTS
        assert all(after == replayed[event_id] for event_id, after in results)


def test_a_store_in_use_can_be_forked(model, place, opened):
    script = """
import os, sys
from ckt_adapters.stores import open_store
from ckt_engine import Engine, model_from_json

with open_store(sys.argv[1]) as store:
    engine = Engine(model_from_json(sys.argv[2]), store=store)
    engine.observe("ada", "sum", "answer", True)
    child = os.fork()
    for _ in range(40):
        engine.observe("ada", "sum", "answer", True)
    if child:
        assert os.waitpid(child, 0)[1] == 0
        engine.observe("ada", "sum", "answer", True)
"""
    subprocess.run([sys.executable, "-c", script, place, model_to_json(model)], check=True)
    assert Engine(model, store=opened()).state("ada").servings == 82
