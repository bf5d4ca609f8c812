"""Rows that are one answer: a row for each of its KCs, or the same row delivered twice."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import attrs
import numpy as np

from ckt_engine.errors import LogError, shown
from ckt_engine.log.columns import Coded
from ckt_engine.log.order import blocks
from ckt_engine.log.rows import DUPLICATE, MERGED, WRONG, Rows
from ckt_engine.numeric.arrays import Codes, first_alike
from ckt_engine.validation import MAX_KCS_PER_STEP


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


def merged_events(rows: Rows) -> Rows:
    """A student's rows with one event id are one answer."""
    return rows if rows.event_id is None else merged(rows, _same_event)


def _same_event(rows: Rows, block: slice) -> Codes:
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
