"""How often each selector would have ranked the served problem first among its unit's problems.

The selectors' own code does the scoring. That costs servings times problems, so past a budget
every n-th serving of each student stands for the rest.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import compress
from typing import Self, TypeAlias

import attrs
import numpy as np

from ckt_engine.audit.servings import Servings
from ckt_engine.log import Coded, Log, ProblemName
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, pairs, place_in_run, run_starts
from ckt_engine.replay import Replay
from ckt_engine.selection import Problem, Selector, Student, stable_hash
from ckt_engine.selectors import BUILT_IN_SELECTORS

SELECTORS = ("fewest-unmastered", "maximize-unmastered")
BUDGET = 2_000_000
"""Servings times the kinds of problem and the KCs in their unit: a second or two of scoring."""
FEWEST_RANKED = 1_000
_VALUES_AT_ONCE = 2_000_000

Survey: TypeAlias = tuple[list[tuple[ProblemName, str, tuple[str, ...]]], Counter[str | None]]


def survey(log: Log) -> Survey:
    """A shard's distinct (problem, step, KCs), and its number of servings in each unit."""
    items = log.items()
    item, kcs, _ = pairs(items.codes, log.kcs.codes)
    found = zip(
        Coded(item, items.values).tolist(), Coded(kcs, log.kcs.values).tolist(), strict=True
    )
    problem_of = np.zeros(log.servings, np.int32)
    problem_of[log.serving] = log.problem.codes
    servings: Counter[str | None] = Counter()
    for problem, count in zip(log.problem.values, np.bincount(problem_of).tolist(), strict=True):
        servings[problem.unit] += count
    return [(problem, step, kcs) for (problem, step), kcs in found], servings


@attrs.frozen(eq=False)
class Catalogue:
    """Each unit's problems. Those with the same KCs on their steps score alike, and are one *kind*.

    Attributes:
        kinds: One problem of each kind.
        sizes: The number of problems of each kind.
        kind: Each problem's kind.
        units: The kinds in each unit.
        stride: One serving in this many is ranked.
    """

    kinds: list[Problem]
    sizes: Codes
    kind: dict[ProblemName, int]
    units: dict[str | None, list[int]]
    kcs: list[str]
    stride: int
    repeats: bool

    @classmethod
    def of(cls, surveys: list[Survey], model: Model, *, repeats: bool, rank_all: bool) -> Self:
        problems = _problems(surveys, model)
        shapes = Coded.of((name.unit, *sorted(steps.values())) for name, steps in problems.items())
        kinds: list[Problem] = []
        units = defaultdict(list)
        for (name, steps), kind in zip(problems.items(), shapes.codes.tolist(), strict=True):
            if kind == len(kinds):
                kinds.append(Problem.of(name.id, steps))
                units[name.unit].append(kind)
        servings: Counter[str | None] = sum((counts for _, counts in surveys), Counter())
        work = sum(
            count * (len(units[unit]) + len(_kcs(kinds[kind] for kind in units[unit])))
            for unit, count in servings.items()
        )
        stride = max(min(math.ceil(work / BUDGET), servings.total() // FEWEST_RANKED), 1)
        return cls(
            kinds=kinds,
            sizes=np.bincount(shapes.codes),
            kind=dict(zip(problems, shapes.codes.tolist(), strict=True)),
            units=dict(units),
            kcs=_kcs(kinds),
            stride=1 if rank_all else stride,
            repeats=repeats,
        )


def rank(
    servings: Servings, replays: Mapping[str, Replay], catalogue: Catalogue
) -> Counter[tuple[object, ...]]:
    """The number of servings ranked, and how many came first for each selector and rule."""
    log = servings.planned.log
    rows = _sample(servings, catalogue.stride)
    kind_of = np.array([catalogue.kind[problem] for problem in log.problem.values])
    used_up = _used_up(servings, kind_of, catalogue)
    selectors = {name: BUILT_IN_SELECTORS[name]() for name in SELECTORS}
    counts: Counter[tuple[object, ...]] = Counter({("ranked",): len(rows)})
    by_unit = defaultdict(list)
    for row in rows.tolist():
        by_unit[log.problem[row].unit].append(row)
    for unit, unit_rows in by_unit.items():
        kcs = _kcs(catalogue.kinds[kind] for kind in catalogue.units[unit])
        rivals = {
            name: [(k, catalogue.kinds[k]) for k in catalogue.units[unit]] for name in SELECTORS
        }
        for row, standings in _standings(replays, unit_rows, kcs):
            served = catalogue.kinds[kind_of[log.problem.codes[row]]]
            gone = used_up(row)
            for rule, student in standings.items():
                for name, selector in selectors.items():
                    counts["first", name, rule] += _is_first(
                        selector, student, served, rivals[name], gone
                    )
    return counts


def _is_first(
    selector: Selector,
    student: Student,
    served: Problem,
    rivals: list[tuple[int, Problem]],
    gone: set[int],
) -> bool:
    mastered = student.mastered
    if served.kcs <= mastered:
        return False
    score = selector.score(served, student)
    for at, (kind, rival) in enumerate(rivals):
        if kind in gone or rival.kcs <= mastered:
            continue
        if selector.score(rival, student) > score:  # type: ignore[operator]
            rivals.insert(0, rivals.pop(at))  # It will probably beat the next serving too.
            return False
    return True


def _sample(servings: Servings, stride: int) -> Codes:
    """The first rows of every n-th serving, from an offset that depends on the student alone."""
    students = servings.planned.log.student
    rows = np.sort(servings.first_row)
    student = students.codes[rows]
    nth = place_in_run(run_starts(student))
    offset = np.array([stable_hash(name) % stride for name in students.values])
    return rows[(nth + offset[student]) % stride == 0]  # type: ignore[no-any-return]


def _used_up(servings: Servings, kind_of: Codes, catalogue: Catalogue) -> Callable[[int], set[int]]:
    """A function from a row to the kinds whose problems the student had all had by then."""
    if catalogue.repeats:
        return lambda row: set()
    log, rows = servings.planned.log, servings.first_row
    student, problem, had = pairs(log.student.codes[rows], log.problem.codes[rows])
    first_had = np.full(len(student), len(log), rows.dtype)
    np.minimum.at(first_had, had, rows)
    student, kind, group = pairs(student, kind_of[problem])
    last_had = np.zeros(len(kind), rows.dtype)
    np.maximum.at(last_had, group, first_had)
    last_had[np.bincount(group) < catalogue.sizes[kind]] = len(log)
    starts = np.searchsorted(student, np.arange(len(log.student.values) + 1))

    def used_up(row: int) -> set[int]:
        own = slice(*starts[log.student.codes[row] :][:2])
        return set(kind[own][last_had[own] < row].tolist())

    return used_up


def _standings(
    replays: Mapping[str, Replay], rows: list[int], kcs: list[str]
) -> Iterator[tuple[int, dict[str, Student]]]:
    """Where the student stood on the unit's KCs just before each row, under each rule."""
    entries = replays["standard"].entries
    kc = np.array([entries.code[name] for name in kcs])
    size = max(_VALUES_AT_ONCE // len(kcs), 1)
    for start in range(0, len(rows), size):
        chunk = rows[start : start + size]
        entry = entries.latest(kc[:, None], np.array(chunk)).T
        values = {
            rule: (replay.known_at(entry, kc), replay.mastered_at(entry, kc))
            for rule, replay in replays.items()
        }
        for at, row in enumerate(chunk):
            yield (
                row,
                {
                    rule: _student(kcs, known[at].tolist(), mastered[at].tolist())
                    for rule, (known, mastered) in values.items()
                },
            )


def _student(kcs: list[str], known: list[float], mastered: list[bool]) -> Student:
    # These two selectors look at nothing but the KCs.
    values = dict(zip(kcs, known, strict=True))
    return Student("", values, frozenset(compress(kcs, mastered)), {}, lambda *step: math.nan)


def _problems(surveys: list[Survey], model: Model) -> dict[ProblemName, dict[str, tuple[str, ...]]]:
    """Each problem's steps, with every KC that any row or the model gives them."""
    problems: dict[ProblemName, dict[str, tuple[str, ...]]] = defaultdict(dict)
    for found, _ in surveys:
        for name, step, kcs in found:
            if (seen := problems[name].setdefault(step, kcs)) != kcs:
                problems[name][step] = tuple(sorted({*seen, *kcs}))
    if all(name.unit is None for name in problems):
        for listed in model.problems:
            problems.setdefault(ProblemName(listed), {})
    for name, steps in problems.items():
        if key := model.listed_as(*name):
            steps.update(model.problems[key])
    return problems


def _kcs(problems: Iterable[Problem]) -> list[str]:
    return sorted(set().union(*(problem.kcs for problem in problems)))
