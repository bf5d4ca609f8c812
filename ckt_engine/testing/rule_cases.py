"""The steps that rules are tried on."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from hypothesis.strategies import SearchStrategy

from ckt_engine.rules import KC, Rule
from ckt_engine.testing import strategies
from ckt_engine.testing.declared import first_values, sampled_values
from ckt_engine.testing.laws import Cases, Draw
from ckt_engine.testing.rule_calls import Step
from ckt_engine.validation import MAX_KCS_PER_STEP


def spelled(step: Step) -> str:
    runs = [(kc, len(list(run))) for kc, run in itertools.groupby(step)]
    lines = [f"    {kc}," if count == 1 else f"    *[{kc}] * {count}," for kc, count in runs]
    return "\n".join(["kcs = [", *lines, "]"])


def completed(values: Sequence[dict[str, float]]) -> Callable[[Step], list[KC]]:
    """Adds declared values to a step. Equal KCs get the same ones, so that ties stay ties."""
    return lambda step: [
        kc.replace(**values[hash(tuple(vars(kc).values())) % len(values)]) for kc in step
    ]


def cases(
    examples: int, strategy: Callable[..., SearchStrategy[Any]], first: Any, widest: int
) -> Cases:
    """Steps from `strategy(first, widest)`, with any values for what the rule declares."""
    draw = Draw(lambda search: strategy(first, min(search.widest, widest)), examples)
    return Cases(draw, spelled, lambda rule: completed(sampled_values(rule)))


def unfitted(*kinds: Cases) -> list[Cases]:
    """The same steps, with the rule's own parameters at their start.

    Bounds cannot keep one parameter under another, so laws of direction hold only there.
    """
    return [
        kind._replace(adapt=lambda rule: completed(sampled_values(rule, fitted=False)))
        for kind in kinds
    ]


def untouched(kind: Cases) -> Cases:
    """The same steps, as an unfitted rule sees them before any answer."""
    return kind._replace(adapt=lambda rule: completed([first_values(rule)]))


SCATTERED = cases(500, strategies.scattered_steps, 1, 6)
SCATTERED_WIDE = cases(30, strategies.scattered_steps, 7, 40)
ORDINARY = cases(150, strategies.steps, strategies.kcs(edges=False), 6)
EDGES = cases(300, strategies.steps, strategies.kcs(), 6)
EXTREMES = cases(400, strategies.steps, strategies.extreme_kcs(), 6)
WIDE = cases(30, strategies.wide_steps, strategies.kcs(), 40)
VERY_WIDE = cases(12, strategies.wide_steps, strategies.kcs(edges=False), MAX_KCS_PER_STEP)
WIDE_EXTREMES = cases(40, strategies.wide_steps, strategies.extreme_kcs(), MAX_KCS_PER_STEP)
# At the textbook margin, sound formulas lose too many digits for their results to be compared.
COMPARABLE = (ORDINARY, EDGES, SCATTERED, WIDE, SCATTERED_WIDE)


def neighbours(rule: Rule, step: Step) -> list[list[KC]]:
    """Other valid steps of the same width, each sharing much with this one."""
    first = first_values(rule)
    return [
        [kc.replace(known=1 - kc.known) for kc in step],
        [kc.replace(known=kc.known * 0.999 + 0.0005) for kc in step],
        [kc.replace(learn=1 - kc.learn) for kc in step],
        [kc.replace(guess=kc.slip, slip=kc.guess) for kc in step],
        *([[kc.replace(**first) for kc in step]] if first else []),
    ]
