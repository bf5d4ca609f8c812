"""The researcher's loop: `ckt check`, `ckt simulate`, and drift from exact tracing.

    python -m benchmarks.research [--model FILE] [--students N]

All students are simulated. The curriculum is the demo's unless a model file is given.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Sequence

import attrs

from ckt_adapters.cli.output import table
from ckt_adapters.files import load_model
from ckt_engine import Conjunctive, Model
from ckt_engine.exact import drift
from ckt_engine.rules import BUILT_IN_RULES
from ckt_engine.selectors import BUILT_IN_SELECTORS, FewestUnmastered
from ckt_engine.simulate import LEARNERS, Classroom, Simulation, demo_model, simulate

DRIFT_STUDENTS = 200


def time_checks() -> None:
    rows = []
    for name in [*BUILT_IN_RULES, *BUILT_IN_SELECTORS]:
        command = [sys.executable, "-m", "ckt_adapters.cli", "check", name]
        before = os.times()
        subprocess.run(command, check=True, capture_output=True)
        after = os.times()
        seconds = sum(after[2:4]) - sum(before[2:4])
        rows.append([name, f"{seconds:.1f}", f"{after.elapsed - before.elapsed:.1f}"])
    _show("ckt check, start-up included", ["plug-in", "CPU s", "wall s"], rows)


def compare_policies(model: Model, students: int) -> None:
    for learner in LEARNERS:
        start = time.process_time()
        simulation = simulate(model, learners=[learner], students=students)
        seconds = time.process_time() - start
        _show_runs(f"{students:,} {learner} learners, in {seconds:.1f} CPU s", simulation)


def compare_rules(model: Model, students: int) -> None:
    """Every rule, for students as the tutor believes them to be, and for slower ones."""
    slower = {kc: attrs.evolve(p, learn=p.learn / 3) for kc, p in model.kcs.items()}
    for title, truth in [("as modelled", None), ("a third as fast", model.evolve(kcs=slower))]:
        simulation = simulate(
            model,
            [rule() for rule in BUILT_IN_RULES.values()],
            [FewestUnmastered()],
            ["independent"],
            baseline=False,
            students=students,
            truth=truth,
        )
        _show_runs(f"{students:,} independent learners who learn {title}", simulation)


def measure_drift(model: Model) -> None:
    classroom = Classroom(model, students=DRIFT_STUDENTS)
    cases = [(name, "conjunctive") for name in BUILT_IN_SELECTORS]
    cases += [("random", name) for name in BUILT_IN_RULES if name != "conjunctive"]
    rows = []
    for selector, rule in cases:
        answers = classroom.answers(Conjunctive(), BUILT_IN_SELECTORS[selector]())
        steps, *gaps = attrs.astuple(drift(model, answers, BUILT_IN_RULES[rule]()))
        rows.append([rule, selector, steps, *(f"{gap:.3f}" for gap in gaps)])
    header = ["rule", "served by", "steps", "mean", "p99", "worst", "bias", "disputed", "predict"]
    _show(f"Drift from exact tracing, {DRIFT_STUDENTS} independent learners", header, rows)


def _show_runs(title: str, simulation: Simulation) -> None:
    rows: list[list[object]] = [
        [
            *(run.selector, run.rule, f"{run.problems.mean:.1f}", f"{run.wasted.mean:.1f}"),
            *(f"{run.false_mastery.mean:.1%}", f"{run.unfinished.mean:.1%}"),
        ]
        for run in simulation.runs
    ]
    _show(title, ["selector", "rule", "problems", "wasted", "false mastery", "unfinished"], rows)


def _show(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"{title}\n{table(header, rows)}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", metavar="FILE")
    parser.add_argument("--students", type=int, default=1000)
    args = parser.parse_args()
    model = demo_model() if args.model is None else load_model(args.model)
    time_checks()
    compare_policies(model, args.students)
    compare_rules(model, args.students)
    measure_drift(model)


if __name__ == "__main__":
    main()
