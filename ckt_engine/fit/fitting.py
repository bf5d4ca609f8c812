"""`fit`: from a starting model to a search, and from what it finds to a model and a report."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from typing import Any, Self

import attrs
import numpy as np

from ckt_engine.declarations import rule_for, rule_name
from ckt_engine.errors import InputError
from ckt_engine.fit.calibrate import with_layer
from ckt_engine.fit.diagnosis import diagnose
from ckt_engine.fit.likelihood import used_parameters
from ckt_engine.fit.samples import Sample, Samples
from ckt_engine.fit.search import SPREAD, Objective, Search
from ckt_engine.fit.space import FORGETTING, USUAL, Bounds, Space, Target, name_in
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards
from ckt_engine.model import Model, Params
from ckt_engine.notebook import notebook_html
from ckt_engine.progress import Progress, silent
from ckt_engine.replay import Planned
from ckt_engine.replay.trace import FORGET, SHARED, SPACING, SPEED, ArrayRule, parameters_of
from ckt_engine.rules import BUILT_IN_RULES, Rule

TYPICAL = Params(**{name: parameter.start for name, parameter in USUAL.items()}, own={})

UNFITTED = Model(default=TYPICAL)
"""Where a fit starts if it is given no model."""

_FEWEST_BREAKS = 50
_BREAK = 1 / 24
"""In days. What fades within a sitting says too little of how K stands a week later."""
_LEAST_GAIN = 1e-3  # In log-likelihood for each step.


@attrs.frozen
class Forgetting:
    """Whether the fitted model forgets, and why.

    Attributes:
        gain: Where it was tried, what it takes off the log loss that new students can expect.
    """

    kept: bool
    reason: str
    gain: float | None = None

    @classmethod
    def weighed(cls, without: Search, fading: Search) -> Self:
        """From two searches on the same steps. Each number that the log had to settle flatters
        the fit by about a unit (Akaike 1974), and the gain must also stand clear of chance."""
        point, at = fading.point, fading.objective.space.names.index(FORGET)
        doubt = fading.objective.solver(point, fading.information, damped=False).inverse[:, at, at]
        settled, steps = 3 + np.sum(1 - doubt / SPREAD**2), point.terms.steps
        gain = float(without.point.terms.loss - point.terms.loss - settled) / steps
        if gain > max(_LEAST_GAIN, np.log(steps) / steps):
            return cls(True, f"it lowers the log loss by {gain:.4f}", gain)
        return cls(False, "it predicts no better", gain)

    def __str__(self) -> str:
        return f"The model has {'' if self.kept else 'no '}forgetting: {self.reason}."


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
    job = _Job(start, unguarded, census.kcs, asked, max_iterations, progress)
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
        used, start = self._used(sample), self.start

        def searched(model: Model, *more: str) -> Search:
            search = self._search(model, [*used, *more])
            search.run(sample, self.max_iterations)
            return search

        if forgetting is False:
            return searched(_lasting(start)), Forgetting(False, "it was turned off")
        forced = bool(forgetting or FORGETTING.keys() & map(name_in, self.bounds))
        if obstacle := self._obstacle(sample, used, forced):
            if forced and not start.forgets:
                raise InputError(f"forgetting cannot be fitted, since {obstacle}")
            reason = f"it stays as it was, since {obstacle}" if start.forgets else obstacle
            return searched(start), Forgetting(start.forgets, reason)
        if forced:
            return searched(start, *FORGETTING), Forgetting(True, "it was asked for")
        without = searched(_lasting(start))
        fading = searched(start if start.forgets else self.model(without, False), *FORGETTING)
        verdict = Forgetting.weighed(without, fading)
        return fading if verdict.kept else without, verdict

    def model(self, search: Search, forgets: bool) -> Model:
        """The starting model with what a search found, and no parameter of another rule's."""
        start = self.start if forgets else _lasting(self.start)
        *fitted, pooled = search.rounded()
        found = dict(zip(self.kcs, fitted, strict=True))
        names = {*USUAL, FORGET, *self.rule.declared.parameters}

        def changed(params: Params | None, values: Mapping[str, float]) -> Params:
            merged: dict[str, Any] = {**(params or TYPICAL).to_dict(), **values}
            return Params(**{name: merged[name] for name in merged if name in names})

        earlier = {kc: start.kcs.get(kc, start.default) for kc in [*start.kcs, *found]}
        return start.evolve(
            kcs={kc: changed(params, found.get(kc, {})) for kc, params in earlier.items()},
            default=start.default and changed(start.default, pooled),
            forget_speed=pooled.get(SPEED, start.forget_speed),
            spacing=pooled.get(SPACING, start.spacing),
            rule=rule_name(self.rule.rule),
        )

    def _used(self, sample: Sample) -> list[str]:
        """The parameters that the rule declares, and the usual ones that it predicts from."""
        used = set(USUAL)
        if type(self.rule.rule) not in BUILT_IN_RULES.values():
            typical = parameters_of(UNFITTED, self.kcs, self.rule.rule)
            look = partial(used_parameters, parameters=typical, rule=self.rule)
            used = used.intersection(chain.from_iterable(sample.pieces.each(look)))
        return [*(name for name in USUAL if name in used), *self.rule.declared.parameters]

    def _obstacle(self, sample: Sample, used: list[str], forced: bool) -> str | None:
        """Why forgetting is not to be tried, if it is not."""
        if "prior" not in used:
            return "the rule does not predict from K"
        if not any(sample.pieces.each(lambda planned: planned.log.time is not None)):
            return "the log has no times"
        if forced:
            return None
        if self.start.promote_on_error:
            return "the textbook's tracing has none"
        if sum(sample.pieces.each(_breaks)) < _FEWEST_BREAKS:
            return "the log has too few breaks of an hour or more"
        return None

    def _search(self, model: Model, names: list[str]) -> Search:
        declared = {**USUAL, **self.rule.declared.parameters, **FORGETTING}
        parameters = {name: declared[name] for name in names}
        space = Space.of(parameters, self.kcs, self._thresholds(), self.bounds)
        complete = model if model.default else model.evolve(default=TYPICAL)
        given = parameters_of(complete, self.kcs, self.rule.rule)
        first = np.tile(space.typical, (len(self.kcs) + 1, 1))
        for at, name in enumerate(names):
            first[:-1, at] = given.get(name, space.typical[at])
        return Search(Objective(space, self.rule, given), first, self.progress)

    def _thresholds(self) -> list[float]:
        """Each KC's lowest; and last, the lowest of any KC that the default will serve."""
        start = self.start
        named = {kc for lesson in start.lessons.values() for kc in lesson.thresholds}
        unlisted = map(start.lowest_threshold, named.difference(start.kcs, self.kcs))
        return [*map(start.lowest_threshold, self.kcs), min(unlisted, default=start.threshold)]


def _breaks(planned: Planned) -> int:
    """How often a student comes back to a KC after an hour or more."""
    return 0 if planned.log.time is None else int(np.sum(planned.elapsed >= _BREAK))


def _lasting(model: Model) -> Model:
    """The model without forgetting."""
    if not model.forgets:
        return model
    kcs = {kc: attrs.evolve(params, forget=0.0) for kc, params in model.kcs.items()}
    default = model.default and attrs.evolve(model.default, forget=0.0)
    return model.evolve(kcs=kcs, default=default, forget_speed=1.0, spacing=UNFITTED.spacing)
