"""Large simulated logs with known parameters, drawn with numpy. Students follow no tutor."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from ckt_engine import Model, Params, Rule
from ckt_engine.log import Coded, Log, ProblemName
from ckt_engine.numeric.arrays import Codes, place_in_run, run_starts, spans
from ckt_engine.replay import replay


def mixed_log(
    lengths: Sequence[int], kcs: int = 20, items: int = 200, widest: int = 3, seed: int = 0
) -> tuple[Log, Model]:
    """Students with these numbers of steps, on random items that need one to `widest` KCs."""
    random = np.random.default_rng(seed)
    needs = [random.choice(kcs, random.integers(widest) + 1, replace=False) for _ in range(items)]
    return _answered(random, np.array(lengths), random.integers(items, size=sum(lengths)), needs)


def single_kc_log(students: int = 2_000, seed: int = 0) -> tuple[Log, Model]:
    """Each student meets 25 of 100 KCs, 20 times each, in a shuffled order."""
    random = np.random.default_rng(seed)
    met = [random.choice(100, 25, replace=False).repeat(20) for _ in range(students)]
    item = np.concatenate([random.permutation(kcs) for kcs in met])
    return _answered(random, np.full(students, 500), item, list(np.arange(100)[:, None]))


def wide_log(width: int, seed: int = 0) -> Log:
    """Fifty students toss a coin on a hundred steps, each of which needs `width` of 300 KCs."""
    random = np.random.default_rng(seed)
    needs = [random.choice(300, width, replace=False) for _ in range(50)]
    log, _ = _answered(random, np.full(50, 100), random.integers(50, size=5000), needs)
    return attrs.evolve(log, correct=random.random(len(log)) < 0.5)


def experiment(students: int, learn: Sequence[float] = (0.15, 0.15), seed: int = 0) -> Log:
    """So many students in an arm for each learning rate. They differ in how often they slip, and
    leave each of four KCs after four right answers in a row, or twelve attempts."""
    random, answers = np.random.default_rng(seed), []
    for student in range(students * len(learn)):
        arm, slip = student % len(learn), random.uniform(0, 0.25)
        for kc in "abcd":
            knows, run = random.random() < 0.3, 0
            for attempt in range(12):
                correct = bool(random.random() < (1 - slip if knows else 0.2))
                answers.append((f"s{student}", f"{kc}{attempt}", (kc,), f"arm {arm}", correct))
                knows, run = knows or random.random() < learn[arm], (run + 1) * correct
                if run == 4:
                    break
    who, problem, kcs, arms, correct = zip(*answers, strict=True)
    row = np.arange(len(answers), dtype=np.int32)
    return Log(
        student=Coded.of(who),
        problem=Coded.of(map(ProblemName, problem)),
        step=Coded(row * 0, ["answer"]),
        kcs=Coded.of(kcs),
        correct=np.array(correct),
        serving=row,
        source=Coded(row * 0, ["simulated"]),
        line=row + 1,
        tags={"arm": Coded.of(arms)},
    )


def as_predicted(log: Log, model: Model, rule: Rule | None = None, seed: int = 0) -> Log:
    """The same steps, hours or days apart, each right with the chance that the model gives it."""
    random = np.random.default_rng(seed)
    gaps = random.choice([60, 3600, 86_400, 7 * 86_400], len(log))
    log = attrs.evolve(log, time=np.cumsum(gaps, dtype=float), correct=log.correct.copy())
    position, luck = place_in_run(run_starts(log.student.codes)), random.random(len(log))
    for _ in range(position.max() + 1):  # Each pass settles one more of every student's steps.
        log.correct[:] = luck < replay(log, model, rule).predicted
    return log


def write_plain(log: Log, path: Path) -> None:
    """As a plain log, with each row's line for its view. The names here need no quoting."""
    kcs = ["~~".join(names) for names in log.kcs.values]
    with path.open("w") as file:
        file.write("student,problem,view,kcs,correct\n")
        columns = log.student.codes, log.problem.codes, log.kcs.codes, log.correct.view(np.int8)
        rows = zip(*(column.tolist() for column in (*columns, log.line)), strict=True)
        for student, problem, needs, correct, view in rows:
            names = log.student.values[student], log.problem.values[problem].name
            file.write(f"{names[0]},{names[1]},{view},{kcs[needs]},{correct}\n")


def _answered(
    random: np.random.Generator, lengths: Codes, item: Codes, needs: Sequence[Codes]
) -> tuple[Log, Model]:
    count = max(int(kcs.max()) for kcs in needs) + 1
    names = [f"k{kc:04}" for kc in range(count)]
    ranges = (0.1, 0.6), (0.05, 0.3), (0.1, 0.3), (0.03, 0.15)
    prior, learn, guess, slip = truth = [random.uniform(*ends, count) for ends in ranges]
    knows = random.random((len(lengths), count)) < prior
    widths, members = np.array(list(map(len, needs))), np.concatenate(needs)
    first_member, first_row = np.cumsum(widths) - widths, np.cumsum(lengths) - lengths
    correct = np.ones(len(item), bool)
    for position in range(lengths.max()):
        active = np.flatnonzero(lengths > position)
        rows = first_row[active] + position
        width = widths[item[rows]]
        student, kc = active.repeat(width), members[spans(first_member[item[rows]], width)]
        chance = np.where(knows[student, kc], 1 - slip[kc], guess[kc])
        correct[rows.repeat(width)[random.random(len(kc)) >= chance]] = False
        knows[student, kc] |= random.random(len(kc)) < learn[kc]

    sets = Coded.of(tuple(sorted(names[kc] for kc in kcs)) for kcs in needs)
    students = np.arange(len(lengths), dtype=np.int32)
    row = np.arange(len(item), dtype=np.int32)
    log = Log(
        student=Coded(students.repeat(lengths), [f"simulated-{at}" for at in students]),
        problem=Coded(item.astype(np.int32), [ProblemName(f"p{at}") for at in range(len(needs))]),
        step=Coded(row * 0, ["answer"]),
        kcs=Coded(sets.codes[item], sets.values),
        correct=correct,
        serving=row,
        source=Coded(row * 0, ["simulated"]),
        line=row + 1,
    )
    params = map(Params, *(column.tolist() for column in truth))
    return log.take(slice(None)), Model(dict(zip(names, params, strict=True)))
