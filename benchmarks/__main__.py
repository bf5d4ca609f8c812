"""Speed, memory and accuracy beside pyBKT and hmm-scalable: the tables of docs/performance.md.

    python -m benchmarks --pybkt PYTHON --hmm-scalable FOLDER --released PATH [SECTION ...]

A peer that is not given is left out. The logs are simulated, but for the public ones of
`accuracy`, `mastery` and `forgetting`.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.fitting import accuracy, forgetting, release, stopping, wide
from benchmarks.measure import Cost, Rows, ckt, cost_text, job, measure, pybkt, time_text

TURNS = 5
"""Each side's best of this many turns is shown, since a shared machine has slow spells."""


def peers(args: argparse.Namespace, folder: Path) -> Rows:
    job("write_single", folder)
    yield ["", "ckt-engine", "peer", "the peer's", "ratio"]
    for turns in zip(*(list(_contests(args, folder)) for _ in range(TURNS)), strict=True):
        labels, ours, names, theirs = zip(*turns, strict=True)
        best, rival = min(ours), theirs[0] and min(theirs)
        compared = (
            [names[0], cost_text(rival), f"{rival.cpu / best.cpu:.2f}"] if rival else [""] * 3
        )
        yield [labels[0], cost_text(best), *compared]
        if rival and labels[0] == "fit from memory":
            own, other = (cost.result["log_likelihood"] for cost in (best, rival))
            yield [
                "its log-likelihood",
                f"{own:,.0f}",
                names[0],
                f"{other:,.0f}",
                f"{other / own:.5f}",
            ]


def _contests(
    args: argparse.Namespace, folder: Path
) -> Iterator[tuple[str, Cost, str, Cost | None]]:
    """One turn at each job: its name, our cost, the peer, and the peer's cost."""
    log, text, model, out = (folder / name for name in ("log.csv", "log.txt", "model", "out"))
    live, bkt = job("live"), pybkt(args, "in_memory", log)
    yield "`Engine.observe`, in memory", live.timed("observe"), "pyBKT", bkt and bkt.timed("update")
    yield "`Tracer.step`", live.timed("step"), "pyBKT", bkt and bkt.timed("update")
    ours = job("fit_in_memory", log, model).timed("fit")
    yield "fit from memory", ours, "pyBKT", bkt and bkt.timed("fit")
    ours = job("replay_in_memory", log, model).timed("replay")
    yield "replay from memory", ours, "pyBKT", bkt and bkt.timed("predict")
    ours = ckt("fit", log, "--out", out).then(ckt("evaluate", log, "--model", out))
    yield "`ckt fit`, then `ckt evaluate`", ours, "pyBKT", pybkt(args, "script", log)
    theirs = args.pybkt and _import(args.pybkt, "pyBKT.models")
    yield "import", _import(sys.executable, "ckt_engine"), "pyBKT", theirs

    peer, trained = "hmm-scalable", folder / "trained"
    ours = ckt("fit", log, "--no-calibration", "--out", out)
    yield "file to model", ours, peer, _hmm(args, "trainhmm", "-s", "1.1", text, trained)
    ours = job("predict_to_file", log, model, out)
    yield "file to predictions", ours, peer, _hmm(args, "predicthmm", "-p", 1, text, trained, out)
    ours = ckt("replay", log, "--model", model, "--out", out)
    yield "`ckt replay`", ours, peer, _hmm(args, "predicthmm", "-p", 2, text, trained, out)


def live(args: argparse.Namespace, folder: Path) -> Rows:
    found = job("live").result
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
        yield [label, *(f"{time_text(t)} ({t / base:.2f})" if t else "" for t, base in times)]


def shapes(args: argparse.Namespace, folder: Path) -> Rows:
    yield ["log", "replay", "plain loop", "ratio"]
    for name, (ours, loop) in job("shapes").result.items():
        yield [name, time_text(ours), time_text(loop), f"{loop / ours:.1f}"]


def scale(args: argparse.Namespace, folder: Path) -> Rows:
    """A hundred million steps: fitted from ten files, and audited from one."""
    yield ["command", "from", "CPU", "wall", "peak memory"]
    job("write_mixed", folder, 100_000_000)
    files, whole = sorted(folder.glob("part-*.csv")), folder / "whole.csv"
    yield ["`ckt fit`", "ten files", *_whole_cost(ckt("fit", *files, "--out", folder / "out"))]
    with whole.open("wb") as joined:
        for path in files:
            with path.open("rb") as part:
                if joined.tell():
                    part.readline()
                shutil.copyfileobj(part, joined)
            path.unlink()
    yield ["`ckt audit`", "one file", *_whole_cost(ckt("audit", whole))]


SECTIONS: dict[str, Callable[[argparse.Namespace, Path], Rows]] = {
    section.__name__: section
    for section in (peers, live, shapes, accuracy, stopping, forgetting, release, wide, scale)
}


def _whole_cost(cost: Cost) -> list[str]:
    return [f"{cost.cpu:,.0f} s", f"{cost.wall:,.0f} s", f"{cost.mib:,.0f} MiB"]


def _hmm(args: argparse.Namespace, program: str, *words: object) -> Cost | None:
    return measure(args.hmm_scalable / program, *words) if args.hmm_scalable else None


def _import(python: str, module: str) -> Cost:
    script = f"from time import process_time as t; start = t(); import {module}; print(t() - start)"
    cost = measure(python, "-c", script)
    return cost._replace(cpu=cost.result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--pybkt", metavar="PYTHON", help="of an environment with its C++ build")
    parser.add_argument("--hmm-scalable", type=Path, metavar="FOLDER", help="with its programs")
    parser.add_argument(
        "--released", type=Path, metavar="PATH", help="an earlier version's checkout"
    )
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
