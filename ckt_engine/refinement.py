"""Check the mapping from steps to KCs against students' answers, and propose repairs.

`refine` only chooses the method: those for a tutor's log are in `ckt_engine.remap`, and those for
a test in `ckt_engine.qmatrix`. What they take and give is in `ckt_engine.mapping`.
"""

from collections.abc import Iterable
from functools import partial

import attrs

from ckt_engine import qmatrix
from ckt_engine.errors import InputError, shown
from ckt_engine.log import Log
from ckt_engine.mapping import TRACER, Lock, QMatrix, Refinement, Responses, StepMap
from ckt_engine.mapping import MapChange as Change
from ckt_engine.model import Model
from ckt_engine.progress import Progress, silent
from ckt_engine.qmatrix.methods import check_seed
from ckt_engine.remap.factors import Factors
from ckt_engine.remap.remapping import remap
from ckt_engine.remap.step_log import as_test
from ckt_engine.rules import Rule

__all__ = ["Change", "QMatrix", "Refinement", "Responses", "StepMap", "refine"]


def refine(
    responses: Log | Responses,
    q: StepMap | None = None,
    method: str | qmatrix.Refiner | None = None,
    *,
    model: Model | None = None,
    rule: Rule | None = None,
    factors: Factors | None = None,
    unit: str | None = None,
    locked: Iterable[Lock] = (),
    min_confidence: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Refinement:
    """Propose changes to a mapping. Equal arguments give equal results.

    Args:
        responses: A tutor's log, or the answers to a test.
        q: The mapping. By default the model's, and a log's own for the other steps.
        method: By default "tracer" for a log and "auto" for a test. Any name in
            `ckt_engine.qmatrix.METHODS`, or a refiner, reads a log's first attempts as a test.
        model, rule: What a log is traced under. The model's parameters are where the fits start.
        factors: {factor: {item: value}}, to explain splits by, besides the log's own.
        unit: The unit of a log that is to be read as a test.
        locked: (item, KC) pairs to leave as they are; None stands for every item or every KC.
        min_confidence: The least chance of being right at which a change is proposed.
    """
    check_seed(seed)
    progress = progress or silent
    if not isinstance(responses, Log | Responses):
        raise InputError(f"expected a Log or Responses, not {shown(responses)}")
    if not isinstance(q, StepMap | None):
        raise InputError(f"expected a mapping, not {shown(q)}: pass a model as model=")
    if isinstance(responses, Log) and unit is None and method in (None, TRACER):
        return remap(responses, model, q, rule, factors, locked, min_confidence, seed, progress)
    if method == TRACER:
        raise InputError(f"{TRACER} follows a whole log, not a test or one unit", option="method")
    if factors:
        raise InputError(f"only {TRACER}, the method for logs, splits KCs", option="factors")
    refine_test = partial(
        qmatrix.refine, locked=locked, min_confidence=min_confidence, seed=seed, progress=progress
    )
    if isinstance(responses, Responses):
        if q is None and model and model.problems:
            q = StepMap.of_model(model)
        if q is None:
            raise InputError("the answers to a test need a mapping to check", option="q")
        return refine_test(responses, q, method)
    test, q, skipped = as_test(responses, model, q, unit)
    found = refine_test(test, q, method)
    note = (
        f"Only each student's earliest answers to {len(test.items):,} steps were used. This "
        f"method takes skills to be fixed; {TRACER} follows students as they learn."
    )
    return attrs.evolve(found, notes=(*found.notes, note), skipped=skipped)
