"""The researcher's loop: `ckt check`, `ckt simulate`, selection, and drift from exact tracing.

    python -m benchmarks.research [PART...] [--model FILE] [--students N]

All students are simulated. The curriculum is the demo's unless a model file is given.
"""

import argparse
import functools
import os
import random
import subprocess
import sys
import time
import timeit
from collections.abc import Sequence
from statistics import fmean

import attrs

from ckt_adapters.cli.output import table
from ckt_adapters.files import load_model
from ckt_engine import Conjunctive, Model, Params, Tracer
from ckt_engine.exact import drift
from ckt_engine.fit import fit
from ckt_engine.log import log_of_events
from ckt_engine.maintenance.coverage import unfinishable
from ckt_engine.rules import BUILT_IN_RULES
from ckt_engine.selectors import BUILT_IN_SELECTORS, ExpectedGain, FewestUnmastered, Random
from ckt_engine.simulate import LEARNERS, Classroom, Run, Simulation, demo_model, simulate
from tests.curricula import generated_curriculum

DRIFT_STUDENTS = 200
CURRICULA = range(100, 120)
"""Not those that the settings of expected-gain were chosen on."""
RIVALS = FewestUnmastered(), ExpectedGain()


def checks(model: Model, students: int) -> None:
    rows = []
    for name in [*BUILT_IN_RULES, *BUILT_IN_SELECTORS]:
        command = [sys.executable, "-m", "ckt_adapters.cli", "check", name]
        before = os.times()
        subprocess.run(command, check=True, capture_output=True)
        rows.append([name, f"{sum(os.times()[2:4]) - sum(before[2:4]):.1f}"])
    _show("ckt check, start-up included", ["plug-in", "CPU s"], rows)


def policies(model: Model, students: int) -> None:
    start = time.process_time()
    simulation = simulate(model, students=students)
    _show_runs(f"{students:,} students, in {time.process_time() - start:.1f} CPU s", simulation)


def rules(model: Model, students: int) -> None:
    """Every rule, for students who learn more slowly than the tutor believes."""
    slower = {kc: attrs.evolve(p, learn=p.learn / 3) for kc, p in model.kcs.items()}
    simulation = simulate(
        model,
        [rule() for rule in BUILT_IN_RULES.values()],
        [FewestUnmastered()],
        ["independent"],
        baseline=False,
        students=students,
        truth=model.evolve(kcs=slower),
    )
    _show_runs(f"{students:,} students who learn a third as fast", simulation)


def curricula(model: Model, students: int) -> None:
    """Expected-gain against fewest-unmastered, with a tenth of the students on each curriculum."""
    rows = []
    for learner in LEARNERS:
        pairs = [_rivals(generated_curriculum(seed), learner, students // 10) for seed in CURRICULA]
        answers = [new.answers.mean / old.answers.mean for old, new in pairs]
        shares = [
            " / ".join(
                f"{fmean(getattr(run, name).mean for run in runs):.1%}"
                for runs in zip(*pairs, strict=True)
            )
            for name in ("false_mastery", "unfinished")
        ]
        rows.append([learner, f"{fmean(answers):.2f}", f"{max(answers):.2f}", *shares])
    _show(
        f"Expected-gain as a share of fewest-unmastered, on {len(CURRICULA)} generated curricula",
        ["learner", "answers", "worst", "false mastery, fewest / gain", "unfinished"],
        rows,
    )


def confirmation(model: Model, students: int) -> None:
    """What confirming mastery costs and prevents, before a fit and after one."""
    earlier = Classroom(model, students=students // 2, seed=1).answers(Conjunctive(), Random())
    fitted = fit(log_of_events(earlier)).model.evolve(problems=model.problems)
    for title, tutor in ("The true model", model), ("A fitted model", fitted):
        for min_success in 0, model.min_success:
            simulation = simulate(
                tutor.evolve(min_success=min_success),
                [Conjunctive()],
                [ExpectedGain()],
                baseline=False,
                students=students // 2,
                truth=model,
            )
            _show_runs(f"{title}, with min_success {min_success}", simulation)


def catalogue(model: Model, students: int) -> None:
    """`select` among problems of one step, with one to three of 100 KCs, after 300 answers."""
    draw, kcs, rows = random.Random(0), [f"k{at}" for at in range(100)], []
    for size in 5_000, 50_000:
        problems = {f"p{at}": {"s": draw.sample(kcs, draw.randint(1, 3))} for at in range(size)}
        tracer = Tracer(Model(default=Params(0.3, 0.1, 0.2, 0.1), problems=problems))
        state = tracer.start()
        for at in range(300):
            state, _ = tracer.step(state, f"p{at}", "s", draw.random() < 0.6)
        row: list[object] = [size]
        for selector in BUILT_IN_SELECTORS.values():
            select = functools.partial(tracer.select, state, selector=selector())
            seconds = min(timeit.repeat(select, "gc.enable()", time.process_time, number=1))
            row.append(f"{1000 * seconds:.1f}")
        check = functools.partial(unfinishable, tracer.model)
        rows.append([*row, f"{1000 * timeit.timeit(check, timer=time.process_time, number=1):.0f}"])
    _show("select, in CPU ms", ["problems", *BUILT_IN_SELECTORS, "unfinishable"], rows)


def exactness(model: Model, students: int) -> None:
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


PARTS = {
    part.__name__: part
    for part in (checks, policies, rules, curricula, confirmation, catalogue, exactness)
}


def _rivals(model: Model, learner: str, students: int) -> Sequence[Run]:
    return simulate(model, [Conjunctive()], RIVALS, learner, baseline=False, students=students).runs


def _show_runs(title: str, simulation: Simulation) -> None:
    counts = ["answers", "problems", "wasted", "twice_running", "most_of_one", "errors_running"]
    shares = ["success", "stuck", "false_mastery", "unfinished"]
    rows = [
        [
            *(run["learner"], run["selector"], run["rule"]),
            *(f"{run[name]:.1f}" for name in counts),
            *(f"{run[name] or 0:.1%}" for name in shares),
        ]
        for run in simulation.records()
    ]
    _show(title, ["learner", "selector", "rule", *counts, *shares], rows)


def _show(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"{title}\n{table(header, rows)}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--model", metavar="FILE")
    parser.add_argument("--students", type=int, default=100)
    args = parser.parse_args()
    model = demo_model() if args.model is None else load_model(args.model)
    for name in args.parts or PARTS:
        PARTS[name](model, args.students)


if __name__ == "__main__":
    main()
