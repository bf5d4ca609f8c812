"""Fits and replays under one rule."""

from collections.abc import Sequence

import attrs
import numpy as np

from ckt_engine.evaluate.scores import log_losses
from ckt_engine.fit import UNFITTED, fit
from ckt_engine.log import Log
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Floats
from ckt_engine.progress import Progress, silent
from ckt_engine.replay import Planned, Replay
from ckt_engine.rules import Rule
from ckt_engine.safeguards import partly


@attrs.frozen
class Tracing:
    """The logs given here are mapped already, and the models hold parameters alone."""

    rule: Rule
    progress: Progress = silent

    def first_fit(self, log: Log, model: Model) -> Model:
        """The model's parameters alone, fitted. This settles whether knowledge fades."""
        default = model.default or UNFITTED.default
        start = model.evolve(default=default, problems={}, lessons={}, renamed={}, prerequisites={})
        return self._fit(log, start, forgetting=None)

    def refit(self, log: Log, start: Model) -> Model:
        return self._fit(log, start, forgetting=start.forgets)

    def replay(self, log: Log, model: Model, kcs: Sequence[str] | None = None) -> Replay:
        return Planned.of(log, kcs).replay(model, self.rule)

    def log_likelihoods(self, log: Log, model: Model) -> Floats:
        """For each row. As in a fit, a partial score counts as so much of a right answer."""
        predicted = self.replay(log, model).predicted
        if_right, if_wrong = (-log_losses(predicted, np.array(right)) for right in (True, False))
        return np.asarray(partly(log.credit, if_right, if_wrong))

    def _fit(self, log: Log, start: Model, forgetting: bool | None) -> Model:
        found = fit(
            log,
            self.rule,
            start=start,
            calibration=False,
            forgetting=forgetting,
            progress=self.progress,
        )
        return found.model
