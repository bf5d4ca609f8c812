"""`fit`, and the report that it gives."""

from collections.abc import Mapping
from typing import Any

import attrs

from ckt_engine.declarations import rule_for
from ckt_engine.fit.calibrate import with_layer
from ckt_engine.fit.diagnosis import diagnose
from ckt_engine.fit.forgetting import Forgetting
from ckt_engine.fit.job import TYPICAL, Job
from ckt_engine.fit.samples import Samples
from ckt_engine.fit.space import Bounds, Target, name_in
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.progress import Progress, silent
from ckt_engine.replay.arrays import ArrayRule
from ckt_engine.replay.parameters import FORGET, SHARED
from ckt_engine.rules import Rule

UNFITTED = Model(default=TYPICAL)
"""Where a fit starts if it is given no model."""


def unfitted(model: Model) -> Model:
    """The model's mapping and settings, without the values that may have come from some log."""
    fitted = "kcs", "default", *SHARED, "rule", "calibration"
    return model.evolve(**{name: getattr(UNFITTED, name) for name in fitted})


@attrs.frozen(repr=False)
class Fit:
    """A fitted model, and how far to trust it.

    Attributes:
        log_likelihood: Of the rule's own predictions on the log that was fitted: with the margin,
            but without the safeguard for shared errors.
        pooled: The typical value of each parameter that was fitted.
        by_kc: Plain records: each KC's evidence, and those parameters.
        warnings: Plain records of `kc`, `kind` and `detail`.
    """

    model: Model
    students: int
    steps: int
    skipped: dict[str, int]
    log_likelihood: float
    converged: bool
    iterations: int
    forgetting: Forgetting
    pooled: dict[str, float]
    by_kc: list[dict[str, Any]]
    warnings: list[dict[str, str]]

    @property
    def summary(self) -> str:
        ended = "converged" if self.converged else "had NOT converged"
        return (
            f"Fitted under the {self.model.rule} rule: KCs {len(self.by_kc):,}, steps "
            f"{self.steps:,}, students {self.students:,}. The search {ended} after iteration "
            f"{self.iterations}, at log-likelihood {self.log_likelihood:,.1f}. {self.forgetting}"
        )

    def __repr__(self) -> str:
        return f"<Fit: {self.summary} Warnings: {len(self.warnings)}>"

    def to_dict(self) -> dict[str, Any]:
        fields = attrs.asdict(self, recurse=False)
        del fields["model"]
        return {"rule": self.model.rule, **fields, "forgetting": attrs.asdict(self.forgetting)}

    def _repr_html_(self) -> str:
        return notebook_html([self.summary], {"by_kc": self.by_kc, "warnings": self.warnings})


def fit(
    log: Log | Shards[Log],
    rule: Rule | None = None,
    *,
    start: Model | None = None,
    bounds: Bounds | None = None,
    fixed: Mapping[Target, float] | None = None,
    calibration: bool = True,
    forgetting: bool | None = None,
    max_iterations: int = 300,
    progress: Progress = silent,
) -> Fit:
    """Estimate each KC's parameters from the rule's own one-step-ahead predictions.

    Args:
        rule: By default the rule of `start`, else conjunctive.
        start: An earlier model. The search starts from its values, and the result keeps all else
            that it has, such as problems, lessons and any KCs that the log does not practise.
        bounds: (low, high) by parameter, such as "slip", or by (KC, parameter).
        fixed: Values to hold, keyed like `bounds`.
        calibration: Whether to fit the layer that sharpens predictions and confirms mastery.
        forgetting: Whether K fades with time. By default it does if that predicts better.
    """
    start = UNFITTED if start is None else start
    rule = rule_for(start, rule)
    samples = Samples.of(log, start)
    census, (first, *larger) = samples.census, samples.growing
    held = {target: (value, value) for target, value in (fixed or {}).items()}
    asked = {**(bounds or {}), **held}
    if [*map(name_in, asked)].count(FORGET) == 1 and held.get(FORGET) == (0, 0):
        forgetting = False  # Holding it at 0 turns it off, also where there are no times.
        del asked[FORGET]
    # Fitted through the safeguard for shared errors, the parameters would only make up for it.
    unguarded = ArrayRule(rule, start.evolve(promote_on_error=True))
    job = Job(start, unguarded, census.kcs, asked, max_iterations, progress)
    search, verdict = job.begin(first, forgetting)
    for sample in larger:
        search.run(sample, max_iterations)

    model = job.model(search, verdict.kept)
    model = (
        with_layer(samples, model, rule, progress)
        if calibration
        else model.evolve(calibration=None)
    )
    by_kc, warnings = diagnose(start, model, search, samples)
    return Fit(
        model=model,
        students=census.students,
        steps=census.steps,
        skipped=census.skipped,
        log_likelihood=-search.point.terms.loss,
        converged=search.converged,
        iterations=search.iterations,
        forgetting=attrs.evolve(verdict, kept=model.forgets),
        pooled={name: value for name, value in search.rounded()[-1].items() if name not in SHARED},
        by_kc=by_kc,
        warnings=warnings,
    )
