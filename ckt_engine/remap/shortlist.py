"""For each step, the few KCs that it might lack, found without a table of steps by KCs."""

from collections.abc import Callable

import numpy as np

from ckt_engine.numeric.arrays import Codes, Flags, Floats, spans
from ckt_engine.replay import Replay
from ckt_engine.replay.forward import Parameters
from ckt_engine.rules import success

LENGTH = 6


def shortlists(
    traced: Replay,
    step: Codes,
    weighed: Flags,
    expected: Floats,
    locked: Callable[[int, str], bool],
) -> dict[int, list[str]]:
    """The KCs whose values rise and fall most with a step's surprises, best first: a score test.

    A KC stands at its prior until the student meets it, so only the rows after that are visited.
    """
    log, entries = traced.log, traced.entries
    parameters = Parameters.of(traced.model, entries.kcs)
    steps, in_play = np.flatnonzero(weighed), weighed[step]
    place, seen = np.cumsum(weighed) - 1, np.cumsum(in_play, dtype=np.intp)
    item = place[step[in_play]]
    surprise, variance = (log.correct - expected)[in_play], (expected * (1 - expected))[in_play]
    information = np.bincount(item, variance, len(steps)) + 1e-9
    mean_surprise = np.bincount(item, surprise, len(steps)) / information
    last_row = np.cumsum(np.bincount(log.student.codes))[log.student.codes] - 1

    scores, best = np.zeros((len(steps), LENGTH)), np.full((len(steps), LENGTH), -1)
    ends = np.cumsum(np.bincount(entries.kc, None, len(entries.kcs)))
    for kc, own in enumerate(np.split(entries.by_cell, ends[:-1])):
        rows = entries.row[own]
        until = np.minimum(np.concatenate([rows[1:], [len(log)]]), last_row[rows])
        lengths = seen[until] - seen[rows]
        at = spans(seen[rows], lengths)
        known = np.append(traced.model.prior(entries.kcs[kc]), traced.after[own])
        chance = success(parameters.record(known, np.array(kc)))
        moved, where = (chance[1:] - chance[0]).repeat(lengths), item[at]
        weighted = variance[at] * moved
        total, square, agreement = (
            np.bincount(where, terms, len(steps))
            for terms in (weighted, weighted * moved, surprise[at] * moved)
        )
        spread = np.maximum(square - total**2 / information, 0)
        score = (agreement - mean_surprise * total) / np.sqrt(spread + 1e-3)
        score[place[step[rows[in_play[rows]]]]] = 0
        better = np.flatnonzero(score > scores.min(axis=1))
        better = better[[not locked(number, entries.kcs[kc]) for number in steps[better].tolist()]]
        worst = scores[better].argmin(axis=1)
        scores[better, worst], best[better, worst] = score[better], kc
    ranked = np.take_along_axis(best, np.argsort(-scores, axis=1, kind="stable"), axis=1)
    return {
        number: [entries.kcs[kc] for kc in kcs if kc >= 0]
        for number, kcs in zip(steps.tolist(), ranked.tolist(), strict=True)
    }
