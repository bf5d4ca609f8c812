"""A placement test: which problem to ask next, and which KCs the answers speak for.

It imagines a few thousand students, each of whom knows a KC only if they know its prerequisites,
and weighs each by how likely they were to give the answers so far. A set of these students is one
big integer with a bit for each, so that `&` asks a question of them all at once.
"""

import math
import random
from collections.abc import Iterable, Mapping, Sequence, Set
from graphlib import TopologicalSorter

from ckt_engine.mastery import WRONG
from ckt_engine.model import Model
from ckt_engine.selection import Decision, Problem, stable_hash
from ckt_engine.state import State

MAX_ANSWERS = 200
"""A state keeps this many placement answers, and a test ends when it has them."""
SURE = 0.9
"""A KC is credited once it is this likely to be known."""
AIM = 0.6
FLOOR = 0.15

_GRASPS = (0.2, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.999)
"""The kinds of student, by their chance of knowing a KC that they are ready for."""
_EACH = 512
_STUDENTS = _EACH * len(_GRASPS)
_ALL = (1 << _STUDENTS) - 1
_DIGITS = 10  # Chances and weights are rounded to this many binary digits.
_MASTERED_ODDS = 20.0
_WHOLE = 0.4


class Placement:
    def __init__(self, model: Model, problems: Mapping[str, Problem]) -> None:
        self._model, self._problems_of = model, dict[str, list[Problem]]()
        for problem in problems.values():
            for kc in problem.kcs:
                self._problems_of.setdefault(kc, []).append(problem)
        needs = {kc: model.prerequisites.get(kc, ()) for kc in sorted(self._problems_of)}
        self._order = list(TopologicalSorter({**needs, **model.prerequisites}).static_order())
        rng = random.Random(0)
        self._grasped = {kc: _tossed(rng, _GRASPS) for kc in self._order}
        self._reached = self._reach(rng)

    def question(self, state: State, among: Set[str] | None, limit: int, seed: object) -> Decision:
        """A new problem on the KC that is most in doubt, or else the status `placed`."""
        answers = state.placement
        if answers is None:
            return Decision(None, "placed", "the student has been placed", frozenset())
        chances, best, chosen = self.chances(state), 0.0, None
        asked = len({serving for serving, _, _ in answers})
        doubts = {
            kc: min(chance / AIM, (1 - chance) / (1 - AIM))
            for kc, chance in chances.items()
            if FLOOR < chance < SURE and kc not in state.earned.mastered
        }
        if asked >= limit or len(answers) >= MAX_ANSWERS:
            doubts = {}
        for kc in sorted(doubts, key=doubts.__getitem__, reverse=True):
            if doubts[kc] <= best:
                break
            new = [
                problem
                for problem in self._problems_of.get(kc, ())
                if problem.id not in state.served and (among is None or problem.id in among)
            ]
            for problem in sorted(new, key=lambda problem: stable_hash(seed, problem.id)):
                # An error tells little about one KC if another could have caused it.
                clear = math.prod(chances[other] for other in sorted(problem.kcs - {kc}))
                if (worth := doubts[kc] * clear / len(problem.steps)) > best:
                    best, chosen = worth, (kc, problem)
        if chosen is None:
            reason = f"the test is over after {asked} questions: call place to credit its findings"
            return Decision(None, "placed", reason, self.credits(state, chances))
        kc, problem = chosen
        reason = f"question {asked + 1} of at most {limit}: {kc} is {chances[kc]:.0%} likely known"
        return Decision(problem.id, "selected", reason, problem.kcs)

    def credits(self, state: State, chances: Mapping[str, float] | None = None) -> frozenset[str]:
        """The KCs that are surely known. An error in practice outweighs any inference."""
        failing = {kc for kc, belief in state.beliefs.items() if belief.own_record.endswith(WRONG)}
        chances = (chances or self.chances(state)) if state.placement else {}
        return frozenset(kc for kc in chances if chances[kc] >= SURE) - failing

    def chances(self, state: State) -> dict[str, float]:
        """The chance that each KC is known, given the test's answers and what is mastered."""
        odds, shared_errors = self._evidence(state)
        rng, knowers, weights = random.Random(1), dict[str, int](), [1.0] * _STUDENTS
        for kc in self._order:
            ready, grasped = self._reached[kc], self._grasped[kc]
            for needed in self._model.prerequisites.get(kc, ()):
                ready &= knowers[needed]
            if kc in odds:
                # Drawn again in the light of its own answers. Weighing alone would soon leave a
                # handful of students with all the weight, and their quirks would be credited.
                fits = [grasp * odds[kc] + 1 - grasp for grasp in _GRASPS]
                grasped = _tossed(
                    rng, [1 - (1 - g) / f for g, f in zip(_GRASPS, fits, strict=True)]
                )
                weights = _weighed(weights, ready, fits)
            knowers[kc] = ready & grasped
        for kcs, ratio in shared_errors:
            able = _ALL
            for kc in kcs:
                able &= knowers[kc]
            weights = _weighed(weights, able, [ratio] * len(_GRASPS))
        digits = _binary_digits(weights)

        def weight(students: int) -> int:
            return sum([(students & digit).bit_count() << at for at, digit in enumerate(digits)])

        total = weight(_ALL)
        return {kc: weight(students) / total for kc, students in knowers.items()}

    def _evidence(self, state: State) -> tuple[dict[str, float], list[tuple[list[str], float]]]:
        """How many times likelier the answers are if a KC is known; and an error on a step with
        several KCs, if all of them are."""
        odds, shared_errors = dict.fromkeys(state.earned.mastered, _MASTERED_ODDS), []
        for _, named, right in state.placement or ():
            kcs = [kc for kc in named if kc in self._grasped]
            params = list(map(self._model.params, kcs))
            # No slip or guess is taken to be impossible, so one answer never rules everyone out.
            rates = [(min(1 - each.slip, 0.98), max(each.guess, 0.02)) for each in params]
            if right or len(kcs) == 1:
                for kc, (known, unknown) in zip(kcs, rates, strict=True):
                    ratio = known / unknown if right else (1 - known) / (1 - unknown)
                    odds[kc] = odds.get(kc, 1.0) * ratio
            elif kcs:
                able = math.prod(known for known, _ in rates)
                unable = able * max(unknown / known for known, unknown in rates)
                shared_errors.append((kcs, (1 - able) / (1 - unable)))
        return odds, shared_errors

    def _reach(self, rng: random.Random) -> dict[str, int]:
        """Who has come as far as each KC. Many students have met only the start of a course."""
        depths: dict[str, int] = {}
        for kc in self._order:
            depths[kc] = 1 + max(
                map(depths.__getitem__, self._model.prerequisites.get(kc, ())), default=-1
            )
        last = max(depths.values(), default=0) + 1
        reaches = [rng.uniform(0, last / (1 - _WHOLE)) for _ in range(_STUDENTS)]
        at_depth = [_students(reach > depth for reach in reaches) for depth in range(last)]
        return {kc: at_depth[depth] for kc, depth in depths.items()}


def _students(chosen: Iterable[bool]) -> int:
    return int("".join(["1" if each else "0" for each in chosen]), 2)


def _tossed(rng: random.Random, chances: Sequence[float]) -> int:
    """The students for whom a coin falls heads, given its chance for each kind of student."""
    heads = 0
    for chance in chances:
        coins, digits = 0, min(round(chance * 2**_DIGITS), 2**_DIGITS - 1)
        for at in range(_DIGITS):  # A fair toss halves the chance so far, or its distance from 1.
            fair = rng.getrandbits(_EACH)
            coins = coins | fair if digits >> at & 1 else coins & fair
        heads = heads << _EACH | coins
    return heads


def _weighed(weights: Sequence[float], students: int, factors: Sequence[float]) -> list[float]:
    """The weights, once those of these students are multiplied by their kind's factor."""
    bits = f"{students:0{_STUDENTS}b}"
    return [
        weight * factor if bit == "1" else weight
        for at, factor in zip(range(0, _STUDENTS, _EACH), factors, strict=True)
        for weight, bit in zip(weights[at : at + _EACH], bits[at : at + _EACH], strict=True)
    ]


def _binary_digits(weights: Sequence[float]) -> list[int]:
    """For each binary digit, lowest first, the students whose rounded weight has it."""
    scale = (2**_DIGITS - 1) / max(weights)
    text = "".join([f"{round(weight * scale):010b}" for weight in weights])
    return [int(text[at::_DIGITS], 2) for at in reversed(range(_DIGITS))]
