"""All that an audit's page shows, as plain data: what is chosen, and how much is left out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from ckt_engine import Model
from ckt_engine.audit import Audit, curves, timelines
from ckt_engine.audit.advice import NAMED
from ckt_engine.audit.findings import ranked
from ckt_engine.audit.wording import COVERED, gaps
from ckt_engine.fit.diagnosis import FEWEST_STUDENTS
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards

# These limits, with the one on a name's length, keep any page small enough to mail.
ROWS = 100
UNITS, ROWS_IN_A_UNIT = 40, 8
TIMELINES = 6
CURVES = 120

Record: TypeAlias = dict[str, Any]


@attrs.frozen(kw_only=True)
class Origin:
    """Where an audit came from. The page is made to be passed on, so files go by name, not path.

    Attributes:
        parameters: As in the JSON of `ckt audit`: `source`, `description`, and any `fit`.
        commands: The shell commands for each piece of advice, by its action, and for `simulate`.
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
    affected = ranked(found.by_student, found.spare)
    checked = curves(log, model)
    warnings = origin.parameters.get("fit", {}).get("warnings", [])
    drawn = timelines(log, found.basis, [row["student"] for row in affected[:TIMELINES]])
    at_fault = [row for row in found.by_kc if row["usually_at_fault"]]
    report = {
        "logs": _listing(origin.logs, ROWS_IN_A_UNIT),
        "model_file": origin.model_file,
        "commands": {action: list(lines) for action, lines in origin.commands.items()},
        "spare": found.spare,
        "timed": found.timed >= COVERED * found.problems,
        "labels": {f"Student {n}": row["student"] for n, row in enumerate(found.by_student, 1)},
        "errors_promote": model.promote_on_error,
        "few_students": FEWEST_STUDENTS,
        "kcs": len(checked.by_kc),
        "kcs_with_warnings": len(_grouped(warnings, "kc")),
        "parts": _parts(found),
        "groups": _listing(found.by_group),
        "units": _listing(found.by_unit),
        **_places(found.spare, found.over_practised, found.by_step, found.by_problem, ROWS),
        "wrongly_blamed": _listing(found.wrongly_blamed),
        "at_fault": _listing(ranked(at_fault, "weakest_in_errors"), NAMED),
        "in_units": _in_units(found),
        "students": _listing(affected),
        "timelines": [timeline.to_dict() for timeline in drawn],
        "failed": _listing(found.failed_after_mastery),
        "gaps": gaps(found),
        "unmastered": _listing(ranked(found.by_kc, "stuck", "under_practised", "unfinished")),
        "stuck": _listing(found.stuck_pairs) | {"total": found.stuck},
        "moved_on": _listing(ranked(found.by_student, "under_practised")),
        "calibration": checked.calibration,
        "curves": _listing(checked.by_kc, CURVES) | {"verdicts": checked.verdicts},
        "warnings": {kind: _listing(rows) for kind, rows in _grouped(warnings, "kind").items()},
        "skipped": _listing([{"reason": why, "rows": n} for why, n in found.skipped.items()]),
    }
    return {**found.to_dict(), "parameters": dict(origin.parameters), "report": report}


def _parts(found: Audit) -> Record:
    """The problems to spare, those of them due to equal blame, and all the others."""
    fair, skippable = found.rules["conjunctive"], found.skippable
    spare = fair.unnecessary if skippable is None else skippable.problems
    counts = {
        "spare": spare,
        "blame_caused": (skippable or found).blame_caused,
        "needed": found.problems - spare,
    }
    return {name: {"problems": n, "share": n / found.problems} for name, n in counts.items()}


def _places(
    spare: str, kcs: list[Record], steps: list[Record], problems: list[Record], most: int
) -> Record:
    return {
        "by_kc": _listing(ranked(kcs, spare), most),
        "by_step": _listing(ranked(steps, "blame_caused", "relapses_standard"), most),
        "by_problem": _listing(ranked(problems, spare), most),
    }


def _in_units(found: Audit) -> Record:
    units = _listing(ranked(found.by_unit, found.spare), UNITS)
    to_cut = {row["kc"] for row in found.over_practised}
    by_kc = [row for row in found.by_unit_and_kc if row["kc"] in to_cut]
    tables = [_grouped(table, "unit") for table in (by_kc, found.by_step, found.by_problem)]
    for at, row in enumerate(units["rows"]):
        kcs, steps, problems = (table[row["unit"]] for table in tables)
        units["rows"][at] = row | _places(found.spare, kcs, steps, problems, ROWS_IN_A_UNIT)
    return units


def _listing(rows: Sequence[Any], most: int = ROWS) -> Record:
    return {"rows": list(rows[:most]), "shown": min(len(rows), most), "total": len(rows)}


def _grouped(records: Iterable[Record], key: str) -> defaultdict[Any, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[record[key]].append(record)
    return groups
