"""Values for what a rule declares: its own parameters, its memory and the time elapsed."""

import random
from contextlib import suppress

from ckt_engine.declarations import Declared
from ckt_engine.rules import KC, Parameter, Rule
from ckt_engine.testing.laws import NoResultError, twin
from ckt_engine.testing.rule_calls import answered, calls

_SAMPLES = 101
_LONGEST_HISTORY = 12
_GAPS = (0.0, 0.001, 0.5, 1.0, 7.0, 365.0)


def first_values(rule: Rule) -> dict[str, float]:
    """What an unfitted rule sees at a student's first answer on a KC."""
    declared = Declared.of(rule)
    starts = {name: parameter.start for name, parameter in declared.parameters.items()}
    return {**starts, **declared.memory, **dict.fromkeys(declared.reads & {"elapsed"}, 0.0)}


def sampled_values(rule: Rule, *, fitted: bool = True) -> list[dict[str, float]]:
    """Values that one KC could have: with `fitted`, its parameters anywhere within their bounds.

    A memory is whatever the rule itself makes of some answers, since no other could arise.
    """
    declared, first, rule = Declared.of(rule), first_values(rule), twin(rule)
    updates = [call for call in calls(rule) if call.method == "update"]
    draw, samples = random.Random(0), [first]
    for _ in range(_SAMPLES - 1 if first else 0):
        own = {name: _within(bounds, draw) for name, bounds in declared.parameters.items()}
        kc = KC(0.3, 0.2, 0.2, 0.1, **first).replace(**own if fitted else {})
        with suppress(NoResultError):  # The laws of range will meet the same fault, and tell it.
            for _ in range(draw.randrange(_LONGEST_HISTORY)):
                kc = answered(rule, kc, draw.choice(updates))
                kc = kc.replace(elapsed=draw.choice(_GAPS)) if "elapsed" in first else kc
        samples.append({name: getattr(kc, name) for name in first})
    return samples


def _within(bounds: Parameter, draw: random.Random) -> float:
    inside = bounds.low + (bounds.high - bounds.low) * draw.randrange(1, 64) / 64
    return draw.choice([*bounds, inside, inside])
