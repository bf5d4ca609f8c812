"""Look at one item through the answers to the others, without refitting the model."""

import numpy as np

from ckt_engine.numeric.arrays import Flags, Floats
from ckt_engine.qmatrix.auto.pooled import Expectation
from ckt_engine.qmatrix.dina import TINY, success_chance
from ckt_engine.qmatrix.profiles import ideal_answers, numbered

_ITERATIONS = 6


def quick_likelihoods(now: Expectation, item: int, rows: Flags) -> Floats:
    """Return the log-likelihood of the item's answers, given the other answers, under each row.

    Only the item's own guess and slip are fitted again.
    """
    right = now.patterns.counts * now.patterns.right[:, item]
    wrong = now.patterns.counts * now.patterns.wrong[:, item]
    able = _able_by_other_items(now, item, rows)
    guess, slip = np.full(len(rows), now.guess[item]), np.full(len(rows), now.slip[item])
    for _ in range(_ITERATIONS):
        success = success_chance(able, guess, slip)
        earned = (1 - slip) * (right @ (able / success))
        slipped = slip * (wrong @ (able / (1 - success)))
        unable = right.sum() + wrong.sum() - earned - slipped
        # One imaginary student at the present rates keeps them off 0 and 1.
        guess = (right.sum() - earned + now.guess[item]) / (unable + 1)
        slip = (slipped + now.slip[item]) / (earned + slipped + 1)
    success = success_chance(able, guess, slip)
    return np.asarray(right @ np.log(success) + wrong @ np.log1p(-success))


def misfit(now: Expectation, cells: Flags) -> float:
    """Return a mean chi-squared of one degree: about 1 if DINA holds, and more if it does not.

    Under DINA, a student's score on the other items says nothing about an answer once the chance
    of having its KCs is allowed for. This tests that, item by item.
    """
    patterns = now.patterns
    answered = patterns.right + patterns.wrong
    usual = patterns.counts @ patterns.right / (patterns.counts @ answered + TINY)
    surplus = patterns.right - answered * usual
    score = surplus.sum(axis=1)
    statistics = []
    for item in np.flatnonzero(usual * (1 - usual) > 1e-6).tolist():
        able = _able_by_other_items(now, item, cells[[item]])[:, 0]
        success = success_chance(able, now.guess[item], now.slip[item])
        students, variance = patterns.counts * answered[:, item], success * (1 - success)
        # Take out of the score whatever a better guess and slip would explain.
        scale = np.sqrt(students * variance)
        fitted = np.column_stack([able, 1 - able]) * (scale / variance)[:, None]
        rest = (score - surplus[:, item]) * scale
        rest -= fitted @ np.linalg.lstsq(fitted, rest)[0]
        residuals = (patterns.right[:, item] - success) * scale / variance
        statistics.append((residuals @ rest) ** 2 / (rest @ rest + TINY))
    return float(np.mean(statistics)) if statistics else 1.0


def _able_by_other_items(now: Expectation, item: int, rows: Flags) -> Floats:
    """Return patterns by rows: the chance of having the row's KCs, the item's answer unseen."""
    # Everyone has the empty set: its column is what the others are divided by.
    has = ideal_answers(np.arange(len(now.profile_shares)), np.append(numbered(rows), 0))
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
