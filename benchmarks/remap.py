"""Refinement from a tutor log: wrong cells left on simulated logs, and the gain on a real one.

    python -m benchmarks.remap [--seeds 0 1 2] [--large] [--real TRAIN TEST]

The method was developed on seeds from 100 up.
"""

import argparse
import resource
import time
from collections.abc import Sequence

import attrs
import numpy as np

from ckt_adapters.cli.output import table
from ckt_adapters.readers import read_log
from ckt_engine.evaluate.scores import Scores, log_losses
from ckt_engine.fit import UNFITTED, fit
from ckt_engine.log import Log
from ckt_engine.numeric.arrays import Floats
from ckt_engine.numeric.bootstrap import bootstrap
from ckt_engine.refinement import StepMap
from ckt_engine.remap import mapping_of, remap
from ckt_engine.replay import replay
from tests.synthetic import mixed_log


def spoiled(truth: StepMap, missing: int, spurious: int, seed: int) -> StepMap:
    """The mapping with random cells flipped. No step loses its last KC."""
    random, steps = np.random.default_rng(seed), list(truth.needs)
    needs = dict(truth.needs)
    for wanted, count in ((True, missing), (False, spurious)):
        while count:
            step, kc = steps[random.integers(len(steps))], str(random.choice(truth.kcs))
            flipped = tuple(sorted(set(needs[step]) ^ {kc}))
            if flipped and (kc in needs[step]) == (kc in truth.needs[step]) == wanted:
                needs[step], count = flipped, count - 1
    return StepMap(needs)


def as_drawn(log: Log, seed: int) -> Log:
    return log


def hardened(log: Log, seed: int) -> Log:
    """A third of the right answers to a tenth of the problems are made wrong, for no KC's sake."""
    random = np.random.default_rng(seed)
    hard = random.permutation(len(log.problem.values)) % 10 == 0
    return _with_lapses(log, hard[log.problem.codes] / 3, random)


def uneven(log: Log, seed: int) -> Log:
    """Every problem and every student has a rate of lapses of its own, from 0 to 40%."""
    random = np.random.default_rng(seed)
    by_problem, by_student = (
        random.uniform(0.6, 1, len(column.values))[column.codes]
        for column in (log.problem, log.student)
    )
    return _with_lapses(log, 1 - by_problem * by_student, random)


def _with_lapses(log: Log, chance: Floats, random: np.random.Generator) -> Log:
    return attrs.evolve(log, correct=log.correct & (random.random(len(log)) >= chance))


CASES = {
    "10 KCs missing, 10 spurious": (10, 10, as_drawn),
    "20 KCs spurious": (0, 20, as_drawn),
    "20 KCs missing": (20, 0, as_drawn),
    "right mapping": (0, 0, as_drawn),
    "right mapping, 20 steps made hard": (0, 0, hardened),
    "right mapping, uneven steps and students": (0, 0, uneven),
    "10 missing, 10 spurious, uneven steps and students": (10, 10, uneven),
}


def wrong_cells(mapping: StepMap, truth: StepMap) -> int:
    return sum(len(set(kcs) ^ set(truth.needs[step])) for step, kcs in mapping.needs.items())


def trial(log: Log, missing: int, spurious: int, seed: int) -> tuple[int, int, float]:
    """Wrong cells left, right cells changed, and CPU seconds. No true parameter is given."""
    truth = mapping_of(log, UNFITTED)
    model = spoiled(truth, missing, spurious, seed).into(UNFITTED)
    start = time.process_time()
    result = remap(log, model)
    seconds = time.process_time() - start
    left = wrong_cells(result.refined, truth)
    return left, (left - missing - spurious + len(result.changes)) // 2, seconds


def simulated(seeds: Sequence[int]) -> None:
    logs = [mixed_log([150] * 1_000, kcs=40, items=200, seed=seed)[0] for seed in seeds]
    rows = []
    for case, (missing, spurious, altered) in CASES.items():
        runs = [
            trial(altered(log, seed), missing, spurious, seed)
            for log, seed in zip(logs, seeds, strict=True)
        ]
        left, harmed, seconds = zip(*runs, strict=True)
        rows.append([case, " ".join(map(str, left)), sum(harmed), f"{max(seconds):.1f}"])
    print("Simulated: 1,000 students, 150 steps each, 200 items, 40 KCs")
    print(
        table(["case", "wrong cells left, by seed", "right cells changed", "most CPU s"], rows, 60)
    )


def large() -> None:
    log, _ = mixed_log([500] * 4_000, kcs=300, items=20_000)
    left, harmed, seconds = trial(log, 100, 100, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        "\nSimulated: 2 million answers, 20,000 items, 300 KCs, 200 wrong cells\n"
        f"{left} left, {harmed} right cells changed, {seconds:.0f} CPU s, peak {peak:.1f} GiB"
    )


def real(train_path: str, test_path: str) -> None:
    """The test students take no part in the search, the vetting or the fits."""
    train, test = read_log(train_path), read_log(test_path).mapped()
    start = time.process_time()
    result = remap(train)
    seconds = time.process_time() - start
    print(
        f"\n{train_path}: {len(result.changes)} changes in {seconds:.0f} CPU s",
        *result.notes,
        sep="\n",
    )
    rows, losses = [], []
    for name, mapping in (("given", result.original), ("refined", result.refined)):
        traced = replay(test, fit(train, start=mapping.into(UNFITTED)).model)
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


def main() -> None:
    parser = argparse.ArgumentParser(description="Benchmark refinement from a tutor log.")
    parser.add_argument("--seeds", type=int, nargs="*", default=range(10))
    parser.add_argument("--large", action="store_true", help="also a log of 2 million answers")
    parser.add_argument("--real", nargs=2, metavar=("TRAIN", "TEST"), help="logs split by student")
    args = parser.parse_args()
    if args.seeds:
        simulated(args.seeds)
    if args.large:
        large()
    if args.real:
        real(*args.real)


if __name__ == "__main__":
    main()
