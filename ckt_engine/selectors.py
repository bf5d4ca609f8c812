"""The built-in selectors."""

import math
from collections.abc import Callable, Mapping
from types import MappingProxyType

import attrs

from ckt_engine.live.fingerprint import plug_in_name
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
        needs = []  # A loop, since for a few KCs a comprehension costs more than the arithmetic.
        for kc, uses in problem.uses.items():
            if kc not in student.mastered:
                needs.append(uses * (1 - student.known[kc]))
        # fsum is exact, so the order of the KCs cannot decide between equal problems.
        return math.fsum(needs), len(needs) - len(problem.uses)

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


DEFAULT_SELECTOR: Selector = FewestUnmastered()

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
