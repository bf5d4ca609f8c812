"""All that an audit's page shows, as plain data: what is chosen, and how much is left out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs

from ckt_engine import Model
from ckt_engine.audit import Audit, curves, timelines
from ckt_engine.audit.curriculum import MOST_AFFECTED
from ckt_engine.log import Log
from ckt_engine.log.shards import Shards

# These limits, with the one on a name's length, keep any page small enough to mail.
ROWS = 100
UNITS, ROWS_IN_A_UNIT = 40, 8
TIMELINES = 6
CURVES = 120
FEW_STUDENTS = 10

Record: TypeAlias = dict[str, Any]


@attrs.frozen(kw_only=True)
class Origin:
    """Where an audit came from. The page is made to be passed on, so files go by name, not path.

    Attributes:
        parameters: As in the JSON of `ckt audit`: `source`, `description`, and any `fit`.
        commands: The shell commands that simulate this curriculum.
    """

    logs: Sequence[str] = ()
    model_file: str | None = None
    parameters: Mapping[str, Any] = {"source": "model", "description": "from the given model"}
    commands: Sequence[str] = (f"ckt simulate --model model.json --lesson {MOST_AFFECTED}",)


def audit_data(
    log: Log | Shards[Log], model: Model, found: Audit, origin: Origin | None = None
) -> Record:
    """The audit's JSON, with what only its page needs under `report`. It has the students' ids."""
    origin = origin or Origin()
    affected = _ranked(found.by_student, "blame_caused", "unnecessary_conjunctive")
    checked = curves(log, model)
    warnings = origin.parameters.get("fit", {}).get("warnings", [])
    unnecessary = found.rules["conjunctive"].unnecessary
    parts = {
        "needed": found.problems - unnecessary,
        "unnecessary": unnecessary,
        "unnecessary_under_both": unnecessary - found.blame_caused,
        "blame_caused": found.blame_caused,
    }
    drawn = timelines(log, model, [row["student"] for row in affected[:TIMELINES]])
    report = {
        "logs": _listing(origin.logs, ROWS_IN_A_UNIT),
        "model_file": origin.model_file,
        "commands": list(origin.commands),
        "labels": {f"Student {n}": row["student"] for n, row in enumerate(found.by_student, 1)},
        "errors_promote": model.promote_on_error,
        "few_students": FEW_STUDENTS,
        "kcs": len(checked.by_kc),
        "kcs_with_warnings": len(_grouped(warnings, "kc")),
        "parts": {name: {"problems": n, "share": n / found.problems} for name, n in parts.items()},
        "units": _listing(found.by_unit),
        **_places(found.by_kc, found.by_step, found.by_problem, ROWS),
        "in_units": _in_units(found),
        "students": _listing(affected),
        "timelines": [timeline.to_dict() for timeline in drawn],
        "unmastered": _listing(_ranked(found.by_kc, "left_unmastered_conjunctive")),
        "calibration": checked.calibration,
        "curves": _listing(checked.by_kc, CURVES) | {"verdicts": checked.verdicts},
        "warnings": {kind: _listing(rows) for kind, rows in _grouped(warnings, "kind").items()},
        "skipped": _listing([{"reason": why, "rows": n} for why, n in found.skipped.items()]),
    }
    return {**found.to_dict(), "parameters": dict(origin.parameters), "report": report}


def _places(kcs: list[Record], steps: list[Record], problems: list[Record], most: int) -> Record:
    return {
        "by_kc": _listing(_ranked(kcs, "wrongly_blamed", "unnecessary_conjunctive"), most),
        "by_step": _listing(_ranked(steps, "blame_caused", "relapses_standard"), most),
        "by_problem": _listing(_ranked(problems, "blame_caused", "unnecessary_conjunctive"), most),
    }


def _in_units(found: Audit) -> Record:
    units = _listing(_ranked(found.by_unit, "blame_caused", "unnecessary_conjunctive"), UNITS)
    tables = found.by_unit_and_kc, found.by_step, found.by_problem
    kcs, steps, problems = (_grouped(table, "unit") for table in tables)
    units["rows"] = [
        row | _places(kcs[row["unit"]], steps[row["unit"]], problems[row["unit"]], ROWS_IN_A_UNIT)
        for row in units["rows"]
    ]
    return units


def _ranked(records: Iterable[Record], *keys: str) -> list[Record]:
    """The records that have any of these findings, worst first."""
    found = (row for row in records if any(row[key] for key in keys))
    return sorted(found, key=lambda row: [-row[key] for key in keys])


def _listing(rows: Sequence[Any], most: int = ROWS) -> Record:
    return {"rows": list(rows[:most]), "shown": min(len(rows), most), "total": len(rows)}


def _grouped(records: Iterable[Record], key: str) -> defaultdict[Any, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[record[key]].append(record)
    return groups
