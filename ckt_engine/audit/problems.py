"""The problems of a whole log, which no single shard knows, and a model that lists them."""

from collections import Counter, defaultdict
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from ckt_engine.audit.findings import Audit
from ckt_engine.log import Log, ProblemName
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Lesson, Model

MOST_AFFECTED = "most-affected"
LESSON_PROBLEMS = 30
"""A simulated tutor scores every candidate at every turn, so a whole log's would take hours."""

_Step: TypeAlias = tuple[str, tuple[str, ...]]


class Survey(NamedTuple):
    """What a log holds of each problem.

    Attributes:
        rows: For each problem, how many rows have each pair of a step and its KCs.
        problems: Each problem's steps, with every KC that any row or the model gives them.
    """

    servings: Counter[ProblemName]
    rows: dict[ProblemName, Counter[_Step]]
    problems: dict[ProblemName, dict[str, tuple[str, ...]]]

    @classmethod
    def of(cls, shards: Shards[Log], model: Model) -> Self:
        whole = cls(Counter(), defaultdict(Counter), defaultdict(dict))
        for servings, rows in shards.each(_counts):
            whole.servings.update(servings)
            for (name, (step, kcs)), count in rows.items():
                whole.rows[name][step, kcs] += count
                if (seen := whole.problems[name].setdefault(step, kcs)) != kcs:
                    whole.problems[name][step] = tuple(sorted({*seen, *kcs}))
        if all(name.unit is None for name in whole.problems):
            for listed in model.problems:
                whole.problems.setdefault(ProblemName(listed), {})
        for name, steps in whole.problems.items():
            if key := model.listed_as(*name):
                steps.update(model.problems[key])
        return whole


def with_problems(log: Log | Shards[Log], model: Model, found: Audit) -> Model:
    """The model, with the log's problems, a lesson for each unit, and the lesson `most-affected`.

    Students take different paths through a problem, so it gets its most common steps, as many as
    an average serving has. The problems and lessons that the model already lists are kept.
    """
    served, rows, _ = Survey.of(sharded(log, model)[0], model)
    problems, units = dict(model.problems), defaultdict(list)
    key = {problem: model.listed_as(*problem) or problem.id for problem in served}
    for problem in sorted(served, key=key.__getitem__):
        counts = rows[problem]
        usual = sorted(counts, key=lambda step: (-counts[step], step))
        chosen: dict[str, tuple[str, ...]] = {}
        for name, kcs in usual[: round(counts.total() / served[problem])]:
            chosen.setdefault(name, kcs)
        problems.setdefault(key[problem], chosen)
        if problem.unit:
            units[problem.unit].append(key[problem])

    worst = [key[problem] for problem in _most_affected(found, served)]
    lessons = {unit: Lesson(tuple(names), {}) for unit, names in units.items()}
    lessons |= {**model.lessons, MOST_AFFECTED: Lesson(tuple(worst), {})}
    return model.evolve(problems=problems, lessons=lessons)


def _most_affected(found: Audit, served: Counter[ProblemName]) -> list[ProblemName]:
    """In the worst unit: the problems that equal blame came from or went to, then the commonest."""
    blame: Counter[ProblemName] = Counter()
    for row in *found.by_problem, *found.by_step:
        blame[ProblemName(row["problem"], row["unit"])] += row["blame_caused"]
    # A simulation compares the rules, which only part where there is blame to share.
    unit = max(found.by_unit, key=lambda row: row["blame_caused"])["unit"]
    in_unit = [problem for problem in served if (problem.unit or None) == unit]
    in_unit.sort(key=lambda problem: (-blame[problem], -served[problem], problem.name))
    return in_unit[:LESSON_PROBLEMS]


def _counts(log: Log) -> tuple[dict[ProblemName, int], dict[tuple[ProblemName, _Step], int]]:
    problem_of = np.zeros(log.servings, np.int32)
    problem_of[log.serving] = log.problem.codes
    steps = log.problem.beside(log.step.beside(log.kcs))
    return (
        dict(zip(log.problem.values, np.bincount(problem_of).tolist(), strict=True)),
        dict(zip(steps.values, np.bincount(steps.codes).tolist(), strict=True)),
    )
