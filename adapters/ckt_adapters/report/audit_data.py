"""All that an audit's page shows, as plain data: what is chosen, and how much is left out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from ckt_engine import Model
from ckt_engine.audit import Audit, curves, timelines
from ckt_engine.audit.findings import GAPS, NAMED, ranked
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards

# These limits, with the one on a name's length, keep any page small enough to mail.
ROWS = 100
UNITS, ROWS_IN_A_UNIT = 40, 8
TIMELINES = 6
CURVES = 120
COVERED = 0.8
"""Tables have times if this share of the problems do. A sitting's last problem has none."""

Record: TypeAlias = dict[str, Any]


@attrs.frozen(kw_only=True)
class Origin:
    """Where an audit came from. The page is made to be passed on, so files go by name, not path.

    Attributes:
        parameters: As in the JSON of `ckt audit`: `source`, `description`, and any `fit`.
        commands: The shell commands for each piece of advice, by its action, and for
            `policies` and `simulate`.
    """

    logs: Sequence[str] = ()
    model_file: str | None = None
    parameters: Mapping[str, Any] = {"source": "model", "description": "from the given model"}
    commands: Mapping[str, Sequence[str]] = {}


def audit_data(
    log: Log | Shards[Log], model: Model, found: Audit, origin: Origin | None = None
) -> Record:
    """The audit's JSON, with what only its page needs under `report`. It has the students' ids."""
    origin = origin or Origin()
    spare, stuck = found.basis.spare, found.stuck_pairs[:TIMELINES]
    affected, main_kcs = ranked(found.by_student, spare), ranked(found.by_main_kc, spare)
    checked = curves(log, model)
    warnings = origin.parameters.get("fit", {}).get("warnings", [])
    students = [row["student"] for row in stuck + affected[:TIMELINES]]
    drawn = timelines(log, found.basis, students, [row["kc"] for row in stuck])
    at_fault = [row for row in found.by_kc if row["usually_at_fault"]]
    parts = {
        "spare": found.spare_problems,
        "blame_caused": (found.skippable or found).blame_caused,
        "needed": found.problems - found.spare_problems,
    }
    report = {
        "logs": _listing(origin.logs, ROWS_IN_A_UNIT),
        "model_file": origin.model_file,
        "commands": {action: list(lines) for action, lines in origin.commands.items()},
        "spare": spare,
        "timed": found.timed - found.instant >= COVERED * found.problems,
        "labels": found.labels,
        "errors_promote": model.promote_on_error,
        "few_students": FEWEST_STUDENTS,
        "kcs": len(checked.by_kc),
        "kcs_with_warnings": len(_grouped(warnings, "kc")),
        "parts": {name: {"problems": n, "share": n / found.problems} for name, n in parts.items()},
        "groups": _listing(found.by_group),
        "by_kc": _listing(main_kcs, sums=[spare]),
        "by_problem": _listing(ranked(found.by_problem, spare), sums=[spare]),
        "by_step": _listing(ranked(found.by_step, "blame_caused", "relapses_standard")),
        "units": _listing(found.by_unit, sums=[spare]),
        "in_units": _in_units(found),
        "wrongly_blamed": _listing(found.wrongly_blamed),
        "at_fault": _listing(ranked(at_fault, "weakest_in_errors"), NAMED),
        "students": _listing(affected, sums=[spare]),
        "timelines": [timeline.to_dict() for timeline in drawn[len(stuck) :]],
        "stuck_timelines": [timeline.to_dict() for timeline in drawn[: len(stuck)]],
        "failed": _listing(found.failed_after_mastery, sums=["errors_after_mastery"]),
        "unmastered": _listing(ranked(found.by_kc, *GAPS), sums=GAPS),
        "stuck": _listing(found.stuck_pairs) | {"total": found.stuck},
        "moved_on": _listing(ranked(found.by_student, "under_practised"), sums=["under_practised"]),
        "calibration": checked.calibration,
        "curves": _listing(checked.by_kc, CURVES) | {"verdicts": checked.verdicts},
        "warnings": {kind: _listing(rows) for kind, rows in _grouped(warnings, "kind").items()},
        "skipped": _listing([{"reason": why, "rows": n} for why, n in found.skipped.items()]),
    }
    return {**found.to_dict(), "parameters": dict(origin.parameters), "report": report}


def _in_units(found: Audit) -> Record:
    spare = found.basis.spare
    problems = _grouped(ranked(found.by_problem, spare), "unit")
    units = [
        row | {"by_problem": _listing(problems[row["unit"]], ROWS_IN_A_UNIT, [spare])}
        for row in ranked(found.by_unit, spare)
    ]
    return _listing(units, UNITS)


def _listing(rows: Sequence[Any], most: int = ROWS, sums: Sequence[str] = ()) -> Record:
    """The first rows, and some columns' `sums` over all of them, shown or not."""
    totals = {column: sum(row[column] for row in rows) for column in sums}
    shown = list(rows[:most])
    return {"rows": shown, "shown": len(shown), "total": len(rows), "sums": totals}


def _grouped(records: Iterable[Record], key: str) -> defaultdict[Any, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[record[key]].append(record)
    return groups
