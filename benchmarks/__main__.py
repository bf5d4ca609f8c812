"""Speed, memory and accuracy beside pyBKT and hmm-scalable: the tables of docs/performance.md.

    python -m benchmarks --pybkt PYTHON --hmm-scalable FOLDER [SECTION ...]

A peer that is not given is left out. All logs but those of `accuracy` are simulated.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

from benchmarks.measure import Cost, ckt, measure

Rows: TypeAlias = Iterator[list[str]]


def peers(args: argparse.Namespace, folder: Path) -> Rows:
    log, text, model, out = (folder / name for name in ("log.csv", "log.txt", "model", "out"))
    _job("write_single", folder)
    live, fitted = _job("live"), _job("fit_in_memory", log, model)
    replayed = _job("replay_in_memory", log, model).timed("replay")
    yield ["", "ckt-engine", "peer", "the peer's", "ratio"]

    bkt = _pybkt(args, "in_memory", log)
    update = bkt and bkt.timed("update")
    yield _beside("`Engine.observe`, in memory", live.timed("observe"), "pyBKT", update)
    yield _beside("`Tracer.step`", live.timed("step"), "pyBKT", update)
    yield _beside("replay from memory", replayed, "pyBKT", bkt and bkt.timed("predict"))
    yield _beside("fit from memory", fitted.timed("fit"), "pyBKT", bkt and bkt.timed("fit"))
    if bkt:
        ours, theirs = (cost.result["log_likelihood"] for cost in (fitted, bkt))
        yield [
            "its log-likelihood",
            f"{ours:,.0f}",
            "pyBKT",
            f"{theirs:,.0f}",
            f"{theirs / ours:.5f}",
        ]

    whole = ckt("fit", log, "--out", out).then(ckt("evaluate", log, "--model", out))
    yield _beside("`ckt fit`, `ckt evaluate`", whole, "pyBKT", _pybkt(args, "script", log))
    theirs = args.pybkt and _import(args.pybkt, "pyBKT.models")
    yield _beside("import", _import(sys.executable, "ckt_engine"), "pyBKT", theirs)

    trained = _hmm(args, "trainhmm", "-s", "1.1", text, folder / "hmm")
    ours = ckt("fit", log, "--no-calibration", "--out", out, repeats=3)
    yield _beside("file to model", ours, "hmm-scalable", trained)
    predicted = _hmm(args, "predicthmm", "-p", "1", text, folder / "hmm", out)
    ours = _job("predict_to_file", log, model, out, repeats=3)
    yield _beside("file to a prediction a step", ours, "hmm-scalable", predicted)
    predicted = _hmm(args, "predicthmm", "-p", "2", text, folder / "hmm", out)
    ours = ckt("replay", log, "--model", model, "--out", out, repeats=3)
    yield _beside("`ckt replay`, with KC values", ours, "hmm-scalable", predicted)


def live(args: argparse.Namespace, folder: Path) -> Rows:
    found = _job("live").result
    yield ["", "`Tracer.step`", "`Engine.observe`"]
    cases = {
        "": "one KC",
        "_wide": "three KCs",
        "_1000": "one KC, of 1,000 met",
        "_wide_1000": "three KCs, of 1,000 met",
        "_late": "one KC, after a million answers",
    }
    for case, label in cases.items():
        times = [(found.get(call + case), found[call]) for call in ("step", "observe")]
        yield [label, *(f"{_time(t)} ({t / base:.2f})" if t else "" for t, base in times)]


def shapes(args: argparse.Namespace, folder: Path) -> Rows:
    yield ["log", "replay", "plain loop", "ratio"]
    for name, (ours, loop) in _job("shapes").result.items():
        yield [name, _time(ours), _time(loop), f"{loop / ours:.1f}"]


def accuracy(args: argparse.Namespace, folder: Path) -> Rows:
    logs = Path(os.environ.get("CKT_REAL_LOGS", folder), "plain")
    yield ["log", "tracer AUC", "calibrated AUC", "`ckt fit`", "pyBKT AUC", "pyBKT fit"]
    for train in sorted(logs.glob("*_train.csv")):
        name = train.name.removesuffix("_train.csv")
        test, model = logs / f"{name}_test.csv", folder / "model"
        fitted = ckt("fit", train, "--out", model)
        scored = ckt("evaluate", test, "--model", model).result
        bkt = _pybkt(args, "held_out", train, test)
        ours = [f"{scored[layer]['auc']:.4f}" for layer in ("tracer", "calibrated")]
        theirs = [f"{bkt.result['auc']:.4f}", _cost(bkt.timed("fit"))] if bkt else ["", ""]
        yield [name, *ours, _cost(fitted), *theirs]


def scale(args: argparse.Namespace, folder: Path) -> Rows:
    yield ["steps", "command", "workers", "CPU", "wall", "largest process"]
    given, out = ("--model", folder / "truth.json"), ("--out", folder / "out")
    for steps in 1_000_000, 10_000_000:
        _job("write_mixed", folder, steps)
        files = sorted(folder.glob("part-*.csv"))
        for command, options in {"audit": given, "replay": (*given, *out), "fit": out}.items():
            for workers in (0,) if command == "replay" else (0, 1, 2):
                cost = ckt(command, *files, *options, *(["--workers", workers] if workers else []))
                measured = _time(cost.cpu), _time(cost.wall), f"{cost.mib:,.0f} MiB"
                yield [f"{steps:,}", command, str(workers or "none"), *measured]


SECTIONS: dict[str, Callable[[argparse.Namespace, Path], Rows]] = {
    section.__name__: section for section in (peers, live, shapes, accuracy, scale)
}


def _job(name: str, *words: object, repeats: int = 1) -> Cost:
    return measure(sys.executable, "-m", "benchmarks.jobs", name, *words, repeats=repeats)


def _pybkt(args: argparse.Namespace, name: str, *words: object) -> Cost | None:
    return measure(args.pybkt, "-m", "benchmarks.pybkt_jobs", name, *words) if args.pybkt else None


def _hmm(args: argparse.Namespace, program: str, *words: object) -> Cost | None:
    return measure(args.hmm_scalable / program, *words, repeats=3) if args.hmm_scalable else None


def _import(python: str, module: str) -> Cost:
    script = f"from time import process_time as t; start = t(); import {module}; print(t() - start)"
    cost = measure(python, "-c", script, repeats=5)
    return cost._replace(cpu=cost.result)


def _beside(label: str, ours: Cost, peer: str, theirs: Cost | None) -> list[str]:
    compared = [peer, _cost(theirs), f"{theirs.cpu / ours.cpu:.2f}"] if theirs else ["", "", ""]
    return [label, _cost(ours), *compared]


def _cost(cost: Cost) -> str:
    """A process's peak says nothing about one small call in it."""
    return _time(cost.cpu) + (f", {cost.mib:,.0f} MiB" if cost.cpu > 1e-3 else "")


def _time(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--pybkt", metavar="PYTHON", help="of an environment with its C++ build")
    parser.add_argument("--hmm-scalable", type=Path, metavar="FOLDER", help="with its programs")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    for name in args.sections or SECTIONS:
        print(f"\n{name}\n")
        with tempfile.TemporaryDirectory() as folder:
            for number, row in enumerate(SECTIONS[name](args, Path(folder))):
                print(
                    f"| {' | '.join(row)} |" + ("" if number else f"\n{'|---' * len(row)}|"),
                    flush=True,
                )


if __name__ == "__main__":
    main()
