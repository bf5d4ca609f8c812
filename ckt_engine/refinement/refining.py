"""`refine`, which chooses the method for the answers at hand, and `applied`.

The methods are imported when they are called: they build on this package.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import attrs

from ckt_engine.errors import InputError, listed, shown
from ckt_engine.log import Log
from ckt_engine.model import Model
from ckt_engine.progress import Progress, silent
from ckt_engine.refinement.changes import Change
from ckt_engine.refinement.locks import Lock, Locks
from ckt_engine.refinement.mapping import StepMap
from ckt_engine.refinement.result import APPLIED, TRACER, Refinement
from ckt_engine.refinement.tables import Responses
from ckt_engine.rules import Rule

if TYPE_CHECKING:
    from ckt_engine.qmatrix import Refiner


def refine(
    responses: Log | Responses,
    q: StepMap | None = None,
    method: "str | Refiner | None" = None,
    *,
    model: Model | None = None,
    rule: Rule | None = None,
    factors: Mapping[str, Mapping[str, str]] | None = None,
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
    from ckt_engine.qmatrix.methods import find_refiner, refine_test

    progress = progress or silent
    check_seed(seed)
    if not isinstance(responses, Log | Responses):
        raise InputError(f"expected a Log or Responses, not {shown(responses)}")
    if not isinstance(q, StepMap | None):
        raise InputError(f"expected a mapping, not {shown(q)}: pass a model as model=")
    if isinstance(responses, Log) and unit is None and method in (None, TRACER):
        from ckt_engine.remap import remap

        return remap(
            responses,
            model,
            q=q,
            rule=rule,
            factors=factors,
            locked=locked,
            min_confidence=min_confidence,
            seed=seed,
            progress=progress,
        )
    if method == TRACER:
        raise InputError(f"{TRACER} follows a whole log, not a test or one unit", option="method")
    if factors:
        raise InputError(f"only {TRACER}, the method for logs, splits KCs", option="factors")
    refiner = find_refiner(method or "auto", min_confidence)
    if isinstance(responses, Responses):
        if q is None and not (model and model.problems):
            raise InputError("the answers to a test need a mapping to check", option="q")
        q = q or StepMap.of_model(model)  # type: ignore[arg-type]
        return refine_test(responses, q, refiner, Locks.of(locked, q), seed, progress)

    from ckt_engine.remap.first_attempts import as_test

    test, q, skipped = as_test(responses, model, q, unit)
    found = refine_test(test, q, refiner, Locks.of(locked, q), seed, progress)
    note = (
        f"Only each student's earliest answers to {len(test.items):,} steps were used. This "
        f"method takes skills to be fixed; {TRACER} follows students as they learn."
    )
    return attrs.evolve(found, notes=(*found.notes, note), skipped=skipped)


def check_seed(seed: object) -> None:
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise InputError(f"the seed must be a whole number from 0 to 2**32 - 1, not {shown(seed)}")


def applied(
    mapping: StepMap, changes: Iterable[Change], *, locked: Iterable[Lock] = (), declined: int = 0
) -> Refinement:
    """The result of making changes that a person chose or wrote, with no search."""
    changes, locks = tuple(changes), Locks.of(locked, mapping)
    mapping.changed(changes)
    for change in changes:
        if locks.forbids(change, mapping):
            raise InputError(
                f"the change to {shown(change.subject)} is both accepted and locked: "
                "decline it, or lift the lock"
            )
    notes = [f"Proposals not accepted: {declined:,}."] if declined else []
    if new := sorted({change.kc for change in changes} - set(mapping.kcs)):
        notes.append(f"KCs that the mapping did not have before: {listed(new)}.")
    return Refinement(APPLIED, mapping, changes, notes=tuple(notes))
