"""`fit`, and the report that it gives."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from ckt_engine.display.notebook import notebook_html
from ckt_engine.display.progress import Progress, silent
from ckt_engine.errors import InputError
from ckt_engine.fit.calibrate import with_layer
from ckt_engine.fit.derivatives import used_parameters
from ckt_engine.fit.diagnosis import diagnose
from ckt_engine.fit.forgetting import FEWEST_BREAKS, Forgetting, breaks, has_times
from ckt_engine.fit.samples import Sample, Samples
from ckt_engine.fit.search import Objective, Search
from ckt_engine.fit.space import FORGETTING, USUAL, Bounds, Space, Target, name_in
from ckt_engine.live.fingerprint import rule_for, rule_name
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards
from ckt_engine.model import Model, Params
from ckt_engine.replay.arrays import ArrayRule
from ckt_engine.replay.parameters import FORGET, SPEED, Parameters
from ckt_engine.rules import Rule

_TYPICAL = Params(*(parameter.start for parameter in USUAL.values()))
UNFITTED = Model(default=_TYPICAL)
"""Where a fit starts if it is given no model."""


@attrs.frozen(repr=False)
class Fit:
    """A fitted model, and how far to trust it.

    Attributes:
        log_likelihood: Of the tracer's predictions on the log that was fitted.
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
    asked = {
        **(bounds or {}),
        **{target: (value, value) for target, value in (fixed or {}).items()},
    }
    job = _Job(start, ArrayRule(rule, start), census.kcs, asked, max_iterations, progress)
    search, verdict = job.begin(first, forgetting)
    for sample in larger:
        search.run(sample, max_iterations)

    model, pooled = job.model(search, verdict.kept)
    if calibration:
        model = with_layer(samples, model, rule, progress)
    by_kc, warnings = diagnose(model, search, samples)
    return Fit(
        model=model,
        students=census.students,
        steps=census.steps,
        skipped=census.skipped,
        log_likelihood=-search.point.terms.loss,
        converged=search.converged,
        iterations=search.iterations,
        forgetting=verdict,
        pooled=pooled,
        by_kc=by_kc,
        warnings=warnings,
    )


@attrs.frozen
class _Job:
    """What one fit was asked for."""

    start: Model
    rule: ArrayRule
    kcs: list[str]
    bounds: Bounds
    max_iterations: int
    progress: Progress

    def begin(self, sample: Sample, forgetting: bool | None) -> tuple[Search, Forgetting]:
        """The search on a first sample, once it is settled whether K fades."""
        used, start = used_parameters(self.rule), self.start

        def searched(model: Model, fades: bool) -> Search:
            search = self._search(model, [*used, *FORGETTING] if fades else used)
            search.run(sample, self.max_iterations)
            return search

        lasting = _lasting(start)
        if forgetting is None and FORGETTING.keys() & map(name_in, self.bounds):
            forgetting = True
        if forgetting is False:
            return searched(lasting, False), Forgetting(False, "it was turned off")
        if forgetting:
            if "prior" not in used or not any(sample.pieces.each(has_times)):
                raise InputError(
                    "forgetting can only be fitted on a log with times, for a rule that predicts "
                    "from K",
                    option="forgetting",
                )
            return searched(start, True), Forgetting(True, "it was asked for")
        if "prior" not in used or start.promote_on_error:
            return searched(start, False), Forgetting(
                start.forgets, "it is not tried for this rule"
            )
        if sum(sample.pieces.each(breaks)) < FEWEST_BREAKS:
            reason = "the log shows too few breaks in time to judge it"
            return searched(start, False), Forgetting(start.forgets, reason)
        without = searched(lasting, False)
        fading = searched(start if start.forgets else self.model(without, False)[0], True)
        verdict = Forgetting.weighed(without, fading)
        return fading if verdict.kept else without, verdict

    def model(self, search: Search, forgets: bool) -> tuple[Model, dict[str, float]]:
        """The starting model with what a search found, and the pooled values."""
        space, start = search.objective.space, self.start if forgets else _lasting(self.start)
        values = np.clip(search.point.values.round(6), space.low, space.high).tolist()
        *fitted, pooled = (dict(zip(space.names, row, strict=True)) for row in values)
        speed = pooled.pop(SPEED, start.forget_speed)
        known = {*USUAL, FORGET, *self.rule.declared.parameters}

        def changed(params: Params | None, values: Mapping[str, float]) -> Params:
            merged: dict[str, Any] = {**(params or _TYPICAL).to_dict(), **values}
            return Params(**{name: merged[name] for name in merged if name in known})

        found = dict(zip(self.kcs, fitted, strict=True))
        return start.evolve(
            kcs={
                kc: changed(start.kcs.get(kc, start.default), found.get(kc, {}))
                for kc in [*start.kcs, *found]
            },
            default=start.default and changed(start.default, pooled),
            forget_speed=speed,
            rule=rule_name(self.rule.rule),
            calibration=None,
        ), pooled

    def _search(self, model: Model, names: list[str]) -> Search:
        declared = {**USUAL, **self.rule.declared.parameters, **FORGETTING}
        # The last row is the default's, which serves every KC that the model does not list.
        named = {kc for lesson in model.lessons.values() for kc in lesson.thresholds}
        unlisted = map(model.lowest_threshold, named.difference(model.kcs, self.kcs))
        thresholds = [
            *map(model.lowest_threshold, self.kcs),
            min(unlisted, default=model.threshold),
        ]
        space = Space.of(
            {name: declared[name] for name in names}, self.kcs, thresholds, self.bounds
        )
        given = Parameters.of(
            model.evolve(default=model.default or _TYPICAL), [*self.kcs, ""], self.rule.rule
        )
        first = np.tile(space.typical, (len(thresholds), 1))
        for at, name in enumerate(names):
            first[:, at] = given.columns.get(name, first[:, at])
        given = Parameters({name: column[:-1] for name, column in given.columns.items()})
        return Search(Objective(space, self.rule, given), first, self.progress)


def _lasting(model: Model) -> Model:
    """The model without forgetting."""
    if not model.forgets:
        return model
    kcs = {kc: attrs.evolve(params, forget=0.0) for kc, params in model.kcs.items()}
    default = model.default and attrs.evolve(model.default, forget=0.0)
    return model.evolve(kcs=kcs, default=default, forget_speed=1.0)
