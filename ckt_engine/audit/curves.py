"""Learning curves with a verdict for each KC, and whether a model's predictions come true.

A tutor stops serving a KC to those who do well, so the plain curve of a KC that is learnt can look
flat. Comparing each student's last answers with their first errs the other way, since tutors stop
after a lucky run. So each opportunity's success is moved to what the whole class would have had,
by its regression on the credit earned before it (Anderson's estimate under dropout).
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, Self, TypeAlias

import attrs
import numpy as np

from ckt_engine.audit.counting import Table
from ckt_engine.errors import InputError, shown
from ckt_engine.evaluate import Groups, compare_groups
from ckt_engine.evaluate.scores import BINS, tenth_of
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.log import Coded, Log
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Model
from ckt_engine.notebook import notebook_html
from ckt_engine.numeric.arrays import Codes, Floats, distinct, pairs, place_in_run, run_starts
from ckt_engine.numeric.intervals import Z, wilson
from ckt_engine.replay import Planned
from ckt_engine.rules import Conjunctive

OPPORTUNITIES, MOST_OPPORTUNITIES = 20, 100
STEPS = 20
MOST_GROUPS = 10

FALLING, FLAT, STILL_HARD, TOO_EASY = "falling", "flat", "still hard", "too easy"
LEARNING, TOO_LITTLE_DATA = "learning", "too little data"
VERDICTS = FALLING, FLAT, STILL_HARD, TOO_EASY, LEARNING, TOO_LITTLE_DATA
"""In the order in which they need attention."""

_EASY, _HARD = 0.8, 0.6
_LEAST_GAIN, _SMALL_GAIN = 0.05, 0.1
# A student's own record counts against the class's as if the class's were this many answers.
_CLASS_WEIGHTS = 2.0 ** np.arange(-2, 8.1, 0.5)
_UNITS = 10**6  # A table holds whole numbers, so credit and chances are added up in millionths.

Record: TypeAlias = dict[str, Any]
_Rows: TypeAlias = dict[Any, dict[str, float]]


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
        groups: The comparison of learning between groups, if one was asked for.
        by_group: For up to ten groups, the curve of each KC in each `group`, in order of KC.
    """

    by_kc: list[Record]
    learning: list[Record]
    calibration: list[Record]
    skipped: dict[str, int]
    groups: Groups | None = None
    by_group: list[Record] = attrs.Factory(list)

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
        fields, groups = attrs.asdict(self, recurse=False), self.groups and self.groups.to_dict()
        return {"summary": self.summary, "verdicts": self.verdicts, **fields, "groups": groups}

    def __repr__(self) -> str:
        return f"<Curves: {self.summary}>"

    def _repr_html_(self) -> str:
        tables = {"learning": self.learning, "calibration": self.calibration}
        return notebook_html([self.summary], {"records()": self.records(), **tables})


def curves(
    log: Log | Shards[Log],
    model: Model | None = None,
    *,
    opportunities: int = OPPORTUNITIES,
    by: str | None = None,
) -> Curves:
    """Each KC's success by opportunity, partial credit included. Verdicts rest on answers alone.

    A model adds its mapping, and what conjunctive tracing predicted just before each answer: the
    tracer's own predictions, with no calibration layer. `by` is one of the log's tags, whose
    groups or arms to compare.
    """
    if type(opportunities) is not int or not 1 <= opportunities <= MOST_OPPORTUNITIES:
        raise InputError(
            f"a curve has 1 to {MOST_OPPORTUNITIES} opportunities, not {shown(opportunities)}",
            option="opportunities",
        )
    shards, census = sharded(log, model, by=by)
    whole = _curves(shards, model, opportunities, census.skipped)
    if by is None:
        return whole
    groups = compare_groups(shards, by)
    names = [row["group"] for row in groups.records] if len(groups.records) <= MOST_GROUPS else []
    by_group = [
        {"group": name, **curve}
        for name in names
        for curve in _curves(shards.map(partial(_group, by, name)), model, opportunities, {}).by_kc
    ]
    return attrs.evolve(whole, groups=groups, by_group=sorted(by_group, key=lambda row: row["kc"]))


def _group(by: str, name: str, log: Log) -> Log:
    return log.take(log.tag(by).where(name.__eq__))


def _curves(shards: Shards[Log], model: Model | None, most: int, skipped: dict[str, int]) -> Curves:
    parts = filter(None, shards.each(partial(_tables, model=model, most=most)))
    tables = reduce(lambda *both: list(map(Table.merged, zip(*both, strict=True))), parts)
    tenths, *sums = map(_rows, tables)
    every, steps, alone, steps_alone = map(_by_kc, sums)
    by_kc = [_judged(kc, (every[kc], steps[kc]), (alone[kc], steps_alone[kc])) for kc in every]
    return Curves(
        by_kc=sorted(by_kc, key=lambda curve: (VERDICTS.index(curve["verdict"]), -curve["steps"])),
        learning=[{"kc": kc, **point} for kc in every for point in _points(every[kc])],
        calibration=[
            {"from": tenth / BINS, "to": (tenth + 1) / BINS, **_shares(counts)}
            for tenth, counts in tenths.items()
        ],
        skipped=skipped,
    )


def _tables(log: Log, model: Model | None, most: int) -> list[Table]:
    """One shard's sums by tenth of the predicted chance, by (KC, opportunity) and by (KC, step).

    The last two then come again, as if the log had only its steps with one KC.
    """
    if not len(log):
        return []
    planned, credit = Planned.of(log), np.round(log.credit * _UNITS) / _UNITS
    entries, items = planned.entries, log.items().map(lambda item: (item[0].id, item[1]))
    by_row, tenths = {"right": credit, "right_squared": credit**2}, Table()

    def summed(keys: Sequence[Any], key: Codes, rows: Codes | slice, **more: Floats) -> Table:
        table = Table(keys)
        table.count("steps", key)
        for name, values in ({name: one[rows] for name, one in by_row.items()} | more).items():
            table.count(name, key, np.round(values * _UNITS))
        return table

    def points_and_steps(chosen: Codes) -> list[Table]:
        kc, row = entries.kc[chosen], entries.row[chosen]
        steps = Coded(kc, entries.kcs).beside(Coded(items.codes[row], items.values))
        by_step = summed(steps.values, steps.codes, row)
        nth = place_in_run(run_starts(kc) | run_starts(entries.student[row]))
        kc, row, nth = (column[nth < most] for column in (kc, row, nth))
        earned = np.round(credit[row] * _UNITS)
        so_far = np.cumsum(earned) - earned
        earlier = (so_far - so_far[np.arange(len(row)) - nth]) / _UNITS
        kc, opportunity, point = pairs(kc, nth + 1)
        keys = list(zip(Coded(kc, entries.kcs).tolist(), opportunity.tolist(), strict=True))
        more = {"earlier_squared": earlier**2, "earlier_if_right": earlier * credit[row]}
        return [summed(keys, point, row, earlier=earlier, **more), by_step]

    if model is not None:
        by_row["predicted"] = planned.replay(model, Conjunctive()).predicted
        used, tenth = distinct(tenth_of(by_row["predicted"]))
        tenths = summed(used.tolist(), tenth, slice(None))
    every = points_and_steps(entries.by_cell)
    alone = (log.widths == 1)[entries.row[entries.by_cell]]
    return [tenths, *every, *(every if alone.all() else points_and_steps(entries.by_cell[alone]))]


def _judged(kc: str, every: tuple[_Rows, _Rows], alone: tuple[_Rows, _Rows]) -> Record:
    """An error on a step with several KCs may be another's fault, so it condemns none of them."""
    if alone == every:
        return _curve(kc, *every, "all")
    if alone[0] and (own := _curve(kc, *alone, "alone"))["verdict"] != TOO_LITTLE_DATA:
        return own
    shared = _curve(kc, *every, "shared")
    if shared["verdict"] in (FALLING, FLAT, STILL_HARD):
        shared["verdict"] = TOO_LITTLE_DATA
    return shared


def _curve(kc: str, points: _Rows, steps: _Rows, basis: str) -> Record:
    reached = [sums for sums in points.values() if sums["steps"] >= FEWEST_STUDENTS]
    columns = (np.array([sums[name] for sums in reached], float) for name in _Sums._fields)
    trend = _Trend.of(_Sums(*columns)) if len(reached) > 1 else None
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
        "points": [point | {"trend": line.get(point["opportunity"])} for point in _points(points)],
        "by_step": sorted(by_step, key=lambda step: step["success"]),
    }


class _Sums(NamedTuple):
    """Over the students at each opportunity. `earlier` is a student's credit before it."""

    steps: Floats
    right: Floats
    right_squared: Floats
    earlier: Floats
    earlier_squared: Floats
    earlier_if_right: Floats


class _Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


class _Trend(NamedTuple):
    """Success as a straight line in the log of the opportunity, had no student left."""

    line: Floats
    mean: _Estimate
    end: _Estimate
    gain: _Estimate

    @classmethod
    def of(cls, sums: _Sums) -> Self:
        reached = len(sums.steps)
        slope, variance, belief = _regressions(sums)
        intercept = (sums.right - slope * sums.earlier) / sums.steps
        # The class's success is each opportunity's intercept, plus the slope times all before it.
        to_class = np.linalg.inv(np.eye(reached) - slope[..., None] * np.tri(reached, k=-1))
        design = np.column_stack([np.ones(reached), np.log(np.arange(reached) + 1)])
        weighted = design.T * sums.steps
        to_line = design @ np.linalg.solve(weighted @ design, weighted)

        def estimate(of_class: Floats, most: float = 1.0) -> _Estimate:
            weights = of_class @ to_class
            values = (weights * intercept).sum(axis=1)
            value = float(belief @ values)
            noise = (weights**2 * variance / sums.steps).sum(axis=1) + (values - value) ** 2
            # A straight line can overshoot certain success.
            value, reach = min(value, most), Z * float(np.sqrt(belief @ noise))
            return _Estimate(value, value - reach, min(value + reach, most))

        line = np.clip(to_line @ np.einsum("w,wtu,wu->t", belief, to_class, intercept), 0, 1)
        return cls(
            line=line,
            mean=estimate(sums.steps / sums.steps.sum()),
            end=estimate(to_line[-1]),
            gain=estimate(to_line[-1] - to_line[0], most=1 - float(line[0])),
        )

    @property
    def verdict(self) -> str:
        """Each needs its whole interval behind it: what is merely uncertain is not called flat."""
        rises = self.gain.low > 0 and self.gain.value >= _LEAST_GAIN
        if self.gain.high < 0 and self.gain.value <= -_SMALL_GAIN:
            return FALLING
        if self.line.min() >= _EASY:
            return TOO_EASY if self.mean.low >= _EASY else TOO_LITTLE_DATA
        if self.gain.high < _SMALL_GAIN and self.gain.value > -_SMALL_GAIN and not rises:
            return FLAT
        if self.end.high < _HARD:
            return STILL_HARD
        return LEARNING if rises else TOO_LITTLE_DATA


def _regressions(sums: _Sums) -> tuple[Floats, Floats, Floats]:
    """By class weight and opportunity: what an earlier right answer adds, and the variance left.

    After n answers the slope is 1 / (n + weight). Last comes how far each weight is believed.
    """
    slope = 1 / (np.arange(len(sums.steps)) + _CLASS_WEIGHTS[:, None])
    squares = (
        (sums.right_squared - sums.right**2 / sums.steps)
        - 2 * slope * (sums.earlier_if_right - sums.earlier * sums.right / sums.steps)
        + slope**2 * (sums.earlier_squared - sums.earlier**2 / sums.steps)
    )
    # One imaginary right answer and one wrong keep a run of equal answers from looking certain.
    variance = (squares + 1) / (sums.steps + 1)
    fit = -np.log(variance) @ sums.steps / 2
    belief = np.exp(fit - fit.max())
    return slope, variance, belief / belief.sum()


def _points(curve: _Rows) -> Iterator[Record]:
    for nth, sums in curve.items():
        yield {"opportunity": nth, **_shares(sums), "interval": _range(sums)}


def _range(sums: dict[str, float]) -> tuple[float, float]:
    return wilson(sums["right"], sums["steps"])


def _shares(sums: dict[str, float]) -> Record:
    steps = sums["steps"]
    predicted = sums["predicted"] / steps if "predicted" in sums else None
    return {"steps": steps, "observed": sums["right"] / steps, "predicted": predicted}


def _rows(table: Table) -> _Rows:
    """With the millionths as whole ones again."""
    return {
        key: {name: value if name == "steps" else value / _UNITS for name, value in row.items()}
        for key, row in table.rows().items()
    }


def _by_kc(rows: _Rows) -> dict[str, _Rows]:
    groups: dict[str, _Rows] = defaultdict(dict)
    for (kc, rest), sums in rows.items():
        groups[kc][rest] = sums
    return groups
