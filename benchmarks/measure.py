"""Running a job in a fresh process, on one thread, and measuring it."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

Rows: TypeAlias = Iterator[list[str]]

ROOT = Path(__file__).parents[1]
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class Cost(NamedTuple):
    """CPU seconds, children included; wall seconds; the largest process's peak; its output."""

    cpu: float
    wall: float
    mib: float
    printed: str

    @property
    def result(self) -> Any:
        return json.loads(self.printed)

    def timed(self, key: str) -> "Cost":
        """With the CPU time that the job took for one part of its work."""
        return self._replace(cpu=self.result[key])

    def then(self, other: "Cost") -> "Cost":
        peak = max(self.mib, other.mib)
        return Cost(self.cpu + other.cpu, self.wall + other.wall, peak, other.printed)


def ckt(*words: object, root: Path = ROOT) -> Cost:
    return measure(sys.executable, "-m", "ckt_adapters.cli", *words, "--json", root=root)


def job(name: str, *words: object, root: Path = ROOT) -> Cost:
    return measure(sys.executable, "-m", "benchmarks.jobs", name, *words, root=root)


def pybkt(args: argparse.Namespace, name: str, *words: object) -> Cost | None:
    return measure(args.pybkt, "-m", "benchmarks.pybkt_jobs", name, *words) if args.pybkt else None


def cost_text(cost: Cost) -> str:
    """A process's peak says nothing about one small call in it."""
    return time_text(cost.cpu) + (f", {cost.mib:,.0f} MiB" if cost.cpu > 1e-3 else "")


def time_text(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds:.2f} s"


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of some calls in this process."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def measure(*words: object, root: Path = ROOT) -> Cost:
    """Run a command in a checkout. A child starts at its parent's peak memory: keep that small."""
    command = list(map(str, words))
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        path = os.pathsep.join(map(str, [root.resolve(), root.resolve() / "adapters"]))
        environment = {**os.environ, **_ONE_THREAD, "PYTHONPATH": path}
        process = subprocess.Popen(command, stdout=out, stderr=err, cwd=root, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        wall = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{err.read()}")
        mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Cost(usage.ru_utime + usage.ru_stime, wall, mib, out.read())
