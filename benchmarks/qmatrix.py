"""Score and time the Q-matrix refiners: python -m benchmarks.qmatrix [--only PART] [--seed N]."""

import argparse
import os
import time
import tracemalloc
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import attrs
import numpy as np

from benchmarks.qmatrix_data import load
from benchmarks.qmatrix_shapes import FAULTS, wrong_cells_left
from ckt_engine.qmatrix import Auto, Boosted, Proposal, Refiner, Task, Tree, refine, score_refiner
from ckt_engine.qmatrix.trees import CLASSICS, WORLDS, TrainedEnsemble, kcs_per_item

MATRICES = ("fraction11_qm1", "fraction11_qm2", "fraction11_qm3")
PUBLISHED_F = {
    "real": {
        "minrss": (0.46, 0.50, 0.32),
        "maxdiff": (0.27, 0.17, 0.16),
        "alsc": (0.46, 0.18, 0.27),
        "tree": (0.67, 0.75, 0.80),
        "boosted": (0.67, 0.85, 0.78),
    },
    "simulated": {
        "minrss": (0.88, 0.13, 0.96),
        "maxdiff": (0.51, 0.35, 0.34),
        "alsc": (0.53, 0.39, 0.83),
        "tree": (0.97, 0.90, 1.00),
        "boosted": (0.97, 0.95, 1.00),
    },
}
"""From Xu and Desmarais, Boosted Decision Tree for Q-matrix Refinement, EDM 2016."""
TESTS_PER_WORLD = 20


class ColumnMajority:
    """Reads no answer, and so shows how little F proves."""

    name = "data-free baseline"

    def propose(self, task: Task) -> Proposal:
        return Proposal(np.broadcast_to(task.cells.mean(axis=0) > 0.5, task.cells.shape))


@attrs.frozen
class Remembered:
    """Saves time and changes no result: the two trees ask their inputs the same questions."""

    refiner: Refiner
    proposals: dict[tuple[int, bytes], Proposal] = attrs.field(factory=dict)

    @property
    def name(self) -> str:
        return self.refiner.name

    def propose(self, task: Task) -> Proposal:
        key = hash(task.answers.tobytes()), task.cells.tobytes()
        if key not in self.proposals:
            self.proposals[key] = self.refiner.propose(task)
        return self.proposals[key]


@attrs.frozen
class TrainedOnce:
    """Saves time and changes no result: training depends only on the shape and rough density."""

    tree: Tree
    trained: dict[tuple[int, ...], TrainedEnsemble] = attrs.field(factory=dict)

    @property
    def name(self) -> str:
        return self.tree.name

    def propose(self, task: Task) -> Proposal:
        key = *task.cells.shape, kcs_per_item(task.cells), task.seed
        if key not in self.trained:
            self.trained[key] = self.tree.train(task)
        return self.trained[key].propose(task)


def paper_tables(folder: Path, seed: int) -> None:
    inputs = [Remembered(each) for each in CLASSICS]
    trees = TrainedOnce(Tree(inputs)), TrainedOnce(Boosted(inputs))
    refiners: list[Refiner] = [*inputs, *trees, Auto(), ColumnMajority()]
    data = [load(folder, name) for name in MATRICES]
    for kind, published in PUBLISHED_F.items():
        heading(
            f"One flipped cell, {kind} answers: QM1 QM2 QM3 (mean). Doing nothing leaves 1 wrong",
            "method",
            "F",
            "published F",
            "recall",
            "precision",
            "wrong cells left",
            "cells changed if right",
            "runs changed if right",
        )
        for refiner in refiners:
            scores = [
                score_refiner(refiner, q, responses if kind == "real" else None, seed=seed)
                for responses, q in data
            ]
            row(
                refiner.name,
                with_mean([score.f for score in scores]),
                with_mean(published[refiner.name]) if refiner.name in published else "",
                f"{fmean(score.recall for score in scores):.2f}",
                f"{fmean(score.precision for score in scores):.2f}",
                with_mean([score.wrong_left for score in scores]),
                f"{fmean(score.changed_when_right for score in scores):.2f}",
                with_mean([score.false_alarms for score in scores]),
            )


def boosted_tree(folder: Path, seeds: Sequence[int]) -> None:
    heading(
        f"boosted, over the seeds {', '.join(map(str, seeds))}",
        "answers",
        "F by seed",
        "F by matrix",
        "wrong cells left",
        "cells changed if right",
    )
    boosted = TrainedOnce(Boosted([Remembered(each) for each in CLASSICS]))
    data = [load(folder, name) for name in MATRICES]
    for kind in PUBLISHED_F:
        scores = [
            score_refiner(boosted, q, responses if kind == "real" else None, seed=seed)
            for seed in seeds
            for responses, q in data
        ]
        f, left, changed = np.reshape(
            [(score.f, score.wrong_left, score.changed_when_right) for score in scores],
            (len(seeds), len(data), -1),
        ).T
        means = f.mean(axis=0), f.mean(axis=1), left.mean(axis=1), changed.mean(axis=1)
        row(kind, *map(with_mean, means))


def other_shapes(seed: int) -> None:
    heading(
        f"Wrong cells that auto leaves, mean of {TESTS_PER_WORLD} simulated tests of random shape",
        "students",
        *(f"of {faults} planted" for faults in FAULTS),
    )
    for number, world in enumerate(WORLDS):
        left = list(wrong_cells_left(world, TESTS_PER_WORLD, seed * len(WORLDS) + number))
        row(world.name, *(f"{mean:.2f}" for mean in np.mean(left, axis=0)))


def timings(folder: Path, seed: int) -> None:
    methods = ["minrss", "maxdiff", "alsc", "auto"]
    heading("CPU seconds (changes proposed) for a call of refine", "data", *methods, "peak MiB")
    for name in (*MATRICES, "ecpe_q", "fraction20_q", "timss07_q"):
        responses, q = load(folder, name)
        entries = []
        tracemalloc.start()
        for method in methods:
            started = time.process_time()
            changes = refine(responses, q, method, seed=seed).changes
            entries.append(f"{time.process_time() - started:.2f} ({len(changes)})")
        row(name, *entries, f"{tracemalloc.get_traced_memory()[1] / 2**20:.1f}")
        tracemalloc.stop()


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*entries: str) -> None:
    print(f"| {' | '.join(entries)} |", flush=True)


def with_mean(figures: Sequence[float]) -> str:
    return f"{' '.join(f'{each:.2f}' for each in figures)} ({fmean(figures):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["tables", "boosted", "shapes", "timings"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder = Path(os.environ.get("CKT_REFERENCE_DATA", ""))
    if options.only != "shapes" and not (folder / "qmatrix").is_dir():
        parser.error("set CKT_REFERENCE_DATA to the folder that holds qmatrix/")
    if options.only in (None, "tables"):
        paper_tables(folder, options.seed)
    if options.only in (None, "boosted"):
        boosted_tree(folder, range(options.seed, options.seed + 3))
    if options.only in (None, "shapes"):
        other_shapes(options.seed)
    if options.only in (None, "timings"):
        timings(folder, options.seed)


if __name__ == "__main__":
    main()
