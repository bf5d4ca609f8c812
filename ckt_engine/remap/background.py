"""What explains answers besides the KCs: a step's own difficulty, and the student's form.

A product over more KCs is always smaller, so by the tracer's likelihood alone any hard step would
gain a KC, and any KC would pass for a measure of ability. Mappings are therefore compared with
these causes allowed for. How much room they get is learnt from the log.
"""

from typing import Self

import attrs
import numpy as np

from ckt_engine.fit.regression import Design, regress
from ckt_engine.log.shards import LocalShards
from ckt_engine.numeric.arrays import Codes, Flags, Floats, log_odds, logistic
from ckt_engine.replay import Replay
from ckt_engine.replay.calibrated import student_form

_WIDE = 1.5
"""The spread, in log-odds, of the difficulties of the few steps that are unlike the rest."""
_UNLIKE = 0.05
_SPREADS = np.array([0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.65, 0.9, 1.2, _WIDE])
_NEWTON_STEPS = 4
_LONGEST_STRIDE = 1.5
_SUREST = 1e-4
_LEANING = 4.0  # The precision with which the weights lean toward the tracer as it stands.


@attrs.frozen(eq=False)
class Background:
    """A logistic layer over the tracer's predictions. The arrays have a value for each row.

    Attributes:
        step, weighed: Each row's step, and for each step whether the spread is learnt from it.
        slope: The weight of the tracer's log-odds.
        shift: What the student's form adds to the log-odds.
        rates: The student's success so far, overall and of late.
        spread: Of the steps' difficulties, in log-odds.
        expected: The chance of a right answer, given all this and the step's difficulty.
    """

    traced: Replay
    step: Codes
    weighed: Flags
    slope: float
    shift: Floats
    rates: tuple[Floats, Floats]
    spread: float
    expected: Floats

    @classmethod
    def of(cls, traced: Replay, step: Codes, weighed: Flags) -> Self:
        log, predicted = traced.log, traced.predicted
        form = student_form(log, predicted)
        residuals, (overall, lately, _) = form[1::2], form[2::2] + 0.5
        inputs = np.array([log_odds(predicted, _SUREST), np.ones(len(log)), *residuals])
        numbers, expected = _regressed(inputs, log.correct, step, len(weighed), slice(None))
        weights, difficulty = np.split(numbers, [len(inputs)])
        information = np.bincount(step, expected * (1 - expected), len(weighed)).astype(float)
        fits = _room(difficulty[weighed], information[weighed], _SPREADS[:, None]).sum(axis=1)
        spread = float(_SPREADS[fits.argmax()])
        slope, shift = float(weights[0]), weights[1:] @ inputs[1:]
        return cls(traced, step, weighed, slope, shift, (overall, lately), spread, expected)

    @property
    def discount(self) -> float:
        """How many answers count as one: up to two, where the KCs explain steps poorly."""
        return float(np.interp(self.spread, [0.1, 0.9], [1, 2]))

    def evidence(self, predicted: Floats, rows: Codes) -> Floats:
        """A step's log-likelihood under each row of `predicted`, whatever its difficulty."""
        base = self.slope * log_odds(predicted, _SUREST) + self.shift[rows]
        difficulty, correct = np.zeros(len(base)), self.traced.log.correct[rows]
        for _ in range(_NEWTON_STEPS):
            chance = logistic(base + difficulty[:, None])
            information = np.einsum("or,or->o", chance, 1 - chance)
            pull = correct.sum() - chance.sum(axis=1) - difficulty / _WIDE**2
            stride = pull / (information + 1 / _WIDE**2)
            difficulty += stride.clip(-_LONGEST_STRIDE, _LONGEST_STRIDE)
        toward_outcome = (base + difficulty[:, None]) * np.where(correct, 1, -1)
        at_best = np.log(logistic(toward_outcome.clip(-30, 30))).sum(axis=1)
        return np.asarray(at_best + _room(difficulty, information, self.spread))


def with_difficulty(predicted: Floats, correct: Flags, step: Codes, fitted: Flags) -> Floats:
    """The tracer's predictions, once each step has a difficulty that is learnt from some rows."""
    inputs = np.array([log_odds(predicted, _SUREST), np.ones(len(step))])
    return _regressed(inputs, correct, step, int(step.max()) + 1, fitted)[1]


def _regressed(
    inputs: Floats, correct: Flags, step: Codes, steps: int, fitted: Flags | slice
) -> tuple[Floats, Floats]:
    """The inputs' weights followed by the steps' offsets, and each row's chance under them."""
    design = Design.of(inputs[:, fitted], correct[fitted], step[fitted], steps)
    precision = np.repeat([_LEANING, _WIDE**-2], [len(inputs), steps])
    tracer_alone = np.eye(1, len(precision))[0]
    numbers = regress(LocalShards([design]), tracer_alone, precision)
    return numbers, Design.of(inputs, correct, step, steps).chances(numbers)


def _room(difficulty: Floats, information: Floats, spread: float | Floats) -> Floats:
    """Laplace's integral over a step's difficulty, less the log-likelihood at `difficulty`.

    That is the likeliest value under the wide spread, so the likelihood's slope there is known.
    """
    slope = difficulty / _WIDE**2
    pull = slope + information * difficulty
    at_zero = -slope * difficulty - information * difficulty**2 / 2

    def under(width: float | Floats) -> Floats:
        precision = information + 1 / width**2
        return np.asarray(at_zero + (pull**2 / precision - np.log(precision * width**2)) / 2)

    usual, unlike = np.log1p(-_UNLIKE) + under(spread), np.log(_UNLIKE) + under(_WIDE)
    return np.asarray(np.logaddexp(usual, unlike))
