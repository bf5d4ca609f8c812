"""Observed against predicted success: whether the model behind an audit can be believed."""

from collections import defaultdict
from functools import partial
from typing import Any

import attrs
import numpy as np

from ckt_engine.audit.table import Table
from ckt_engine.display.notebook import notebook_html
from ckt_engine.evaluate.scores import Scores
from ckt_engine.log import Coded, Log
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import pairs
from ckt_engine.replay import Planned
from ckt_engine.rules import Conjunctive

OPPORTUNITIES = 20
_UNITS = 10**6  # A table holds whole numbers, so chances are added up in millionths.


@attrs.frozen(repr=False)
class Curves:
    """Plain records of `steps`, and the share of them `observed` and `predicted` to be right.

    Attributes:
        learning: For each `kc` and `opportunity`: a student's nth step with that KC. A step with
            several KCs is on the curve of each.
        calibration: For each tenth of the predicted chance that is in use, `from` and `to`.
    """

    learning: list[dict[str, Any]]
    calibration: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)

    def __repr__(self) -> str:
        return f"<Curves of {len({point['kc'] for point in self.learning}):,} KCs>"

    def _repr_html_(self) -> str:
        return notebook_html([], self.to_dict())


def curves(log: Log | Shards[Log], model: Model, *, opportunities: int = OPPORTUNITIES) -> Curves:
    """Compare first attempts with what conjunctive tracing predicted just before each.

    The predictions are the tracer's own, with no calibration layer, since those decide mastery.
    """
    shards, _ = sharded(log, model)
    found = shards.gather(partial(_sums, model=model, opportunities=opportunities))
    learning, calibration = map(Table.merged, zip(*filter(None, found), strict=True))
    return Curves(_means(learning, "kc", "opportunity"), _means(calibration, "from", "to"))


def _sums(log: Log, model: Model, opportunities: int) -> tuple[Table, Table] | None:
    if not len(log):
        return None
    replay = Planned.of(log).replay(model, Conjunctive())
    entries, predicted = replay.entries, np.round(replay.predicted * _UNITS)
    opportunity = entries.opportunity() + 1
    early = opportunity <= opportunities
    kc, nth, point = pairs(entries.kc[early], opportunity[early])
    learning = Table(list(zip(Coded(kc, entries.kcs).tolist(), nth.tolist(), strict=True)))
    learning.count("steps", point)
    learning.count("observed", point, log.correct[entries.row[early]] * _UNITS)
    learning.count("predicted", point, predicted[entries.row[early]])

    tenths = Scores.of(predicted / _UNITS, log.correct).calibration
    sums = defaultdict(list)
    for tenth in tenths:
        sums["steps"].append(tenth["steps"])
        for share in "observed", "predicted":
            sums[share].append(round(tenth[share] * tenth["steps"] * _UNITS))
    keys = [(tenth["from"], tenth["to"]) for tenth in tenths]
    return learning, Table(keys, {name: np.array(column) for name, column in sums.items()})


def _means(table: Table, first: str, second: str) -> list[dict[str, Any]]:
    steps = table.columns["steps"]
    shares = ((table.columns[name] / steps / _UNITS).tolist() for name in ("observed", "predicted"))
    return [
        {first: key[0], second: key[1], "steps": count, "observed": seen, "predicted": expected}
        for key, count, seen, expected in zip(table.keys, steps.tolist(), *shares, strict=True)
    ]
