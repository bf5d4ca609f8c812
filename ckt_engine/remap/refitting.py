"""The model to use once a mapping has been refined."""

from collections.abc import Iterator
from typing import NamedTuple

from ckt_engine.errors import listed
from ckt_engine.fit import UNFITTED, fit
from ckt_engine.log import Log
from ckt_engine.model import Model
from ckt_engine.progress import Progress, silent
from ckt_engine.refinement import StepMap
from ckt_engine.remap.steps import with_mapping
from ckt_engine.rules import Rule


class RefinedModel(NamedTuple):
    model: Model
    notes: list[str]


def refined_model(
    mapping: StepMap,
    start: Model | None = None,
    log: Log | None = None,
    rule: Rule | None = None,
    *,
    progress: Progress = silent,
) -> RefinedModel:
    """`start` with the mapping, refitted if there is a log, and sentences on what it holds.

    A refit makes a calibration layer, unless `start` has KCs of its own and no layer.
    """
    start = start or UNFITTED
    model = with_mapping(start, mapping)
    if log is not None:
        layer = not start.kcs or start.calibration is not None
        model = fit(log, rule, start=model, calibration=layer, progress=progress).model
    return RefinedModel(model, list(_notes(mapping, start, model, refitted=log is not None)))


def _notes(mapping: StepMap, start: Model, model: Model, *, refitted: bool) -> Iterator[str]:
    if refitted:
        yield "The model's parameters were refitted to all students, under the new mapping."
    elif model.default == UNFITTED.default and not model.kcs.keys() >= set(mapping.kcs):
        yield (
            "KCs without parameters of their own got typical ones in the model, not estimates: "
            "fit it to a log."
        )
    if mapping.renamed:
        yield (
            f"The model records what became of {listed(mapping.renamed)}, so that students keep "
            "their evidence."
        )
    if start.calibration and not model.calibration:
        yield "The calibration layer belongs to the old mapping, and is left out of the model."
    if mapping.unlisted:
        yield (
            f"The model leaves {len(mapping.unlisted):,} steps to the log's own KCs, so that it "
            "audits as before. The model that an audit saves lists them all."
        )
    if bare := [step.item for step, kcs in mapping.needs.items() if not kcs]:
        yield f"Left out of the model, since they have no KC: {listed(bare, 40)}."
