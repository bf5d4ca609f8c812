"""The sections on fitting: how well it predicts and certifies real students, and what it costs."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import ROOT, Cost, Rows, ckt, cost_text, job, pybkt

TURNS = 3
TIMED = ("forget_se", "lkt")


def accuracy(args: argparse.Namespace, folder: Path) -> Rows:
    yield ["log", "tracer", "pyBKT", "calibrated", "`multigs`", "`ckt fit`", "pyBKT's fit"]
    for name, train, test in _public_logs(folder):
        fitted, scored = _held_out(train, test, folder)
        plain, by_step = (pybkt(args, "held_out", train, test, way) for way in ("plain", "multigs"))
        ours = [f"{scored[layer]['auc']:.4f}" for layer in ("tracer", "calibrated")]
        theirs = [f"{cost.result['auc']:.4f}" if cost else "" for cost in (plain, by_step)]
        costs = [cost_text(fitted), cost_text(plain.timed("fit")) if plain else ""]
        yield [name, ours[0], theirs[0], ours[1], theirs[1], *costs]


def stopping(args: argparse.Namespace, folder: Path) -> Rows:
    names = ["default", "skippable", "3-in-a-row", "4-in-a-row"]
    yield ["log", *names]
    for name, train, test in _public_logs(folder):
        ckt("fit", train, "--out", folder / "model")
        found = ckt("policies", test, "--model", folder / "model").result["policies"]
        cells = {it["name"]: it for it in found}
        yield [name, *("{share:.3f} / {success:.3f}".format(**cells[each]) for each in names)]


def forgetting(args: argparse.Namespace, folder: Path) -> Rows:
    yield ["log", "forgetting", "tracer", "calibrated", "after a day: predicted", "right"]
    for name, train, test in _public_logs(folder):
        for options in (["--no-forgetting"], []) if name in TIMED else ():
            fitted, scored = _held_out(train, test, folder, *options)
            numbers = [scored[layer]["auc"] for layer in ("tracer", "calibrated")]
            numbers += job("after_a_day", test, folder / "model").result.values()
            kept = "yes" if fitted.result["forgetting"]["kept"] else "no"
            yield [name, kept, *(f"{number:.3f}" for number in numbers)]


def release(args: argparse.Namespace, folder: Path) -> Rows:
    """Whole commands on the million-step log with one to three KCs, beside an earlier version."""
    yield ["", "now", "released", "speed", "memory", "log-likelihood"]
    if args.released is None:
        return
    job("write_mixed", folder, 1_000_000)
    files, out = sorted(folder.glob("part-*.csv")), ("--out", folder / "out")
    truth = "--params", "0.3,0.15,0.2,0.1"
    for label, words in {
        "`ckt fit`": ("fit", *files, *out),
        "`ckt fit --textbook`": ("fit", *files, *out, "--textbook"),
        "`ckt replay`": ("replay", *files, *truth, *out),
        "`ckt audit`": ("audit", *files),
    }.items():
        turns = [[ckt(*words, root=root) for root in (ROOT, args.released)] for _ in range(TURNS)]
        now, then = map(min, zip(*turns, strict=True))
        fits = [cost.result.get("log_likelihood") for cost in (now, then)]
        ratios = f"{then.cpu / now.cpu:.2f}", f"{now.mib / then.mib:.2f}"
        yield [
            label,
            cost_text(now),
            cost_text(then),
            *ratios,
            f"{fits[0] / fits[1]:.5f}" if all(fits) else "",
        ]


def wide(args: argparse.Namespace, folder: Path) -> Rows:
    yield ["KCs on each of 5,000 steps", "`ckt fit`"]
    for width in 10, 100, 256:
        job("write_wide", folder, width)
        yield [str(width), cost_text(ckt("fit", folder / "log.csv", "--out", folder / "out"))]


def _public_logs(folder: Path) -> Iterator[tuple[str, Path, Path]]:
    for train in sorted(Path(os.environ.get("CKT_REAL_LOGS", folder), "plain").glob("*_train.csv")):
        name = train.name.removesuffix("_train.csv")
        yield name, train, train.with_name(f"{name}_test.csv")


def _held_out(train: Path, test: Path, folder: Path, *options: str) -> tuple[Cost, Any]:
    fitted = ckt("fit", train, "--out", folder / "model", *options)
    return fitted, ckt("evaluate", test, "--model", folder / "model").result
