"""Faults to plant in simulated logs and their mappings, for refinement to find or to ignore."""

from typing import NamedTuple

import attrs
import numpy as np

from ckt_engine.log import Coded, Log, ProblemName
from ckt_engine.mapping import MapChange, StepMap
from ckt_engine.numeric.arrays import Floats, log_odds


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


def wrong_cells(mapping: StepMap, truth: StepMap) -> int:
    return sum(len(set(kcs) ^ set(truth.needs[step])) for step, kcs in mapping.needs.items())


def lumped(truth: StepMap, pairs: int) -> tuple[StepMap, dict[str, tuple[str, str]]]:
    """The mapping with some pairs of KCs under one name, and the pair behind each name."""
    hidden = {f"lump{at}": (truth.kcs[2 * at], truth.kcs[2 * at + 1]) for at in range(pairs)}
    return StepMap(truth.changed(MapChange.merge(hidden[kc], kc) for kc in hidden).needs), hidden


def halved(truth: StepMap, kcs: int) -> StepMap:
    """The mapping with every other step of some KCs under a second name."""
    needs = truth.to_mapping()
    items = {kc: [item for item in needs if kc in needs[item]] for kc in truth.kcs[:kcs]}
    splits = (MapChange.split(kc, {f"{kc}a": items[kc][::2], f"{kc}b": []}) for kc in items)
    return StepMap(truth.changed(splits).needs)


def factors(truth: StepMap, telling: list[str], seed: int) -> dict[str, dict[str, str]]:
    """Eight factors of noise, and for each of these KCs one that says whether a step needs it."""
    random, needs = np.random.default_rng(seed), truth.to_mapping()
    noise = {f"noise{at}": {item: str(random.integers(2)) for item in needs} for at in range(8)}
    return noise | {f"has {kc}": {item: str(kc in needs[item]) for item in needs} for kc in telling}


class Course(NamedTuple):
    """A simulated course in which every student answers every step, and each step needs one KC.

    Attributes:
        spread, ability: The standard deviations of steps' difficulty and students' ability, in
            log-odds.
        order: "random" for each student; "fixed" for all; or "blocked", one KC after another.
        gradual: Whether success rises smoothly with practice, and not at one moment of insight.
    """

    kcs: int = 6
    steps: int = 16
    students: int = 150
    spread: float = 1.0
    ability: float = 0.0
    order: str = "random"
    gradual: bool = False
    rounds: int = 1

    def log(self, seed: int) -> Log:
        random, items = np.random.default_rng(seed), self.kcs * self.steps
        order = np.tile(np.arange(items), (self.students, self.rounds))
        if self.order == "random":
            order = random.permuted(order, axis=1)
        elif self.order == "fixed":
            order = random.permutation(order, axis=1)
        kc, student = order // self.steps, np.arange(self.students)[:, None]
        practice = np.cumsum(np.eye(self.kcs, dtype=int)[kc], axis=1)
        practice = np.take_along_axis(practice, kc[..., None], axis=2)[..., 0] - 1
        shape = self.students, self.kcs
        if self.gradual:
            odds = random.normal(-0.5, 1, shape)[student, kc] + 0.15 * practice
        else:
            needed = random.geometric(0.15, shape) * (random.random(shape) > 0.3)
            odds = log_odds(np.where(practice >= needed[student, kc], 0.9, 0.2), 0)
        odds += random.normal(0, self.ability, student.shape)
        odds -= random.normal(0, self.spread, items)[order]
        item, row = order.ravel().astype(np.int32), np.arange(order.size, dtype=np.int32)
        return Log(
            student=Coded(row // order.shape[1], [f"simulated-{at}" for at in student[:, 0]]),
            problem=Coded(item, [ProblemName(f"p{at}") for at in range(items)]),
            step=Coded.constant("answer", len(row)),
            kcs=Coded(item // self.steps, [(f"k{at:04}",) for at in range(self.kcs)]),
            correct=(random.logistic(size=odds.shape) < odds).ravel(),
            serving=row,
            source=Coded.constant("simulated", len(row)),
            line=row + 1,
        )
