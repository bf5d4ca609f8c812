"""Whether a column of numbers counts the attempts at a step, and from where."""

import numpy as np

from ckt_engine.log import Rows
from ckt_engine.log.assemble import repeats
from ckt_engine.log.rows import FIRST, LATER, UNSTATED
from ckt_engine.numeric.arrays import Codes, Floats, first_alike


def counted(rows: Rows, answers: Codes, numbers: Floats) -> Codes | None:
    """Each row's attempt, if the numbers have one value on a step's first row, and others later.

    A total of attempts, beside the outcome of the first, does not. `answers` are the graded rows,
    in order.
    """
    if not any(problem.name for problem in rows.problem.values):
        return None
    answers = answers[~np.isnan(numbers[answers])]
    keys = [rows.student.codes, rows.problem.codes, rows.step.codes]
    keys += [] if rows.view is None else [rows.view]
    opens = first_alike(*(key[answers] for key in keys)) == np.arange(len(answers))
    from_zero = (numbers == 0).any() and (numbers > 1).any()  # Else 1 may be a flag for the first.
    for base in (0,) if from_zero else (0, 1):
        later = numbers[answers] != base
        if later.any() and later[opens].mean() < 0.05 and opens[later].mean() < 0.1:
            stated = np.where(numbers == base, FIRST, LATER)
            return np.where(np.isnan(numbers), UNSTATED, stated).astype(np.int8)
    return None


def is_drill(rows: Rows, answers: Codes, attempt: Codes) -> bool:
    """Whether many later attempts are at a step that was solved, and came back after others."""
    keys = rows.student.codes, rows.problem.codes, rows.step.codes
    again, before = repeats(np.arange(len(answers)), *(key[answers] for key in keys))
    returned = (again - before > 1) & rows.full_marks(slice(None))[answers[before]]
    later = attempt[answers] == LATER
    return bool(later[again[returned]].sum() > later.sum() / 4)
