"""The calibration layer's inputs and predictions for a whole log."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.calibration import (
    INPUTS,
    KC_INPUTS,
    KC_MEMORIES,
    STUDENT_INPUTS,
    STUDENT_MEMORIES,
    SUREST,
    TRACER_INPUTS,
    Calibration,
    Familiarity,
    features,
    signals,
)
from ckt_engine.log import Coded, Log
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
from ckt_engine.servings import RECENT_STEPS


@attrs.frozen(eq=False)
class Effects:
    """What a student's tracks add to the layer's log-odds.

    Attributes:
        student: Just after each row, from the track of all their answers.
        kc: Just after each entry, from the track of its KC.
        lasting: Just after each entry, from both, in the layer that confirms mastery.
    """

    layer: Calibration
    student: Floats
    kc: Floats
    lasting: Floats

    @classmethod
    def of(cls, log: Log, entries: Entries, predicted: Floats, layer: Calibration) -> Self:
        student, (kc, lasting) = np.empty(len(log)), np.empty((2, len(entries)))
        for tracks in _tracks(log, entries, predicted, layer.longest):
            student[tracks.rows] = layer.weights_of(STUDENT_INPUTS) @ tracks.student
            kc[tracks.entries] = layer.weights_of(KC_INPUTS) @ tracks.kc
            overall = layer.lasting.weights_of(STUDENT_INPUTS) @ tracks.student
            own = layer.lasting.weights_of(KC_INPUTS) @ tracks.kc
            lasting[tracks.entries] = own + overall[entries.row[tracks.entries] - tracks.rows.start]
        return cls(layer, student, kc, lasting)

    def chance(self, predicted: Floats, added: Floats) -> Floats:
        """The layer's prediction, from the tracer's and the sum of the effects and offsets."""
        intercept, slope = self.layer.weights_of(TRACER_INPUTS)
        return np.asarray(logistic(intercept + slope * log_odds(predicted, SUREST) + added))

    def before_rows(self, log: Log, entries: Entries) -> Floats:
        """For each row, the sum of the effects on it, without the offsets."""
        on_kcs = np.add.reduceat(entries.before(self.kc, 0), entries.starts[:-1]) / log.widths
        on_step = self.layer.step_effect(familiarity(log))
        return np.asarray(_before(self.student, run_starts(log.student.codes)) + on_kcs + on_step)

    def calibrated(self, log: Log, entries: Entries, predicted: Floats) -> Floats:
        """For each row, what `Engine.predict` would have said just before it."""
        by_kcs = np.array(list(map(self.layer.kc_offset, log.kcs.values)))[log.kcs.codes]
        by_step = np.nan_to_num(offsets(log, self.layer))
        return self.chance(predicted, self.before_rows(log, entries) + by_kcs + by_step)

    def typical(self, entries: Entries, predicted: Floats, familiarity: Familiarity) -> Floats:
        """Just after each entry, the expected success on a typical step of its KC alone."""
        by_kc = np.array([self.layer.kc_offset([kc]) for kc in entries.kcs])[entries.kc]
        offset = (self.layer.typical or 0) + by_kc + self.layer.step_effect(familiarity)
        return self.chance(predicted, self.lasting + offset)


def familiarity(
    log: Log, asked: Coded[tuple[str, str]] | None = None, rows: Codes | None = None
) -> Familiarity:
    """What each row's student had made of its step before; or of another (problem id, step)."""
    items, last = log.items(), np.empty(len(log), np.intp)
    order = stable_order(items.codes)
    if asked is None or rows is None:
        item, rows = items.codes, np.arange(len(log))
        last[order] = np.roll(order, 1)
    else:
        code = {(problem.id, step): at for at, (problem, step) in enumerate(items.values)}
        item = np.array([code.get(each, -1) for each in asked.values], np.int64)[asked.codes]
        keys = items.codes[order].astype(np.int64) * len(log) + order
        last = order[np.searchsorted(keys, item * len(log) + rows) - 1]
    student = log.student.codes
    met = (items.codes[last] == item) & (student[last] == student[rows])
    met &= (last < rows) & (rows - last <= RECENT_STEPS)
    return Familiarity(met, met & log.correct[last])


def offsets(log: Log, calibration: Calibration) -> Floats:
    """For each row, its step's own offset; NaN where the fit never saw the step."""
    items = log.items()
    found = [calibration.offset(problem.id, step) for problem, step in items.values]
    return np.array(found, float)[items.codes]


def inputs(log: Log, entries: Entries, predicted: Floats) -> Floats:
    """Each of `INPUTS`, [input, row]. Each row's come from earlier answers alone."""
    found, widths = np.empty((len(INPUTS), len(log))), log.widths
    named = dict(zip(INPUTS, found, strict=True))
    whole = {"intercept": 1, "tracer": log_odds(predicted, SUREST), **familiarity(log)._asdict()}
    for name, values in whole.items():
        named[name][:] = values
    for tracks in _tracks(log, entries, predicted):
        rows, row = tracks.rows, entries.row[tracks.entries] - tracks.rows.start
        overall = _before(tracks.student, run_starts(log.student.codes[rows]))
        each_kc = _before(tracks.kc, entries.previous[tracks.entries] < 0)
        by_kc = [np.bincount(row, feature) / widths[rows] for feature in each_kc]
        for name, values in zip(STUDENT_INPUTS + KC_INPUTS, [*overall, *by_kc], strict=True):
            named[name][rows] = values
    return found


def student_form(log: Log, predicted: Floats) -> Floats:
    """The features of the student's track of all earlier answers, [feature, row]."""
    opens = run_starts(log.student.codes)
    return _before(_features(signals(predicted, log.credit), opens, STUDENT_MEMORIES), opens)


class _Tracks(NamedTuple):
    """Features, [feature, value], just after each of some rows and each of their entries."""

    rows: slice
    student: Floats
    entries: Codes
    kc: Floats


def _tracks(
    log: Log, entries: Entries, predicted: Floats, longest: Sequence[float] = (math.inf, math.inf)
) -> Iterator[_Tracks]:
    """A few students at a time, so that the arrays stay in the processor's cache."""
    for rows in log.student.blocks(CHUNK):
        added = signals(predicted[rows], log.credit[rows])
        first, last = entries.starts[[rows.start, rows.stop]]
        by_cell = first + stable_order(entries.kc[first:last]).astype(np.intp)
        row = entries.row[by_cell].astype(np.intp) - rows.start
        new_student, opens = run_starts(log.student.codes[rows]), entries.previous[by_cell] < 0
        student = _features(added, new_student, STUDENT_MEMORIES, longest[0])
        kc = _features([signal[row] for signal in added], opens, KC_MEMORIES, longest[1])
        yield _Tracks(rows, student, by_cell, kc)


def _before(after: Floats, opens: Flags) -> Floats:
    """Each value's forerunner in its run. A track that has seen nothing has features of 0."""
    before = np.roll(after, 1, axis=-1)
    before[..., opens] = 0
    return before


def _features(
    added: Sequence[Floats], opens: Flags, memories: Sequence[float], longest: float = math.inf
) -> Floats:
    earlier = place_in_run(opens)
    counts, run_start = np.arange(earlier.max(initial=0) + 1) + 1, np.arange(len(opens)) - earlier
    # A feature is its sum times a factor that follows from the count alone.
    factors = features([counts, *[1.0] * (len(added) * len(memories))], memories, longest)
    found = np.array(factors).take(earlier, axis=1)
    means = iter(found[1:])
    for memory in memories:
        kept = (memory**counts)[earlier]
        for signal in added:
            # The sum is taken across all runs, and then what a run inherited is taken out again.
            sums, mean = _running_sum(signal, memory), next(means)
            mean *= sums[1:] - sums[run_start] * kept
    return found


def _running_sum(values: Floats, memory: float) -> Floats:
    """From 0, `sums[i + 1] = sums[i] * memory + values[i]`, as cumulative sums in short blocks."""
    size = min(int(200 / -math.log(memory)), 1024)  # Short enough that no power overflows.
    blocks = np.zeros((len(values) // size + 1, size))
    blocks.ravel()[1 : len(values) + 1] = values
    powers = memory ** np.arange(size)
    blocks *= 1 / powers
    np.cumsum(blocks, axis=1, out=blocks)
    carried = [0.0]
    for last in blocks[:-1, -1].tolist():
        carried.append((carried[-1] + last) * memory**size)
    blocks += np.array(carried)[:, None]
    blocks *= powers
    return blocks.ravel()[: len(values) + 1]
