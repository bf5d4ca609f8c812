"""Cross-validation by student: are this log's steps really conjunctive?"""

from collections.abc import Container, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias

import attrs
import numpy as np

from ckt_engine.concatenate import concatenate_log
from ckt_engine.declarations import compared_rules
from ckt_engine.evaluate.evaluating import Evaluation, Forecasts
from ckt_engine.evaluate.folds import Folds
from ckt_engine.evaluate.scores import auc, log_losses, ranks
from ckt_engine.fit import UNFITTED, fit
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.arrays import Codes, Floats
from ckt_engine.numeric.intervals import bootstrap
from ckt_engine.progress import Progress, silent
from ckt_engine.rules import Rule, Standard

CONCATENATED = "concatenated"
_RESAMPLES = 200
_SETTINGS = "threshold", "margin", "promote_on_error", "min_success"

Records: TypeAlias = list[dict[str, Any]]


@attrs.frozen(repr=False)
class CrossValidation:
    """Each way of tracing, scored on students that its fit never saw.

    Attributes:
        models: By rule; `concatenated` treats each combination of KCs as one KC.
        comparison: Plain records of the tracers' scores, for each model, scope (`all` or
            `multi_kc`) and measure (`auc` or `log_loss`): the `value`, its `difference` from the
            conjunctive one, and a 95% interval over students for each.
    """

    folds: int
    students: int
    models: dict[str, Evaluation]
    comparison: Records

    @property
    def verdict(self) -> str:
        """What the log losses show, in words: on steps with several KCs, where the usual ways
        differ, and on all steps for any further rule."""
        further = [name for name in self.models if name not in {*compared_rules(), CONCATENATED}]
        if rivals := self._against("multi_kc", self.models.keys() - {"conjunctive"}):
            verdict = f"On steps with several KCs, conjunctive tracing predicts {rivals}."
        else:
            ways = "standard and conjunctive tracing" if further else "the rules"
            verdict = f"No step needs two KCs, so {ways} cannot differ on this log."
        if further:
            verdict += (
                f" On all steps, conjunctive tracing predicts {self._against('all', further)}."
            )
        return verdict

    def _against(self, scope: str, names: Container[str]) -> str:
        return ", and ".join(
            f"{_compared(*row['difference_interval'])} {row['model']}"
            for row in self.comparison
            if (row["scope"], row["measure"]) == (scope, "log_loss") and row["model"] in names
        )

    def __repr__(self) -> str:
        return f"<CrossValidation: {self.verdict}>"

    def to_dict(self) -> dict[str, Any]:
        """At the top level, the conjunctive model's evaluation."""
        return {
            **self.models["conjunctive"].to_dict(),
            "verdict": self.verdict,
            **attrs.asdict(self),
        }

    def _repr_html_(self) -> str:
        return notebook_html([self.verdict], {"comparison": self.comparison})


def cross_validate(
    log: Log | Shards[Log],
    folds: int = 5,
    *,
    start: Model | None = None,
    rules: Iterable[Rule] = (),
    forgetting: bool | None = None,
    progress: Progress = silent,
) -> CrossValidation:
    """Fit and score standard, conjunctive, concatenated and any further `rules`, fold by fold.

    `start` gives the mapping and settings only: its values may have seen the held-out students.
    `forgetting` is as for `fit`.
    """
    shards, census = sharded(log, start)
    dealt = Folds.of(shards, folds)
    blank = UNFITTED
    if start is not None:
        blank = blank.evolve(**{name: getattr(start, name) for name in _SETTINGS})
    ways = {name: (rule, shards) for name, rule in compared_rules(rules).items()}
    ways[CONCATENATED] = (Standard(), shards.map(concatenate_log))

    parts: dict[str, list[Forecasts]] = {name: [] for name in ways}
    students = []
    for fold in range(folds):
        held_out, rest = partial(dealt.held_out, fold=fold), partial(dealt.rest, fold=fold)
        for at, (name, (rule, logs)) in enumerate(ways.items()):
            progress("Cross-validating, fit", fold * len(ways) + at + 1, folds * len(ways))
            model = fit(logs.map(rest), rule, start=blank, forgetting=forgetting).model
            parts[name] += logs.map(held_out).gather(partial(Forecasts.of, model=model, rule=rule))
        students += shards.map(held_out).gather(dealt.numbers)
    multi_kc = [part.multi_kc for part in parts["conjunctive"]]
    forecasts = {
        name: Forecasts.joined(found)._replace(multi_kc=np.concatenate(multi_kc))
        for name, found in parts.items()
    }
    return CrossValidation(
        folds,
        census.students,
        {name: Evaluation.of(found, name, census.skipped) for name, found in forecasts.items()},
        _comparison(forecasts, np.concatenate(students)),
    )


def _comparison(forecasts: Mapping[str, Forecasts], student: Codes) -> Records:
    fair, students = forecasts["conjunctive"], int(student.max()) + 1
    reference = list(forecasts).index("conjunctive")
    records = []
    for scope, rows in {"all": np.ones(len(student), bool), "multi_kc": fair.multi_kc}.items():
        if not rows.any():
            continue
        who, correct = student[rows], fair.correct[rows]
        predicted = [found.tracer[rows] for found in forecasts.values()]
        losses = np.array([np.bincount(who, log_losses(p, correct), students) for p in predicted])
        statistics = partial(
            _statistics,
            who=who,
            correct=correct,
            ranked=list(map(ranks, predicted)),
            losses=losses.astype(float),
            reference=reference,
        )
        values = statistics(np.ones(students)).tolist()
        found = zip(values, bootstrap(statistics, students, _RESAMPLES), strict=True)
        for name in forecasts:
            for measure in "auc", "log_loss":
                (value, interval), (difference, its_interval) = next(found), next(found)
                if not np.isnan(value):
                    records.append(
                        {"model": name, "scope": scope, "measure": measure}
                        | {"value": value, "interval": interval}
                        | {"difference": difference, "difference_interval": its_interval}
                    )
    return records


def _statistics(
    drawn: Floats, who: Codes, correct: Any, ranked: list[Codes], losses: Floats, reference: int
) -> Floats:
    """Flat, from [model, measure, value or difference], with each student counted `drawn` times."""
    weights = drawn[who]
    areas = [auc(rank, correct, weights) for rank in ranked]
    values = np.column_stack([areas, losses @ drawn / weights.sum()])
    return np.stack([values, values - values[reference]], axis=-1).ravel()


def _compared(low: float, high: float) -> str:
    """From the interval of a rival's log loss less the conjunctive one."""
    return "better than" if low > 0 else "worse than" if high < 0 else "no differently from"
