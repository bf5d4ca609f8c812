"""The laws of selectors, tried on the very problems and students that an engine hands over."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple, cast
from unittest import mock

import attrs
from hypothesis import strategies as st

from ckt_engine.errors import shown
from ckt_engine.events import Event
from ckt_engine.model import Model
from ckt_engine.rules import Conjunctive
from ckt_engine.selection import Problem, Selector, Student, highest
from ckt_engine.testing import laws, strategies
from ckt_engine.testing.laws import TOLERANCE, BrokenLawError, Cases, Search, calling, twin
from ckt_engine.tracer import Tracer

SELECTOR_LAWS = laws.Laws()

_MOST_PROBLEMS = 20


class Situation(NamedTuple):
    """A student with a history, and the problems that the engine would have scored for them."""

    model: Model
    history: Sequence[Event]
    student: Student
    problems: Sequence[Problem]


@attrs.define
class _Recorder:
    """It declines, so that it is also shown the problems that were served lately."""

    calls: list[tuple[Problem, Student]] = attrs.Factory(list)

    def score(self, problem: Problem, student: Student) -> None:
        self.calls.append((problem, student))


def _situation(model: Model, history: Sequence[Event]) -> Situation | None:
    recorder, tracer = _Recorder(), Tracer(model, Conjunctive())
    later = 2 * max((event.time or 0 for event in history), default=0)
    state, persist = tracer.rebuild(history), len(history) % 2 == 0  # So that some are stuck.
    how: dict[str, Any] = {"repeats": True, "review": True, "persist": persist, "time": later}
    tracer.select(state, student="ada", selector=recorder, **how)
    if not recorder.calls:
        return None
    student = recorder.calls[0][1]
    problems = [problem for problem, seen in recorder.calls if seen is student]
    return Situation(model, history, student, problems[:_MOST_PROBLEMS])


def _situations(search: Search) -> st.SearchStrategy[Any]:
    models = strategies.models() if search.model is None else st.just(search.model)
    drawn = models.flatmap(lambda m: strategies.histories(m).map(lambda h: _situation(m, h)))
    return drawn.filter(bool)


def _spelled(case: Situation) -> str:
    needed = sorted({kc for problem in case.problems for kc in problem.kcs})
    seen = attrs.asdict(case.student, recurse=False) | {"id": None, "predict": None}
    seen["known"] = {kc: round(case.student.known[kc], 6) for kc in needed}
    lines = [
        "kcs = {",
        *(f"    {kc!r}: {case.model.params(kc)}," for kc in needed),
        "}",
        "problems = {",
        *(f"    {problem.id!r}: {dict(problem.steps)}," for problem in case.problems),
        "}",
        f"answers = {[(each.problem, each.step, each.credit) for each in case.history]}",
        *(f"# student.{name} = {value}" for name, value in seen.items() if value),
    ]
    return "\n".join(lines)


SITUATIONS = Cases(_situations, 300, _spelled)
_ALL_AT_ONCE = Cases(st.just, 1, lambda search: "# Every student and problem tried.")


@SELECTOR_LAWS.add("scores", SITUATIONS)
def scores(selector: Selector, case: Situation) -> None:
    """The problems that are not declined with None all get a number, or all a tuple of numbers,
    and none is NaN.
    """
    with calling("comparing the scores"):
        highest(list(_scores(selector, case).values()), selector)


@SELECTOR_LAWS.add("accepts", _ALL_AT_ONCE)
def accepts(selector: Selector, search: Search) -> None:
    """A selector may decline problems, but not every problem for every student."""
    tried = laws.sample(SITUATIONS.strategy, SITUATIONS.examples, search)
    if all(score is None for case in tried for score in _scores(selector, case).values()):
        raise BrokenLawError("score always gave None: does it lack a return?")


@SELECTOR_LAWS.add("explains", SITUATIONS)
def explains(selector: Selector, case: Situation) -> None:
    """A selector that has an `explain` method gives text for any problem that it might choose."""
    for problem in _explained(selector, case):
        with calling(f"explain({problem.id!r})"):
            reason = cast(Any, selector).explain(*_inputs(problem, case.student))
        if not isinstance(reason, str):
            raise BrokenLawError(f"explain({problem.id!r}) gave {shown(reason)}, not text")


@SELECTOR_LAWS.add("selector-inputs-untouched", SITUATIONS)
def inputs_untouched(selector: Selector, case: Situation) -> None:
    """A selector changes neither the problem nor the student."""
    for method, problems in ("score", case.problems), ("explain", _explained(selector, case)):
        for problem in problems:
            given = _inputs(problem, case.student)
            with calling(f"{method}({problem.id!r})"):
                getattr(selector, method)(*given)
            for now, was in zip(given, (problem, case.student), strict=True):
                for field, value in attrs.asdict(cast(Any, now), recurse=False).items():
                    if value != getattr(was, field):
                        place = f"{type(was).__name__.lower()}.{field}"
                        raise BrokenLawError(f"{method}({problem.id!r}) left {place} as {value}")


@SELECTOR_LAWS.add("selector-deterministic", SITUATIONS)
def deterministic(selector: Selector, case: Situation) -> None:
    """The same call gives the same score. For a lottery, use `stable_hash` of the ids."""
    _expect_same(_scores(selector, case), _scores(selector, case), "a second time", 0)


@SELECTOR_LAWS.add("selector-stateless", SITUATIONS)
def stateless(selector: Selector, case: Situation) -> None:
    """A score does not depend on what was scored before, for this student or for another."""
    alone = {p.id: _score(twin(selector), *_inputs(p, case.student)) for p in case.problems}
    used, student = twin(selector), case.student
    earlier = attrs.evolve(
        student,
        known={kc: known / 2 for kc, known in student.known.items()},
        mastered=frozenset(),
        served={problem.id: student.served.get(problem.id, 0) + 1 for problem in case.problems},
        predict=lambda problem, step: student.predict(problem, step) / 2,
        attempts={kc: student.attempts.get(kc, 0) + 1 for kc in student.known},
        stuck=frozenset(student.known) - student.stuck,
        lately=tuple(problem.id for problem in case.problems),
        due={kc: 0.1 for kc in student.known if kc not in student.due},
    )
    for other in (attrs.evolve(earlier, id="ben"), earlier):
        _scores(used, case._replace(student=other))
    backward = case._replace(problems=case.problems[::-1])
    _expect_same(alone, _scores(used, backward), "after other calls", 0)


@SELECTOR_LAWS.add("selector-kc-order", SITUATIONS)
def kc_order(selector: Selector, case: Situation) -> None:
    """KCs go by name: the order in which a step or the model lists them changes no score."""
    _expect_same(_scores(selector, case), _scores(selector, case, order=-1), "with KCs reversed")


@SELECTOR_LAWS.add("same-in-every-process", SITUATIONS)
def same_in_every_process(selector: Selector, case: Situation) -> None:
    """No score depends on `hash` of a text or on the order of a set: both change between
    processes. Use `stable_hash` and `sorted`.
    """
    found = _scores(selector, case)
    with mock.patch.dict(getattr(selector.score, "__globals__", {}), hash=_other_hash):
        elsewhere = _scores(selector, case, sets=_Backward)
    _expect_same(found, elsewhere, "under other hashes")


class _Backward(frozenset[str]):
    """A set as another process might order it."""

    def __iter__(self) -> Iterator[str]:
        return reversed(list(super().__iter__()))

    def __sub__(self, other: Set[object]) -> "_Backward":
        return _Backward(super().__sub__(other))

    def __and__(self, other: Set[object]) -> "_Backward":
        return _Backward(super().__and__(other))


def _other_hash(value: object) -> int:
    if isinstance(value, tuple):
        return hash(tuple(map(_other_hash, value)))
    return hash(f"{value} elsewhere" if isinstance(value, str) else value)


def _inputs(
    problem: Problem, student: Student, order: int = 1, sets: type[frozenset[str]] = frozenset
) -> tuple[Problem, Student]:
    """Copies, so that one call cannot spoil the next."""
    steps = {step: kcs[::order] for step, kcs in problem.steps.items()}
    problem = attrs.evolve(Problem.of(problem.id, steps), kcs=sets(problem.kcs))

    def copied(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: copied(value[key]) for key in list(value)[::order]}
        return sets(value) if isinstance(value, frozenset) else value

    return problem, Student(**copied(attrs.asdict(student, recurse=False)))


def _score(selector: Selector, problem: Problem, student: Student) -> Any:
    with calling(f"score({problem.id!r})"):
        score = selector.score(problem, student)
        highest([score], selector)  # It refuses a NaN, which would spoil every comparison.
    return score


def _scores(selector: Selector, case: Situation, **how: Any) -> dict[str, Any]:
    return {p.id: _score(selector, *_inputs(p, case.student, **how)) for p in case.problems}


def _explained(selector: Selector, case: Situation) -> list[Problem]:
    found = _scores(selector, case) if hasattr(selector, "explain") else {}
    return [problem for problem in case.problems if found.get(problem.id) is not None]


def _expect_same(
    found: dict[str, Any], other: dict[str, Any], when: str, tolerance: float = TOLERANCE
) -> None:
    for problem, score in found.items():
        if not _close(score, other[problem], tolerance):
            then = shown(other[problem])
            raise BrokenLawError(f"score({problem!r}) is {shown(score)}, but {when} it is {then}")


def _close(first: Any, second: Any, tolerance: float) -> bool:
    if isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
        return all(_close(a, b, tolerance) for a, b in zip(first, second, strict=True))
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=tolerance, abs_tol=tolerance)
    return bool(first == second)
