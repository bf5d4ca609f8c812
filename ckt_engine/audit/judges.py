"""What an audit rests on: a model for the rules' own account, and judges of what is skippable.

A model that was fitted to a student's answers has seen how their problems went, and flatters them.
So the students are dealt into two halves by their ids, and each is judged by a fit to the other.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self

import attrs

from ckt_engine.declarations import Declared, calibration_for, compared_rules
from ckt_engine.errors import ModelError
from ckt_engine.evaluate.folds import Folds
from ckt_engine.fit import UNFITTED, Fit, calibrate, fit, unfitted
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards, of_students, sample_of, sharded
from ckt_engine.model import Model
from ckt_engine.progress import Progress, silent
from ckt_engine.rules import Conjunctive, Rule

FEWEST_STEPS = 100
SAMPLE = 125_000, 1_000_000
"""A judge is fitted to a tenth of a half's steps, but within these limits. More adds little."""
_ITERATIONS = 6  # The layer makes up for the rest: further ones hardly change what is skippable.

TOO_LITTLE_DATA = "too little data"
TURNED_OFF = "turned off"


class Account(NamedTuple):
    """A rule, and the model under which it gives its own account, with nothing confirmed."""

    model: Model
    rule: Rule


def accounts(
    model: Model, rules: Iterable[Rule] = (), by_rule: Mapping[str, Model] = {}
) -> dict[str, Account]:
    """Those of standard, conjunctive and these rules, by name. `by_rule` has any own models."""
    return {
        name: Account(by_rule.get(name, model).evolve(min_success=0, calibration=None), rule)
        for name, rule in compared_rules(rules).items()
    }


@attrs.frozen(eq=False)
class Judges:
    """Models with a calibration layer. The second judges `second_half`, and the first the rest."""

    models: Sequence[Model | None] = (None,)
    second_half: frozenset[str] = frozenset()

    def divide(self, log: Log) -> Iterator[tuple[Log, Model | None]]:
        """The log's students in parts, each with a model that never saw them, if there is one."""
        second = log.student.where(self.second_half.__contains__)
        for rows, model in zip((~second, second), self.models, strict=False):
            if rows.any():
                yield log if rows.all() else log.take(rows), model


@attrs.frozen(eq=False, repr=False)
class Basis:
    """The model of an audit, the fit that it came from if any, and the judges or why not.

    Attributes:
        by_rule: With a fit, a model for each rule that declares parameters, fitted under it.
    """

    model: Model
    judges: Judges = attrs.Factory(Judges)
    unconfirmed: str | None = TURNED_OFF
    fit: Fit | None = None
    by_rule: Mapping[str, Model] = attrs.Factory(dict)

    @property
    def spare(self) -> str:
        """The column that counts the problems to spare: confirmed ones, where there can be any."""
        return "unnecessary_conjunctive" if self.unconfirmed else "skippable"

    @classmethod
    def fitted(
        cls,
        log: Log | Shards[Log],
        start: Model = UNFITTED,
        *,
        rules: Iterable[Rule] = (),
        progress: Progress = silent,
    ) -> Self:
        """Fit the parameters to the log under the conjunctive rule. `start` gives the settings."""
        # Even a textbook model is fitted with the usual margin: the search can stall without it.
        safe = start.evolve(margin=max(start.margin, min(UNFITTED.margin, 1 - start.threshold)))
        fit_under = partial(fit, log, start=safe, calibration=False, progress=progress)
        found = fit_under(Conjunctive())
        by_rule = {
            name: fit_under(rule).model.evolve(margin=start.margin)
            for name, rule in compared_rules(rules).items()
            if Declared.of(rule).parameters
        }
        given = cls.given(log, found.model.evolve(margin=start.margin), progress=progress)
        return attrs.evolve(given, fit=found, by_rule=by_rule)

    @classmethod
    def given(
        cls,
        log: Log | Shards[Log],
        model: Model,
        *,
        held_out: bool = False,
        progress: Progress = silent,
    ) -> Self:
        """Take the model as it is. With `held_out`, it never saw these students and judges them."""
        shards, census = sharded(log, model)
        shards.gather(partial(Log.check_kcs, model=model))
        if not model.min_success:
            return cls(model)
        if held_out:
            if calibration_for(model, Conjunctive()) is None:
                raise ModelError(
                    "to judge students, a model needs a calibration layer that was fitted under "
                    "the conjunctive rule, and this one has none",
                    option="held_out",
                )
            return cls(model, Judges([model]), None)
        if census.students < FEWEST_STUDENTS or census.steps < FEWEST_STEPS:
            return cls(model, unconfirmed=TOO_LITTLE_DATA)
        return cls(model, _cross_fitted(shards, census.steps, model, progress), None)

    @classmethod
    def of(
        cls,
        log: Log | Shards[Log],
        model: "Model | Basis | None",
        rules: Iterable[Rule] = (),
        progress: Progress = silent,
    ) -> "Basis":
        """A basis as it is, a model as given, or else a fit to the log."""
        if model is None:
            return cls.fitted(log, rules=rules, progress=progress)
        return cls.given(log, model, progress=progress) if isinstance(model, Model) else model


def _cross_fitted(shards: Shards[Log], steps: int, model: Model, progress: Progress) -> Judges:
    dealt = Folds.of(shards, 2).number
    second = frozenset(student for student in dealt if dealt[student] >= len(dealt) // 2)
    wanted, judges = min(max(steps // 20, SAMPLE[0]), SAMPLE[1]), []
    for number, others in enumerate([second, frozenset(dealt) - second], 1):
        progress("Fitting to other students, half", number, 2)
        half = shards.map(partial(of_students, students=others))
        judges.append(_judge(sample_of(half, wanted), model))
    return Judges(judges, second)


def _judge(others: Log, model: Model) -> Model:
    if model.rule is None and model.calibration is None:  # The tutor's own values, never fitted.
        return calibrate(others, model, Conjunctive())
    # The values may have come from this very log, so not even the search starts from them.
    return fit(others, Conjunctive(), start=unfitted(model), max_iterations=_ITERATIONS).model
