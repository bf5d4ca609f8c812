"""The built-in selectors."""

import math
from collections.abc import Callable, Mapping
from types import MappingProxyType

import attrs

from ckt_engine.declarations import plug_in_name
from ckt_engine.selection import Problem, Selector, Student, stable_hash


@attrs.frozen
class ExpectedGain:
    """The most chances to learn: start boldly, and retreat to simpler steps as errors come.

    A step teaches a KC, and tells the tracer about it, mostly when its other KCs are known. So each
    unmastered goal of each step counts for the chance of that. The gain is weighed for each answer
    that the problem asks for, and ties go to the shorter problem.

    Attributes:
        caution: That chance is raised to this power, since a step beyond the student also misleads.
        optimism: An untried KC is taken to be known. Each attempt keeps this share of the excess.
        novelty: Each earlier serving leaves this share of the gain, since answers are remembered.
    """

    caution: float = 3.0
    optimism: float = 0.8
    novelty: float = 0.8

    def score(self, problem: Problem, student: Student) -> tuple[float, int]:
        gain, mastered, attempts, goals = 0.0, student.mastered, student.attempts, student.goals
        for kcs in problem.steps.values():
            # Over the KCs so far: the chance that all are ready, and the chances to learn one.
            all_ready, chances = 1.0, 0.0
            for kc in kcs:
                if kc not in mastered:
                    ready = 1.0
                    if kc in attempts:
                        known = student.known[kc]
                        ready = (
                            known + (1 - known) * self.optimism ** attempts[kc]
                        ) ** self.caution
                    chances = chances * ready + (all_ready if goals is None or kc in goals else 0.0)
                    all_ready *= ready
            gain += chances
        answers = len(problem.steps)
        if student.variety:
            gain /= answers
            if problem.id in student.served:
                gain *= self.novelty ** student.served[problem.id]
        return gain, -answers

    def explain(self, problem: Problem, student: Student) -> str:
        return f"it gives the most chances to learn, {self.score(problem, student)[0]:.2f}"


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


DEFAULT_SELECTOR: Selector = ExpectedGain()

BUILT_IN_SELECTORS: Mapping[str, Callable[[], Selector]] = MappingProxyType(
    {
        "expected-gain": ExpectedGain,
        "fewest-unmastered": FewestUnmastered,
        "maximize-unmastered": MaximizeUnmastered,
        "random": Random,
    }
)


def selector_name(selector: Selector) -> str:
    """A built-in selector's short name, or `module:Name`."""
    return plug_in_name(selector, BUILT_IN_SELECTORS)
