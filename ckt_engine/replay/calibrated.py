"""The calibration layer's inputs and predictions for a whole log."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ckt_engine.live.calibration import (
    KC_MEMORIES,
    STUDENT_MEMORIES,
    SUREST,
    WEIGHTS,
    Calibration,
    features,
    signals,
)
from ckt_engine.log import Log
from ckt_engine.log.shards import whole_students
from ckt_engine.numeric.arrays import (
    CHUNK,
    Codes,
    Flags,
    Floats,
    log_odds,
    logistic,
    place_in_run,
    run_starts,
    stable_order,
)
from ckt_engine.replay.entries import Entries


def calibrated(log: Log, entries: Entries, predicted: Floats, calibration: Calibration) -> Floats:
    """For each row, what `Engine.predict` would have said just before it."""
    by_kcs = np.array([calibration.kc_offset(kcs) for kcs in log.kcs.values])
    odds = np.array(calibration.weights) @ inputs(log, entries, predicted)
    odds = odds + np.nan_to_num(offsets(log, calibration)) + by_kcs[log.kcs.codes]
    chance: Floats = logistic(odds)
    return chance


def offsets(log: Log, calibration: Calibration) -> Floats:
    """For each row, its step's own offset; NaN where the fit never saw the step."""
    items = log.items()
    found = [calibration.offset(problem.id, step) for problem, step in items.values]
    return np.array(found, float)[items.codes]


def inputs(log: Log, entries: Entries, predicted: Floats) -> Floats:
    """What the weights multiply, [weight, row]. Each row's come from earlier answers alone."""
    found = np.empty((WEIGHTS, len(log)))
    for rows in whole_students(log, CHUNK):  # In blocks that stay in the processor's cache.
        added = signals(predicted[rows], log.correct[rows])
        overall = _features(added, run_starts(log.student.codes[rows]), STUDENT_MEMORIES)

        starts = entries.starts[rows.start : rows.stop + 1]
        by_cell = starts[0] + stable_order(entries.kc[starts[0] : starts[-1]]).astype(np.intp)
        row, opens = (
            entries.row[by_cell].astype(np.intp) - rows.start,
            entries.previous[by_cell] < 0,
        )
        each_kc = _features([signal[row] for signal in added], opens, KC_MEMORIES)
        on_kcs = [np.bincount(row, feature) / np.diff(starts) for feature in each_kc]
        found[0, rows], found[1:, rows] = 1, [log_odds(predicted[rows], SUREST), *overall, *on_kcs]
    return found


def student_form(log: Log, predicted: Floats) -> list[Floats]:
    """For each row, the features of the student's track of all earlier answers."""
    opens = run_starts(log.student.codes)
    return _features(signals(predicted, log.correct), opens, STUDENT_MEMORIES)


def _features(added: Sequence[Floats], opens: Flags, memories: Sequence[float]) -> list[Floats]:
    count = place_in_run(opens)
    sums = (total for memory in memories for total in _sums_before(added, count, memory))
    return features([count, *sums], memories)


def _sums_before(added: Sequence[Floats], count: Codes, memory: float) -> Iterator[Floats]:
    """Each signal's running sum over the `count` earlier values of its run.

    The sum is first taken across all runs, and then what a run inherited is taken out again.
    """
    run_start = np.arange(len(count)) - count
    kept = (memory ** np.arange(count.max(initial=0) + 1))[count]
    for signal in added:
        sums = _running_sum(signal, memory)
        yield sums - sums[run_start] * kept


def _running_sum(values: Floats, memory: float) -> Floats:
    """`sums[i + 1] = sums[i] * memory + values[i]`, as a cumulative sum within short blocks."""
    size = min(int(200 / -math.log(memory)), 4096)  # Short enough that no power overflows.
    blocks = np.zeros((len(values) // size + 1, size))
    blocks.ravel()[1 : len(values) + 1] = values
    powers = memory ** np.arange(size)
    blocks /= powers
    np.cumsum(blocks, axis=1, out=blocks)
    carried = [0.0]
    for last in blocks[:-1, -1].tolist():
        carried.append((carried[-1] + last) * memory**size)
    blocks += np.array(carried)[:, None]
    blocks *= powers
    return blocks.ravel()[: len(values)]
