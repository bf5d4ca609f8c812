"""What DataShop's exports need beyond their columns: units from levels, and overlapping samples."""

import re
from collections.abc import Sequence

import attrs

from ckt_adapters.readers import header
from ckt_engine import Model
from ckt_engine.log import Coded, ProblemName, Rows
from ckt_engine.log.rows import BY_TUTOR, DUPLICATE, NO_STEP, WRONG
from ckt_engine.numeric.arrays import first_alike

_LEVEL = re.compile(rf"level{header.BRACKETED}", re.IGNORECASE)


def levels(titles: Sequence[str]) -> dict[int, str]:
    """The columns that make up the unit, each with its label as the other exports spell it.

    This export gives every label a capital. OLI's, which start with `sequence`, have none.
    """
    labels = {
        at: (found[1] or found[2]).title()
        if title.isupper() or title.islower()
        else found[1] or found[2]
        for at, title in enumerate(titles)
        if (found := _LEVEL.fullmatch(title.strip()))
    }
    from_oli = "Sequence" in labels.values()
    return {at: label.lower() if from_oli else label for at, label in labels.items()}


def spelt_as_in(model: Model | None, rows: Rows) -> Rows:
    """The rows with each unit in the model's capitals, since DataShop's exports differ in those."""
    if model is None or not model.problems:
        return rows
    listed = {problem.lower(): problem for problem in model.problems}

    def respelt(problem: ProblemName) -> ProblemName:
        if problem.unit is None or problem.id in model.problems:
            return problem
        theirs = listed.get(problem.id.lower(), problem.id)
        other = problem._replace(unit=theirs[: len(problem.unit)])
        return other if other.id == theirs else problem

    return attrs.evolve(rows, problem=rows.problem.map(respelt))


def own_work(
    rows: Rows, sample: Coded[str] | None = None, subtype: Coded[str] | None = None
) -> Rows:
    """The rows, with those that are no student's answer to a step marked, and each only once."""
    outcome = rows.outcome.copy()
    if any(rows.step.values):
        outcome[rows.step.where(lambda step: not step) & (outcome >= WRONG)] = NO_STEP
    if subtype is not None:
        outcome[subtype.where(lambda kind: kind.lower() == "tutor-performed")] = BY_TUTOR
    rows = attrs.evolve(rows, outcome=outcome)
    if sample is None or len(sample.values) < 2:
        return rows
    # Samples overlap. Rows that are alike within one sample are separate actions, and stay.
    optional = (column for column in (rows.view, rows.time) if column is not None)
    first = first_alike(rows.student.codes, rows.problem.codes, rows.step.codes, *optional)
    return rows.without(sample.codes != sample.codes[first], DUPLICATE)
