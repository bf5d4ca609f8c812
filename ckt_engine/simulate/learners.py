"""What a simulated student truly knows, and how they answer, learn and forget."""

import functools
import math
import random
from collections.abc import Callable, Mapping, Sequence
from graphlib import TopologicalSorter
from types import MappingProxyType
from typing import Protocol, TypeAlias, runtime_checkable

from ckt_engine.errors import InputError, RuleError, listed, shown
from ckt_engine.model import Model
from ckt_engine.safeguards import faded
from ckt_engine.selection import stable_hash

USUAL_FORGET = 0.1
"""How a forgetful learner forgets where the true parameters have no forgetting at all."""


@runtime_checkable
class Learner(Protocol):
    """One simulated student. A class with these methods, made from `(truth, seed)`, is a learner.

    It may also have `wait(days)`, which is told of all the time that passes; `answer`, which is
    `attempt` without the learning, for a placement test; and `learns = False`, like a guesser.
    """

    def knows(self, kc: str) -> bool:
        """Whether the student truly knows this KC now. Asking must change nothing."""

    def attempt(self, problem: str, step: str, kcs: Sequence[str]) -> bool | float:
        """Answer a step, rightly, wrongly or for a score, and then perhaps learn from it."""


Kind: TypeAlias = Callable[[Model, int], Learner]
"""Makes a student from the true parameters and the student's own seed. Usually a class."""


class _Skill:
    """One student's true hold on one KC.

    Each has its own random numbers, so that in every run the student starts the same, needs the
    same practice, and has the same luck at their nth attempt. Runs then differ by policy alone.
    """

    def __init__(self, truth: Model, kc: str, seed: int, ability: float) -> None:
        self.draw = random.Random(stable_hash(seed, kc)).random
        self.params = truth.params(kc)
        self.learn = _shifted(self.params.learn, ability)
        known = self.draw() < _shifted(self.params.prior, ability)
        self.lose()
        if known:
            self.practice_needed = 0.0

    @property
    def known(self) -> bool:
        return self.practice_needed <= 0

    def lose(self) -> None:
        self.practice_needed = _trials_until(self.learn, self.draw())

    def execute(self, ease: float) -> bool:
        chance = 1 - self.params.slip if self.known else self.params.guess
        return self.draw() < _shifted(chance, ease)


class Independent:
    """May learn each KC at every step that needs it."""

    most_unknown = math.inf
    """The most unknown KCs that a step may have and still teach them."""
    ability = 0.0
    """Added to the log-odds of knowing a KC at the start, and of learning it."""
    unevenness = 0.0
    """The standard deviation, in log-odds, of students' abilities and of their steps' ease."""

    def __init__(self, truth: Model, seed: int) -> None:
        self.truth, self.seed = truth, seed
        self._ability = self.ability + self.unevenness * _normal(seed)
        self._skills: dict[str, _Skill] = {}

    def knows(self, kc: str) -> bool:
        return self._skill(kc).known

    def answer(self, problem: str, step: str, kcs: Sequence[str]) -> bool:
        """A step is right only if every one of its KCs is executed correctly."""
        ease = self.unevenness and self.unevenness * _normal(problem, step)
        executed = [self._skill(kc).execute(ease) for kc in kcs]
        return all(executed)

    def attempt(self, problem: str, step: str, kcs: Sequence[str]) -> bool | float:
        right = self.answer(problem, step, kcs)
        unknown = [skill for skill in map(self._skill, kcs) if not skill.known]
        if len(unknown) <= self.most_unknown:
            for skill in unknown:
                skill.practice_needed -= 1
        return right

    def _skill(self, kc: str) -> _Skill:
        if kc not in self._skills:
            self._skills[kc] = _Skill(self.truth, kc, self.seed, self._ability)
        return self._skills[kc]


class Gradual(Independent):
    """Learns only when at most one KC of the step is unknown."""

    most_unknown = 1


class Strong(Independent):
    """Knows much at the start, though nothing without its prerequisites, and learns quickly."""

    ability = 2.0

    def __init__(self, truth: Model, seed: int) -> None:
        super().__init__(truth, seed)
        for kc in TopologicalSorter(truth.prerequisites).static_order():
            if not all(map(self.knows, truth.prerequisites.get(kc, ()))):
                self._skill(kc).lose()


class Weak(Gradual):
    """Knows little at the start, and learns slowly, from steps with only one unknown KC."""

    ability = -1.0


class Guesser:
    """Knows nothing, learns nothing, and gets one step in four right by luck."""

    learns = False

    def __init__(self, truth: Model, seed: int) -> None:
        self._draw = random.Random(seed).random

    def knows(self, kc: str) -> bool:
        return False

    def attempt(self, problem: str, step: str, kcs: Sequence[str]) -> bool:
        return self._draw() < 1 / 4


class Uneven(Independent):
    """Differs from the next student in ability, and finds some steps harder than others."""

    unevenness = 0.8


class Forgetful(Independent):
    """May forget a KC, the more likely the longer it goes unpractised."""

    def __init__(self, truth: Model, seed: int) -> None:
        super().__init__(truth, seed)
        self._as_modelled = truth.forgets
        self._today = 0.0
        self._practised: dict[str, float] = {}
        self._grip: dict[str, float] = {}

    def wait(self, days: float) -> None:
        self._today += days

    def knows(self, kc: str) -> bool:
        return super().knows(kc) and not self._forgotten(kc)

    def attempt(self, problem: str, step: str, kcs: Sequence[str]) -> bool | float:
        for kc in kcs:
            skill = self._skill(kc)
            if skill.known and self._forgotten(kc):
                skill.lose()
            # One draw settles how long this practice will last, so that `knows` need draw nothing.
            self._practised[kc], self._grip[kc] = self._today, skill.draw()
        return super().attempt(problem, step, kcs)

    def _forgotten(self, kc: str) -> bool:
        if kc not in self._practised:
            return False
        forget = self.truth.params(kc).forget if self._as_modelled else USUAL_FORGET
        days = self._today - self._practised[kc]
        return bool(faded(1.0, days, forget, self.truth.forget_speed) <= self._grip[kc])


LEARNERS: Mapping[str, Kind] = MappingProxyType(
    {
        kind.__name__.lower(): kind
        for kind in (Independent, Gradual, Strong, Weak, Guesser, Forgetful, Uneven)
    }
)


def kind_of(learner: str | Kind) -> Kind:
    """A built-in learner by its name, or a plug-in as it is."""
    if not isinstance(learner, str):
        if callable(learner):
            return learner
        raise RuleError(f"{shown(learner)} is not a learner: pass the class, not one student")
    if learner not in LEARNERS:
        raise InputError(f"unknown learner {shown(learner)}: use {listed(LEARNERS, spell=str)}")
    return LEARNERS[learner]


def learner_name(learner: str | Kind) -> str:
    """A built-in learner's short name, or the name of the class."""
    kind = kind_of(learner)
    names = (name for name, built_in in LEARNERS.items() if built_in is kind)
    return next(names, getattr(kind, "__name__", type(kind).__name__))


def learns(kind: Kind) -> bool:
    """Whether a tutor should bring these students to mastery, or keep them from it."""
    return bool(getattr(kind, "learns", True))


@functools.lru_cache(maxsize=4096)
def _normal(*seed: object) -> float:
    return random.Random(stable_hash(*seed)).gauss()


def _shifted(chance: float, log_odds: float) -> float:
    if not log_odds:
        return chance
    raised = chance * math.exp(log_odds)
    return raised / (raised + 1 - chance)


def _trials_until(chance: float, quantile: float) -> float:
    """A geometric draw: the same as learning with this chance at each opportunity."""
    if chance in (0, 1):
        return 1 if chance else math.inf
    return 1 + math.log1p(-quantile) // math.log1p(-chance)
