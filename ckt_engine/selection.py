"""Choosing the next problem. A selector only scores; eligibility and ties are settled here."""

import hashlib
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, Literal, Protocol, Self, TypeAlias, runtime_checkable

import attrs

from ckt_engine.errors import RuleError, shown

Score: TypeAlias = float | tuple[float, ...]
"""Higher is better. A tuple is compared element by element."""


@attrs.frozen
class Problem:
    """A candidate, as a selector sees it.

    Attributes:
        id: Its key in the model.
        steps: The KCs of each step.
        kcs: All its KCs.
        uses: For each KC, the number of steps that need it.
        widest: The number of KCs on its widest step.
    """

    id: str
    steps: Mapping[str, tuple[str, ...]]
    kcs: frozenset[str]
    uses: Mapping[str, int]
    widest: int

    @classmethod
    def of(cls, problem: str, steps: Mapping[str, tuple[str, ...]]) -> Self:
        uses = dict(Counter(kc for kcs in steps.values() for kc in kcs))
        return cls(problem, steps, frozenset(uses), uses, max(map(len, steps.values())))


@attrs.frozen
class Student:
    """Where a student stands, as a selector sees it.

    Attributes:
        id: The student's id.
        known: The chance of knowing each KC.
        mastered: The KCs mastered.
        served: How often each problem has been served; a problem never served is absent.
        predict: Given a problem's id and a step, the chance of a right first attempt.
    """

    id: str
    known: Mapping[str, float]
    mastered: frozenset[str]
    served: Mapping[str, int]
    predict: Callable[[str, str], float]


@runtime_checkable
class Selector(Protocol):
    """Any class with this method is a selector.

    It may also have `explain(problem, student) -> str`, which words a decision's reason.
    """

    def score(self, problem: Problem, student: Student) -> Score:
        """How good this eligible problem would be as the student's next."""


@attrs.frozen
class Decision:
    """The next problem, or why there is none.

    Attributes:
        problem: The problem chosen, or None.
        status: `selected`; `mastered`, when nothing is left to learn among the candidates; or
            `exhausted`, when KCs remain but every problem for them has been served.
        reason: Why, in a sentence.
        kcs: The unmastered KCs that the problem practises, or that remain; else those mastered.
    """

    problem: str | None
    status: Literal["selected", "mastered", "exhausted"]
    reason: str
    kcs: frozenset[str]


def choose(
    selector: Selector,
    student: Student,
    candidates: Sequence[Problem],
    *,
    goals: Set[str] | None = None,
    repeats: bool = False,
    seed: int = 0,
) -> Decision:
    """The best-scored candidate that practises an unmastered KC (one of `goals`, if given)."""
    wanted = frozenset(student.known if goals is None else goals) - student.mastered
    useful = [problem for problem in candidates if not wanted.isdisjoint(problem.kcs)]
    if not useful:
        done = _kcs_of(candidates) & student.mastered
        return Decision(None, "mastered", "nothing is left to learn among the candidates", done)
    eligible = useful if repeats else [p for p in useful if p.id not in student.served]
    if not eligible:
        left = _kcs_of(useful) & wanted
        reason = f"every problem for {_listed(left)} has been served, and repeats are off"
        return Decision(None, "exhausted", reason, left)

    scores = [selector.score(problem, student) for problem in eligible]
    best = _highest(scores, selector)
    tied = [eligible[at] for at, score in enumerate(scores) if score == best]
    chosen = _break_tie(tied, student, seed)
    kcs = chosen.kcs & wanted
    explain = getattr(selector, "explain", None)
    why = explain(chosen, student) if explain else f"it has the highest score, {best}"
    among = f"{len(eligible)} eligible" + (f", {len(tied)} tied" if len(tied) > 1 else "")
    return Decision(chosen.id, "selected", f"it practises {_listed(kcs)}; {why} ({among})", kcs)


def stable_hash(*parts: object) -> int:
    """A 64-bit hash that, unlike `hash`, is the same in every process."""
    text = "\0".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _highest(scores: list[Score], selector: Selector) -> Score:
    try:
        distinct: set[Any] = set(scores)
        best: Score = max(distinct)
        parts = set().union(*distinct) if isinstance(best, tuple) else distinct
        # A NaN would make the winner depend on the order of the candidates.
        if None not in parts and all(map(operator.eq, parts, parts)):
            return best
    except TypeError:
        pass
    raise RuleError(
        f"the selector {type(selector).__name__} must give numbers, or tuples of numbers, "
        f"and no NaN; it gave {shown(scores)}"
    )


def _break_tie(tied: list[Problem], student: Student, seed: int) -> Problem:
    if len(tied) == 1:
        return tied[0]
    by_servings: dict[int, dict[str, Problem]] = {}
    for problem in tied:
        by_servings.setdefault(student.served.get(problem.id, 0), {})[problem.id] = problem
    fresh = by_servings[min(by_servings)]
    ids = sorted(fresh)
    # One hash picks among the sorted ids: hashing each of a thousand would cost more than scoring.
    return fresh[ids[stable_hash(seed, student.id, *ids) % len(ids) if len(ids) > 1 else 0]]


def _kcs_of(problems: Iterable[Problem]) -> frozenset[str]:
    return frozenset().union(*(problem.kcs for problem in problems))


def _listed(kcs: Set[str], most: int = 5) -> str:
    names = ", ".join(sorted(kcs)[:most])
    return names if len(kcs) <= most else f"{names} and {len(kcs) - most} more"
