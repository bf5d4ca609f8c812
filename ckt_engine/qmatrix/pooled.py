"""DINA with pooled parameters, and the marginal likelihood that it gives a matrix.

Free DINA lets a wrong cell hide behind an odd guess or odd profile shares. Here the profiles
follow a log-linear model (a term per KC and per pair of KCs), and each kind of parameter is drawn
around a common mean, with a spread that is learnt. Where items and skills are alike the model
becomes strict, and sees faults that free DINA cannot; where they differ, it relaxes by itself.
"""

from typing import Self

import attrs
import numpy as np

from ckt_engine.numeric.arrays import Codes, Flags, Floats
from ckt_engine.qmatrix import dina
from ckt_engine.qmatrix.dina import Classes, Patterns, all_sets, numbered

_KIND_MEANS = np.array([-1.4, -1.4, 0.0, 0.0])
"""Prior means, as log odds, of the guesses, the slips, the KC terms and the pair terms."""
_MEAN_VARIANCE = 1.0
_SPREAD_SCALE = 0.3
"""A spread has a scaled inverse chi-squared prior of one degree: heavy-tailed, and never zero."""
_MOST_KCS_WITH_OWN_PAIRS = 10
"""Beyond this, all pairs of KCs share one term: their own would be slow, and barely determined."""
_TOLERANCE, _SPREAD_TOLERANCE = 0.1, 0.15
_MAX_ITERATIONS = 60
_LONGEST_STEP = 1.5
_QUICK_ITERATIONS = 6


@attrs.frozen(eq=False)
class PooledFit:
    weights: Floats
    """The parameters, as log odds, in the order of the four kinds."""
    variances: Floats
    """Of each kind."""
    evidence: float = 0.0
    """The log of the marginal likelihood, by Laplace's approximation, up to a constant."""


@attrs.frozen(eq=False)
class Expectation:
    """What a set of parameters implies for the patterns."""

    patterns: Patterns
    classes: Classes
    guess: Floats
    slip: Floats
    profile_shares: Floats
    class_shares: Floats
    membership: Floats
    """Patterns by classes."""
    log_likelihood: float


@attrs.frozen(eq=False)
class PooledDina:
    """The model for one response table and number of KCs. It can fit any matrix of that shape."""

    patterns: Patterns
    terms: Floats
    """Profiles by log-linear terms."""
    kinds: Codes

    @classmethod
    def of(cls, answers: Floats, kcs: int) -> Self:
        centred = all_sets(kcs) - 0.5
        first, second = np.triu_indices(kcs, 1)
        if kcs <= _MOST_KCS_WITH_OWN_PAIRS:
            pairs = centred[:, first] * centred[:, second]
        else:
            pairs = (centred.sum(axis=1, keepdims=True) ** 2 - kcs / 4) / 2
        items = answers.shape[1]
        kinds = np.repeat(np.arange(4), [items, items, kcs, pairs.shape[1]])
        return cls(Patterns.of(answers), np.hstack([centred, pairs]), kinds)

    def fit(self, cells: Flags, start: PooledFit | None = None) -> PooledFit:
        """Climb by Fisher scoring, re-estimating the spreads at each step (MacKay's update)."""
        start = start or PooledFit(_KIND_MEANS[self.kinds], np.full(4, 0.25))
        weights, classes = start.weights, Classes.of(cells)
        prior = _Prior.of(np.eye(4)[self.kinds], start.variances)
        now = self.expect(classes, weights)
        for _ in range(_MAX_ITERATIONS):
            scores = self._scores(now)
            information = (scores.T * self.patterns.counts) @ scores
            covariance = np.linalg.inv(information + prior.precision).astype(float)
            gradient = self.patterns.counts @ scores + prior.gradient(weights)
            step = covariance @ gradient
            relearnt = prior.relearnt(weights, covariance)
            drift = np.abs(np.log(relearnt.variances / prior.variances)).max()
            if step @ gradient < _TOLERANCE and drift < _SPREAD_TOLERANCE:
                break
            weights, now = self._climb(prior, weights, now, step)
            prior = prior.relearnt(weights, covariance)
        volume = -np.linalg.slogdet(information + prior.precision)[1] / 2
        evidence = now.log_likelihood + prior.log_density(weights) + volume
        return PooledFit(weights, prior.variances, float(evidence))

    def expect(self, classes: Classes, weights: Floats) -> Expectation:
        items = classes.ideal.shape[1]
        guess, slip = 1 / (1 + np.exp(-weights[: 2 * items].reshape(2, items)))
        energy = self.terms @ weights[2 * items :]
        shares = np.maximum(np.exp(energy - energy.max()), 1e-200)
        shares /= shares.sum()
        class_shares = classes.sum(shares)
        membership, each = dina.posterior(self.patterns, classes.ideal, guess, slip, class_shares)
        found = guess, slip, shares, class_shares, membership, float(self.patterns.counts @ each)
        return Expectation(self.patterns, classes, *found)

    def _scores(self, now: Expectation) -> Floats:
        """Return patterns by parameters: the gradient of each pattern's log-likelihood."""
        right, wrong = self.patterns.right, self.patterns.wrong
        able = now.membership @ now.classes.ideal
        by_class = now.classes.sum(now.profile_shares[:, None] * self.terms)
        terms = now.membership @ (by_class / now.class_shares[:, None]) - by_class.sum(axis=0)
        guesses = (1 - able) * (right - (right + wrong) * now.guess)
        slips = able * (wrong - (right + wrong) * now.slip)
        return np.hstack([guesses, slips, terms])

    def _climb(
        self, prior: "_Prior", weights: Floats, now: Expectation, step: Floats
    ) -> tuple[Floats, Expectation]:
        """Take as much of the step as raises the posterior."""
        height = now.log_likelihood + prior.log_density(weights)
        step = step / max(1, np.abs(step).max() / _LONGEST_STEP)
        for length in 0.5 ** np.arange(6):
            moved = weights + length * step
            then = self.expect(now.classes, moved)
            if then.log_likelihood + prior.log_density(moved) >= height:
                return moved, then
        return weights, now


@attrs.frozen(eq=False)
class _Prior:
    """Each kind of parameter has a normal mean, and normal deviations from that mean."""

    members: Floats
    """Parameters by kinds."""
    sizes: Floats
    variances: Floats
    precision: Floats

    @classmethod
    def of(cls, members: Floats, variances: Floats) -> Self:
        sizes = np.maximum(members.sum(axis=0), 1)
        shared = 1 / (sizes**2 * _MEAN_VARIANCE) - 1 / (sizes * variances)
        precision = np.diag(members @ (1 / variances)) + (members * shared) @ members.T
        return cls(members, sizes, variances, precision)

    def gradient(self, weights: Floats) -> Floats:
        return np.asarray(self.precision @ (self.members @ _KIND_MEANS - weights))

    def log_density(self, weights: Floats) -> float:
        """Of the weights and of the logs of the spreads together."""
        offset = weights - self.members @ _KIND_MEANS
        spreads = self.sizes @ np.log(self.variances) + (_SPREAD_SCALE**2 / self.variances).sum()
        return float(-(offset @ self.precision @ offset + spreads) / 2)

    def relearnt(self, weights: Floats, covariance: Floats) -> Self:
        members, sizes = self.members, self.sizes
        squares = weights**2 @ members - (weights @ members) ** 2 / sizes
        unsure = np.diag(covariance) @ members - np.diag(members.T @ covariance @ members) / sizes
        determined = np.maximum(sizes - 1 - unsure / self.variances, 0)
        return self.of(members, (squares + _SPREAD_SCALE**2) / (determined + 1))


def quick_likelihoods(now: Expectation, item: int, rows: Flags) -> Floats:
    """Return the log-likelihood of the item's answers, given the other answers, under each row.

    Only the item's own guess and slip are fitted again.
    """
    right = now.patterns.counts * now.patterns.right[:, item]
    wrong = now.patterns.counts * now.patterns.wrong[:, item]
    able = _able_by_other_items(now, item, rows)
    guess, slip = np.full(len(rows), now.guess[item]), np.full(len(rows), now.slip[item])
    for _ in range(_QUICK_ITERATIONS):
        success = dina.success_chance(able, guess, slip)
        earned = (1 - slip) * (right @ (able / success))
        slipped = slip * (wrong @ (able / (1 - success)))
        unable = right.sum() + wrong.sum() - earned - slipped
        # One imaginary student at the present rates keeps them off 0 and 1.
        guess = (right.sum() - earned + now.guess[item]) / (unable + 1)
        slip = (slipped + now.slip[item]) / (earned + slipped + 1)
    success = dina.success_chance(able, guess, slip)
    return np.asarray(right @ np.log(success) + wrong @ np.log1p(-success))


def misfit(now: Expectation, cells: Flags) -> float:
    """Return a mean chi-squared of one degree: about 1 if DINA holds, and more if it does not.

    Under DINA, a student's score on the other items says nothing about an answer once the chance
    of having its KCs is allowed for. This tests that, item by item.
    """
    patterns = now.patterns
    answered = patterns.right + patterns.wrong
    usual = patterns.counts @ patterns.right / (patterns.counts @ answered + dina.TINY)
    surplus = patterns.right - answered * usual
    score = surplus.sum(axis=1)
    statistics = []
    for item in np.flatnonzero(usual * (1 - usual) > 1e-6).tolist():
        able = _able_by_other_items(now, item, cells[[item]])[:, 0]
        success = dina.success_chance(able, now.guess[item], now.slip[item])
        students, variance = patterns.counts * answered[:, item], success * (1 - success)
        # Take out of the score whatever a better guess and slip would explain.
        scale = np.sqrt(students * variance)
        fitted = np.column_stack([able, 1 - able]) * (scale / variance)[:, None]
        rest = (score - surplus[:, item]) * scale
        rest -= fitted @ np.linalg.lstsq(fitted, rest)[0]
        residuals = (patterns.right[:, item] - success) * scale / variance
        statistics.append((residuals @ rest) ** 2 / (rest @ rest + dina.TINY))
    return float(np.mean(statistics)) if statistics else 1.0


def _able_by_other_items(now: Expectation, item: int, rows: Flags) -> Floats:
    """Return patterns by rows: the chance of having the row's KCs, the item's answer unseen."""
    # Everyone has the empty set: its column is what the others are divided by.
    has = dina.ideal_answers(np.arange(len(now.profile_shares)), np.append(numbered(rows), 0))
    by_class = now.classes.sum(now.profile_shares[:, None] * has) / now.class_shares[:, None]
    ideal = now.classes.ideal[:, [item]]
    right, wrong = now.patterns.right[:, [item]], now.patterns.wrong[:, [item]]
    # Dividing by the answer's likelihood takes it out of the posterior.
    if_able, if_unable = (
        now.membership @ (by_class * side) / (1 - right * (1 - chance) - wrong * chance)
        for side, chance in ((ideal, 1 - now.slip[item]), (1 - ideal, now.guess[item]))
    )
    unseen = if_able + if_unable
    return np.asarray(unseen[:, :-1] / unseen[:, -1:])
