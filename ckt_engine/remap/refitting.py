"""Fits under a changed mapping: those of a search, and that of the model to use after it."""

from collections.abc import Sequence

import attrs
import numpy as np

from ckt_engine.errors import listed
from ckt_engine.evaluate.scores import log_losses
from ckt_engine.fit import UNFITTED, fit
from ckt_engine.log import Log
from ckt_engine.mapping import StepMap
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Floats
from ckt_engine.progress import Progress, silent
from ckt_engine.remap.step_log import with_mapping
from ckt_engine.replay import Planned, Replay
from ckt_engine.rules import Rule
from ckt_engine.safeguards import partly


@attrs.frozen
class Refitter:
    """The logs given here are mapped already, and the models hold parameters alone."""

    rule: Rule
    progress: Progress = silent

    def first_fit(self, log: Log, model: Model) -> Model:
        """The model's parameters alone, fitted. This settles whether knowledge fades."""
        default = model.default or UNFITTED.default
        start = model.evolve(default=default, problems={}, lessons={}, renamed={}, prerequisites={})
        return fit(log, self.rule, start=start, calibration=False, progress=self.progress).model

    def refit(self, log: Log, start: Model) -> Model:
        return fit(log, self.rule, start=start, calibration=False, forgetting=start.forgets).model

    def replay(self, log: Log, model: Model, kcs: Sequence[str] | None = None) -> Replay:
        return Planned.of(log, kcs).replay(model, self.rule)


def log_likelihoods(traced: Replay) -> Floats:
    """For each row. As in a fit, a partial score counts as so much of a right answer."""
    if_right, if_wrong = (-log_losses(traced.predicted, np.array(each)) for each in (True, False))
    return np.asarray(partly(traced.log.credit, if_right, if_wrong))


def refined_model(
    mapping: StepMap,
    start: Model | None = None,
    log: Log | None = None,
    rule: Rule | None = None,
    *,
    progress: Progress = silent,
) -> tuple[Model, list[str]]:
    """`start` with the mapping, refitted if there is a log, and sentences on what it holds.

    A refit makes a calibration layer, unless `start` has KCs of its own and no layer.
    """
    start = start or UNFITTED
    model, notes = with_mapping(start, mapping), []
    if log is not None:
        layer = not start.kcs or start.calibration is not None
        model = fit(log, rule, start=model, calibration=layer, progress=progress).model
        notes.append("The model's parameters were refitted to all students, under the new mapping.")
    elif model.default == UNFITTED.default and not model.kcs.keys() >= set(mapping.kcs):
        notes.append("KCs without parameters of their own got typical ones: fit them to a log.")
    if renamed := listed(mapping.renamed):
        notes.append(f"Students keep their evidence on {renamed}: the model records the heirs.")
    if start.calibration and not model.calibration:
        notes.append("The model has no calibration layer, since that belonged to the old mapping.")
    if mapping.unlisted:
        notes.append(
            f"The model leaves {len(mapping.unlisted):,} steps to the log's own KCs, so that it "
            "audits as before. The model that an audit saves lists them all."
        )
    if bare := [step.item for step, kcs in mapping.needs.items() if not kcs]:
        notes.append(f"Left out of the model, since they have no KC: {listed(bare, 40)}.")
    return model, notes
