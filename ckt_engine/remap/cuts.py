"""The most promising way to cut a KC's steps in two: by a factor, or by the answers alone."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Codes, Flags, Floats
from ckt_engine.remap.factors import Question
from ckt_engine.remap.held_out import FOLDS
from ckt_engine.remap.signs import EVERY_FOLD, Practice, Sign, Signs

FEWEST_STEPS = 2
FEWEST_ANSWERS = 60
"""On each side. One odd step is a matter for its own KCs, and a few answers cannot be fitted."""

_SURE_GAP = 3.0
_SURE = 4.0
"""As z-scores, among students who had no part in choosing the cut."""
_FIRST_GAP, _FURTHER_GAP = math.log(3), math.log(2)
"""Steps are never equally hard, so a gap alone must multiply a side's odds by this much."""
_LONE_GAP, _USUAL_DIVIDE = math.log(4), 0.6
"""And by this much, where the answers rule out a divide as large as two skills usually leave."""
_WIDE = 0.4  # With answers enough, any slight misfit is sure. A dip or divide must be this large.
_WORTH_A_REFIT = 3.0  # Nats, for a factor to cut again what has been cut before.
_EXPLAINS = 0.7  # A factor that finds less than this much of a divide only happens to go with it.
_FEWEST_PER_STEP = 10
_MOST_STEPS = 200  # The answers alone place this many of the commonest steps; the rest stay as one.
_SHRINKAGE = 2.0  # The precision of a step's difficulty beforehand.


class Cut(NamedTuple):
    """Which of the KC's steps are cut off, as chosen by all students and without each fold.

    Attributes:
        signs: Each fold's, of the cut that the other folds chose.
        gap: Among all students, in log-odds.
        divides: Whether the answers show a clear divide in the KC.
    """

    side: Flags
    by_fold: Sequence[Flags]
    signs: Signs
    gap: float
    divides: bool
    question: Question | None = None

    def borne_out(self, *, first: bool) -> bool:
        if self.question and not first:
            return self.signs.gain() >= _WORTH_A_REFIT
        least = _LONE_GAP if self.signs.divide.most() < _USUAL_DIVIDE else _FIRST_GAP
        wide = self.gap >= (least if first else _FURTHER_GAP)
        return (wide and self.signs.gap.z() >= _SURE_GAP) or _clear(self.signs.dip) or self.divides


def _clear(sign: Sign) -> bool:
    return sign.z() >= _SURE and sign.size() >= _WIDE


@attrs.frozen(eq=False)
class Cutter:
    """Each way to cut takes the folds that it may look at, and gives the side that it cuts off."""

    practice: Practice

    def best(self, questions: Sequence[Question], *, first: bool) -> Cut | None:
        """The best cut that other students bear out, by a factor if possible."""
        explained = self._explained(questions)
        tried = explained, self._tried(self._by_gap), self._tried(self._by_divide)
        cuts = [cut for cut in tried if cut and cut.borne_out(first=first)]
        best = max(cuts, key=lambda cut: cut.signs.gain(), default=None)
        if best is None or explained is None:
            return best
        if best.divides:
            enough = explained.signs.divide.z() >= _EXPLAINS * best.signs.divide.z()
            return explained._replace(divides=True) if enough else best
        sure = explained.borne_out(first=first) or explained.signs.gain() >= _SURE**2 / 2
        return explained if sure else best

    def _explained(self, questions: Sequence[Question]) -> Cut | None:
        if not (usable := [each for each in questions if self._allows(each.yes)]):
            return None
        signs = [self.practice.signs(question.yes) for question in usable]

        def chosen(folds: Flags) -> Question:
            return usable[int(np.argmax([each.gain(folds) for each in signs]))]

        cut = self._tried(lambda folds: chosen(folds).yes)
        return cut and cut._replace(question=chosen(EVERY_FOLD))

    def _tried(self, way: Callable[[Flags], Flags]) -> Cut | None:
        """Cut by all folds but one, and test on that one, for each in turn."""
        side = way(EVERY_FOLD)
        if not self._allows(side):
            return None
        whole, by_fold = self.practice.signs(side), []
        held_out = np.zeros((len(Signs._fields), len(Sign._fields), FOLDS))
        for fold, others in enumerate(~np.eye(FOLDS, dtype=bool)):
            by_fold.append(chosen := way(others))
            signs = whole if np.array_equal(chosen, side) else self.practice.signs(chosen)
            gap = signs.gap._replace(score=signs.gap.score * np.sign(signs.gap.z(others)))
            held_out[..., fold] = np.array(signs._replace(gap=gap))[..., fold]
        signs = Signs(*(Sign(*each) for each in held_out))
        return Cut(side, by_fold, signs, abs(whole.gap.size()), _clear(signs.divide))

    def _allows(self, side: Flags) -> bool:
        return all(
            np.count_nonzero(answers) >= FEWEST_STEPS and answers.sum() >= FEWEST_ANSWERS
            for answers in (self._answers[side], self._answers[~side])
        )

    def _by_gap(self, folds: Flags) -> Flags:
        """The hardest steps, as many of them as make the widest gap."""
        miss, variance = (each[folds].sum(axis=0) for each in self._misses)
        miss -= variance * miss.sum() / (variance.sum() + 1e-9)
        order = np.argsort(miss / (variance + _SHRINKAGE), kind="stable")
        missed, weight = np.cumsum(miss[order]), np.cumsum(variance[order])
        gains = missed**2 / (weight * (weight[-1] - weight) + 1e-9)
        place = np.argsort(order)[self._group]
        sides = (place <= last for last in np.argsort(-gains, kind="stable"))
        return self._lesser(next(filter(self._allows, sides), place < 0))

    def _by_divide(self, folds: Flags) -> Flags:
        """The divide's score is a quadratic form in the steps' sides: take its top eigenvector."""
        form = self._transfer[folds].sum(axis=0)
        form = form + form.T
        np.fill_diagonal(form, 0)
        form -= form.mean(axis=0)
        form -= form.mean(axis=1, keepdims=True)
        return self._lesser((np.linalg.eigh(form).eigenvectors[:, -1] > 0)[self._group])

    def _lesser(self, side: Flags) -> Flags:
        """The side without the steps that could not be placed, or else with the fewer answers."""
        unplaced = side[self._group == self._placed]
        greater = unplaced[0] if len(unplaced) else side[self.practice.step].mean() > 0.5
        return ~side if greater else side

    @cached_property
    def _answers(self) -> Codes:
        return np.bincount(self.practice.step, minlength=self.practice.steps)

    @cached_property
    def _placed(self) -> int:
        return min(int((self._answers >= _FEWEST_PER_STEP).sum()), _MOST_STEPS)

    @cached_property
    def _group(self) -> Codes:
        """Numbers the steps that have answers enough to be placed; the others share a number."""
        return np.minimum(np.argsort(np.argsort(-self._answers, kind="stable")), self._placed)

    @cached_property
    def _misses(self) -> tuple[Floats, Floats]:
        return self.practice.misses(self._group)

    @cached_property
    def _transfer(self) -> Floats:
        return self.practice.transfer(self._group)
