"""What a learning curve says, once it is allowed for that the best students leave it first.

A tutor stops serving a KC to those who do well, so the plain curve of a KC that is learnt can look
flat. Comparing each student's last answers with their first errs the other way, since tutors stop
after a lucky run. So each opportunity's success is moved to what the whole class would have had,
by its regression on the number of earlier right answers (Anderson's estimate under dropout).
"""

from typing import NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.numeric.arrays import Floats
from ckt_engine.numeric.intervals import Z

FLAT, STILL_HARD, TOO_EASY = "flat", "still hard", "too easy"
LEARNING, TOO_LITTLE_DATA = "learning", "too little data"
VERDICTS = FLAT, STILL_HARD, TOO_EASY, LEARNING, TOO_LITTLE_DATA
"""In the order in which they need attention."""

_EASY, _HARD = 0.8, 0.6
_LEAST_GAIN, _SMALL_GAIN = 0.05, 0.1
# A student's own record counts against the class's as if the class's were this many answers.
_CLASS_WEIGHTS = 2.0 ** np.arange(-2, 8.1, 0.5)


class Sums(NamedTuple):
    """Over the students at each opportunity. `earlier` is a student's right answers before it."""

    steps: Floats
    right: Floats
    earlier: Floats
    earlier_squared: Floats
    earlier_if_right: Floats


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


@attrs.frozen(eq=False)
class Trend:
    """Success as a straight line in the log of the opportunity, had no student left."""

    line: Floats
    mean: Estimate
    end: Estimate
    gain: Estimate

    @classmethod
    def of(cls, sums: Sums) -> Self | None:
        """Over the opportunities that enough students reached; None unless there are two."""
        reached = int((sums.steps >= FEWEST_STUDENTS).sum())
        if reached < 2:
            return None
        sums = Sums(*(column[:reached] for column in sums))
        slope, variance, belief = _regressions(sums)
        intercept = (sums.right - slope * sums.earlier) / sums.steps
        # The class's success is each opportunity's intercept, plus the slope times all before it.
        to_class = np.linalg.inv(np.eye(reached) - slope[..., None] * np.tri(reached, k=-1))
        design = np.column_stack([np.ones(reached), np.log(np.arange(reached) + 1)])
        weighted = design.T * sums.steps
        to_line = design @ np.linalg.solve(weighted @ design, weighted)

        def estimate(of_class: Floats, most: float = 1.0) -> Estimate:
            weights = of_class @ to_class
            values = (weights * intercept).sum(axis=1)
            value = float(belief @ values)
            noise = (weights**2 * variance / sums.steps).sum(axis=1) + (values - value) ** 2
            # A straight line can overshoot certain success.
            value, reach = min(value, most), Z * float(np.sqrt(belief @ noise))
            return Estimate(value, value - reach, min(value + reach, most))

        line = np.clip(to_line @ np.einsum("w,wtu,wu->t", belief, to_class, intercept), 0, 1)
        return cls(
            line=line,
            mean=estimate(sums.steps / sums.steps.sum()),
            end=estimate(to_line[-1]),
            gain=estimate(to_line[-1] - to_line[0], most=1 - float(line[0])),
        )

    @property
    def verdict(self) -> str:
        """Each needs its whole interval behind it: what is merely uncertain is not called flat."""
        rises = self.gain.low > 0 and self.gain.value >= _LEAST_GAIN
        if self.line.min() >= _EASY:
            return TOO_EASY if self.mean.low >= _EASY else TOO_LITTLE_DATA
        if self.gain.high < _SMALL_GAIN and not rises:
            return FLAT
        if self.end.high < _HARD:
            return STILL_HARD
        return LEARNING if rises else TOO_LITTLE_DATA


def _regressions(sums: Sums) -> tuple[Floats, Floats, Floats]:
    """By class weight and opportunity: what an earlier right answer adds, and the variance left.

    After n answers the slope is 1 / (n + weight). Last comes how far each weight is believed.
    """
    slope = 1 / (np.arange(len(sums.steps)) + _CLASS_WEIGHTS[:, None])
    squares = (
        sums.right * (1 - sums.right / sums.steps)
        - 2 * slope * (sums.earlier_if_right - sums.earlier * sums.right / sums.steps)
        + slope**2 * (sums.earlier_squared - sums.earlier**2 / sums.steps)
    )
    # One imaginary right answer and one wrong keep a run of equal answers from looking certain.
    variance = (squares + 1) / (sums.steps + 1)
    fit = -np.log(variance) @ sums.steps / 2
    belief = np.exp(fit - fit.max())
    return slope, variance, belief / belief.sum()
