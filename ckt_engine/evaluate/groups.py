"""Comparing groups of students, or the arms of an experiment, with intervals over students.

*Learning* is how much more often a KC's second to tenth attempts are right than its first. Each
student and KC counts once, or those whom a tutor keeps longest would speak for all. Groups are
compared as if their first attempts had gone equally well (an analysis of covariance).
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from ckt_engine.errors import listed, shown
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.log import Coded, Log
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Model
from ckt_engine.numeric.arrays import Flags, Floats, pairs, place_in_run, run_starts
from ckt_engine.numeric.intervals import bootstrap
from ckt_engine.replay.entries import Entries

_ATTEMPTS = 10
_MOST_GROUPS = 200
_JUDGED = {
    "learning": "Learning",
    "bias": "Predicted less observed success",
    "success": "Success on the practice that mastery would skip",
}
"""The measures that the verdict speaks of, if they were taken."""


class Totals(NamedTuple):
    """For each student and group: the sums behind learning, then each ratio's top and bottom."""

    ratios: list[str]
    sums: dict[tuple[str, str], Floats]

    @classmethod
    def of(cls, log: Log, by: str, **ratios: tuple[Floats | Flags, Floats | Flags]) -> Self:
        """Each ratio is given as what every row adds to its top and to its bottom."""
        keys = log.student.beside(log.tag(by))
        entries = Entries.of(log, log.kc_names)
        cell = pairs(keys.codes[entries.row], entries.kc)[2]
        order = np.argsort(cell, kind="stable")
        cell, row = cell[order], entries.row[order]
        nth = place_in_run(run_starts(cell))
        follows, opening = (nth > 0) & (nth < _ATTEMPTS), row[nth == 0]
        count = np.bincount(cell, follows)
        later = np.bincount(cell, follows * log.credit[row]) / np.maximum(count, 1)
        first = log.credit[opening] * 1.0
        moments = [(count > 0) * x for x in (1, first, later, first * first, first * later)]
        sums = [np.bincount(keys.codes[opening], x) for x in moments]
        sums += [np.bincount(keys.codes, x) for ratio in ratios.values() for x in ratio]
        return cls(list(ratios), dict(zip(keys.values, np.transpose(sums), strict=False)))


@attrs.frozen
class Groups:
    """How the groups compare with the first of them by name.

    Attributes:
        records: For each `group`, its `students`, and for each measure, such as `learning`, its
            value, `learning_interval`, `learning_difference` from the first group, and
            `learning_difference_interval`. A group of under ten students has no intervals.
    """

    by: str
    records: list[dict[str, Any]]

    @classmethod
    def of(cls, by: str, parts: Iterable[Totals]) -> Self:
        totals = list(parts)
        sums = {key: row for part in totals for key, row in part.sums.items()}
        keys = sorted(sums, key=lambda key: (not key[1], key[1], key[0]))  # Blank comes last.
        student, group = Coded.of(key[0] for key in keys), Coded.of(key[1] for key in keys)
        columns = np.transpose([sums[key] for key in keys])

        def statistics(drawn: Floats) -> Floats:
            weights = drawn[student.codes]
            values = _measures(np.array([np.bincount(group.codes, x * weights) for x in columns]))
            return np.stack([values, values - values[:, :1]], axis=1).ravel()

        values = statistics(np.ones(len(student.values))).tolist()
        resampled = len(group.values) <= _MOST_GROUPS
        intervals = iter(bootstrap(statistics, len(student.values)) if resampled else [])
        sizes = zip(group.values, np.bincount(group.codes).tolist(), strict=True)
        records: list[dict[str, Any]] = [{"group": name, "students": n} for name, n in sizes]
        measures = ["learning", *totals[0].ratios]
        places = ((m, end, row) for m in measures for end in ("", "_difference") for row in records)
        for value, (measure, ending, record) in zip(values, places, strict=True):
            fewest = min(record["students"], (records[0] if ending else record)["students"])
            interval, defined = next(intervals, None), not np.isnan(value)
            if interval and ending and fewest > 1:
                # Resampling few students understates the doubt, about as Student's t allows for.
                widened = value + (np.array(interval) - value) * (1 + 1.7 / (fewest - 1))
                interval = float(widened[0]), float(widened[1])
            record[measure + ending] = value if defined else None
            record[f"{measure}{ending}_interval"] = interval if fewest >= FEWEST_STUDENTS else None
        return cls(by, records)

    @property
    def verdict(self) -> str:
        """A sentence for each measure. A difference counts only if its interval excludes 0."""
        judged = (measure for measure in _JUDGED if measure in self.records[0])
        return " ".join(filter(None, map(self._finding, judged))) or (
            f"The groups in {shown(self.by)} cannot be compared: that takes 2 to {_MOST_GROUPS} of "
            f"them, each with {FEWEST_STUDENTS} students who came back to a KC."
        )

    def to_dict(self) -> dict[str, Any]:
        return {"by": self.by, "verdict": self.verdict, "groups": self.records}

    def _finding(self, measure: str) -> str:
        reference, *others = self.records
        tested = [
            (row["group"], row[f"{measure}_difference"], *interval)
            for row in others
            if row["group"] and (interval := row[f"{measure}_difference_interval"])
        ]
        if not tested:
            return ""
        clear = [each for each in tested if each[2] > 0 or each[3] < 0]
        gaps = [
            f"{100 * gap:+z.1f} points in {shown(name)} ({100 * low:+z.1f} to {100 * high:+z.1f})"
            for name, gap, low, high in clear or tested
        ]
        finding = "differs" if clear else "does not clearly differ"
        against = f"from that in {shown(reference['group'])}"
        return f"{_JUDGED[measure]} {finding} {against}: {listed(gaps, 3, str)}."


def compare_groups(log: Log | Shards[Log], by: str, model: Model | None = None) -> Groups:
    """Compare learning between the values of one of the log's tags. A model adds its mapping."""
    shards = sharded(log, model, by=by)[0]
    return Groups.of(by, shards.each(partial(Totals.of, by=by)))


@np.errstate(invalid="ignore", divide="ignore")
def _measures(sums: Floats) -> Floats:
    """From the sums of `Totals`, [sum, group]: learning and each ratio, [measure, group]."""
    cells, first, later, squares, products = sums[:5]
    spread = np.nansum(squares - first * first / cells)
    slope = np.nansum(products - first * later / cells) / max(spread, 1e-9)
    start = first.sum() / cells.sum()
    learning = later / cells - slope * (first / cells - start) - start
    return np.vstack([learning, sums[5::2] / sums[6::2]])
