"""How often each selector would have ranked the served problem first among its unit's problems.

The selectors' own code does the scoring. That costs servings times problems, so past a budget
every n-th serving of each student stands for the rest.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import compress
from typing import NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.audit.practice import Servings
from ckt_engine.audit.problems import Survey
from ckt_engine.log import Coded
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, place_in_run, run_starts
from ckt_engine.replay import Replay
from ckt_engine.replay.forecast import Step, forecast
from ckt_engine.selection import (
    Problem,
    Selector,
    Student,
    check_selector,
    highest,
    needed_first,
    sift,
    stable_hash,
)
from ckt_engine.selectors import FewestUnmastered, MaximizeUnmastered

SELECTORS: Mapping[str, Selector] = {
    "fewest-unmastered": FewestUnmastered(),
    "maximize-unmastered": MaximizeUnmastered(),
}
"""The default ones. They look at nothing of a problem but the KCs on its steps."""
BUDGET = 1_000_000
"""Servings times the KCs of all their rivals: a second or so of scoring."""
FEWEST_RANKED = 100
_BLOCK = 32  # Most servings are beaten by one of the first few rivals.


class Unit(NamedTuple):
    """A unit's problems, by id and in *kinds* that score alike, and the KCs to read for them."""

    problems: dict[str, Problem]
    kinds: list[list[Problem]]
    kcs: list[str]


@attrs.frozen(eq=False)
class Ranking:
    """One serving in every `stride` is ranked. The `usual` selectors never ask who is stuck."""

    selectors: Mapping[str, Selector]
    units: dict[str | None, Unit]
    stride: int
    repeats: bool
    usual: bool = True

    @classmethod
    def of(
        cls,
        survey: Survey,
        model: Model,
        selectors: Mapping[str, Selector] | None,
        *,
        repeats: bool,
        rank_all: bool,
    ) -> Self:
        chosen = SELECTORS if selectors is None else selectors
        if not chosen:
            return cls({}, {}, 1, repeats)
        alike = all(check_selector(selector) in SELECTORS.values() for selector in chosen.values())
        units = _units(survey, model, alike=alike)
        cost = {
            name: len(unit.kcs) + sum(len(kind[0].kcs) for kind in unit.kinds)
            for name, unit in units.items()
        }
        work = sum(count * cost[name.unit] for name, count in survey.servings.items())
        stride = min(math.ceil(work / BUDGET), survey.servings.total() // FEWEST_RANKED)
        return cls(chosen, units, 1 if rank_all else max(stride, 1), repeats, alike)

    def counts(
        self, servings: Servings, replays: Mapping[str, Replay]
    ) -> dict[str, dict[str, int]]:
        """For each selector, the servings `ranked`, and how many came first under each rule."""
        counts = {name: dict.fromkeys(["ranked", *replays], 0) for name in self.selectors}
        if not self.selectors:
            return counts
        log, entries = servings.planned.log, servings.planned.entries
        tries = entries.opportunity() + 1
        codes = cache(lambda unit: np.array([entries.code[kc] for kc in self.units[unit].kcs]))
        for row, served in _sample(servings, self.stride):
            name = log.problem[row]
            unit, kc = self.units[name.unit], codes(name.unit)
            entry = entries.latest(kc, np.array([row]))
            tried = compress(unit.kcs, (entry >= 0).tolist())
            attempts = dict(zip(tried, tries[entry[entry >= 0]].tolist(), strict=True))
            for found in counts.values():
                found["ranked"] += 1
            for rule, replay in replays.items():
                student = _student(replay, row, unit, kc, entry, served, attempts)
                if not self.usual:
                    stuck = compress(unit.kcs, ((entry >= 0) & replay.stuck[entry]).tolist())
                    student = attrs.evolve(student, stuck=frozenset(stuck))
                for selector in self._putting_first(unit.problems[name.id], unit, student):
                    counts[selector][rule] += 1
        return counts

    def _putting_first(self, served: Problem, unit: Unit, student: Student) -> Iterator[str]:
        """The selectors that would take the served problem, and score no rival higher."""
        wanted = student.known.keys() - student.mastered
        if not sift([served], student, wanted, repeats=True).eligible:
            return
        for name, selector in self.selectors.items():
            if (own := highest([selector.score(served, student)], selector)) is None:
                continue
            for at in range(0, len(unit.kinds), _BLOCK):
                rivals = [_unserved(kind, student.served) for kind in unit.kinds[at : at + _BLOCK]]
                block = sift(rivals, student, wanted, repeats=self.repeats)
                scores = [selector.score(rival, student) for rival in block.eligible]
                if highest([own, *scores], selector) != own:
                    break
            else:
                yield name


def _units(survey: Survey, model: Model, *, alike: bool) -> dict[str | None, Unit]:
    kinds: dict[str | None, dict[object, list[Problem]]] = defaultdict(lambda: defaultdict(list))
    for name, steps in survey.problems.items():
        kind = tuple(sorted(steps.values())) if alike else name
        kinds[name.unit][kind].append(Problem.of(name.id, steps))
    units = {}
    for unit, own in kinds.items():
        problems = {problem.id: problem for kind in own.values() for problem in kind}
        kcs = set[str]().union(*(problem.kcs for problem in problems.values()))
        kcs.update(*[model.prerequisites.get(kc, ()) for kc in kcs])
        units[unit] = Unit(problems, [*own.values()], sorted(kcs))
    return units


def _unserved(kind: list[Problem], served: Mapping[str, int]) -> Problem:
    """One problem to stand for its kind: a new one, if the student has not had them all."""
    return next((problem for problem in kind if problem.id not in served), kind[-1])


def _sample(servings: Servings, stride: int) -> Iterator[tuple[int, Counter[str]]]:
    """The first row of every n-th serving, and how often each problem had been served by then.

    Each student's count starts from an offset that depends on that student alone.
    """
    log, rows = servings.planned.log, np.sort(servings.first_row)
    student, ids = log.student.codes[rows], log.problem.map(lambda problem: problem.id)
    nth = place_in_run(run_starts(student))
    offset = np.array([stable_hash(name) % stride for name in log.student.values])
    served: Counter[str] = Counter()
    counted = 0
    for at in np.flatnonzero((nth + offset[student]) % stride == 0).tolist():
        if nth[at] < stride:
            served, counted = Counter(), at - nth[at]
        served.update(Coded(ids.codes[rows[counted:at]], ids.values).tolist())
        counted = at
        yield int(rows[at]), served


def _student(
    replay: Replay,
    row: int,
    unit: Unit,
    kc: Codes,
    entry: Codes,
    served: Mapping[str, int],
    attempts: Mapping[str, int],
) -> Student:
    """Where the student stood on the unit's KCs just before the row."""
    mastered = frozenset(compress(unit.kcs, replay.mastered_at(entry, kc).tolist()))

    def predict(problem: str, step: str) -> float:
        asked = Coded.of([Step(problem, step, unit.problems[problem].steps[step])])
        return float(forecast(replay, asked, np.array([row]))[0])

    known = replay.kc_at(kc, np.array([row])).known
    return Student(
        id=replay.log.student[row],
        known=dict(zip(unit.kcs, known.tolist(), strict=True)),
        mastered=mastered,
        served=served,
        predict=predict,
        attempts=attempts,
        variety=not replay.model.is_textbook,
        blocked=needed_first(replay.model.prerequisites, mastered, mastered),
    )
