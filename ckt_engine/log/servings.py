"""Which serving each row belongs to, and which rows are retries."""

import numpy as np

from ckt_engine.log.order import sittings
from ckt_engine.log.rows import FIRST, LATER, NO_VIEW, TRACED, UNSTATED, WHOLE_RUN, WRONG, Rows
from ckt_engine.numeric.arrays import Codes, Flags, first_alike, run_starts


def place_in_servings(
    rows: Rows, block: slice, no_problem: Flags, no_step: Flags
) -> tuple[Codes, Flags]:
    """Each row's serving, numbered from 0 in order of opening, and whether the row is a retry."""
    student, problem = rows.student.codes[block], rows.problem.codes[block]
    step, graded = rows.step.codes[block], rows.outcome[block] >= WRONG
    view = _views(rows, block)
    attempt = np.full(len(step), UNSTATED, np.int8) if rows.attempt is None else rows.attempt[block]

    new_student = run_starts(student)
    opens = new_student | run_starts(problem) | run_starts(view) | no_problem
    inferred = np.flatnonzero(graded & (view == NO_VIEW))
    whole = graded & no_step & (view == NO_VIEW)  # One after another, these need no search.
    opens[1:] |= whole[1:] & whole[:-1] & (attempt[1:] != LATER)
    if not opens[inferred].all():
        row, before = repeats(inferred, np.cumsum(opens), step)
        afresh = rows.full_marks(block)[before] | no_step[row] | (attempt[row] == FIRST)
        afresh &= attempt[row] != LATER
        opens[_reopenings(row[afresh], before[afresh])] = True
    serving: Codes = np.cumsum(opens, dtype=np.int32) - 1

    # A run with a view carries on the serving that the view's first run opened.
    may_return = (opens & ~new_student)[1:] & (view[1:] <= view[:-1])
    if rows.view is not None and may_return.any():
        runs = np.flatnonzero(opens)
        opener = np.arange(len(runs))
        viewed = np.flatnonzero((view[runs] >= 0) & ~no_problem[runs])
        heads = runs[viewed]
        opener[viewed] = viewed[first_alike(student[heads], problem[heads], view[heads])]
        numbers = np.cumsum(opener == np.arange(len(runs)), dtype=np.int32) - 1
        serving = numbers[opener][serving]

    retry = graded & (attempt == LATER)
    stepped = np.flatnonzero(graded & ~retry & ~no_step & (attempt != TRACED))
    retry[stepped] = stepped[first_alike(serving[stepped], step[stepped])] != stepped
    return serving, retry


def repeats(among: Codes, *keys: Codes) -> tuple[Codes, Codes]:
    """The rows that repeat an earlier one in all the keys, in order, and the latest such one."""
    group = first_alike(*(key[among] for key in keys))
    if (group == np.arange(len(among))).all():
        return among[:0], among[:0]
    together = np.argsort(group, kind="stable")
    again = np.flatnonzero(~run_starts(group[together]))
    before = np.full(len(among), -1)
    before[together[again]] = together[again - 1]
    return among[before >= 0], among[before[before >= 0]]


def _views(rows: Rows, block: slice) -> Codes:
    """The views, with a new one for each sitting where they last only that long."""
    if rows.view is None:
        return np.full(block.stop - block.start, NO_VIEW, np.int8)
    view = rows.view[block]
    if not (lapses := view < WHOLE_RUN).any():
        return view
    each = first_alike(view, sittings(rows, block) * lapses)
    return np.where(lapses | (view >= 0), each, view)


def _reopenings(rows: Codes, repeated: Codes) -> list[int]:
    """A repeat opens a serving, unless what it repeats was in a serving that has since ended."""
    openings, latest = [], 0
    for row, before in zip(rows.tolist(), repeated.tolist(), strict=True):
        if before >= latest:
            openings.append(latest := row)
    return openings
