"""Our side of the benchmarks. Each job runs in its own process and prints one JSON object."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import seconds
from ckt_adapters.files import load_model, save_model
from ckt_adapters.readers import read_log
from ckt_engine import KC, Conjunctive, Engine, Model, Params, Tracer
from ckt_engine.log import Log
from ckt_engine.replay import Planned, replay
from tests.synthetic import mixed_log, single_kc_log, wide_log, write_plain

UPDATES = 1_000
SHAPES = {
    "1 to 3 KCs a step, 2,000 students of 150 steps": partial(mixed_log, [150] * 2000, 40),
    "1 to 3 KCs a step, long-tailed lengths": partial(
        mixed_log, [30_000 // rank + 1 for rank in range(1, 5000)], 40
    ),
    "ten students of 30,000 steps, 40 KCs": partial(mixed_log, [30_000] * 10, 40),
    "ten students of 30,000 steps, 3 KCs": partial(mixed_log, [30_000] * 10, 3),
    "ten students of 30,000 steps, 1 KC": partial(mixed_log, [30_000] * 10, 1, widest=1),
}


def write_single(folder: str) -> dict[str, float]:
    """The million-step log, for us and pyBKT as log.csv, and for hmm-scalable as log.txt."""
    log, _ = single_kc_log()
    write_plain(log, Path(folder, "log.csv"))
    columns = (2 - log.correct).tolist(), log.student.tolist(), log.kcs.tolist()
    rows = (f"{code}\t{who}\t{kc}\t{kc}\n" for code, who, (kc,) in zip(*columns, strict=True))
    Path(folder, "log.txt").write_text("".join(rows))
    return {}


def write_mixed(folder: str, steps: str) -> dict[str, float]:
    """Ten files, over which each student's steps are spread, and the true model."""
    log, model = mixed_log([500] * (int(steps) // 500), kcs=100, items=1000)
    for part in range(10):
        rows = log.take(np.arange(len(log)) % 500 // 50 == part)
        write_plain(rows, Path(folder, f"part-{part}.csv"))
    save_model(model, Path(folder, "truth.json"))
    return {}


def write_wide(folder: str, width: str) -> dict[str, float]:
    write_plain(wide_log(int(width)), Path(folder, "log.csv"))
    return {}


def after_a_day(path: str, model_path: str) -> dict[str, float]:
    """On steps whose KCs were last met a day or more before: the tracer's mean, and the truth."""
    model = load_model(model_path)
    planned = Planned.of(read_log(path))
    late, predicted = (
        planned.entries.on_all(planned.elapsed >= 1),
        replay(planned.log, model).predicted,
    )
    return {"predicted": predicted[late].mean(), "right": planned.log.credit[late].mean()}


def fit_in_memory(path: str, out: str) -> dict[str, float]:
    from ckt_engine.fit import fit  # The other jobs are timed whole, and do not need it.

    log = read_log(path)
    fitted = fit(log, calibration=False)
    save_model(fitted.model, out)
    taken = seconds(lambda: fit(log, calibration=False), 1)
    return {"fit": taken, "log_likelihood": fitted.log_likelihood}


def replay_in_memory(path: str, model_path: str) -> dict[str, float]:
    return {"replay": seconds(partial(_replay_all, read_log(path), load_model(model_path)), 1)}


def predict_to_file(path: str, model_path: str, out: str) -> dict[str, float]:
    """A prediction for each step, a line each, as hmm-scalable writes them."""
    predicted = replay(read_log(path), load_model(model_path)).predicted
    Path(out).write_text("%.10f\n" * len(predicted) % tuple(predicted.tolist()))
    return {}


def live() -> dict[str, float]:
    """Seconds for one update. A third of the answers are errors."""
    kcs = [f"k{number}" for number in range(1000)]
    problems = {kc: {"s": [kc]} for kc in kcs}
    problems |= {f"wide {at}": {"s": kcs[at : at + 3]} for at in range(998)}
    model = Model(dict.fromkeys(kcs, Params(0.3, 0.1, 0.2, 0.1)), problems)
    narrow, wide = kcs[:25], [f"wide {at}" for at in range(998)]

    def answers(names: Sequence[str]) -> list[tuple[str, bool]]:
        return [(names[at % len(names)], at % 3 > 0) for at in range(UPDATES)]

    def stepping(names: Sequence[str]) -> Callable[[], None]:
        tracer, work = Tracer(model), answers(names)
        states = [tracer.start()]

        def run() -> None:
            state = states.pop()
            for problem, correct in work:
                state, _ = tracer.step(state, problem, "s", correct)
            states.append(state)

        return run

    def observing(names: Sequence[str], past: int = 0) -> Callable[[], None]:
        engine, work = Engine(model), answers(names)

        def run() -> None:
            for problem, correct in work:
                engine.observe("ada", problem, "s", correct)

        for _ in range(past // UPDATES):
            run()
        return run

    cases = {"": narrow, "_wide": wide[:23], "_1000": kcs, "_wide_1000": wide}
    runs = {f"step{case}": stepping(names) for case, names in cases.items()}
    runs |= {f"observe{case}": observing(names) for case, names in cases.items()}
    runs["observe_late"] = observing(narrow, past=1_000_000)
    # Taking turns exposes every case to the same spells of a busy machine.
    turns = [{name: seconds(run, 1) for name, run in runs.items()} for _ in range(50)]
    return {name: min(turn[name] for turn in turns) / UPDATES for name in runs}


def shapes() -> dict[str, list[float]]:
    """For each shape of log, the seconds that replay takes, and a plain loop."""
    found = {}
    for name, make in SHAPES.items():
        log, model = make()
        found[name] = [seconds(partial(way, log, model)) for way in (_replay_all, _plain_loop)]
    return found


def _replay_all(log: Log, model: Model) -> object:
    traced = replay(log, model)
    return traced.predicted, traced.before, traced.after


def _plain_loop(log: Log, model: Model) -> object:
    """What one would write without the replay: the same rule on floats, and nothing more."""
    rule, low, high = Conjunctive(), model.margin, 1 - model.margin
    students: dict[str, dict[str, KC]] = {
        student: {kc: KC(p.prior, p.learn, p.guess, p.slip) for kc, p in model.kcs.items()}
        for student in log.student.values
    }
    predicted, before, after = [], [], []
    rows = zip(log.student.tolist(), log.kcs.tolist(), log.correct.tolist(), strict=True)
    for student, names, correct in rows:
        kcs = list(map(students[student].__getitem__, names))
        predicted.append(rule.predict(kcs))
        for at, known in enumerate(rule.update(kcs, correct)):
            before.append(kcs[at].known)
            kcs[at].known = low if known < low else high if known > high else known
            after.append(kcs[at].known)
    return predicted, before, after


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
