"""Where a KC's steps fall into two, and whether those are two skills or only unequally hard.

A cut is judged by three score tests, which need no refit:

- a *gap*: one side is harder than the tracer expects;
- a *dip*: students falter when they first meet a side, however long they have practised the other;
- a *divide*: how a student did on one side tells less about the other side than about its own.

The dip and the divide are tested in a logistic model that already has an offset for each step, so
no difference in difficulty can cause them. They show that practice fails to transfer.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.mapping import SplitKind
from ckt_engine.numeric.arrays import Codes, Flags, Floats, place_in_run, run_starts, stable_order
from ckt_engine.remap.factors import Question

FOLDS = 4
_EVERY_FOLD: Flags = np.ones(FOLDS, bool)

# One odd step is a matter for its own KCs, and a few answers cannot be fitted.
_FEWEST_STEPS, _FEWEST_ANSWERS = 2, 60
_SURE_GAP = 3.0  # A z-score, among students who had no part in choosing the cut.
_SURE_GAIN = 8.0  # Nats, among the same students: a z-score of 4.
_WIDE = 0.1  # The least typical change in log-odds. With answers enough, any slight misfit is sure.
# Steps are never equally hard, so a gap must multiply a side's odds by this much.
_FIRST_GAP, _FURTHER_GAP = math.log(3), math.log(2)
_EXPLAINS = 0.5  # A factor that finds less than this much of the gain only happens to go with it.
_FEWEST_PER_STEP = 10
_MOST_STEPS = 200  # The answers alone place this many of the commonest steps; the rest stay as one.
_MOST_TURNS = 15  # The points in the course at which a cut is tried.
_SHRINKAGE = 2.0  # The precision of a step's difficulty beforehand.
_NOVELTY = 0.7  # The share of a KC's novelty that is left after each answer.


class Signs(NamedTuple):
    """The scores of a cut's gap, dip and divide, and their variances. Each is [sign, fold]."""

    score: Floats
    variance: Floats

    def z(self, folds: Flags = _EVERY_FOLD) -> Floats:
        return np.asarray(self.score @ folds / np.sqrt(self.variance @ folds + 1e-6))

    def gain(self, kind: SplitKind, folds: Flags = _EVERY_FOLD) -> float:
        """About what the cut would gain, in nats. Transfer takes no credit for the gap."""
        gap, dip, divide = self.z(folds).tolist()
        return float(max(dip, 0) ** 2 + max(divide, 0) ** 2 + (kind == "difficulty") * gap**2) / 2


@attrs.frozen(eq=False)
class Answers:
    """The answers on one KC, each student's adjacent and in order. Each array has a value for each.

    Attributes:
        step: Numbers the KC's steps. Some of them may have no answer.
        miss: How much better the answer was than the tracer `predicted`.
        surprise: The same for the chance that was `expected`, given also the step's difficulty
            and the student's form.
    """

    step: Codes
    problem: Codes
    student: Codes
    fold: Codes
    predicted: Floats
    miss: Floats
    expected: Floats
    surprise: Floats

    def take(self, rows: Codes | Flags) -> Self:
        return type(self)(*(column[rows] for column in attrs.astuple(self)))

    def signs(self, side: Flags) -> Signs:
        """For the cut between these steps and the others."""
        which, weight = np.where(side[self.step], 1.0, -1.0), _variance(self.expected)
        met_on_side = (self.met + which * self._earlier(which)) / 2
        own = -(_NOVELTY**met_on_side), which * self._earlier(which * self.surprise)
        # One side may respond more than the other to all practice. That is no failure to transfer.
        either = which * _NOVELTY**self.met, which * self._earlier(self.surprise)
        inputs = _residuals(self._centred(np.array([*own, *either])), self._history, weight)
        dip_and_divide = _residuals(inputs[:2], _orthonormal(inputs[2:], weight), weight)
        gap = (which - np.average(which, weights=_variance(self.predicted))) / 2
        scores = np.array([gap * self.miss, *dip_and_divide * self._left_over])
        variances = np.array([gap**2 * _variance(self.predicted), *dip_and_divide**2 * weight])
        return Signs(_sums(self.fold, scores, FOLDS), _sums(self.fold, variances, FOLDS))

    def transfer(self, group: Codes) -> Floats:
        """[j, i, fold]: how the surprises on group i of steps follow earlier ones on j."""
        group, groups = group[self.step], group.max() + 1
        earlier = (self._earlier(self.surprise * (group == j)) for j in range(groups))
        cell, terms = group * FOLDS + self.fold, (self._left_over * each for each in earlier)
        return _sums(cell, terms, groups * FOLDS).reshape(groups, groups, FOLDS)

    @cached_property
    def _history(self) -> Floats:
        """What one skill may well show: practice, and earlier surprises, recent ones above all.

        Students also remember a problem, or misread all of it, so answers to the same one count.
        """
        inputs = [self.expected, np.log1p(self.met), _NOVELTY**self.met]
        inputs += [self._earlier(self.surprise, last) for last in (1, 3, 8, len(self.step))]
        for same in self.step, self.problem:
            order = stable_order(same)
            met = place_in_run(run_starts(same[order]) | run_starts(self.student[order]))
            inputs += [np.empty(len(met)), np.empty(len(met))]
            inputs[-2][order], inputs[-1][order] = met > 0, _sum_of_last(self.surprise[order], met)
        return _orthonormal(self._centred(np.array(inputs)), _variance(self.expected))

    @cached_property
    def _left_over(self) -> Floats:
        """The surprises, less all that the steps' offsets and the history can explain."""
        weight = _variance(self.expected)
        centred = self._centred(self.surprise[None] / weight)
        return np.asarray(_residuals(centred, self._history, weight)[0] * weight)

    @cached_property
    def met(self) -> Codes:
        """The number of the student's earlier answers."""
        return place_in_run(run_starts(self.student))

    def _earlier(self, values: Floats, last: int | None = None) -> Floats:
        """The sum over the student's earlier answers, or over the `last` few of them."""
        return _sum_of_last(values, self.met.clip(0, last))

    def _centred(self, inputs: Floats) -> Floats:
        """Less their means on each step, which is what giving each step an offset does to them."""
        weight = _variance(self.expected)
        means = _sums(self.step, inputs * weight) / (np.bincount(self.step, weight) + 1e-9)
        return np.asarray(inputs - means[:, self.step])


class Cut(NamedTuple):
    """A cut between a KC's steps.

    Attributes:
        sides: Which steps are cut off, as chosen without each fold and, last, by all students.
        held_out: For each fold, the signs of the cut that the other folds chose.
        signs: Those of the cut that all students chose.
    """

    sides: Flags
    held_out: Signs
    signs: Signs
    question: Question | None = None


@attrs.frozen(eq=False)
class Cutter:
    """Looks for a cut of one kind. `first` is whether the answers are those of a whole KC."""

    answers: Answers
    steps: int
    questions: Sequence[Question]
    kind: SplitKind
    first: bool = True

    def best(self) -> Cut | None:
        """The best cut that other students bear out, by a factor if one does nearly as well."""
        if not len(self.answers.step):
            return None
        explained = self._best_of([each.yes for each in self.questions], self.questions)
        tried = [explained, self._tried(self._by_gap)]
        if self.kind == "transfer":
            tried += [self._tried(self._by_divide), self._best_of(self._turns())]
        cuts = [cut for cut in tried if cut and self._borne_out(cut)]
        best = max(cuts, key=lambda cut: cut.held_out.gain(self.kind), default=None)
        if best is None or explained is None:
            return best
        nearly = _EXPLAINS * best.held_out.gain(self.kind)
        enough = nearly if self.kind == "transfer" else _SURE_GAIN
        return explained if explained.held_out.gain(self.kind) >= enough else best

    def _borne_out(self, cut: Cut) -> bool:
        if self.kind == "transfer":
            wide = _WIDE**2 * _variance(self.answers.expected).sum() / 2
            return cut.held_out.gain(self.kind) >= max(_SURE_GAIN, float(wide))
        gap = abs(cut.signs.score[0].sum()) / cut.signs.variance[0].sum()
        least = _FIRST_GAP if self.first else _FURTHER_GAP
        return bool(gap >= least and cut.held_out.z()[0] >= _SURE_GAP)

    def _best_of(self, sides: Sequence[Flags], asked: Sequence[Question] = ()) -> Cut | None:
        """Choose among ready-made sides, which may be the answers to these questions."""
        allowed = [at for at, side in enumerate(sides) if self._allows(side)]
        signs = {at: self.answers.signs(sides[at]) for at in allowed}

        def chosen(folds: Flags) -> int:
            return max(signs, key=lambda at: signs[at].gain(self.kind, folds))

        cut = self._tried(lambda folds: sides[chosen(folds)]) if signs else None
        return cut._replace(question=asked[chosen(_EVERY_FOLD)]) if cut and asked else cut

    def _tried(self, way: Callable[[Flags], Flags]) -> Cut | None:
        """Cut by all folds but one, and test on that one, for each in turn.

        A `way` to cut takes the folds that it may look at, and gives the side that it cuts off.
        """
        if not self._allows(side := way(_EVERY_FOLD)):
            return None
        whole, by_fold, held_out = self.answers.signs(side), [], np.zeros((2, 3, FOLDS))
        for fold, others in enumerate(~np.eye(FOLDS, dtype=bool)):
            chosen = way(others)
            by_fold.append(chosen if (chosen == side)[self.answers.step].mean() >= 0.5 else ~chosen)
            signs = whole if np.array_equal(chosen, side) else self.answers.signs(chosen)
            held_out[..., fold] = np.array(signs)[..., fold]
            held_out[0, 0, fold] *= np.sign(signs.z(others)[0])  # The others say which is harder.
        return Cut(np.array([*by_fold, side]), Signs(*held_out), whole)

    def _allows(self, side: Flags) -> bool:
        both = self._counts[side], self._counts[~side]
        return all((n > 0).sum() >= _FEWEST_STEPS and n.sum() >= _FEWEST_ANSWERS for n in both)

    def _by_gap(self, folds: Flags) -> Flags:
        """The hardest steps, as many of them as make the widest gap."""
        answers, seen = self.answers, folds[self.answers.fold]
        amounts = answers.miss * seen, _variance(answers.predicted) * seen
        miss, variance = _sums(self._group[answers.step], amounts, self._group.max() + 1)
        miss -= variance * miss.sum() / (variance.sum() + 1e-9)
        order = np.argsort(miss / (variance + _SHRINKAGE), kind="stable")
        missed, weight = np.cumsum(miss[order]), np.cumsum(variance[order])
        gains = missed**2 / (weight * (weight[-1] - weight) + 1e-9)
        place = np.argsort(order)[self._group]
        sides = (place <= last for last in np.argsort(-gains, kind="stable"))
        return self._lesser(next(filter(self._allows, sides), place < 0))

    def _by_divide(self, folds: Flags) -> Flags:
        """The divide's score is a quadratic form in the steps' sides: take its top eigenvector."""
        form = self._transfer @ folds
        form = form + form.T
        np.fill_diagonal(form, 0)
        form -= form.mean(axis=0)
        form -= form.mean(axis=1, keepdims=True)
        return self._lesser((np.linalg.eigh(form).eigenvectors[:, -1] > 0)[self._group])

    def _turns(self) -> list[Flags]:
        """The steps that usually come after each of some points, where a new skill may begin."""
        step, met = self.answers.step, self.answers.met
        usual = np.bincount(step, met, self.steps) / self._counts.clip(1)
        points = np.quantile(usual[step], np.linspace(0, 1, _MOST_TURNS + 2)[1:-1], method="lower")
        in_order = usual[step].var() > met.var() / 4
        return [usual > point for point in np.unique(points) if in_order]

    def _lesser(self, side: Flags) -> Flags:
        """The side without the steps that could not be placed, or else with the fewer answers."""
        unplaced = side[self._group == self._placed]
        greater = unplaced[0] if len(unplaced) else side[self.answers.step].mean() > 0.5
        return ~side if greater else side

    @cached_property
    def _counts(self) -> Codes:
        return np.bincount(self.answers.step, minlength=self.steps)

    @property
    def _placed(self) -> int:
        return min(int((self._counts >= _FEWEST_PER_STEP).sum()), _MOST_STEPS)

    @cached_property
    def _group(self) -> Codes:
        """Numbers the steps that have answers enough to be placed; the others share a number."""
        return np.minimum(np.argsort(np.argsort(-self._counts, kind="stable")), self._placed)

    @cached_property
    def _transfer(self) -> Floats:
        return self.answers.transfer(self._group)


def _variance(chance: Floats) -> Floats:
    return chance * (1 - chance)


def _sums(codes: Codes, rows: Iterable[Floats], size: int = 0) -> Floats:
    return np.array([np.bincount(codes, each, size) for each in rows], float)


def _sum_of_last(values: Floats, count: Codes) -> Floats:
    """For each value, the sum of so many of those just before it."""
    total = np.cumsum(values) - values
    return np.asarray(total - total[np.arange(len(total)) - count])


def _orthonormal(inputs: Floats, weight: Floats) -> Floats:
    """Rows that span the same as these, and are uncorrelated under the weights."""
    root = np.linalg.cholesky((inputs * weight) @ inputs.T + 1e-6 * np.eye(len(inputs)))
    return np.asarray(np.linalg.inv(root) @ inputs)


def _residuals(inputs: Floats, basis: Floats, weight: Floats) -> Floats:
    """What a weighted regression on an orthonormal basis leaves of each row of `inputs`."""
    return np.asarray(inputs - (inputs * weight) @ basis.T @ basis)
