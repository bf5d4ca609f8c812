"""A logistic regression on a few inputs, with a shrunk offset for each of many things."""

from collections.abc import Callable
from functools import partial
from typing import Self

import attrs
import numpy as np

from ckt_engine.log.shards import Shards, summed
from ckt_engine.numeric.arrays import CHUNK, Codes, Flags, Floats, chunks, logistic
from ckt_engine.numeric.descent import Descent, Point

_MOST_PASSES = 100
_TOLERANCE = 1e-7  # As a share of the loss.


@attrs.frozen(eq=False)
class Shares:
    """A sparse matrix: how much of each offset each group of rows takes."""

    group: Codes
    offset: Codes
    share: Floats
    groups: int
    offsets: int

    def to_groups(self, by_offset: Floats) -> Floats:
        return _sums(self.group, self.share * by_offset[self.offset], self.groups)

    def to_offsets(self, by_group: Floats, power: int = 1) -> Floats:
        return _sums(self.offset, self.share**power * by_group[self.group], self.offsets)


@attrs.frozen(eq=False)
class Design:
    """One shard's rows. The numbers to fit are the inputs' weights, and then the offsets.

    Attributes:
        inputs: Indexed [weight, row].
        group: For each row. The rows of a group take the same offsets.
    """

    inputs: Floats
    correct: Flags
    group: Codes
    shares: Shares

    @classmethod
    def of(cls, inputs: Floats, correct: Flags, group: Codes, groups: int) -> Self:
        """With one offset for each group."""
        each = np.arange(groups)
        return cls(inputs, correct, group, Shares(each, each, np.ones(groups), groups, groups))

    def chances(self, numbers: Floats) -> Floats:
        weights, offsets = self._split(numbers)
        return np.asarray(logistic(weights @ self.inputs + offsets[self.group]))

    def by_offset(self, amounts: Floats) -> Floats:
        """The sum of the rows' amounts for each offset, by the squares of their shares."""
        return self.shares.to_offsets(_sums(self.group, amounts, self.shares.groups), 2)

    def curvature(self, numbers: Floats) -> tuple[Floats, Floats]:
        """Of the loss: among the weights, and for each offset alone."""
        chance = self.chances(numbers)
        variance = chance * (1 - chance)
        among_weights = np.zeros((len(self.inputs),) * 2)
        for rows in chunks(len(chance), CHUNK):
            among_weights += (self.inputs[:, rows] * variance[rows]) @ self.inputs[:, rows].T
        return among_weights, self.by_offset(variance)

    def loss(self, numbers: Floats) -> tuple[float, Floats]:
        """The negative log-likelihood and its gradient."""
        weights, offsets = self._split(numbers)
        loss, on_weights, on_groups = 0.0, np.zeros(len(weights)), np.zeros(len(offsets))
        for rows in chunks(len(self.group), CHUNK):
            values, group = self.inputs[:, rows], self.group[rows].astype(np.intp)
            miss = logistic(weights @ values + offsets[group]) - self.correct[rows]
            loss -= np.log(np.maximum(1 - np.abs(miss), 1e-300)).sum()
            on_weights += values @ miss
            np.add.at(on_groups, group, miss)
        return loss, np.concatenate([on_weights, self.shares.to_offsets(on_groups)])

    def _split(self, numbers: Floats) -> tuple[Floats, Floats]:
        return numbers[: len(self.inputs)], self.shares.to_groups(numbers[len(self.inputs) :])


def regress(
    designs: Shards[Design],
    lean: Floats,
    precision: Floats,
    start: Floats | None = None,
    on_pass: Callable[[], None] = lambda: None,
) -> Floats:
    """The likeliest numbers, under Gaussian priors with the means `lean` and these precisions."""

    def at(numbers: Floats) -> Point:
        on_pass()
        loss, gradient = summed(designs.gather(partial(Design.loss, numbers=numbers)))
        pull = precision * (numbers - lean)
        return Point(numbers, loss + pull @ (numbers - lean) / 2, gradient + pull)

    descent, point = Descent(cautious=True), at(lean if start is None else start)
    among, alone = summed(designs.gather(partial(Design.curvature, numbers=point.position)))
    weights = len(among)
    inverse = np.linalg.inv(among + np.diag(precision[:weights]))
    alone = alone + precision[weights:]

    def solve(gradient: Floats) -> Floats:
        return np.concatenate([inverse @ gradient[:weights], gradient[weights:] / alone])

    for _ in range(_MOST_PASSES):
        direction = descent.direction(point.gradient, solve)
        if point.promised(direction) < _TOLERANCE * point.objective:
            break
        last, point = point, descent.step(at, point, direction)
        if point is last:
            break
    return point.position


def _sums(codes: Codes, amounts: Floats, size: int) -> Floats:
    return np.bincount(codes, amounts, size).astype(float, copy=False)
