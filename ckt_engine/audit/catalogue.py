"""The problems of a whole log, which no single shard knows."""

from collections import Counter, defaultdict
from typing import NamedTuple, Self, TypeAlias

import attrs
import numpy as np

from ckt_engine.log import Log, ProblemName
from ckt_engine.log.shards import Shards
from ckt_engine.model import Model

Steps: TypeAlias = dict[str, tuple[str, ...]]


class Survey(NamedTuple):
    """The servings of each problem, and the rows for each (problem, (step, KCs))."""

    servings: Counter[ProblemName]
    rows: Counter[tuple[ProblemName, tuple[str, tuple[str, ...]]]]

    @classmethod
    def of(cls, shards: Shards[Log]) -> Self:
        whole = cls(Counter(), Counter())
        for part in shards.each(_survey):
            whole.servings.update(part.servings)
            whole.rows.update(part.rows)
        return whole


@attrs.frozen(eq=False)
class Catalogue:
    """Each problem's steps, with every KC that any row or the model gives them.

    Attributes:
        servings: The number of servings in each unit.
        kcs: The problems' KCs, and all prerequisites.
    """

    problems: dict[ProblemName, Steps]
    servings: Counter[str | None]
    kcs: list[str]

    @classmethod
    def of(cls, shards: Shards[Log], model: Model) -> Self:
        survey = Survey.of(shards)
        problems: dict[ProblemName, Steps] = defaultdict(dict)
        for name, (step, kcs) in survey.rows:
            if (seen := problems[name].setdefault(step, kcs)) != kcs:
                problems[name][step] = tuple(sorted({*seen, *kcs}))
        if all(name.unit is None for name in problems):
            for listed in model.problems:
                problems.setdefault(ProblemName(listed), {})
        for name, steps in problems.items():
            if key := model.listed_as(*name):
                steps.update(model.problems[key])

        servings: Counter[str | None] = Counter()
        for name, count in survey.servings.items():
            servings[name.unit] += count
        sets = (kcs for steps in problems.values() for kcs in steps.values())
        return cls(
            dict(problems), servings, sorted(set().union(*sets, *model.prerequisites.values()))
        )


def _survey(log: Log) -> Survey:
    problem_of = np.zeros(log.servings, np.int32)
    problem_of[log.serving] = log.problem.codes
    steps = log.problem.beside(log.step.beside(log.kcs))
    return Survey(
        Counter(dict(zip(log.problem.values, np.bincount(problem_of).tolist(), strict=True))),
        Counter(dict(zip(steps.values, np.bincount(steps.codes).tolist(), strict=True))),
    )
