"""The arithmetic that the tracer adds to any rule. Like a rule, it runs on floats and on arrays."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from ckt_engine.rules import KC, Number, where

DAY = 86_400
GAP = 0.25
"""In days. A success slows forgetting only after this long, and no KC fades enough to be due."""

_SCALARS = (float, int)

Updater: TypeAlias = Callable[[Sequence[KC], bool], Sequence[Number]]


def larger(one: Number, other: Number) -> Number:
    return where(one >= other, one, other)


def smaller(one: Number, other: Number) -> Number:
    return where(one <= other, one, other)


def held(known: Number, margin: float) -> Number:
    """The margin: a chance stays off 0 and 1, so that evidence can still move it."""
    if isinstance(known, _SCALARS):
        return margin if known < margin else 1 - margin if known > 1 - margin else known
    return known.clip(margin, 1 - margin)


def faded(known: Number, days: Number, forget: Number, speed: Number) -> Number:
    """Forgetting: quick at first, and ever slower."""
    return known * (1 + speed * days) ** -forget


def days_to_fade(left: float, forget: float, speed: float) -> float:
    """The inverse of `faded`: when only this share of K is left."""
    return (math.exp(min(-math.log(left) / forget, 700)) - 1) / speed


def slowed(speed: Number, spaced: Number, spacing: Number) -> Number:
    """The speed of forgetting after so many successes that each came after a `GAP`."""
    return speed * (1.0 + spaced) ** -spacing


def after_shared_error(update: Updater, kcs: Sequence[KC]) -> list[Number]:
    """Shared errors earn nothing: a KC rises no further than it would on an error of its own.

    Otherwise KCs that share the blame for every error would learn their way toward mastery.
    """
    values = list(update(kcs, False))
    for at, kc in enumerate(kcs):
        if not (isinstance(kc.known, float) and values[at] <= kc.known):  # A fall needs no cap.
            values[at] = capped(values[at], kc.known, update([kc], False)[0])
    return values


def capped(shared: Number, before: Number, alone: Number) -> Number:
    return smaller(shared, larger(before, alone))


def partly(score: Number, if_right: Number, if_wrong: Number) -> Number:
    """Partial credit: so much of a right answer, and the rest of an error."""
    return score * if_right + (1 - score) * if_wrong
