"""Small made-up models and logs that several test modules use."""

import math
import random
from types import MappingProxyType

import attrs

from ckt_engine import Event, Model, Parameter, Params
from ckt_engine.log import log_of_events

USUAL = Params(prior=0.3, learn=0.1, guess=0.2, slip=0.1)

PUBLISHED = Model(
    kcs={"add": Params(0.96, 0.25, 0.2, 0.05), "multiply": Params(0.3, 0.25, 0.2, 0.05)},
    problems={
        "6+3": {"answer": ["add"]},
        "4*8": {"answer": ["multiply"]},
        "3*4+5": {"answer": ["add", "multiply"]},
    },
)


def one_kc_log(*histories, kc="a"):
    """A student for each history of outcomes."""
    return log_of_events(
        (f"s{number}", Event("p", "answer", bool(correct), (kc,), may_retry=False))
        for number, outcomes in enumerate(histories)
        for correct in outcomes
    )


def random_answers(seed, students=30, longest=40, units=(None,)):
    """A model, and (student, event) pairs with retries, interleaved views and times."""
    draw = random.Random(seed)
    ranges = (0.05, 0.99), (0.05, 0.4), (0.05, 0.4), (0.02, 0.2)
    kcs = {f"k{at}": Params(*(draw.uniform(*ends) for ends in ranges)) for at in range(6)}
    problems = {
        f"p{at}": {
            f"s{step}": draw.sample(list(kcs), draw.choice([1, 1, 2, 4]))
            for step in range(draw.randint(1, 3))
        }
        for at in range(8)
    }
    model, answers = Model(kcs, problems), []
    for student in range(students):
        for at in range(draw.randint(1, longest)):
            problem = draw.choice(list(problems))
            step, needs = draw.choice(list(model.problems[problem].items()))
            view, unit = str(at // 6), draw.choice(units)
            event = Event(problem, step, draw.random() < 0.75, needs, view, unit, 1e9 + 10 * at)
            answers.append((f"student {student}", event))
    return model, answers


class Tally:
    """A rule that declares everything: a parameter, a memory, and both things to read."""

    parameters = MappingProxyType({"weight": Parameter(0.5, 0.0, 1.0)})
    memory = MappingProxyType({"credit": 0.0})
    reads = ("elapsed", "score")

    def predict(self, kcs):
        return math.prod(self._chance(kc, kc.credit / (1 + kc.elapsed)) for kc in kcs)

    def remember(self, kcs, correct):
        return [{"credit": kc.credit / (1 + kc.elapsed) + kc.score} for kc in kcs]

    def update(self, kcs, correct):
        memories = self.remember(kcs, correct)
        return [self._chance(kc, new["credit"]) for kc, new in zip(kcs, memories, strict=True)]

    @staticmethod
    def _chance(kc, credit):
        return 1 - 0.8 / (1 + kc.weight * credit**2)


def uneven_answers(seed, students=30, longest=40):
    """The same with partial scores, placement answers, and times that may be late or missing."""
    draw, (model, answers) = random.Random(seed), random_answers(seed, students, longest)

    def varied(event):
        score = draw.choice([None, None, None, 0.25, 0.5, 0.9])
        days = (event.time - 1e9) / 20 + draw.choice([0, 0, 0.4, -2])
        return event._replace(
            correct=event.correct if score is None else score >= 0.5,
            score=score,
            learn=draw.random() < 0.9,
            time=1e9 + days * 86_400 if draw.random() < 0.9 else None,
        )

    return model, [(student, varied(event)) for student, event in answers]


def forgetful(model):
    kcs = enumerate(model.kcs.items())
    fading = {kc: attrs.evolve(params, forget=0.1 + at / 10) for at, (kc, params) in kcs}
    return model.evolve(kcs=fading, forget_speed=3.0)
