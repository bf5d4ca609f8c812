"""The sums that learning curves are drawn from. Those of a log are the sum of its shards'."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ckt_engine.audit.table import Table
from ckt_engine.evaluate.scores import tenth_of
from ckt_engine.log import Coded, Log
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import (
    Codes,
    Flags,
    Floats,
    distinct,
    pairs,
    place_in_run,
    run_starts,
)
from ckt_engine.replay import Planned
from ckt_engine.replay.entries import Entries
from ckt_engine.rules import Conjunctive

UNITS = 10**6  # A table holds whole numbers, so chances are added up in millionths.


class CurveSums(NamedTuple):
    """Tables of `steps`, how many were `right` and, under a model, what it `predicted`.

    Attributes:
        points, steps: By (KC, opportunity), and by (KC, (problem, step)).
        points_alone, steps_alone: The same, as if the log had only its steps with one KC.
        tenths: By tenth of the predicted chance.
    """

    points: Table
    steps: Table
    points_alone: Table
    steps_alone: Table
    tenths: Table

    @classmethod
    def of(cls, log: Log, model: Model | None, most: int) -> Self | None:
        if not len(log):
            return None
        predicted, tenths = None, Table([])
        if model is None:
            entries = Entries.of(log, log.kc_names)
        else:
            replay = Planned.of(log).replay(model, Conjunctive())
            entries, predicted = replay.entries, np.round(replay.predicted * UNITS)
            used, tenth = distinct(tenth_of(replay.predicted))
            tenths = _counted(used.tolist(), tenth, log.correct)
            tenths.count("predicted", tenth, predicted)

        def tables(chosen: Codes) -> tuple[Table, Table]:
            return _points(log, entries, chosen, predicted, most), _steps(log, entries, chosen)

        every = tables(entries.by_cell)
        alone = (log.widths == 1)[entries.row[entries.by_cell]]
        return cls(*every, *(every if alone.all() else tables(entries.by_cell[alone])), tenths)

    def plus(self, other: Self) -> Self:
        return type(self)(*map(Table.merged, zip(self, other, strict=True)))


def _points(
    log: Log, entries: Entries, chosen: Codes, predicted: Floats | None, most: int
) -> Table:
    """`chosen` entries are in order of KC, student and row."""
    kc, row = entries.kc[chosen], entries.row[chosen]
    nth = place_in_run(run_starts(kc) | run_starts(entries.student[row]))
    kc, row, nth = (column[nth < most] for column in (kc, row, nth))
    right = log.correct[row]
    so_far: Codes = np.cumsum(right) - right
    earlier: Codes = so_far - so_far[np.arange(len(row)) - nth]
    kc, opportunity, point = pairs(kc, nth + 1)
    keys = zip(Coded(kc, entries.kcs).tolist(), opportunity.tolist(), strict=True)
    table = _counted(list(keys), point, right)
    table.count("earlier", point, earlier)
    table.count("earlier_squared", point, earlier**2)
    table.count("earlier_if_right", point, earlier * right)
    if predicted is not None:
        table.count("predicted", point, predicted[row])
    return table


def _steps(log: Log, entries: Entries, chosen: Codes) -> Table:
    items, row = log.items().map(lambda item: (item[0].id, item[1])), entries.row[chosen]
    found = Coded(entries.kc[chosen], entries.kcs).beside(Coded(items.codes[row], items.values))
    return _counted(found.values, found.codes, log.correct[row])


def _counted(keys: Sequence[Any], key: Codes, right: Flags) -> Table:
    table = Table(keys)
    table.count("steps", key)
    table.count("right", key, right)
    return table
