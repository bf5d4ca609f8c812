"""From rows to a log: the one way in, whatever the format."""

from collections import Counter
from typing import Any, cast

import attrs
import numpy as np

from ckt_engine.log.columns import Coded
from ckt_engine.log.log import Log, ProblemName
from ckt_engine.log.merging import merged_events
from ckt_engine.log.order import blocks, check_files_agree, in_order, seconds_spent
from ckt_engine.log.rows import NO_VIEW, NOT_ANSWERS, RETRY, RIGHT, TRACED, VOIDED, WRONG, Rows
from ckt_engine.log.servings import place_in_servings
from ckt_engine.numeric.arrays import Codes, Flags, Floats, distinct
from ckt_engine.progress import Progress, silent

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
    return merged_events(in_order(attrs.evolve(rows, problem=_one_name_per_id(rows.problem))))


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
        placed, retry = place_in_servings(rows, block, no_problem[block], no_step[block])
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
