"""`fit`, and the report that it gives."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np

from ckt_engine.display.notebook import notebook_html
from ckt_engine.display.progress import Progress, silent
from ckt_engine.fit.calibrate import calibrate
from ckt_engine.fit.diagnosis import diagnose, evidence
from ckt_engine.fit.likelihood import Likelihood
from ckt_engine.fit.search import TYPICAL, Objective, search
from ckt_engine.fit.space import Space, Target
from ckt_engine.live.fingerprint import rule_for, rule_name
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Model, Params
from ckt_engine.replay import Planned
from ckt_engine.rules import Rule

UNFITTED = Model(default=Params(*TYPICAL))
"""Where a fit starts if it is given no model."""


@attrs.frozen(repr=False)
class Fit:
    """A fitted model, and how far to trust it.

    Attributes:
        log_likelihood: Of the tracer's predictions on the log that was fitted.
        by_kc: Plain records: each KC's evidence and parameters.
        warnings: Plain records of `kc`, `kind` and `detail`.
    """

    model: Model
    students: int
    steps: int
    skipped: dict[str, int]
    log_likelihood: float
    converged: bool
    iterations: int
    by_kc: list[dict[str, Any]]
    warnings: list[dict[str, str]]

    @property
    def summary(self) -> str:
        ended = "converged" if self.converged else "had NOT converged"
        return (
            f"Fitted under the {self.model.rule} rule: KCs {len(self.by_kc):,}, steps "
            f"{self.steps:,}, students {self.students:,}. The search {ended} after iteration "
            f"{self.iterations}, at log-likelihood {self.log_likelihood:,.1f}."
        )

    def __repr__(self) -> str:
        return f"<Fit: {self.summary} Warnings: {len(self.warnings)}>"

    def to_dict(self) -> dict[str, Any]:
        fields = attrs.asdict(self, recurse=False)
        del fields["model"]
        return {"rule": self.model.rule, **fields}

    def _repr_html_(self) -> str:
        return notebook_html([self.summary], {"by_kc": self.by_kc, "warnings": self.warnings})


def fit(
    log: Log | Shards[Log],
    rule: Rule | None = None,
    *,
    start: Model | None = None,
    bounds: Mapping[Target, tuple[float, float]] | None = None,
    fixed: Mapping[Target, float] | None = None,
    calibration: bool = True,
    max_iterations: int = 300,
    progress: Progress = silent,
) -> Fit:
    """Estimate each KC's parameters from the rule's own one-step-ahead predictions.

    Args:
        rule: By default the rule of `start`, else conjunctive.
        start: An earlier model. The search starts from its values, and the result keeps its
            problems, lessons and settings, and any KCs that the log does not practise.
        bounds: (low, high) by parameter, such as "slip", or by (KC, parameter).
        fixed: Values to hold, keyed like `bounds`.
        calibration: Whether to fit the prediction layer too.
    """
    start = UNFITTED if start is None else start
    rule = rule_for(start, rule)
    logs, census = sharded(log, start)
    kcs = census.kcs
    space = Space.of(kcs, start.threshold, bounds or {}, fixed or {})
    shards = logs.map(partial(Planned.of, kcs=kcs))

    fallback = start.default or Params(*TYPICAL)
    first = np.array([attrs.astuple(start.kcs.get(kc, fallback))[:4] for kc in [*kcs, ""]])
    objective = Objective(shards.map(partial(Likelihood, rule=rule, margin=start.margin)), space)
    # Far less than the noise in the estimates, which costs about half a unit for each parameter.
    tolerance = 0.005 * len(kcs) + 1e-7 * census.steps
    found = search(objective, first, tolerance, max_iterations, progress)
    del objective

    values = np.clip(found.values.round(6), space.low, space.high)
    *fitted, pooled = (Params(*row) for row in values.tolist())
    model = start.evolve(
        kcs={**start.kcs, **dict(zip(kcs, fitted, strict=True))},
        default=pooled,
        rule=rule_name(rule),
        calibration=None,
    )
    if calibration:
        model = model.evolve(calibration=calibrate(shards, model, rule, kcs, progress))
    by_kc, warnings = diagnose(model, kcs, np.sum(shards.gather(evidence), axis=0), found, space)
    return Fit(
        model=model,
        students=census.students,
        steps=census.steps,
        skipped=census.skipped,
        log_likelihood=-found.loss,
        converged=found.converged,
        iterations=found.iterations,
        by_kc=by_kc,
        warnings=warnings,
    )
