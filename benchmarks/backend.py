"""Latency of the engine's calls on each store, and over HTTP, on simulated answers.

Run `python -m benchmarks.backend`. PostgreSQL is included if CKT_POSTGRES_URL is set; the tables
go in schemas of their own, which are dropped afterwards. Times are wall-clock, since a commit is
mostly waiting. What is compared is called in turns, so that all of it meets the same noise.
"""

import argparse
import http.client
import itertools
import json
import os
import random
import re
import secrets
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

from ckt_adapters.files import save_model
from ckt_adapters.stores import open_store
from ckt_engine import Engine, Lesson, MemoryStore, Model, Params, Store

CLIENTS = 16
ERASURES = 30
LONG_HISTORY = 5_000
CLASS = 200

MODEL = Model(
    kcs={f"kc-{kc}": Params(0.2, 0.02, 0.25, 0.1) for kc in range(100)},
    problems={
        f"problem-{n}": {"answer": [f"kc-{(n // 10 + more) % 100}" for more in range(n % 3 + 1)]}
        for n in range(1000)
    },
    lessons={"first": Lesson(tuple(f"problem-{n}" for n in range(80)), {})},
)
PROBLEMS = list(MODEL.problems)
MET = PROBLEMS[::10]
"""What the timed students practise: a tenth of the problems, and every KC."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2000, help="timed calls of each kind")
    parser.add_argument("--students", type=int, default=10_000, help="in the large store")
    args = parser.parse_args()
    print("| Store | Call | Median, ms | 99th percentile, ms | Bare commits |")
    print("|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        save_model(MODEL, folder / "model.json")
        shared = MemoryStore()
        _report("memory", _in_process(MemoryStore(), shared, shared, {}, args))
        databases = {"SQLite": _sqlite(folder)}
        if url := os.environ.get("CKT_POSTGRES_URL"):
            databases["PostgreSQL"] = _postgres(url)
        for name, database in databases.items():
            small, large, commit = stack.enter_context(database)
            with open_store(small) as one, open_store(large) as two, open_store(large) as three:
                _report(name, _in_process(one, two, three, {"bare commit": commit}, args))
            _report(name, _over_http(folder / "model.json", large, args.calls))
        with open_store(large) as last:
            _overviews(last)


@contextmanager
def _sqlite(folder: Path) -> Iterator[tuple[str, str, Callable[[], object]]]:
    with closing(sqlite3.connect(folder / "bare.db", isolation_level=None)) as bare:
        bare.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "CREATE TABLE bare (value TEXT)"
        )
        commit = partial(bare.execute, "INSERT INTO bare VALUES (?)", ["answer"])
        yield str(folder / "small.db"), str(folder / "large.db"), commit


@contextmanager
def _postgres(url: str) -> Iterator[tuple[str, str, Callable[[], object]]]:
    small, large = (f"benchmark_{secrets.token_hex(6)}" for _ in range(2))
    within = f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D"
    with psycopg.connect(url, autocommit=True) as bare:
        bare.execute(f"CREATE SCHEMA {small}; CREATE SCHEMA {large}; SET synchronous_commit = on")
        try:
            bare.execute(f"CREATE TABLE {small}.bare (value TEXT)")
            commit = partial(bare.execute, f"INSERT INTO {small}.bare VALUES (%s)", ["answer"])
            yield within + small, within + large, commit
        finally:
            bare.execute(f"DROP SCHEMA {small}, {large} CASCADE")


def _in_process(
    small: Store,
    large: Store,
    large_again: Store,
    bare: Mapping[str, Callable[[], object]],
    args: argparse.Namespace,
) -> dict[str, list[float]]:
    timed = [f"timed-{number}" for number in range(CLIENTS)]
    _fill(small, timed, 2 * len(MET), MET)
    _fill(large, timed, LONG_HISTORY, MET)
    _fill(large, [f"other-{number}" for number in range(args.students)], 20, MET)
    _fill(large, ["roamer"], 2 * len(MET), MET)
    _fill(large, ["veteran"], len(PROBLEMS), PROBLEMS)
    draw = random.Random(0)
    engines = {"small": Engine(MODEL, store=small), "large": Engine(MODEL, store=large)}

    def observe(engine: Engine, students: list[str]) -> None:
        engine.observe(draw.choice(students), **_answer(draw))

    def select(engine: Engine) -> None:
        assert engine.select(draw.choice(timed), PROBLEMS).status == "selected"

    writes: dict[str, Callable[[], object]] = {
        f"observe, {size} store": partial(observe, e, timed) for size, e in engines.items()
    }
    workers = itertools.cycle([engines["large"], Engine(MODEL, store=large_again)])
    writes["observe, two workers in turn"] = lambda: observe(next(workers), ["roamer"])
    writes["observe, all 1,000 problems met"] = partial(observe, engines["large"], ["veteran"])
    reads = {f"select, {size} store": partial(select, e) for size, e in engines.items()}
    others = (f"other-{number}" for number in range(args.students))
    erasure = {"erase, large store": lambda: large.erase(next(others, "nobody"))}
    return (
        _in_turns({**bare, **writes}, args.calls)
        | _in_turns(reads, args.calls)
        | _in_turns(erasure, ERASURES, warming=0)
    )


def _overviews(store: Store) -> None:
    """A class that was seen lately has its states decoded already. One of six in turn has not."""
    pupils = [f"pupil-{number}" for number in range(6 * CLASS)]
    _fill(store, pupils, len(MET), MET)
    engine = Engine(MODEL, store=store)
    classes = [pupils[start : start + CLASS] for start in range(0, len(pupils), CLASS)]

    def overview(turns: Iterator[list[str]], lesson: str | None) -> object:
        return engine.overview(next(turns), lesson=lesson)

    def one_by_one(turns: Iterator[list[str]], lesson: str | None) -> object:
        return [engine.mastery(student, lesson=lesson) for student in next(turns)]

    print(f"\n| {CLASS} students | Seen | `overview`, ms | `mastery` of each, ms | Ratio |")
    print("|---|---|--:|--:|--:|")
    for lesson, kcs in ("first", "a lesson's 10 KCs"), (None, "all 100 KCs"):
        for seen, among in ("lately", classes[:1]), ("not lately", classes):
            turns = itertools.cycle(among)
            work = {call.__name__: partial(call, turns, lesson) for call in (overview, one_by_one)}
            one, each = map(statistics.median, _in_turns(work, 30, warming=2).values())
            print(f"| {kcs} | {seen} | {one:.0f} | {each:.0f} | {one / each:.2f} |")


def _fill(store: Store, students: list[str], answers: int, problems: list[str]) -> None:
    engine, draw = Engine(MODEL), random.Random(1)
    for problem in itertools.islice(itertools.cycle(problems), answers):
        answer: dict[str, Any] = _answer(draw) | {"problem": problem}
        engine.observe("one", time=0.0, **answer)
    for student in students:
        store.rewrite(student, 0, engine.records("one"), engine.state("one"))


def _answer(draw: random.Random) -> dict[str, Any]:
    return {
        "problem": draw.choice(MET),
        "step": "answer",
        "correct": draw.random() < 0.4,
        "view": str(draw.getrandbits(32)),
        "event_id": f"{draw.getrandbits(128):032x}",
    }


def _over_http(model: Path, place: str, calls: int) -> dict[str, list[float]]:
    command = [sys.executable, "-m", "ckt_adapters.cli", "serve", "--model", str(model), "--port=0"]
    settings = {name: value for name, value in os.environ.items() if name != "CKT_TOKEN"}
    settings["CKT_STORE"] = place
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=settings) as server:
        try:
            assert server.stderr is not None
            greeting = server.stderr.readline()
            port = re.search(r"serving on \S+:(\d+)", greeting)
            assert port, greeting
            times = {}
            for name, route in ("observe", "observations"), ("select", "selection"):
                client = partial(_client, int(port[1]), route, max(calls // CLIENTS, 1))
                with ThreadPoolExecutor(CLIENTS) as clients:
                    each = clients.map(client, range(CLIENTS))
                    times[f"{name}, HTTP, {CLIENTS} clients"] = [*itertools.chain(*each)]
            return times
        finally:
            server.terminate()


def _client(port: int, route: str, calls: int, number: int) -> list[float]:
    draw = random.Random(f"client {number}")
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:

        def call() -> None:
            body = json.dumps(_answer(draw) if route == "observations" else {}).encode()
            headers = {"Content-Type": "application/json"}
            connection.request("POST", f"/students/timed-{number}/{route}", body, headers)
            response = connection.getresponse()
            content = response.read()
            assert response.status == 200, content

        return _in_turns({route: call}, calls)[route]


def _in_turns(
    work: Mapping[str, Callable[[], object]], calls: int, warming: int = 10
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(warming + calls):
        for name, call in work.items():
            started = time.perf_counter()
            call()
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: taken[warming:] for name, taken in times.items()}


def _report(store: str, times: Mapping[str, list[float]]) -> None:
    for name, taken in times.items():
        median, tail = (
            statistics.median(taken),
            statistics.quantiles(taken, n=100, method="inclusive")[-1],
        )
        compared = "bare commit" in times and name.startswith("observe")
        ratio = f"{median / statistics.median(times['bare commit']):.1f}" if compared else ""
        print(f"| {store} | {name} | {median:.3f} | {tail:.3f} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
