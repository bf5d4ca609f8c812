"""The built-in selectors."""

import math
from collections.abc import Callable, Mapping
from types import MappingProxyType

import attrs

from ckt_engine.identity import plug_in_name
from ckt_engine.selection import Problem, Selector, Student, stable_hash


@attrs.frozen
class FewestUnmastered:
    """One new thing at a time: fewest unmastered KCs, then fewest KCs on the widest step."""

    def score(self, problem: Problem, student: Student) -> tuple[int, int]:
        return -len(problem.kcs - student.mastered), -problem.widest

    def explain(self, problem: Problem, student: Student) -> str:
        return f"it has the fewest unmastered KCs, {-self.score(problem, student)[0]}"


@attrs.frozen
class MaximizeUnmastered:
    """The most practice where it is needed: the largest sum of 1 - K, then fewest mastered KCs."""

    def score(self, problem: Problem, student: Student) -> tuple[float, int]:
        known, uses = student.known, problem.uses
        unmastered = problem.kcs - student.mastered
        # fsum is exact, so the order of a set cannot decide between equal problems.
        need = math.fsum([uses[kc] * (1 - known[kc]) for kc in unmastered])
        return need, len(unmastered) - len(uses)

    def explain(self, problem: Problem, student: Student) -> str:
        return f"its steps have the most left to learn, {self.score(problem, student)[0]:.2f}"


@attrs.frozen
class Random:
    """A baseline: any eligible problem, drawn afresh after each serving, yet reproducibly."""

    seed: int = 0

    def score(self, problem: Problem, student: Student) -> float:
        return stable_hash(self.seed, student.id, sum(student.served.values()), problem.id) / 2**64

    def explain(self, problem: Problem, student: Student) -> str:
        return "it was drawn at random"


BUILT_IN_SELECTORS: Mapping[str, Callable[[], Selector]] = MappingProxyType(
    {
        "fewest-unmastered": FewestUnmastered,
        "maximize-unmastered": MaximizeUnmastered,
        "random": Random,
    }
)


def selector_name(selector: Selector) -> str:
    """A built-in selector's short name, or `module:Name`."""
    return plug_in_name(selector, BUILT_IN_SELECTORS)
