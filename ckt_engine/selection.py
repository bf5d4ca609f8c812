"""Choosing the next problem. A selector only scores; eligibility and ties are settled here."""

import hashlib
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeAlias, runtime_checkable

import attrs

from ckt_engine.errors import RuleError, listed, shown

Score: TypeAlias = float | tuple[float, ...]
"""Higher is better. A tuple is compared element by element."""

Status: TypeAlias = Literal[
    "selected", "mastered", "stuck", "blocked", "exhausted", "declined", "placed"
]

VARIETY = 8
"""A problem does not come back within this many servings while another would do."""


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
        attempts: The first attempts on each KC; a KC never tried is absent.
        stuck: The KCs on which the student is stuck.
        due: In a review, the KCs that are due, each with how far its expected success falls short.
        blocked: The KCs that must wait, each with its prerequisites that are not met.
        goals: The KCs that a lesson or a review works toward. None means all.
        resting: The KCs that are passed over for now, because the student keeps failing them.
        lately: The problems of the latest servings, oldest first.
        variety: False under a textbook model, which takes no notice of what was served lately.
    """

    id: str
    known: Mapping[str, float]
    mastered: frozenset[str]
    served: Mapping[str, int]
    predict: Callable[[str, str], float]
    attempts: Mapping[str, int] = attrs.Factory(dict)
    stuck: frozenset[str] = frozenset()
    due: Mapping[str, float] = attrs.Factory(dict)
    blocked: Mapping[str, frozenset[str]] = attrs.Factory(dict)
    goals: frozenset[str] | None = None
    resting: frozenset[str] = frozenset()
    lately: tuple[str, ...] = ()
    variety: bool = True


@runtime_checkable
class Selector(Protocol):
    """Any class with this method is a selector.

    It may also have `explain(problem, student) -> str`, which words a decision's reason.
    """

    def score(self, problem: Problem, student: Student) -> Score | None:
        """How good this eligible problem would be as the student's next. None declines it."""


@attrs.frozen
class Decision:
    """The next problem, or why there is none.

    Attributes:
        problem: The problem chosen, or None.
        status: `selected`; `mastered`, when nothing is left to learn among the candidates; or,
            when KCs remain, what became of the problems for them: `exhausted` if all have been
            served, `blocked` if the rest wait for prerequisites, `stuck` if they are resting,
            `declined` if the selector takes none. A placement test ends with `placed`.
        reason: Why, in a sentence.
        kcs: The unmastered KCs that the problem practises, or that remain; if blocked, the
            prerequisites to practise; if stuck, those resting; if mastered, those mastered;
            if placed, those that `place` would credit.
        view: Names the serving. Pass it to `observe` with each answer.
        steps: The problem's steps that are still to be answered.
        stuck: The KCs in hand on which the student is stuck, and may need a teacher.
        lesson: The lesson that the problem is from, or that holds the student up.
    """

    problem: str | None
    status: Status
    reason: str
    kcs: frozenset[str]
    view: str | None = attrs.field(default=None, eq=False)  # It differs from store to store.
    steps: tuple[str, ...] = ()
    stuck: frozenset[str] = frozenset()
    lesson: str | None = None


class Sifted(NamedTuple):
    """The candidates that pass each test in turn.

    Attributes:
        useful: They practise a KC that is wanted.
        available: They are also new to the student, unless repeats are on.
        eligible: They also have no KC that waits for a prerequisite, or is resting.
    """

    useful: list[Problem]
    available: list[Problem]
    eligible: list[Problem]


def sift(
    candidates: Iterable[Problem], student: Student, wanted: Set[str], *, repeats: bool
) -> Sifted:
    """Eligibility, the same live and in an audit."""
    waiting = student.resting.union(student.blocked)
    useful = [problem for problem in candidates if not wanted.isdisjoint(problem.kcs)]
    available = useful if repeats else [p for p in useful if p.id not in student.served]
    eligible = [p for p in available if waiting.isdisjoint(p.kcs)] if waiting else available
    return Sifted(useful, available, eligible)


def needed_first(
    prerequisites: Mapping[str, Sequence[str]], mastered: Set[str], met: Set[str]
) -> dict[str, frozenset[str]]:
    """For each KC that is not yet mastered and has any, its prerequisites that are not met."""
    lacking = {kc: frozenset(needed).difference(met) for kc, needed in prerequisites.items()}
    return {kc: needed for kc, needed in lacking.items() if needed and kc not in mastered}


def choose(
    selector: Selector,
    student: Student,
    candidates: Sequence[Problem],
    *,
    goals: Set[str] | None = None,
    repeats: bool = False,
    seed: int = 0,
) -> Decision:
    """The best-scored eligible candidate for an unmastered KC (one of `goals`, if given)."""
    wanted = frozenset(student.known if goals is None else goals) - student.mastered
    student = student if goals is None else attrs.evolve(student, goals=frozenset(goals))
    sifted = sift(candidates, student, wanted, repeats=repeats)
    for turn in _turns(sifted.eligible, student.lately if repeats else ()):
        scores = [selector.score(problem, student) for problem in turn]
        if (best := highest(scores, selector)) is not None:
            break
    else:
        return _nothing(student, candidates, wanted, sifted)

    tied = [problem for problem, score in zip(turn, scores, strict=True) if score == best]
    chosen = _break_tie(tied, student, seed)
    kcs = chosen.kcs & wanted
    explain = getattr(selector, "explain", None)
    why = explain(chosen, student) if explain else f"it has the highest score, {best}"
    among = f"{len(sifted.eligible)} eligible" + (f", {len(tied)} tied" if len(tied) > 1 else "")
    return Decision(chosen.id, "selected", f"it practises {_names(kcs)}; {why} ({among})", kcs)


def check_selector(selector: Selector) -> Selector:
    if isinstance(selector, type) or not callable(getattr(selector, "score", None)):
        raise RuleError(
            f"{shown(selector)} is not a selector: pass an instance with a score method, "
            "such as FewestUnmastered()"
        )
    return selector


def stable_hash(*parts: object) -> int:
    """A 64-bit hash that, unlike `hash`, is the same in every process."""
    text = "\0".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _nothing(
    student: Student, candidates: Sequence[Problem], wanted: Set[str], sifted: Sifted
) -> Decision:
    if not sifted.useful:
        done = _kcs_of(candidates) & student.mastered
        return Decision(None, "mastered", "nothing is left to learn among the candidates", done)
    left = _kcs_of(sifted.useful) & wanted
    if not sifted.available:
        reason = f"every problem for {_names(left)} has been served, and repeats are off"
        return Decision(None, "exhausted", reason, left)
    if sifted.eligible:
        reason = f"the selector declined every eligible problem for {_names(left)}"
        return Decision(None, "declined", reason, left)
    practised = _kcs_of(sifted.available)
    held_up = practised & student.blocked.keys()
    first = _within_reach(held_up, student.blocked)
    resting = (practised | first) & student.resting
    if ready := first - (practised | resting if resting else set()):
        reason = f"the problems for {_names(held_up)} wait until {_names(ready)} is mastered"
        return Decision(None, "blocked", reason, ready)
    return resting_decision(resting)


def resting_decision(kcs: frozenset[str]) -> Decision:
    reason = f"the student is stuck on {_names(kcs)}, and needs a teacher or a break"
    return Decision(None, "stuck", reason, kcs)


def _within_reach(kcs: Set[str], blocked: Mapping[str, frozenset[str]]) -> frozenset[str]:
    """The prerequisites of these KCs, and theirs in turn, that wait for nothing themselves."""
    reached, waiting = set[str](), set(kcs)
    while waiting:
        reached |= waiting
        waiting = {needed for kc in waiting for needed in blocked.get(kc, ())} - reached
    return frozenset(reached - blocked.keys())


def _turns(eligible: list[Problem], lately: Sequence[str]) -> Iterator[list[Problem]]:
    """The problems that were not served lately; and then the others singly, oldest first."""
    age = {problem: at for at, problem in enumerate(lately)}
    yield [problem for problem in eligible if problem.id not in age] if age else eligible
    repeats = [problem for problem in eligible if problem.id in age]
    yield from ([problem] for problem in sorted(repeats, key=lambda problem: age[problem.id]))


def highest(scores: Sequence[Score | None], selector: Selector) -> Score | None:
    """The best of some scores, or None if all decline. Scores that have no order are refused."""
    try:
        distinct: set[Any] = set(scores) - {None}
        best: Score | None = max(distinct, default=None)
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
    fresh = [problem for problem in tied if problem.id not in student.served]
    if not fresh:
        fewest = min(student.served[problem.id] for problem in tied)
        fresh = [problem for problem in tied if student.served[problem.id] == fewest]
    by_id = operator.attrgetter("id")
    fresh.sort(key=by_id)
    # One hash picks among the sorted ids: hashing each of a thousand would cost more than scoring.
    return fresh[stable_hash(seed, student.id, "\0".join(map(by_id, fresh))) % len(fresh)]


def _kcs_of(problems: Iterable[Problem]) -> frozenset[str]:
    return frozenset().union(*(problem.kcs for problem in problems))


def _names(kcs: Set[str]) -> str:
    return listed(sorted(kcs), 5, str)
