"""Learning curves with a verdict for each KC, and whether a model's predictions come true."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, Self, TypeAlias

import attrs
import numpy as np

from ckt_engine.audit.table import Table
from ckt_engine.audit.trend import FEWEST_STUDENTS, TOO_LITTLE_DATA, VERDICTS, Sums, Trend
from ckt_engine.display.notebook import notebook_html
from ckt_engine.errors import InputError, shown
from ckt_engine.evaluate.scores import BINS, tenth_of
from ckt_engine.log import Coded, Log
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Codes, Flags, Floats, distinct, pairs
from ckt_engine.numeric.intervals import wilson
from ckt_engine.replay import Planned
from ckt_engine.replay.entries import Entries
from ckt_engine.rules import Conjunctive

OPPORTUNITIES, MOST_OPPORTUNITIES = 20, 100
STEPS = 20
_UNITS = 10**6  # A table holds whole numbers, so chances are added up in millionths.

Record: TypeAlias = dict[str, Any]


@attrs.frozen(repr=False)
class Curves:
    """Plain records. An `interval` is a 95% one; `predicted` is None where no model was given.

    Attributes:
        by_kc: Those that need attention first. Each has a `verdict`; the `gain` in success over
            the curve, had no student left, or None; its `points`, one for each opportunity, which
            is a student's nth step with the KC; and `by_step`, its most answered steps, hardest
            first. A step with several KCs is on the curve of each.
        calibration: For each tenth of the predicted chance that is in use, `from` and `to`.
    """

    by_kc: list[Record]
    calibration: list[Record]
    skipped: dict[str, int]

    @property
    def verdicts(self) -> dict[str, int]:
        """The number of KCs with each verdict."""
        return dict(Counter(curve["verdict"] for curve in self.by_kc))

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{verdict} {kcs:,}" for verdict, kcs in self.verdicts.items())
        return f"KCs by their learning curves: {counts}."

    @property
    def learning(self) -> list[Record]:
        """The points of all the curves, by `kc` and `opportunity`."""
        by_name = sorted(self.by_kc, key=lambda curve: curve["kc"])
        return [{"kc": curve["kc"], **point} for curve in by_name for point in curve["points"]]

    def records(self) -> list[Record]:
        """`by_kc` without its inner tables, for a data frame."""
        inner = "points", "by_step"
        return [{key: curve[key] for key in curve if key not in inner} for curve in self.by_kc]

    def to_dict(self) -> Record:
        whole = {"summary": self.summary, "verdicts": self.verdicts, "learning": self.learning}
        return whole | attrs.asdict(self, recurse=False)

    def __repr__(self) -> str:
        return f"<Curves: {self.summary}>"

    def _repr_html_(self) -> str:
        tables = {"learning": self.learning, "calibration": self.calibration}
        return notebook_html([self.summary], {"records()": self.records(), **tables})


def curves(
    log: Log | Shards[Log], model: Model | None = None, *, opportunities: int = OPPORTUNITIES
) -> Curves:
    """Each KC's success by opportunity. The verdicts rest on the answers alone.

    A model adds its mapping, and what conjunctive tracing predicted just before each answer: the
    tracer's own predictions, with no calibration layer.
    """
    if type(opportunities) is not int or not 1 <= opportunities <= MOST_OPPORTUNITIES:
        raise InputError(
            f"a curve has 1 to {MOST_OPPORTUNITIES} opportunities, not {shown(opportunities)}",
            option="opportunities",
        )
    shards, census = sharded(log, model)
    parts = filter(None, shards.each(partial(_Tables.of, model=model, most=opportunities)))
    tables = reduce(_Tables.plus, parts)
    points, steps = _by_kc(tables.points), _by_kc(tables.steps)
    by_kc = [_curve(kc, points[kc], steps[kc]) for kc in census.kcs]
    by_kc.sort(key=lambda curve: (VERDICTS.index(curve["verdict"]), -curve["steps"]))
    calibration = [
        {"from": tenth / BINS, "to": (tenth + 1) / BINS, **_shares(sums)}
        for tenth, sums in _rows(tables.tenths)
    ]
    return Curves(by_kc, calibration, census.skipped)


class _Tables(NamedTuple):
    """Sums by (KC, opportunity), by (KC, problem, step), and by tenth of the predicted chance."""

    points: Table
    steps: Table
    tenths: Table

    @classmethod
    def of(cls, log: Log, model: Model | None, most: int) -> Self | None:
        if not len(log):
            return None
        if model is None:
            entries = Entries.of(log, log.kc_names)
            return cls(_points(log, entries, None, most), _steps(log, entries), Table([]))
        replay = Planned.of(log).replay(model, Conjunctive())
        entries, predicted = replay.entries, np.round(replay.predicted * _UNITS)
        used, tenth = distinct(tenth_of(replay.predicted))
        tenths = _counted(used.tolist(), tenth, log.correct)
        tenths.count("predicted", tenth, predicted)
        return cls(_points(log, entries, predicted, most), _steps(log, entries), tenths)

    def plus(self, other: Self) -> Self:
        return type(self)(*map(Table.merged, zip(self, other, strict=True)))


def _points(log: Log, entries: Entries, predicted: Floats | None, most: int) -> Table:
    nth = entries.opportunity()[entries.by_cell]
    early, nth = entries.by_cell[nth < most], nth[nth < most]
    row = entries.row[early]
    right = log.correct[row]
    so_far: Codes = np.cumsum(right) - right
    earlier: Codes = so_far - so_far[np.arange(len(row)) - nth]
    kc, opportunity, point = pairs(entries.kc[early], nth + 1)
    keys = zip(Coded(kc, entries.kcs).tolist(), opportunity.tolist(), strict=True)
    table = _counted(list(keys), point, right)
    table.count("earlier", point, earlier)
    table.count("earlier_squared", point, earlier**2)
    table.count("earlier_if_right", point, earlier * right)
    if predicted is not None:
        table.count("predicted", point, predicted[row])
    return table


def _steps(log: Log, entries: Entries) -> Table:
    items = log.items().map(lambda item: (item[0].id, item[1]))
    found = Coded(entries.kc, entries.kcs).beside(Coded(items.codes[entries.row], items.values))
    return _counted(found.values, found.codes, log.correct[entries.row])


def _counted(keys: Sequence[Any], key: Codes, right: Flags) -> Table:
    table = Table(keys)
    table.count("steps", key)
    table.count("right", key, right)
    return table


def _rows(table: Table) -> Iterator[tuple[Any, dict[str, int]]]:
    columns = {name: column.tolist() for name, column in table.columns.items()}
    for at, key in enumerate(table.keys):
        yield key, {name: column[at] for name, column in columns.items()}


def _by_kc(table: Table) -> dict[str, dict[Any, dict[str, int]]]:
    groups: dict[str, dict[Any, dict[str, int]]] = defaultdict(dict)
    for (kc, rest), sums in _rows(table):
        groups[kc][rest] = sums
    return groups


def _curve(
    kc: str, points: dict[int, dict[str, int]], steps: dict[tuple[str, str], dict[str, int]]
) -> Record:
    columns = ([sums[name] for sums in points.values()] for name in Sums._fields)
    trend = Trend.of(Sums(*np.array(list(columns), float)))
    line = dict(enumerate(trend.line.tolist(), 1)) if trend else {}
    answered, right = (sum(sums[name] for sums in steps.values()) for name in ("steps", "right"))
    most_answered = heapq.nsmallest(STEPS, steps.items(), lambda row: (-row[1]["steps"], row[0]))
    # A step that two students met would stand out by chance.
    fewest = min(FEWEST_STUDENTS, most_answered[0][1]["steps"])
    by_step = [
        {"problem": problem, "step": step, "steps": sums["steps"]}
        | {"success": sums["right"] / sums["steps"], "interval": _range(sums)}
        for (problem, step), sums in most_answered
        if sums["steps"] >= fewest
    ]
    return {
        "kc": kc,
        "verdict": trend.verdict if trend else TOO_LITTLE_DATA,
        "students": points[1]["steps"],
        "steps": answered,
        "distinct_steps": len(steps),
        "success": right / answered,
        "gain": trend and trend.gain.value,
        "gain_interval": trend and (trend.gain.low, trend.gain.high),
        "points": [
            {"opportunity": nth, **_shares(sums), "interval": _range(sums), "trend": line.get(nth)}
            for nth, sums in points.items()
        ],
        "by_step": sorted(by_step, key=lambda step: step["success"]),
    }


def _range(sums: dict[str, int]) -> tuple[float, float]:
    return wilson(sums["right"], sums["steps"])


def _shares(sums: dict[str, int]) -> Record:
    steps = sums["steps"]
    predicted = sums["predicted"] / steps / _UNITS if "predicted" in sums else None
    return {"steps": steps, "observed": sums["right"] / steps, "predicted": predicted}
