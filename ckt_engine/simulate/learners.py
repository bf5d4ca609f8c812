"""What a simulated student truly knows, and how they answer and learn."""

import math
import random
from collections.abc import Iterable, Mapping
from types import MappingProxyType

from ckt_engine.model import Model, Params
from ckt_engine.selection import stable_hash

LEARNERS: Mapping[str, float] = MappingProxyType({"independent": math.inf, "gradual": 1})
"""For each kind of learner, the most unknown KCs that a step may have and still teach them."""


class _Skill:
    """One student's true hold on one KC.

    Each has its own random numbers, so that in every run the student starts the same, needs the
    same practice, and has the same luck at their nth attempt. Runs then differ by policy alone.
    """

    __slots__ = ("draw", "guess", "practice_needed", "slip")

    def __init__(self, params: Params, seed: int) -> None:
        self.draw = random.Random(seed).random
        self.guess, self.slip = params.guess, params.slip
        known, patience = self.draw() < params.prior, self.draw()
        self.practice_needed = 0 if known else _trials_until(params.learn, patience)


class Learner:
    """A student who gets a step right only by executing every one of its KCs correctly."""

    def __init__(self, kind: str, truth: Model, seed: int) -> None:
        self._most_unknown = LEARNERS[kind]
        self._truth = truth
        self._seed = seed
        self._skills: dict[str, _Skill] = {}

    def knows(self, kc: str) -> bool:
        return (self._skills.get(kc) or self._meet(kc)).practice_needed <= 0

    def attempt(self, kcs: Iterable[str]) -> bool:
        """Answer a step, and then perhaps learn from it."""
        correct, unknown = True, []
        for kc in kcs:
            skill = self._skills.get(kc) or self._meet(kc)
            if skill.practice_needed > 0:
                unknown.append(skill)
                correct &= skill.draw() < skill.guess
            else:
                correct &= skill.draw() < 1 - skill.slip
        if len(unknown) <= self._most_unknown:
            for skill in unknown:
                skill.practice_needed -= 1
        return correct

    def _meet(self, kc: str) -> _Skill:
        self._skills[kc] = _Skill(self._truth.params(kc), stable_hash(self._seed, kc))
        return self._skills[kc]


def _trials_until(chance: float, quantile: float) -> float:
    """A geometric draw: the same as learning with this chance at each opportunity."""
    if chance in (0, 1):
        return 1 if chance else math.inf
    return 1 + math.log1p(-quantile) // math.log1p(-chance)
