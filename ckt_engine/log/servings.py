"""Which rows are one answer, which serving each belongs to, and which are retries."""

from collections import Counter

import numpy as np

from ckt_engine.errors import LogError, shown
from ckt_engine.live.validation import MAX_KCS_PER_STEP
from ckt_engine.log.columns import Coded
from ckt_engine.log.rows import (
    DUPLICATE,
    FIRST,
    LATER,
    MERGED,
    NO_VIEW,
    RIGHT,
    TRACED,
    UNSTATED,
    WRONG,
    Rows,
)
from ckt_engine.numeric.arrays import Codes, Flags, Texts, first_alike, run_starts


class KCSets:
    """The KC sets of some rows, and the unions that merging adds to them."""

    def __init__(self, rows: Rows) -> None:
        self.values = list(rows.kcs.values)
        self._codes = {kcs: code for code, kcs in enumerate(self.values)}

    def union(self, first: int, second: int) -> int:
        kcs = tuple(sorted({*self.values[first], *self.values[second]}))
        code = self._codes.setdefault(kcs, len(self.values))
        if code == len(self.values):
            self.values.append(kcs)
        return code


def event_hashes(ids: Texts) -> Codes:
    """A hash of each id, and 0 for none. Numbers are far quicker to gather and sort than text."""
    hashes = np.fromiter(map(hash, ids), np.int64, len(ids)).astype(np.int32) | 1
    return np.where(ids == "", 0, hashes)


def merge_events(
    rows: Rows, at: Codes, hashes: Codes, sets: KCSets, skipped: Counter[str]
) -> tuple[Codes, Codes]:
    """Keep the first of a student's rows with one event id, with the KCs of them all."""
    assert rows.event_id is not None
    kcs, student = rows.kcs.codes[at].astype(np.int32), rows.student.codes[at]
    named = np.flatnonzero((hashes != 0) & (rows.outcome[at] >= WRONG))
    alike = first_alike(student[named].astype(np.int64) << 32 | hashes[named].view(np.uint32))
    suspects = named[np.bincount(alike)[alike] > 1]
    first = np.arange(len(at))
    events = Coded.of(rows.event_id[at[suspects]].tolist())
    first[suspects] = suspects[first_alike(student[suspects], events.codes)]
    later = np.flatnonzero(first != np.arange(len(at)))
    agreed = {"outcome": rows.outcome, "problem": rows.problem.codes, "step": rows.step.codes}
    for what, column in agreed.items():
        if (differs := column[at[later]] != column[at[first[later]]]).any():
            row = later[differs.argmax()]
            raise LogError(
                f"{rows.place(at[row])}: event {shown(rows.event_id[at[row]])} has another "
                f"{what} in {rows.place(at[first[row]])}; give each answer its own id, "
                "or pass --column event_id= to ignore the ids"
            )
    adding = later[kcs[later] != kcs[first[later]]]
    merged = 0
    for row, answer in zip(adding.tolist(), first[adding].tolist(), strict=True):
        union = sets.union(kcs[answer], kcs[row])
        if len(sets.values[union]) > MAX_KCS_PER_STEP:
            raise LogError(
                f"{rows.place(at[row])}: event {shown(rows.event_id[at[row]])} has more than "
                f"{MAX_KCS_PER_STEP} KCs, which is the limit for one step"
            )
        merged += bool(union != kcs[answer])
        kcs[answer] = union
    skipped.update({MERGED: merged, DUPLICATE: len(later) - merged})
    return np.delete(at, later), np.delete(kcs, later)


def place_in_servings(
    rows: Rows, at: Codes, no_problem: Flags, no_step: Flags
) -> tuple[Codes, Flags]:
    """Each row's serving, numbered from 0 in order of opening, and whether the row is a retry."""
    position = np.arange(len(at))
    student, problem, step = rows.student.codes[at], rows.problem.codes[at], rows.step.codes[at]
    outcome = rows.outcome[at]
    view = np.full(len(at), NO_VIEW, np.int8) if rows.view is None else rows.view[at]
    attempt = np.full(len(at), UNSTATED, np.int8) if rows.attempt is None else rows.attempt[at]
    graded = outcome >= WRONG

    opens = run_starts(student) | run_starts(problem) | run_starts(view) | no_problem
    inferred = np.flatnonzero(graded & (view == NO_VIEW))
    if not opens[inferred].all():
        row, before = _repeats(inferred, np.cumsum(opens), step)
        solved = outcome[before] == RIGHT
        if rows.score is not None:
            solved &= ~(rows.score[at[before]] < 1)
        afresh = solved | no_step[row] | (attempt[row] == FIRST)
        afresh &= attempt[row] != LATER
        opens[_reopenings(row[afresh], before[afresh])] = True

    # A run with a view carries on the serving that the view's first run opened.
    runs = np.flatnonzero(opens)
    opener = np.arange(len(runs))
    viewed = np.flatnonzero((view[runs] >= 0) & ~no_problem[runs])
    heads = runs[viewed]
    opener[viewed] = viewed[first_alike(student[heads], problem[heads], view[heads])]
    numbers = np.cumsum(opener == np.arange(len(runs)), dtype=np.int32) - 1
    serving = numbers[opener][np.cumsum(opens) - 1]

    retry = graded & (attempt == LATER)
    stepped = position[graded & ~retry & ~no_step & (attempt != TRACED)]
    retry[stepped] = stepped[first_alike(serving[stepped], step[stepped])] != stepped
    return serving, retry


def _repeats(among: Codes, run: Codes, step: Codes) -> tuple[Codes, Codes]:
    """The rows that repeat a step within a run, in order, and the latest row that each repeats."""
    group = first_alike(run[among], step[among])
    together = np.argsort(group, kind="stable")
    again = np.flatnonzero(~run_starts(group[together]))
    before = np.full(len(among), -1)
    before[together[again]] = together[again - 1]
    return among[before >= 0], among[before[before >= 0]]


def _reopenings(rows: Codes, repeated: Codes) -> list[int]:
    """A repeat opens a serving, unless what it repeats was in a serving that has since ended."""
    openings, latest = [], 0
    for row, before in zip(rows.tolist(), repeated.tolist(), strict=True):
        if before >= latest:
            openings.append(latest := row)
    return openings
