"""One unit of a log as a response table, for the methods that take skills to be fixed."""

import numpy as np

from ckt_engine.errors import InputError, UnknownIdError, listed, shown
from ckt_engine.fit import UNFITTED
from ckt_engine.log import Log
from ckt_engine.model import Model
from ckt_engine.qmatrix import QMatrix, Responses
from ckt_engine.remap.steps import StepLog

MAX_CELLS = 25_000_000
"""In a table of students by items, or of items by KCs."""


def first_attempts(
    log: Log, model: Model | None = None, unit: str | None = None
) -> tuple[Responses, QMatrix]:
    """Each student's earliest answer to each step of a unit, and those steps' Q-matrix.

    A log with one unit, or none, needs no `unit`. Steps whose KCs differ between rows are left out.
    """
    model = model or UNFITTED
    whole = StepLog.of(log, model)
    units = sorted({problem.unit for problem in whole.log.problem.values if problem.unit})
    if unit is None and len(units) > 1:
        raise InputError(
            f"the log has {len(units):,} units: choose one (--unit) of {listed(units, 40)}"
        )
    if unit is not None and unit not in units:
        raise UnknownIdError(f"no unit {shown(unit)}: the log has {listed(units, 40) or 'none'}")
    inside = whole.log.problem.where(lambda problem: unit in (None, problem.unit))
    part = whole.take(inside & ~whole.mixed[whole.number])
    if not len(part.log):
        raise InputError("every step's KCs differ between its rows: map the steps in a model")
    steps, column = np.unique(part.number, return_inverse=True)
    students = part.log.student
    kcs = len(part.log.kc_names)
    if len(steps) * max(len(students.values), kcs) > MAX_CELLS:
        raise InputError(
            f"{len(students.values):,} students, {len(steps):,} steps and {kcs:,} KCs make a table "
            f"of over {MAX_CELLS:,} cells: choose a smaller unit, or use the method 'tracer'"
        )
    cells, first = np.unique(students.codes * len(steps) + column, return_index=True)
    answers = np.full((len(students.values), len(steps)), np.nan)
    answers.flat[cells] = part.log.correct[first]
    items = [whole.steps[at].item for at in steps]
    return Responses(students.values, items, answers), whole.mapping(model).to_q(items)
