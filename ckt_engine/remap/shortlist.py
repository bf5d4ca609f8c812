"""Which KCs' traced values follow the surprises on which steps, without a table of steps by KCs."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from ckt_engine.numeric.arrays import Codes, Flags, Floats, pairs, spans
from ckt_engine.replay import Replay

LENGTH = 6
_SURE_KINSHIP = 4.0  # A z-score, high enough for the many pairs of KCs.
_MUTUAL = 1.0


class Following(NamedTuple):
    """A score test for each step, of whether its surprises rise and fall with one KC's value."""

    score: Floats
    variance: Floats


def shortlists(
    traced: Replay,
    step: Codes,
    weighed: Flags,
    expected: Floats,
    locked: Callable[[int, str], bool],
) -> dict[int, list[str]]:
    """For each weighed step, the few KCs that it might lack, best first."""
    names, steps = traced.entries.kcs, np.flatnonzero(weighed)
    scores, best = np.zeros((len(steps), LENGTH)), np.full((len(steps), LENGTH), -1)
    for kc, following in enumerate(_following(traced, step, weighed, expected)):
        score = following.score / np.sqrt(following.variance + 2e-3)
        better = np.flatnonzero(score > scores.min(axis=1))
        better = better[[not locked(number, names[kc]) for number in steps[better].tolist()]]
        worst = scores[better].argmin(axis=1)
        scores[better, worst], best[better, worst] = score[better], kc
    ranked = np.take_along_axis(best, np.argsort(-scores, axis=1, kind="stable"), axis=1)
    return {
        number: [names[kc] for kc in kcs if kc >= 0]
        for number, kcs in zip(steps.tolist(), ranked.tolist(), strict=True)
    }


def kindred(
    traced: Replay, step: Codes, expected: Floats, among: Collection[str]
) -> list[tuple[str, str]]:
    """Pairs of KCs that might be one: each tells of the answers on the other. Closest first."""
    entries, every = traced.entries, np.ones(step.max() + 1, bool)
    needing, needed, _ = pairs(step[entries.row], entries.kc)
    tells: dict[tuple[str, str], float] = {}
    for kc, following in zip(entries.kcs, _following(traced, step, every, expected), strict=True):
        score, variance = (np.bincount(needed, x[needing], len(entries.kcs)) for x in following)
        z = score / np.sqrt(variance + 0.1)
        for other in np.flatnonzero(z >= _MUTUAL).tolist():
            tells[kc, entries.kcs[other]] = z[other]
    mutual = {
        (one, other): (z + tells[other, one]) / 2**0.5
        for (one, other), z in tells.items()
        if one < other and (other, one) in tells and one in among and other in among
    }
    return sorted(
        (pair for pair in mutual if mutual[pair] >= _SURE_KINSHIP), key=lambda pair: -mutual[pair]
    )


def _following(
    traced: Replay, step: Codes, weighed: Flags, expected: Floats
) -> Iterator[Following]:
    """For each KC in turn, over the weighed steps. Those that need the KC score nothing.

    A KC stands at its prior until the student meets it, so only the rows after that are visited.
    """
    log, entries = traced.log, traced.entries
    steps, in_play = int(weighed.sum()), weighed[step]
    place, seen = np.cumsum(weighed) - 1, np.cumsum(in_play, dtype=np.intp)
    item = place[step[in_play]]
    surprise, variance = (log.correct - expected)[in_play], (expected * (1 - expected))[in_play]
    information = np.bincount(item, variance, steps) + 1e-9
    mean_surprise = np.bincount(item, surprise, steps) / information
    last_row = np.cumsum(np.bincount(log.student.codes))[log.student.codes] - 1

    ends = np.cumsum(np.bincount(entries.kc, None, len(entries.kcs)))
    for kc, own in zip(entries.kcs, np.split(entries.by_cell, ends[:-1]), strict=True):
        rows = entries.row[own]
        until = np.minimum(np.concatenate([rows[1:], [len(log)]]), last_row[rows])
        lengths = seen[until] - seen[rows]
        at = spans(seen[rows], lengths)
        moved, where = (traced.after[own] - traced.model.prior(kc)).repeat(lengths), item[at]
        weighted = variance[at] * moved
        total, square, agreement = (
            np.bincount(where, terms, steps)
            for terms in (weighted, weighted * moved, surprise[at] * moved)
        )
        found = Following(
            agreement - mean_surprise * total, np.maximum(square - total**2 / information, 0)
        )
        needing = place[step[rows[in_play[rows]]]]
        found.score[needing] = found.variance[needing] = 0
        yield found
