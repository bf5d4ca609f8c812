"""Refinement from a tutor log: faults found in simulated logs, and the gain on real ones.

    python -m benchmarks.remap [PART...] [--seeds 0 1 2] [--real TRAIN TEST] [--geometry FILE]

The parts are cells, kinds, splits, untold and large. The method was developed on seeds from 100 up.
"""

import argparse
import resource
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from ckt_adapters.cli.output import table
from ckt_adapters.readers import read_log
from ckt_engine.evaluate.folds import Folds
from ckt_engine.evaluate.scores import Scores, log_losses
from ckt_engine.fit import UNFITTED, fit
from ckt_engine.log import Log
from ckt_engine.log.shards import LocalShards
from ckt_engine.mapping import MapChange, Refinement, StepMap
from ckt_engine.numeric.intervals import bootstrap
from ckt_engine.refinement import refine
from ckt_engine.remap import mapping_of
from ckt_engine.replay import Replay, replay
from tests.faults import Course, factors, halved, hardened, lumped, spoiled, uneven, wrong_cells
from tests.synthetic import mixed_log

PLANTED = 4


def as_drawn(log: Log, seed: int) -> Log:
    return log


CASES = {
    "10 KCs missing, 10 spurious": (10, 10, as_drawn),
    "20 KCs spurious": (0, 20, as_drawn),
    "20 KCs missing": (20, 0, as_drawn),
    "right mapping": (0, 0, as_drawn),
    "right mapping, 20 steps made hard": (0, 0, hardened),
    "right mapping, uneven steps and students": (0, 0, uneven),
    "10 missing, 10 spurious, uneven steps and students": (10, 10, uneven),
}


class Run(NamedTuple):
    wrong_left: int
    harmed: int
    regrouped: int
    seconds: float


def timed(log: Log, mapping: StepMap | None = None, **options: Any) -> tuple[Refinement, float]:
    start = time.process_time()
    return refine(log, mapping, **options), time.process_time() - start


def trial(log: Log, missing: int, spurious: int, seed: int) -> Run:
    """No true parameter is given. Any split or merge is a false one."""
    truth = mapping_of(log)
    result, seconds = timed(log, spoiled(truth, missing, spurious, seed))
    edits = [change for change in result.recommended if not change.regroups]
    left = wrong_cells(result.apply(edits), truth)
    harmed = (left - missing - spurious + len(edits)) // 2
    return Run(left, harmed, len(result.recommended) - len(edits), seconds)


def cells(seeds: Sequence[int]) -> None:
    print("Simulated: 1,000 students, 150 steps each, 200 items, 40 KCs")
    print("case: wrong cells left by seed; right cells changed; splits and merges; most CPU s")
    logs = {seed: mixed_log([150] * 1_000, kcs=40, items=200, seed=seed)[0] for seed in seeds}
    for case, (missing, spurious, altered) in CASES.items():
        runs = [trial(altered(logs[seed], seed), missing, spurious, seed) for seed in seeds]
        left, harmed, regrouped, seconds = zip(*runs, strict=True)
        figures = " ".join(map(str, left)), sum(harmed), sum(regrouped), f"{max(seconds):.1f}"
        print(f"{case}:", "; ".join(map(str, figures)), flush=True)


def kinds(seeds: Sequence[int]) -> None:
    print("Simulated: 150 students, 6 KCs of 16 steps, which are right or each hide two skills")
    print("order: right KCs split, given a lead, other changes; hidden pairs split, rightly")
    for order in "random", "fixed", "blocked":
        right, hiding = Course(order=order), Course(kcs=12, steps=8, spread=0.5, order=order)
        counts = np.zeros(5, int)
        for seed in seeds:
            found = [change.evidence.kind for change in refine(right.log(seed)).changes]
            counts[:3] += [found.count(kind) for kind in ("transfer", "difficulty", None)]
            truth = mapping_of(log := hiding.log(seed))
            lumps, hidden = lumped(truth, 6)
            made = [each for each in refine(log, lumps).recommended if each.action == "split"]
            counts[3:] += len(made), sum(parts(change, hidden, truth) for change in made)
        print(f"{order}, of {6 * len(seeds)}:", *counts, flush=True)


def splits(seeds: Sequence[int]) -> None:
    regroupings(seeds, {"lumps split by their true factor": told, "right mappings split": misled})


def untold(seeds: Sequence[int]) -> None:
    regroupings(seeds, {"lumps split with no factor": unexplained, "halves merged": merged})


def regroupings(seeds: Sequence[int], counts: dict[str, Callable[[Log, int], int]]) -> None:
    print(f"Simulated: 300 students, 100 steps each, 80 items, 12 KCs; {PLANTED} faults a seed")
    logs = {seed: mixed_log([100] * 300, 12, items=80, widest=2, seed=seed)[0] for seed in seeds}
    for kind, altered in {"even": as_drawn, "uneven": uneven}.items():
        for title, count in counts.items():
            found = [count(altered(logs[seed], seed), seed) for seed in seeds]
            print(f"{kind} steps and students, {title}: {sum(found)}, by seed", *found, flush=True)


def told(log: Log, seed: int) -> int:
    truth = mapping_of(log)
    lumps, hidden = lumped(truth, PLANTED)
    found = refine(log, lumps, factors=factors(truth, [kcs[0] for kcs in hidden.values()], seed))
    wanted = {(kc, f"has {kcs[0]}") for kc, kcs in hidden.items()}
    return sum((change.kc, change.factor) in wanted for change in found.recommended)


def misled(log: Log, seed: int) -> int:
    found = refine(log, factors=factors(mapping_of(log), [], seed))
    return int(any(change.action == "split" for change in found.recommended))


def unexplained(log: Log, seed: int) -> int:
    truth = mapping_of(log)
    lumps, hidden = lumped(truth, PLANTED)
    found = refine(log, lumps)
    return sum(parts(change, hidden, truth) for change in found.recommended if change.kc in hidden)


def merged(log: Log, seed: int) -> int:
    truth = mapping_of(log)
    twins = [(f"{kc}a", f"{kc}b") for kc in truth.kcs[:PLANTED]]
    return sum(change.kcs in twins for change in refine(log, halved(truth, PLANTED)).changes)


def parts(change: MapChange, hidden: dict[str, tuple[str, str]], truth: StepMap) -> bool:
    """Whether a split puts nine in ten steps on a side where their true KC is the commoner."""
    needs, kcs = truth.to_mapping(), hidden[change.kc]
    counts = [
        [sum(kc in needs[item] for item in side.items) for kc in kcs] for side in change.sides
    ]
    steps = sum(len(side.items) for side in change.sides)
    return change.action == "split" and sum(map(max, counts)) >= 0.9 * steps


def large(seeds: Sequence[int]) -> None:
    log, _ = mixed_log([500] * 4_000, kcs=300, items=20_000, seed=seeds[0])
    run = trial(log, 100, 100, seeds[0])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print("Simulated: 2 million answers, 20,000 items, 300 KCs, 200 wrong cells")
    print(f"{run}, peak {peak:.1f} GiB")


def tested(train: Log, test: Log, mapping: StepMap) -> Replay:
    return replay(test, fit(train, start=mapping.into(UNFITTED)).model)


def real(train_path: str, test_path: str) -> None:
    """The test students take no part in the search, the vetting or the fits."""
    train, test = read_log(train_path), read_log(test_path).mapped()
    result, seconds = timed(train)
    actions = " ".join(change.evidence.kind or change.action for change in result.changes)
    print(f"{train_path}, in {seconds:.0f} CPU s: {actions}", *result.notes, sep="\n")
    rows, losses = [], []
    for name, mapping in (("given", result.original), ("refined", result.refined)):
        traced = tested(train, test, mapping)
        losses.append(log_losses(traced.predicted, traced.log.correct))
        scores = [Scores.of(p, traced.log.correct) for p in (traced.predicted, traced.calibrated)]
        rows.append([name, *(f"{x:.4f}" for each in scores for x in (each.log_loss, each.auc))])
    print(table(["mapping", "log loss", "AUC", "calibrated log loss", "calibrated AUC"], rows))
    gains = np.bincount(test.student.codes, losses[0] - losses[1])
    [interval] = bootstrap(lambda drawn: np.array([drawn @ gains]), len(gains))
    print(
        f"Gain on {len(test):,} answers of {len(gains):,} test students: {gains.sum():.1f} nats, "
        f"95% interval {np.round(interval or (), 1)}"
    )


def geometry(path: str) -> None:
    """The search runs inside each of five folds of students. Leads are accepted."""
    for kc_model in "Textbook", "Single-KC":
        whole = read_log(path, kc_model=kc_model, keep=["CF (*)"])
        folds = Folds.of(LocalShards([whole]), 5)
        for name, log in {"with": whole, "without": attrs.evolve(whole, tags={})}.items():
            errors = np.empty((2, len(log)))
            for aside in (folds.inside(log, fold) for fold in range(folds.count)):
                train, test = log.take(~aside), log.take(aside)
                found = refine(train)
                mappings = found.original, found.apply(found.changes)
                for row, mapping in zip(errors, mappings, strict=True):
                    row[aside] = tested(train, test, mapping).predicted - test.correct
            given, refined = np.sqrt((errors**2).mean(axis=1))
            result, seconds = timed(log)
            print(f"{kc_model}, {name} factors: RMSE {given:.4f} to {refined:.4f}, {seconds:.1f} s")
            for each in result.changes:
                print(f"  {each.label}: {each.evidence.kind}, by {each.factor}", flush=True)


def main() -> None:
    simulations = {
        "cells": cells,
        "kinds": kinds,
        "splits": splits,
        "untold": untold,
        "large": large,
    }
    parser = argparse.ArgumentParser(description="Benchmark refinement from a tutor log.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(simulations)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--real", nargs=2, metavar=("TRAIN", "TEST"), help="logs split by student")
    parser.add_argument("--geometry", metavar="FILE", help="DataShop's dataset 76, as transactions")
    args = parser.parse_args()
    for part in args.parts or ([] if args.real or args.geometry else ["cells", "kinds", "splits"]):
        simulations[part](args.seeds)
    if args.real:
        real(*args.real)
    if args.geometry:
        geometry(args.geometry)


if __name__ == "__main__":
    main()
