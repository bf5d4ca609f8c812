"""A placement test: which problem to ask next, and which KCs the answers speak for.

It imagines a few thousand students, each of whom knows a KC only if they know its prerequisites,
and weighs each by how likely they were to give the answers so far. A set of these students is one
big integer with a bit for each, so that `&` asks a question of them all at once.
"""

import math
import random
from collections.abc import Mapping, Sequence, Set
from graphlib import TopologicalSorter

from ckt_engine.mastery import WRONG
from ckt_engine.model import Model
from ckt_engine.selection import Decision, Problem, stable_hash
from ckt_engine.state import State

MAX_ANSWERS = 200  # A state keeps this many placement answers, and a test ends when it has them.
SURE = 0.93  # A KC is credited once it is this likely to be known.
# A KC is worth a question in this range, and most where one right answer would earn the credit.
UNLIKELY, BEST_ASKED, SETTLED = 0.15, 0.75, 0.99
# The kinds of student, by their chance of knowing a KC that they are ready for.
_GRASPS = (0.1, 0.3, 0.5, 0.7, 0.82, 0.9, 0.96, 0.999)
_EACH = 512
_STUDENTS = _EACH * len(_GRASPS)
_ALL = (1 << _STUDENTS) - 1
_PARTWAY = 0.6  # This share of each kind has met only the start of the course.
_DIGITS = 10  # Chances and weights are rounded to this many binary digits.


class Placement:
    """The imagined students of one model. The same answers always give the same result."""

    def __init__(self, model: Model, problems_of: Mapping[str, Sequence[Problem]]) -> None:
        self._model, self._problems_of = model, problems_of
        needs = dict.fromkeys(sorted(problems_of), ()) | dict(sorted(model.prerequisites.items()))
        self._order = list(TopologicalSorter(needs).static_order())
        rng = random.Random(0)
        self._grasped = {kc: _tossed(rng, _GRASPS) for kc in self._order}
        self._reached = self._reach()

    def question(self, state: State, among: Set[str] | None, limit: int, seed: object) -> Decision:
        """A new problem on the KC that is most worth asking, or else the status `placed`."""
        if (answers := state.placement) is None:
            return Decision(None, "placed", "the student has been placed", frozenset())
        chances, asked = self._chances(state), len({serving for serving, _, _ in answers})
        doubts = {
            kc: min(chance / BEST_ASKED, (1 - chance) / (1 - BEST_ASKED))
            for kc, chance in chances.items()
            if UNLIKELY < chance < SETTLED
        }
        best, chosen = 0.0, None
        for kc in sorted(doubts, key=doubts.__getitem__, reverse=True):
            if doubts[kc] <= best or asked >= limit or len(answers) >= MAX_ANSWERS:
                break
            problems = self._problems_of.get(kc, ())
            for problem in sorted(problems, key=lambda it: stable_hash(seed, it.id)):
                if problem.id not in state.served and (among is None or problem.id in among):
                    # An error tells little about one KC if another could have caused it.
                    clear = math.prod(chances[other] for other in problem.uses if other != kc)
                    if (worth := doubts[kc] * clear / len(problem.steps)) > best:
                        best, chosen = worth, problem
        if chosen is None:
            reason = "the placement test is over: call place to credit what it found"
            return Decision(None, "placed", reason, self.credits(state))
        reason = f"it is question {asked + 1} of a placement test of at most {limit}"
        return Decision(chosen.id, "selected", reason, chosen.kcs)

    def credits(self, state: State) -> frozenset[str]:
        """The KCs that are surely known. An error in practice outweighs any inference, and so
        does a teacher's word that the KC is not mastered, which leaves nothing proven."""
        beliefs = state.beliefs.items()
        failing = {kc for kc, it in beliefs if it.own_record.endswith(WRONG) or not it.proven}
        chances = self._chances(state) if state.placement else {}
        return frozenset(kc for kc in chances if chances[kc] >= SURE) - failing

    def _chances(self, state: State) -> dict[str, float]:
        """The chance that each KC is known, given the test's answers and what is mastered."""
        odds, shared_errors = self._evidence(state)
        rng, knowers, log_weights = random.Random(1), dict[str, int](), [0.0] * _STUDENTS
        for kc in self._order:
            ready, grasped = self._reached[kc], self._grasped[kc]
            for needed in self._model.prerequisites.get(kc, ()):
                ready &= knowers[needed]
            if kc in odds:
                # Drawn again in the light of its own answers. Weighing alone would soon leave a
                # handful of students with all the weight, and their quirks would be credited.
                fits = {grasp: grasp * odds[kc] + 1 - grasp for grasp in _GRASPS}
                grasped = _tossed(rng, [grasp * odds[kc] / fit for grasp, fit in fits.items()])
                log_weights = _weighed(log_weights, ready, list(fits.values()))
            knowers[kc] = _ALL if kc in state.earned.mastered else ready & grasped
        for kcs, ratio in shared_errors:
            able = _ALL
            for kc in kcs:
                able &= knowers[kc]
            log_weights = _weighed(log_weights, able, [ratio] * len(_GRASPS))
        digits = list(enumerate(_binary_digits(log_weights)))

        def weight(students: int) -> int:
            return students and sum([(students & digit).bit_count() << at for at, digit in digits])

        total = weight(_ALL)
        return {kc: weight(students) / total for kc, students in knowers.items()}

    def _evidence(self, state: State) -> tuple[dict[str, float], list[tuple[list[str], float]]]:
        """How many times likelier the answers are if a KC is known; and for each error on a step
        with several KCs, if all of those are."""
        odds, shared_errors = dict[str, float](), []
        for _, named, right in state.placement or ():
            kcs = [kc for kc in named if kc in self._grasped]
            # A fit may find no slips or guesses, but one answer should never settle a KC.
            params = map(self._model.params, kcs)
            rates = [(min(1 - it.slip, 0.95), max(it.guess, 0.05)) for it in params]
            if right or len(kcs) == 1:
                for kc, (known, unknown) in zip(kcs, rates, strict=True):
                    ratio = known / unknown if right else (1 - known) / (1 - unknown)
                    odds[kc] = odds.get(kc, 1.0) * ratio
            elif kcs:
                able = math.prod(known for known, _ in rates)
                unable = able * max(unknown / known for known, unknown in rates)
                shared_errors.append((kcs, (1 - able) / (1 - unable)))
        return odds, shared_errors

    def _reach(self) -> dict[str, int]:
        """Who has come as far as each KC: by the prerequisites, or if there are none, by lesson."""
        model, depths = self._model, dict[str, int]()
        for depth, lesson in enumerate(() if model.prerequisites else model.lessons):
            depths = dict.fromkeys(model.goals(lesson), depth) | depths
        for kc in self._order:
            below = (depths[needed] + 1 for needed in model.prerequisites.get(kc, ()))
            depths.setdefault(kc, max(below, default=0))
        stopping = _EACH * _PARTWAY / (max(depths.values(), default=0) + 1)
        kinds = range(0, _STUDENTS, _EACH)
        going = {kc: (1 << round(_EACH - depth * stopping)) - 1 for kc, depth in depths.items()}
        return {kc: sum(students << kind for kind in kinds) for kc, students in going.items()}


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


def _weighed(log_weights: Sequence[float], students: int, factors: Sequence[float]) -> list[float]:
    """The weights, once those of these students are multiplied by their kind's factor."""
    bits = f"{students:0{_STUDENTS}b}"
    return [
        weight + gain if bit == "1" else weight
        for at, gain in zip(range(0, _STUDENTS, _EACH), map(math.log, factors), strict=True)
        for weight, bit in zip(log_weights[at : at + _EACH], bits[at : at + _EACH], strict=True)
    ]


def _binary_digits(log_weights: Sequence[float]) -> list[int]:
    """For each binary digit, lowest first, the students whose rounded weight has it."""
    unit = max(log_weights) - math.log(2**_DIGITS - 1)
    spelt = {it: f"{round(math.exp(it - unit)):0{_DIGITS}b}" for it in set(log_weights)}
    text = "".join(map(spelt.__getitem__, log_weights))
    return [int(text[at::_DIGITS], 2) for at in reversed(range(_DIGITS))]
