"""From a starting model to a search, and from what the search found back to a model."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from ckt_engine.declarations import rule_name
from ckt_engine.errors import InputError
from ckt_engine.fit.derivatives import used_parameters
from ckt_engine.fit.forgetting import FEWEST_BREAKS, Forgetting, breaks, has_times, lasting
from ckt_engine.fit.samples import Sample
from ckt_engine.fit.search import Objective, Search
from ckt_engine.fit.space import FORGETTING, USUAL, Bounds, Space, name_in
from ckt_engine.model import Model, Params
from ckt_engine.progress import Progress
from ckt_engine.replay.arrays import ArrayRule
from ckt_engine.replay.parameters import FORGET, SPACING, SPEED, Parameters

TYPICAL = Params(**{name: parameter.start for name, parameter in USUAL.items()}, own={})


@attrs.frozen
class Job:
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

        def searched(model: Model, *more: str) -> Search:
            search = self._search(model, [*used, *more])
            search.run(sample, self.max_iterations)
            return search

        if forgetting is False:
            return searched(lasting(start)), Forgetting(False, "it was turned off")
        forced = bool(forgetting or FORGETTING.keys() & map(name_in, self.bounds))
        if obstacle := self._obstacle(sample, used, forced):
            if forced and not start.forgets:
                raise InputError(f"forgetting cannot be fitted, since {obstacle}")
            reason = f"it stays as it was, since {obstacle}" if start.forgets else obstacle
            return searched(start), Forgetting(start.forgets, reason)
        if forced:
            return searched(start, *FORGETTING), Forgetting(True, "it was asked for")
        without = searched(lasting(start))
        fading = searched(start if start.forgets else self.model(without, False), *FORGETTING)
        verdict = Forgetting.weighed(without, fading)
        return fading if verdict.kept else without, verdict

    def model(self, search: Search, forgets: bool) -> Model:
        """The starting model with what a search found, and no parameter of another rule's."""
        start = self.start if forgets else lasting(self.start)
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

    def _obstacle(self, sample: Sample, used: list[str], forced: bool) -> str | None:
        """Why forgetting is not to be tried, if it is not."""
        if "prior" not in used:
            return "the rule does not predict from K"
        if not any(sample.pieces.each(has_times)):
            return "the log has no times"
        if forced:
            return None
        if self.start.promote_on_error:
            return "the textbook's tracing has none"
        if sum(sample.pieces.each(breaks)) < FEWEST_BREAKS:
            return "the log has too few breaks of an hour or more"
        return None

    def _search(self, model: Model, names: list[str]) -> Search:
        declared = {**USUAL, **self.rule.declared.parameters, **FORGETTING}
        parameters = {name: declared[name] for name in names}
        space = Space.of(parameters, self.kcs, self._thresholds(), self.bounds)
        complete = model if model.default else model.evolve(default=TYPICAL)
        given = Parameters.of(complete, self.kcs, self.rule.rule)
        first = np.tile(space.typical, (len(self.kcs) + 1, 1))
        for at, name in enumerate(names):
            first[:-1, at] = given.columns.get(name, space.typical[at])
        return Search(Objective(space, self.rule, given), first, self.progress)

    def _thresholds(self) -> list[float]:
        """Each KC's lowest; and last, the lowest of any KC that the default will serve."""
        start = self.start
        named = {kc for lesson in start.lessons.values() for kc in lesson.thresholds}
        unlisted = map(start.lowest_threshold, named.difference(start.kcs, self.kcs))
        return [*map(start.lowest_threshold, self.kcs), min(unlisted, default=start.threshold)]
