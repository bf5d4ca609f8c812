"""From rows to a log: the one way in, whatever the format."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, cast

import attrs
import numpy as np

from ckt_engine.log.columns import Coded
from ckt_engine.log.log import Log, ProblemName
from ckt_engine.log.order import check_files_agree, in_order, seconds_spent
from ckt_engine.log.rows import NO_VIEW, NOT_ANSWERS, RETRY, RIGHT, TRACED, VOIDED, WRONG, Rows
from ckt_engine.log.servings import KCSets, event_hashes, merge_events, place_in_servings
from ckt_engine.numeric.arrays import Codes, Flags, Floats, distinct

ONLY_STEP = "answer"

BLOCK_ROWS = 2**16
"""Students are taken about this many rows at a time, so that working arrays stay in the cache."""


def log_of_rows(rows: Rows) -> Log:
    """Put each student's rows in order, merge events, number the servings and drop the retries."""
    if rows.voided and rows.event_id is not None:
        voided = np.fromiter(map(rows.voided.__contains__, rows.event_id), bool, len(rows))
        rows = rows.without(voided, VOIDED)
    rows = attrs.evolve(rows, problem=_one_name_per_id(rows.problem))
    no_problem = rows.problem.where(lambda problem: not problem.name)
    no_step = rows.step.where(lambda step: not step)
    timed = rows.time is not None or rows.duration is not None
    sets, skipped = KCSets(rows), Counter(rows.skipped)
    kept, kcs, serving = (np.empty(len(rows), np.int32) for _ in range(3))
    seconds = np.empty(len(rows) if timed else 0)
    hashes = None if rows.event_id is None else event_hashes(rows.event_id)
    steps = servings = 0

    for block in _blocks(rows.student):
        at = in_order(rows, block)
        codes = rows.kcs.codes[at]
        if hashes is not None:
            at, codes = merge_events(rows, at, hashes[at], sets, skipped)
        check_files_agree(rows, at)
        placed, retry = place_in_servings(rows, at, no_problem[at], no_step[at])
        outcome = rows.outcome[at]
        skipped.update({why: int((outcome == code).sum()) for code, why in NOT_ANSWERS.items()})
        skipped[RETRY] += int(retry.sum())

        first = (outcome >= WRONG) & ~retry
        used, numbers = distinct(placed[first])
        added = slice(steps, steps + len(numbers))
        kept[added], kcs[added], serving[added] = at[first], codes[first], numbers + servings
        if timed:
            seconds[servings : servings + len(used)] = seconds_spent(rows, at, placed)[used]
        steps, servings = added.stop, servings + len(used)

    kept = kept[:steps]
    step_kcs = Coded(kcs[:steps], sets.values).take(slice(None))
    step = rows.step.take(kept)
    problem = rows.problem.take(kept)
    if no_problem.any():
        problem = _one_name_per_id(problem.beside(step).beside(step_kcs).map(_named))
    ids = None if rows.event_id is None else Coded(kept, cast(Any, rows.event_id)).take(slice(None))
    return Log(
        student=_wide(rows.student.take(kept)),
        problem=_wide(problem),
        step=_wide(step.map(lambda name: name or ONLY_STEP)),
        kcs=step_kcs,
        correct=rows.outcome[kept] == RIGHT,
        serving=serving[:steps],
        source=rows.source.take(kept),
        line=rows.line[kept],
        seconds=seconds[:servings] if timed else None,
        time=None if rows.time is None else rows.time[kept],
        event_id=ids,
        view=_views(rows, kept, no_problem | no_step),
        score=_scores(rows, kept),
        learn=None if rows.learn is None or rows.learn[kept].all() else rows.learn[kept],
        tags={name: _wide(tag.take(kept)) for name, tag in rows.tags.items()},
        skipped=dict(+skipped),
    )


def _blocks(student: Coded[str]) -> Iterator[Codes]:
    """The rows of whole students, a student's together and in the order that they came."""
    codes = student.codes
    together = (codes[1:] >= codes[:-1]).all()
    rows = None if together else np.argsort(codes, kind="stable").astype(np.int32)
    counts = np.zeros(len(student.values), np.int64)
    np.add.at(counts, codes, 1)
    ends, start = np.cumsum(counts), 0
    while start < len(codes):
        end = int(ends[np.searchsorted(ends, min(start + BLOCK_ROWS, len(codes)))])
        yield np.arange(start, end) if rows is None else rows[start:end].astype(np.intp)
        start = end


def _scores(rows: Rows, kept: Codes) -> Floats | None:
    """The scores, unless each is all or nothing."""
    if rows.score is None:
        return None
    score = rows.score[kept]
    np.copyto(score, rows.outcome[kept], where=np.isnan(score))
    return score if ((score > 0) & (score < 1)).any() else None


def _views(rows: Rows, kept: Codes, unnamed: Flags) -> Codes | None:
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
