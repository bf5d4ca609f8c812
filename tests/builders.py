"""Small made-up models and logs that several test modules use."""

import random

from ckt_engine import Event, Model, Params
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
