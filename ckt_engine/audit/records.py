"""A tally's tables as plain records, with the most to gain first."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from ckt_engine.audit.catalogue import Catalogue
from ckt_engine.audit.findings import Records, spare_column
from ckt_engine.audit.table import Table
from ckt_engine.audit.tally import Tally
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.log import ProblemName
from ckt_engine.numeric.arrays import Codes, run_starts
from ckt_engine.numeric.intervals import bootstrap

MOST_INTERVALS = 20
USUALLY = 2 / 3
_FINDINGS = ("skippable", "blame_caused", "unnecessary", "relapses")


@attrs.frozen
class Recorder:
    """`min_success` is the share right under which a KC counts as failed after mastery."""

    whole: Tally
    confirmed: bool
    min_success: float

    def rows(self, by: str, *key: str, all_rows: bool = True) -> Records:
        table = self.whole.tables[by]
        order = spare_column(confirmed=self.confirmed), "blame_caused", "relapses_standard"
        rows = np.lexsort([-table.columns[name] for name in order[::-1] if name in table.columns])
        if not all_rows:
            found = (column for name, column in table.columns.items() if name.startswith(_FINDINGS))
            rows = rows[np.asarray(sum(found))[rows] > 0]
        return self._records(table, rows, key)

    def kcs(self) -> Records:
        """Those that are failed after mastery come last, since there is nothing to cut."""
        records = self.rows("kc", "kc")
        for row in records:
            steps, errors = row["steps_after_mastery"], row["errors_after_mastery"]
            success = row["success_after_mastery"] = share(steps - errors, steps)
            row["failed_after_mastery"] = success is not None and success < self.min_success
            row["usually_at_fault"] = row["weakest_in_errors"] > USUALLY * row["multi_kc_errors"]
        return sorted(records, key=lambda row: row["failed_after_mastery"])

    def steps(self, catalogue: Catalogue) -> Records:
        """Each with every KC that some row gives it."""
        records = self.rows("step", "unit", "problem", "step", all_rows=False)
        for row in records:
            problem = catalogue.problems[ProblemName(row["problem"], row["unit"])]
            row["kcs"] = sorted(problem[row["step"]])
        return records

    def stuck(self) -> Records:
        table = self.whole.tables["stuck"]
        return self._records(table, np.arange(len(table.keys)), ["student", "kc"])

    def groups(self) -> Records:
        """In order of name. The largest have an interval for their share of problems to spare."""
        if "group" not in self.whole.tables:
            return []
        groups, members = self.whole.tables["group"], self.whole.tables["group and student"]
        starts = np.flatnonzero(run_starts(np.array([key[0] for key in members.keys], object)))
        students = np.diff(starts, append=len(members.keys))
        spare = spare_column(confirmed=self.confirmed)
        records = self._records(groups, np.arange(len(starts)), ["group"])
        for row, size in zip(records, students.tolist(), strict=True):
            row |= {"students": size, "share": share(row[spare], row["problems"])}
            row["share_interval"] = None
        for at in np.argsort(-students, kind="stable")[:MOST_INTERVALS]:
            if students[at] >= FEWEST_STUDENTS:
                own = slice(starts[at], starts[at] + students[at])
                [records[at]["share_interval"]] = share_intervals(members, [spare], own)
        return records

    def _records(self, table: Table, rows: Codes, key: Sequence[str]) -> Records:
        keys = [table.keys[row] if len(key) > 1 else (table.keys[row],) for row in rows.tolist()]
        columns: dict[str, list[Any]] = {
            name: [parts[at] or None for parts in keys] for at, name in enumerate(key)
        }
        for name, column in table.columns.items():
            if name in ("correct", "skippable_correct"):
                steps = table.columns[name.replace("correct", "steps")][rows].tolist()
                shares = map(share, column[rows].tolist(), steps)
                columns[name.replace("correct", "success")] = list(shares)
            elif not name.endswith("seconds"):
                columns[name] = column[rows].tolist()
            elif self.whole.totals["problems", "timed"]:
                columns[name] = (column[rows] / 1000).tolist()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def share_intervals(
    students: Table, columns: Sequence[str], rows: slice = slice(None)
) -> list[tuple[float, float] | None]:
    """For each column's share of all servings, from resampling the students."""
    counts = np.array([students.columns[column][rows] for column in columns], float)
    problems = students.columns["problems"][rows].astype(float)
    return bootstrap(lambda drawn: counts @ drawn / (problems @ drawn), len(problems))
