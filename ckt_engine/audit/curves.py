"""Learning curves with a verdict for each KC, and whether a model's predictions come true."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from ckt_engine.audit.curve_sums import UNITS, CurveSums
from ckt_engine.audit.table import Table
from ckt_engine.audit.trend import FLAT, STILL_HARD, TOO_LITTLE_DATA, VERDICTS, Sums, Trend
from ckt_engine.errors import InputError, shown
from ckt_engine.evaluate.scores import BINS
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.intervals import wilson

OPPORTUNITIES, MOST_OPPORTUNITIES = 20, 100
STEPS = 20

Record: TypeAlias = dict[str, Any]
_Counts: TypeAlias = dict[str, int]


@attrs.frozen(repr=False)
class Curves:
    """Plain records. An `interval` is a 95% one; `predicted` is None where no model was given.

    Attributes:
        by_kc: Those that need attention first. Each has a `verdict`; the `gain` in success over
            the curve, had no student left, or None; its `points`, one for each opportunity, which
            is a student's nth step with the KC; and `by_step`, its most answered steps, hardest
            first. Its `basis` says which steps those are: `all`, if none needs another KC; else
            those that need it `alone` or, where these cannot tell, the `shared` ones too.
        learning: For each `kc` and `opportunity`, with every step on the curve of each of its KCs.
        calibration: For each tenth of the predicted chance that is in use, `from` and `to`.
    """

    by_kc: list[Record]
    learning: list[Record]
    calibration: list[Record]
    skipped: dict[str, int]

    @property
    def verdicts(self) -> dict[str, int]:
        """The number of KCs with each verdict."""
        return dict(Counter(curve["verdict"] for curve in self.by_kc))

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{kcs:,} {verdict}" for verdict, kcs in self.verdicts.items())
        return f"The verdicts on the KCs' learning curves: {counts}."

    def records(self) -> list[Record]:
        """`by_kc` without its inner tables, for a data frame."""
        inner = "points", "by_step"
        return [{key: curve[key] for key in curve if key not in inner} for curve in self.by_kc]

    def to_dict(self) -> Record:
        fields = attrs.asdict(self, recurse=False)
        return {"summary": self.summary, "verdicts": self.verdicts, **fields}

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
    parts = shards.each(partial(CurveSums.of, model=model, most=opportunities))
    sums = reduce(CurveSums.plus, filter(None, parts))
    points, steps = _by_kc(sums.points), _by_kc(sums.steps)
    points_alone, steps_alone = _by_kc(sums.points_alone), _by_kc(sums.steps_alone)
    by_kc = [
        _judged(kc, _Scope(points[kc], steps[kc]), _Scope(points_alone[kc], steps_alone[kc]))
        for kc in census.kcs
    ]
    return Curves(
        by_kc=sorted(by_kc, key=lambda curve: (VERDICTS.index(curve["verdict"]), -curve["steps"])),
        learning=[
            {"kc": kc, "opportunity": nth, **_shares(counts), "interval": _range(counts)}
            for (kc, nth), counts in _rows(sums.points)
        ],
        calibration=[
            {"from": tenth / BINS, "to": (tenth + 1) / BINS, **_shares(counts)}
            for tenth, counts in _rows(sums.tenths)
        ],
        skipped=census.skipped,
    )


class _Scope(NamedTuple):
    """Some of one KC's answers, by opportunity and by (problem, step)."""

    points: dict[int, _Counts]
    steps: dict[tuple[str, str], _Counts]


def _judged(kc: str, every: _Scope, alone: _Scope) -> Record:
    """An error on a step with several KCs may be another's fault, so it condemns none of them."""
    if alone == every:
        return _curve(kc, every, "all")
    if alone.points and (own := _curve(kc, alone, "alone"))["verdict"] != TOO_LITTLE_DATA:
        return own
    shared = _curve(kc, every, "shared")
    if shared["verdict"] in (FLAT, STILL_HARD):
        shared["verdict"] = TOO_LITTLE_DATA
    return shared


def _curve(kc: str, scope: _Scope, basis: str) -> Record:
    points, steps = scope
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
        "basis": basis,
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


def _range(sums: _Counts) -> tuple[float, float]:
    return wilson(sums["right"], sums["steps"])


def _shares(sums: _Counts) -> Record:
    steps = sums["steps"]
    predicted = sums["predicted"] / steps / UNITS if "predicted" in sums else None
    return {"steps": steps, "observed": sums["right"] / steps, "predicted": predicted}


def _rows(table: Table) -> Iterator[tuple[Any, _Counts]]:
    columns = {name: column.tolist() for name, column in table.columns.items()}
    for at, key in enumerate(table.keys):
        yield key, {name: column[at] for name, column in columns.items()}


def _by_kc(table: Table) -> dict[str, dict[Any, _Counts]]:
    groups: dict[str, dict[Any, _Counts]] = defaultdict(dict)
    for (kc, rest), sums in _rows(table):
        groups[kc][rest] = sums
    return groups
