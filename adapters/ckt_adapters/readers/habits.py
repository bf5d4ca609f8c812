"""What a log's rows show, though no column says it: a row for each KC, and resubmissions.

Each habit has a count, which is summed over parts of the log, a judgement of that sum, and a change
to the rows. The rows are a student's together and in order.
"""

from collections import Counter
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np

from ckt_engine.log import Rows
from ckt_engine.log.assemble import merged, repeats
from ckt_engine.log.order import blocks
from ckt_engine.log.rows import LATER, UNSTATED, WRONG
from ckt_engine.numeric.arrays import (
    Codes,
    Flags,
    Floats,
    Texts,
    first_alike,
    place_in_run,
    run_starts,
)

MOST_DISAGREEMENT = 0.02
"""Rows of one answer share its outcome. Separate answers differ far more often than this."""

ENOUGH_PAIRS = 10
"""So many separate answers would hardly all agree by chance."""

MAY_BE_ONE_ANSWER = (
    "some rows differ only in their KCs, and count as separate answers; if they are one, join "
    "their KCs with ~~ or give them one event_id"
)

MOST_REPEATS_AFTER_SUCCESS = 0.1
"""As a share of the rate after errors. A drill repeats after both."""

MOST_ERRORS_PER_SUCCESS = 20
"""Where full marks are rarer than this, it shows nothing that they are not repeated."""

ENOUGH_REPEATS = 10_000
"""After successes. If they also outnumber those after errors, the rest need not be counted."""

_SLOTS = 2**19 - 1


class _Alike(NamedTuple):
    """Rows of a block that share a step and a moment, and for each the first row that does.

    `answer` is the first such row that it could form one answer with, having other KCs.
    """

    rows: Codes
    moment: Codes
    answer: Codes


def count_alike(rows: Rows, to_the_second: bool) -> Counter[str]:
    count, unnamed = Counter[str](), _unnamed(rows)
    for block in blocks(rows.student) if rows.event_id is None else ():
        alike, outcome = _alike(rows, block, to_the_second, unnamed), rows.outcome[block]
        first = alike.moment if to_the_second else alike.answer
        later = first != alike.rows
        row, first = alike.rows[later], first[later]
        agree, dated = outcome[row] == outcome[first], np.zeros(len(row), bool)
        for clock in (rows.time, rows.order):
            if clock is not None:
                dated |= clock[block][row] == clock[block][first]
        count.update(
            pairs=len(agree),
            disagree=int((~agree).sum()),
            wrong=int((outcome[first] == WRONG).sum()),
            dated=int((dated & ~unnamed[block][first]).sum()),
        )
    return count


def are_one_answer(count: Counter[str]) -> bool:
    """With a problem and a time, rows that agree are one answer. Without, it takes many pairs."""
    many = count["pairs"] >= ENOUGH_PAIRS and 0 < count["wrong"] < count["pairs"]
    return bool(count["dated"] or many) and count["disagree"] <= MOST_DISAGREEMENT * count["pairs"]


def merged_alike(rows: Rows, to_the_second: bool) -> Rows:
    return merged(rows, partial(_firsts, to_the_second=to_the_second, unnamed=_unnamed(rows)))


def _firsts(rows: Rows, block: slice, to_the_second: bool, unnamed: Flags) -> Codes:
    """The same KCs again are a duplicate only where the clock could tell two answers apart."""
    alike, outcome = _alike(rows, block, to_the_second, unnamed), rows.outcome[block]
    keys = [alike.moment if to_the_second else alike.answer, outcome[alike.rows]]
    if rows.score is not None:
        keys.append(np.nan_to_num(rows.score[block][alike.rows], nan=-1))
    first = np.arange(len(outcome))
    first[alike.rows] = alike.rows[first_alike(*keys)]
    return first


def _alike(rows: Rows, block: slice, to_the_second: bool, unnamed: Flags) -> _Alike:
    starts = run_starts(rows.student.codes[block])
    if rows.time is not None and (to_the_second or rows.order is None):
        starts[1:] |= rows.time[block][1:] != rows.time[block][:-1]
    may_pair = (rows.outcome[block] >= WRONG) & ~(starts & np.roll(starts, -1))
    if not to_the_second:
        may_pair &= ~unnamed[block] & _has_varying_kcs(rows, block)
    at = np.flatnonzero(may_pair)
    columns = rows.step.codes, rows.problem.codes, rows.view, rows.attempt, rows.time
    keys = [column[block] for column in columns if column is not None]
    moment = first_alike(np.cumsum(starts)[at], *(key[at] for key in keys))
    same_kcs = first_alike(moment, rows.kcs.codes[block][at])
    together = np.argsort(same_kcs, kind="stable")
    turn = np.empty(len(at), np.int64)
    turn[together] = place_in_run(run_starts(same_kcs[together]))
    return _Alike(at, at[moment], at[first_alike(moment, turn)])


def _has_varying_kcs(rows: Rows, block: slice) -> Flags:
    """A quick sieve, which lets through every row whose step has other KCs in another row."""
    kcs, problem = rows.kcs.codes[block], rows.problem.codes[block].astype(np.int64)
    slot = (problem * len(rows.step.values) + rows.step.codes[block]) % _SLOTS
    latest, varies = np.empty(_SLOTS, kcs.dtype), np.zeros(_SLOTS, bool)
    latest[slot] = kcs
    varies[slot[latest[slot] != kcs]] = True
    return varies[slot]


def further_rows(rows: Rows, ids: Texts | Floats) -> Codes:
    """The rows after an answer's first, if the ids join a row for each KC. Any order will do."""
    is_text = ids.dtype.kind == "T"
    at = np.flatnonzero((rows.outcome >= WRONG) & (ids != "" if is_text else ~np.isnan(ids)))
    keys = np.fromiter(map(hash, ids), np.int64, len(ids))[at] if is_text else ids[at]
    if np.diff(np.sort(keys)).all():
        return at[:0]
    first = first_alike(rows.student.codes[at], keys)
    later = first != np.arange(len(at))
    adds_kcs = later & (first_alike(first, rows.kcs.codes[at]) == np.arange(len(at)))
    columns = rows.outcome, rows.problem.codes, rows.step.codes
    differs = np.any([column[at] != column[at[first]] for column in columns], axis=0)
    joins = 2 * adds_kcs.sum() > later.sum() and differs.sum() <= MOST_DISAGREEMENT * later.sum()
    return at[later] if joins else at[:0]


def may_resubmit(rows: Rows) -> bool:
    """Whether nothing in the rows marks retries, though they have problems."""
    unmarked = rows.view is None and rows.attempt is None and not any(rows.step.values)
    return unmarked and any(problem.name for problem in rows.problem.values)


def count_repeats(rows: Rows) -> Counter[str]:
    count, unnamed = Counter[str](), _unnamed(rows)
    for block in blocks(rows.student):
        again, before = _repeats(rows, block, unnamed)
        solved, graded = _solved(rows, block), rows.outcome[block] >= WRONG
        count.update(
            successes=int(solved.sum()),
            errors=int((graded & ~solved).sum()),
            after_success=int(solved[before].sum()),
            after_error=int((~solved[before]).sum()),
            at_once=int((np.cumsum(graded)[again] - np.cumsum(graded)[before] == 1).sum()),
        )
        if count["after_success"] > max(ENOUGH_REPEATS, count["after_error"]):
            break
    return count


def are_resubmissions(count: Counter[str]) -> bool:
    """They are if problems come again only after errors, and sometimes at once."""
    after_error = count["after_error"] / max(count["errors"], 1)
    after_success = count["after_success"] / max(count["successes"], 1)
    shown = count["at_once"] and count["successes"] >= count["errors"] // MOST_ERRORS_PER_SUCCESS
    return bool(shown) and after_success < MOST_REPEATS_AFTER_SUCCESS * after_error


def with_retries(rows: Rows) -> Rows:
    """The rows, with each repeat of a problem after less than full marks as a later attempt."""
    attempt, unnamed = np.full(len(rows), UNSTATED, np.int8), _unnamed(rows)
    for block in blocks(rows.student):
        again, before = _repeats(rows, block, unnamed)
        attempt[block][again[~_solved(rows, block)[before]]] = LATER
    return attrs.evolve(rows, attempt=attempt)


def _repeats(rows: Rows, block: slice, unnamed: Flags) -> tuple[Codes, Codes]:
    answers = np.flatnonzero(~unnamed[block] & (rows.outcome[block] >= WRONG))
    return repeats(answers, rows.student.codes[block], rows.problem.codes[block])


def _solved(rows: Rows, block: slice) -> Flags:
    """A student who has passed may still resubmit, for a better score."""
    solved = rows.full_marks(block)
    return solved if rows.imperfect is None else solved & ~rows.imperfect[block]


def _unnamed(rows: Rows) -> Flags:
    return rows.problem.where(lambda problem: not problem.name)
