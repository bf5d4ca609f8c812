"""One unit of a log as a response table, for the methods that take skills to be fixed."""

import numpy as np

from ckt_engine.errors import InputError, UnknownIdError, listed, shown
from ckt_engine.log import Log
from ckt_engine.model import Model
from ckt_engine.refinement import Responses, StepMap
from ckt_engine.refinement.tables import MAX_CELLS
from ckt_engine.remap.steps import in_question


def first_attempts(
    log: Log, model: Model | None = None, unit: str | None = None
) -> tuple[Responses, StepMap]:
    """Each student's earliest answer to each step of a unit, and those steps' Q-matrix.

    A log with one unit, or none, needs no `unit`. Steps whose KCs differ between rows are left out.
    """
    responses, mapping, _ = as_test(log, model, None, unit)
    return responses, mapping.only(responses.items)


def as_test(
    log: Log, model: Model | None, q: StepMap | None, unit: str | None
) -> tuple[Responses, StepMap, dict[str, int]]:
    """Those answers, the whole mapping in question, and the rows not used, by reason."""
    whole, mapping, _ = in_question(log, model, q)
    units = sorted({problem.unit for problem in whole.log.problem.values if problem.unit})
    if unit is None and len(units) > 1:
        raise InputError(
            f"the log has {len(units):,} units: choose one of {listed(units, 40)}", option="unit"
        )
    if unit is not None and unit not in units:
        raise UnknownIdError(f"no unit {shown(unit)}: the log has {listed(units, 40) or 'none'}")
    inside = whole.log.problem.where(lambda problem: unit in (None, problem.unit))
    asked = np.array([step in mapping.needs for step in whole.steps]) & ~whole.mixed
    part = whole.take(inside & asked[whole.number])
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
    skipped = {
        **whole.log.skipped,
        "not an earliest answer in the unit": len(whole.log) - len(cells),
    }
    return Responses(students.values, items, answers), mapping, skipped
