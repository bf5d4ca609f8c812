"""The opposite of too much practice: the KCs that students had not mastered when the log ended."""

from typing import Self

import attrs
import numpy as np

from ckt_engine.mastery import RECORD_LENGTH as STUCK_AFTER
from ckt_engine.numeric.arrays import Codes, Flags, run_starts, spans
from ckt_engine.replay import Replay

MOVED_ON_AFTER = 50
"""A student who has made this many first attempts since their last on a KC has left it behind."""


@attrs.frozen(eq=False)
class Gaps:
    """Pairs of a student and a KC that they practised and did not master.

    Attributes:
        kc, row: For each pair, its KC and the student's last row with that KC.
        attempts, correct: For each pair, its first attempts, and how many were right.
        kinds: Which pairs are `stuck`; which of the rest are `under_practised`, since the student
            moved on; and which are merely `unfinished`.
        steps_stuck: For each pair, its attempts since it last became stuck, that one included.
        rows_stuck: The number of rows that are such an attempt.
    """

    kc: Codes
    row: Codes
    attempts: Codes
    correct: Codes
    kinds: dict[str, Flags]
    steps_stuck: Codes
    rows_stuck: int

    @classmethod
    def of(cls, replay: Replay, unit: Codes) -> Self:
        """`unit` has a code for each row of the log."""
        entries, student = replay.entries, replay.log.student.codes
        order = entries.by_cell
        starts = np.flatnonzero(entries.previous[order] < 0)
        ends = np.r_[starts[1:], len(entries)]
        correct = np.add.reduceat(replay.log.correct[entries.row[order]], starts)
        mastered = (replay.proven >= replay.model.threshold)[order]
        lost = np.maximum.reduceat(mastered * np.arange(1, len(entries) + 1), starts)
        pairs = np.flatnonzero(lost < ends)
        starts, ends, last = starts[pairs], ends[pairs], order[ends[pairs] - 1]

        steps_stuck = np.maximum(ends - np.maximum(starts + STUCK_AFTER - 1, lost[pairs]), 0)
        rows_stuck = np.bincount(entries.row[order[spans(ends - steps_stuck, steps_stuck)]])
        row, first_rows = entries.row[last], np.flatnonzero(run_starts(student))
        final = np.r_[first_rows, len(student)][np.searchsorted(first_rows, row, "right")] - 1
        stuck = steps_stuck > 0
        moved_on = (unit[row] != unit[final]) | (final - row >= MOVED_ON_AFTER)
        return cls(
            kc=entries.kc[last],
            row=row,
            attempts=ends - starts,
            correct=correct[pairs],
            kinds={
                "stuck": stuck,
                "under_practised": ~stuck & moved_on,
                "unfinished": ~stuck & ~moved_on,
            },
            steps_stuck=steps_stuck,
            rows_stuck=int(np.count_nonzero(rows_stuck)),
        )
