"""Score tests for whether a KC's steps fall into two skills. They need no refit.

Two skills under one name leave three signs:

- a *gap*: one side is harder than the tracer expects;
- a *dip*: students falter when they first meet a side, however long they have practised the other;
- a *divide*: what the tracer learnt from one side's answers misleads it on the other's, even once
  each step's difficulty and the student's form are allowed for.
"""

import math
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Codes, Flags, Floats, place_in_run, run_starts
from ckt_engine.remap.held_out import FOLDS

EVERY_FOLD: Flags = np.ones(FOLDS, bool)

_NOVELTY = 0.7  # What is left of it after each answer.


class Sign(NamedTuple):
    """A score and its variance, for each fold of students."""

    score: Floats
    variance: Floats

    def size(self) -> float:
        """The effect, in log-odds."""
        return float(self.score.sum() / (self.variance.sum() + 1e-9))

    def most(self) -> float:
        """The largest effect that the answers allow: three standard errors more."""
        return self.size() + 3 / math.sqrt(self.variance.sum() + 1e-9)

    def z(self, folds: Flags = EVERY_FOLD) -> float:
        return float(self.score[folds].sum() / math.sqrt(self.variance[folds].sum() + 1e-6))


class Signs(NamedTuple):
    gap: Sign
    dip: Sign
    divide: Sign

    def gain(self, folds: Flags = EVERY_FOLD) -> float:
        """About what a refit would gain, in nats."""
        gap, dip, divide = (sign.z(folds) for sign in self)
        return (gap**2 + max(dip, 0) ** 2 + max(divide, 0) ** 2) / 2


@attrs.frozen(eq=False)
class Practice:
    """The answers on one KC, each student's adjacent and in order.

    Attributes:
        step: Numbers the KC's steps, of which there are `steps`. Some may have no answer.
        credit: How much of each answer was right, which is what the tracer `predicted`.
        moved: How far each answer moved the KC's value.
        expected: The chance of `correct`, given also the step's difficulty and the student's form.
    """

    steps: int
    step: Codes
    student: Codes
    fold: Codes
    credit: Floats
    correct: Flags
    moved: Floats
    predicted: Floats
    expected: Floats

    def signs(self, side: Flags) -> Signs:
        """For the cut between these steps and the others."""
        inside, tracer = side[self.step], self.predicted
        met_inside = self._earlier(inside.astype(float))
        novelty = _NOVELTY ** np.where(inside, met_inside, self._met - met_inside)
        novelty_of_kc: Floats = np.power(_NOVELTY, self._met)
        of_side, of_kc = (_centred(each, inside, tracer) for each in (novelty, novelty_of_kc))
        which = np.where(inside, 1.0, -1.0)
        own = _centred(which * self._earlier(which * self.moved), self.step, self.expected)
        return Signs(
            gap=self._sign(which / 2, np.ones(len(which)), self.credit, tracer),
            dip=self._sign(-of_side, of_kc, self.credit, tracer),
            divide=self._sign(own, self._progress, self.correct, self.expected),
        )

    def misses(self, group: Codes) -> tuple[Floats, Floats]:
        """[fold, group of steps]: how much better than predicted they went, and its variance."""
        amounts = self.credit - self.predicted, _variance(self.predicted)
        return self._sums(amounts[0], group), self._sums(amounts[1], group)

    def transfer(self, group: Codes) -> Floats:
        """[fold, i, j]: how the surprises on group i follow what earlier answers on j moved."""
        weight = _variance(self.expected)
        surprise = self.correct - self.expected
        surprise -= weight * self._progress * _slope(surprise, self._progress, weight)
        moved_by = (self.moved * (group[self.step] == j) for j in range(group.max() + 1))
        return np.stack([self._sums(surprise * self._earlier(each), group) for each in moved_by], 2)

    def _sign(self, new: Floats, beside: Floats, outcome: Floats | Flags, chance: Floats) -> Sign:
        """The score test for a new input to a logistic regression that has another."""
        weight = _variance(chance)
        new = new - beside * _slope(new * weight, beside, weight)
        terms = new * (outcome - chance), new**2 * weight
        return Sign(*(np.bincount(self.fold, each, FOLDS).astype(float) for each in terms))

    @cached_property
    def _progress(self) -> Floats:
        """How far the KC's value has come before each answer, beside the usual for that step."""
        return _centred(self._earlier(self.moved), self.step, self.expected)

    @cached_property
    def _met(self) -> Codes:
        """The number of the student's earlier answers."""
        return place_in_run(run_starts(self.student))

    def _earlier(self, values: Floats) -> Floats:
        """The sum over the student's earlier answers."""
        total = np.cumsum(values) - values
        return np.asarray(total - total[np.arange(len(total)) - self._met])

    def _sums(self, values: Floats, group: Codes) -> Floats:
        groups = group.max() + 1
        cells = self.fold * groups + group[self.step]
        return np.bincount(cells, values, FOLDS * groups).reshape(FOLDS, groups).astype(float)


def _variance(chance: Floats) -> Floats:
    return chance * (1 - chance)


def _slope(weighted: Floats, on: Floats, weight: Floats) -> float:
    return float(weighted @ on / (on**2 @ weight + 1e-9))


def _centred(values: Floats, group: Codes | Flags, chance: Floats) -> Floats:
    """Less each group's mean, in which an answer weighs as much as it can tell."""
    group, weight = group.astype(np.intp), _variance(chance)
    means = np.bincount(group, values * weight) / (np.bincount(group, weight) + 1e-9)
    return np.asarray(values - means[group])
