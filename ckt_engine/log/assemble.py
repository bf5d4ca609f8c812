"""From rows to a log: the one way in, whatever the format.

Each student's rows are put in order. Rows that are one answer are merged: a row for each of its
KCs, or the same row delivered twice. Then each is placed in a serving, and retries are dropped.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import attrs
import numpy as np

from ckt_engine.errors import LogError, shown
from ckt_engine.log.coded import Coded
from ckt_engine.log.log import Log, ProblemName
from ckt_engine.log.order import blocks, check_files_agree, in_order, seconds_spent, sittings
from ckt_engine.log.rows import (
    DUPLICATE,
    FIRST,
    LATER,
    MERGED,
    NO_VIEW,
    NOT_ANSWERS,
    RETRY,
    RIGHT,
    TRACED,
    UNSTATED,
    VOIDED,
    WHOLE_RUN,
    WRONG,
    Rows,
)
from ckt_engine.numeric.arrays import Codes, Flags, Floats, distinct, first_alike, run_starts
from ckt_engine.progress import Progress, silent
from ckt_engine.validation import MAX_KCS_PER_STEP

ONLY_STEP = "answer"

QUIET_ROWS = 2_000_000
"""This many are read in a second or two, which needs no report."""


def log_of_rows(rows: Rows) -> Log:
    """Put each student's rows in order, merge events, number the servings and drop the retries."""
    return first_attempts(answers(rows))


def answers(rows: Rows) -> Rows:
    """A row for each answer, a student's together and in order."""
    if rows.voided and rows.event_id is not None:
        voided = np.fromiter(map(rows.voided.__contains__, rows.event_id), bool, len(rows))
        rows = rows.without(voided, VOIDED)
    rows = in_order(attrs.evolve(rows, problem=_one_name_per_id(rows.problem)))
    return rows if rows.event_id is None else merged(rows, _same_event)


def first_attempts(rows: Rows, progress: Progress = silent) -> Log:
    """The log of some `answers`. Where it uses every row, it shares their arrays."""
    no_problem = rows.problem.where(lambda problem: not problem.name)
    no_step = rows.step.where(lambda step: not step)
    timed = rows.time is not None or rows.duration is not None
    skipped = Counter(rows.skipped)
    first, serving = np.empty(len(rows), bool), np.empty(len(rows), np.int32)
    seconds = np.empty(len(rows) if timed else 0)
    steps = servings = 0

    for block in blocks(rows.student):
        check_files_agree(rows, block)
        placed, retry = _place_in_servings(rows, block, no_problem[block], no_step[block])
        outcome = rows.outcome[block]
        skipped.update({why: int((outcome == code).sum()) for code, why in NOT_ANSWERS.items()})
        skipped[RETRY] += int(retry.sum())

        first[block] = (outcome >= WRONG) & ~retry
        used, numbers = distinct(placed[first[block]])
        serving[steps : steps + len(numbers)] = numbers + servings
        if timed:
            seconds[servings : servings + len(used)] = seconds_spent(rows, block, placed)[used]
        steps, servings = steps + len(numbers), servings + len(used)
        if len(rows) > QUIET_ROWS:
            progress("finding first attempts", block.stop, len(rows))

    kept = slice(None) if steps == len(rows) else first
    problem, step, kcs = rows.problem.take(kept), rows.step.take(kept), rows.kcs.take(kept)
    if no_problem.any():
        problem = _one_name_per_id(problem.beside(step).beside(kcs).map(_named))
    ids = cast(Any, None if rows.event_id is None else rows.event_id[kept])
    return Log(
        student=_wide(rows.student.take(kept)),
        problem=_wide(problem),
        step=_wide(step.map(lambda name: name or ONLY_STEP)),
        kcs=_wide(kcs),
        correct=rows.outcome[kept] == RIGHT,
        serving=serving[:steps],
        source=rows.source.take(kept),
        line=rows.line[kept],
        seconds=seconds[:servings] if timed else None,
        time=None if rows.time is None else rows.time[kept],
        event_id=None if ids is None else Coded(np.arange(steps, dtype=np.int32), ids),
        view=_views(rows, kept, no_problem | no_step),
        score=_scores(rows, kept),
        learn=None if rows.learn is None or rows.learn[kept].all() else rows.learn[kept],
        tags={name: _wide(tag.take(kept)) for name, tag in rows.tags.items()},
        skipped=dict(+skipped),
    )


def merged(rows: Rows, firsts: Callable[[Rows, slice], Codes]) -> Rows:
    """The first row of each answer, with the KCs of all its rows.

    `firsts` gives, for each row of a block, the place in that block of its answer's first row.
    """
    sets = {kcs: code for code, kcs in enumerate(rows.kcs.values)}
    names, skipped = list(sets), Counter(rows.skipped)
    kcs, kept = rows.kcs.codes.astype(np.int32), np.ones(len(rows), bool)
    for block in blocks(rows.student):
        first = firsts(rows, block)
        later = np.flatnonzero(first != np.arange(len(first)))
        later, first = later + block.start, first[later] + block.start
        kept[later] = False
        adds, added = kcs[later] != kcs[first], 0
        for row, answer in zip(later[adds].tolist(), first[adds].tolist(), strict=True):
            union = tuple(sorted({*names[kcs[answer]], *names[kcs[row]]}))
            if len(union) > MAX_KCS_PER_STEP:
                raise LogError(
                    f"{rows.place(row)}: this answer has more than {MAX_KCS_PER_STEP} KCs, "
                    "which is the limit for one step"
                )
            if sets.setdefault(union, len(names)) == len(names):
                names.append(union)
            added += union != names[kcs[answer]]
            kcs[answer] = sets[union]
        skipped.update({MERGED: added, DUPLICATE: len(later) - added})
    if kept.all():
        return rows
    return attrs.evolve(rows, kcs=Coded(kcs, names)).take(kept, dict(+skipped))


def _same_event(rows: Rows, block: slice) -> Codes:
    """A student's rows with one event id are one answer."""
    assert rows.event_id is not None
    ids, student = rows.event_id[block], rows.student.codes[block]
    named = np.flatnonzero((ids != "") & (rows.outcome[block] >= WRONG))
    # Numbers are far quicker to sort than text, so hashes pick out the few ids that may repeat.
    hashes = np.fromiter(map(hash, ids), np.int64, len(ids))[named] & 0xFFFFFFFF
    alike = first_alike(student[named].astype(np.int64) << 32 | hashes)
    suspects = named[np.bincount(alike)[alike] > 1]
    first = np.arange(len(ids))
    events = Coded.of(ids[suspects].tolist())
    first[suspects] = suspects[first_alike(student[suspects], events.codes)]
    check = partial(_check_agree, rows, suspects + block.start, first[suspects] + block.start)
    check("outcome", rows.outcome)
    check("problem", rows.problem.codes)
    check("step", rows.step.codes)
    if rows.score is not None:
        check("score", rows.score)
    return first


def _check_agree(rows: Rows, later: Codes, first: Codes, what: str, column: np.ndarray) -> None:
    differs = (column[later] < column[first]) | (column[later] > column[first])
    if differs.any():
        assert rows.event_id is not None
        row, answer = later[differs.argmax()], first[differs.argmax()]
        raise LogError(
            f"{rows.place(row)}: event {shown(rows.event_id[row])} has another {what} in "
            f"{rows.place(answer)}; give each answer its own id, or ignore the ids",
            option="columns=event_id",
        )


def _place_in_servings(
    rows: Rows, block: slice, no_problem: Flags, no_step: Flags
) -> tuple[Codes, Flags]:
    """Each row's serving, numbered from 0 in order of opening, and whether the row is a retry."""
    student, problem = rows.student.codes[block], rows.problem.codes[block]
    step, graded = rows.step.codes[block], rows.outcome[block] >= WRONG
    view = _views_by_sitting(rows, block)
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


def _views_by_sitting(rows: Rows, block: slice) -> Codes:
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


def _scores(rows: Rows, kept: Flags | slice) -> Floats | None:
    """The scores, unless each is all or nothing."""
    if rows.score is None:
        return None
    score = rows.score[kept]
    if (unscored := np.isnan(score)).any():
        score = np.where(unscored, rows.outcome[kept], score)
    return score if ((score > 0) & (score < 1)).any() else None


def _views(rows: Rows, kept: Flags | slice, unnamed: Flags) -> Codes | None:
    """The views, where they decide what is a retry."""
    if rows.view is None:
        return None
    idle = unnamed if rows.attempt is None else unnamed | (rows.attempt == TRACED)
    return None if idle.all() else np.where(idle[kept], NO_VIEW, rows.view[kept])


def _wide(column: Coded[Any]) -> Coded[Any]:
    """Rows hold codes as narrowly as they can. A log's leave room for arithmetic."""
    if len(column.values) == 1:  # Untouched zeros take no memory.
        return Coded(np.zeros(len(column), np.int32), column.values)
    return Coded(column.codes.astype(np.int32, copy=False), column.values)


def _named(row: tuple[tuple[ProblemName, str], tuple[str, ...]]) -> ProblemName:
    """A row without a problem is named after what it asks for."""
    (problem, step), kcs = row
    return problem._replace(name=problem.name or step or " + ".join(kcs) or ONLY_STEP)


def _one_name_per_id(problem: Coded[ProblemName]) -> Coded[ProblemName]:
    """`U / P` and `P` in unit `U` are one problem, as they are to the engine."""
    if not any(unit for _, unit in problem.values):
        return problem
    barest_last = sorted(problem.values, key=lambda value: -len(value.name))
    by_id = {value.id: value for value in barest_last}
    return problem.map(lambda value: by_id[value.id])
