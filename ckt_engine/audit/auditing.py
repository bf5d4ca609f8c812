"""The audit of a whole log, and `audit`, which makes one."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

import attrs
import numpy as np

from ckt_engine.audit.ranking import SELECTORS, Catalogue, Survey, survey
from ckt_engine.audit.table import Table
from ckt_engine.audit.tally import Tally, tally, thresholds
from ckt_engine.audit.wording import caution, finding
from ckt_engine.display.notebook import notebook_html
from ckt_engine.live.fingerprint import compared_rules
from ckt_engine.log import Log, ProblemName
from ckt_engine.log.shards import Shards, sharded
from ckt_engine.model import Model
from ckt_engine.numeric.bootstrap import bootstrap
from ckt_engine.rules import Rule

Records: TypeAlias = list[dict[str, Any]]


@attrs.frozen
class RuleFindings:
    """What one rule makes of the log.

    Attributes:
        unnecessary: Servings all of whose KCs were mastered just before their first step.
        relapses: Times that a KC lost mastery through an error on a step with several KCs.
        seconds: Time spent on the unnecessary servings, if the log has times.
        success: The share of right first attempts on them, if there were any.
        left_unmastered: Students whose last step in some unit left a KC practised there unmastered.
        moved_on_unmastered: Those of them who then worked in another unit.
        ranked_first: For each selector, the share of servings that it would have ranked first.
    """

    unnecessary: int
    relapses: int
    seconds: float | None
    success: float | None
    left_unmastered: int
    moved_on_unmastered: int
    ranked_first: dict[str, float | None]


@attrs.frozen(repr=False)
class Audit:
    """How much of a log's practice went to skills already mastered. docs/audit.md has each field.

    The `by_` tables are plain records, worst first, without problems or steps that have no finding.
    """

    students: int
    steps: int
    problems: int
    multi_kc_steps: int
    skipped: dict[str, int]
    threshold: float
    seconds: float | None
    success: float
    blame_caused: int
    blame_caused_seconds: float | None
    blame_caused_success: float | None
    rules: dict[str, RuleFindings]
    share_intervals: dict[str, tuple[float, float] | None]
    ranked: int
    textbook: dict[str, Any]
    by_threshold: Records
    by_unit: Records
    by_student: Records
    by_kc: Records
    by_unit_and_kc: Records
    by_problem: Records
    by_step: Records

    @property
    def finding(self) -> str:
        """The result in a plain sentence or two."""
        return finding(self)

    @property
    def caution(self) -> str | None:
        """A reason to doubt the finding, if the students' answers give one."""
        return caution(self)

    def __repr__(self) -> str:
        return f"<Audit: {self.finding}>"

    def to_dict(self) -> dict[str, Any]:
        rules = {name: attrs.asdict(found) for name, found in self.rules.items()}
        return {
            "finding": self.finding,
            "caution": self.caution,
            **attrs.asdict(self, recurse=False),
            "rules": rules,
        }

    def _repr_html_(self) -> str:
        tables = "by_threshold", "by_kc", "by_step", "by_problem"
        return notebook_html(
            filter(None, [self.finding, self.caution]),
            {name: getattr(self, name) for name in tables},
        )


def audit(
    log: Log | Shards[Log],
    model: Model,
    *,
    rules: Iterable[Rule] = (),
    repeats: bool = False,
    rank_all: bool = False,
) -> Audit:
    """Replay a log under standard and conjunctive tracing, and count what was served in vain.

    Args:
        rules: More rules to report on, beside those two.
        repeats: Whether problems that a student has had compete in the selectors' ranking.
        rank_all: Rank every serving, however long it takes, and not a sample of a large log.
    """
    named = compared_rules(rules)
    shards, census = sharded(log, model)
    shards.gather(partial(Log.check_kcs, model=model))
    surveys = shards.gather(survey)
    catalogue = Catalogue.of(surveys, model, repeats=repeats, rank_all=rank_all)
    parts = shards.gather(partial(tally, model=model, rules=named, catalogue=catalogue))
    whole = Tally.merged([part for part in parts if part])
    totals, students = whole.totals, whole.tables["student"]
    timed = totals["timed",] > 0

    def records(by: str, *key: str, all_rows: bool = True) -> Records:
        return _records(whole.tables[by], key, timed=timed, all_rows=all_rows)

    return Audit(
        students=census.students,
        steps=census.steps,
        problems=census.problems,
        multi_kc_steps=census.multi_kc_steps,
        skipped=census.skipped,
        threshold=model.threshold,
        seconds=_seconds(whole, "seconds"),
        success=totals["correct",] / census.steps,
        blame_caused=students.total("blame_caused"),
        blame_caused_seconds=_seconds(whole, "blame_caused_seconds"),
        blame_caused_success=_share(totals["blame_caused_correct",], totals["blame_caused_steps",]),
        rules={name: _rule_findings(whole, name) for name in named},
        share_intervals=_share_intervals(students),
        ranked=totals["ranked",],
        textbook={
            "blame_caused": totals["textbook", "blame_caused"],
            "rules": {
                name: {what: totals["textbook", what, name] for what in ("unnecessary", "relapses")}
                for name in named
            },
        },
        by_threshold=[
            {
                "threshold": threshold,
                **{f"unnecessary_{name}": totals[threshold, "unnecessary", name] for name in named},
                "blame_caused": totals[threshold, "blame_caused"],
            }
            for threshold in thresholds(model)
        ],
        by_unit=records("unit", "unit"),
        by_student=records("student", "student"),
        by_kc=records("kc", "kc"),
        by_unit_and_kc=records("unit and kc", "unit", "kc", all_rows=False),
        by_problem=records("problem", "unit", "problem", all_rows=False),
        by_step=_with_kcs(records("step", "unit", "problem", "step", all_rows=False), surveys),
    )


def _rule_findings(whole: Tally, name: str) -> RuleFindings:
    totals, students = whole.totals, whole.tables["student"]
    return RuleFindings(
        unnecessary=students.total(f"unnecessary_{name}"),
        relapses=students.total(f"relapses_{name}"),
        seconds=_seconds(whole, f"unnecessary_{name}_seconds"),
        success=_share(totals["unnecessary_correct", name], totals["unnecessary_steps", name]),
        left_unmastered=int(np.count_nonzero(students.columns[f"left_unmastered_{name}"])),
        moved_on_unmastered=totals["moved_on_unmastered", name],
        ranked_first={
            selector: _share(totals["first", selector, name], totals["ranked",])
            for selector in SELECTORS
        },
    )


def _with_kcs(steps: Records, surveys: list[Survey]) -> Records:
    """Add to each step's record every KC that some row gives it."""
    keys = [(ProblemName(row["problem"], row["unit"]), row["step"]) for row in steps]
    needs: dict[tuple[ProblemName, str], set[str]] = {key: set() for key in keys}
    for found, _ in surveys:
        for problem, step, kcs in found:
            if (problem, step) in needs:
                needs[problem, step].update(kcs)
    return [row | {"kcs": sorted(needs[key])} for row, key in zip(steps, keys, strict=True)]


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _seconds(whole: Tally, column: str) -> float | None:
    return whole.tables["student"].total(column) / 1000 if whole.totals["timed",] else None


def _share_intervals(students: Table) -> dict[str, tuple[float, float] | None]:
    columns = {"unnecessary": "unnecessary_conjunctive", "blame_caused": "blame_caused"}
    counts = np.array([students.columns[column] for column in columns.values()], float)
    problems = students.columns["problems"].astype(float)
    found = bootstrap(lambda drawn: counts @ drawn / (problems @ drawn), len(problems))
    return dict(zip(columns, found, strict=True))


def _records(table: Table, key: Sequence[str], *, timed: bool, all_rows: bool) -> Records:
    worst = "wrongly_blamed", "blame_caused", "unnecessary_conjunctive", "relapses_standard"
    rows = np.lexsort([-table.columns[name] for name in reversed(worst) if name in table.columns])
    if not all_rows:
        findings = ("blame_caused", "unnecessary", "relapses")
        found = sum(column for name, column in table.columns.items() if name.startswith(findings))
        rows = rows[np.asarray(found)[rows] > 0]
    keys = [table.keys[row] if len(key) > 1 else (table.keys[row],) for row in rows.tolist()]
    columns = {name: [parts[at] or None for parts in keys] for at, name in enumerate(key)}
    for name, column in table.columns.items():
        if not name.endswith("seconds"):
            columns[name] = column[rows].tolist()
        elif timed:
            columns[name] = (column[rows] / 1000).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
