"""A step's candidate sets of KCs, and their chances once the mapping's record is allowed for."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Floats

_USUAL = 0.02
"""The share of steps taken to lack a KC, to have one too many, or to be hard for other reasons."""
_RATES = (0.01, 0.1)
_LEANING = 50  # The usual rate counts for this many steps.
_PASSES = 4
_HOPE = 1.6  # A step that the search passes over gets no second hearing, so it errs toward change.
_SAFE_LEAD = 4.0


@attrs.frozen(eq=False)
class Options:
    """Sets of KCs for one step, the given one first.

    A set is listed again for each cause other than a KC that it was paired with.

    Attributes:
        evidence: Each set's log-likelihood.
        faults: For each set, the KCs that it finds missing and spurious, and its other causes.
        costs: The log-odds against each set beforehand, apart from the rates of those faults.
        rates: Of those three faults.
    """

    sets: Sequence[frozenset[str]]
    evidence: Floats
    faults: Floats
    costs: Floats
    rates: Floats = attrs.Factory(lambda: np.full(3, _USUAL))

    @cached_property
    def chances(self) -> Floats:
        odds = self._odds(1)
        chances: Floats = np.exp(odds - odds.max())
        return chances / math.fsum(chances)

    @property
    def promising(self) -> frozenset[str]:
        """The set that might be the likeliest once the held-out students are counted too."""
        return self.sets[int(self._odds(_HOPE).argmax())]

    @property
    def settled(self) -> bool:
        """Whether the given set leads too far for a refit to unseat it."""
        odds = self._odds(_HOPE)
        return bool((odds[self.faults[:, :2].any(axis=1)] < odds[0] - _SAFE_LEAD).all())

    def chance_needed(self, kc: str) -> float:
        return min(1.0, float(self.chances @ [kc in option for option in self.sets]))

    def _odds(self, trust: float) -> Floats:
        return np.asarray(trust * self.evidence - self.costs + self.faults @ np.log(self.rates))


def faults_of(option: frozenset[str], given: frozenset[str], other_cause: bool) -> list[float]:
    """One KC in the place of another is one fault, half missing and half spurious."""
    missing, spurious = len(option - given), len(given - option)
    swapped = min(missing, spurious)
    return [missing - swapped / 2, spurious - swapped / 2, other_cause]


def with_learnt_rates(options: Mapping[int, Options], steps: int) -> Mapping[int, Options]:
    """Estimate the rates by EM: where many steps have a fault, one more is less of a surprise.

    Of the `steps`, those without options count as sound.
    """
    for _ in range(_PASSES):
        found = sum((each.chances @ each.faults for each in options.values()), np.zeros(3))
        rates = np.clip((found + _LEANING * _USUAL) / (steps + _LEANING), *_RATES)
        options = {step: attrs.evolve(each, rates=rates) for step, each in options.items()}
    return options
