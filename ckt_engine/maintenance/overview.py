"""A class at a glance: who needs the teacher and on what, and which KC to teach again."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from ckt_engine import validation
from ckt_engine.engine import Engine
from ckt_engine.errors import InputError, UnknownIdError, listed, shown
from ckt_engine.events import Time
from ckt_engine.mastery import RIGHT, WRONG
from ckt_engine.state import Standing, State

STATUSES = ("stuck", "due", "mastered", "learning", "new")
FAIR_TRIAL = 3  # Fewer attempts than this say nothing about who is in trouble.


def summarise_class(
    engine: Engine,
    students: Iterable[str] | None = None,
    *,
    lesson: str | None = None,
    time: Time | None = None,
) -> dict[str, Any]:
    """`Engine.overview` as plain data, with the neediest students first.

    A student is in *trouble* with a KC if they are stuck on it, or have not mastered it and got
    most of their latest attempts wrong. Their *need* is their latest errors on all such KCs.
    A student of whom nothing is stored is an error, and so is a `time` before an answer.
    """
    if lesson is not None:
        engine.model.lesson(lesson)
    names = engine.students() if students is None else validation.identifiers(students, "students")
    states = dict(zip(names, engine.ledger.states(names), strict=True))
    if unknown := [name for name in names if not (states[name].beliefs or engine.records(name))]:
        raise UnknownIdError(
            f"nothing is stored about {listed(unknown)} in this course: check the spelling, "
            "and leave out students who have not started"
        )
    now = validation.timestamp(datetime.now(UTC) if time is None else time)
    for name in () if time is None else names:
        if (last := max(record.event.time or 0 for record in engine.records(name))) > now:
            raise InputError(
                f"the time {_spelt(now)} is before the latest event of student {shown(name)}, at "
                f"{_spelt(last)}: an overview cannot look back, so give a later time or none"
            )
    rows = [
        _student(name, state, engine.tracer.progress(state, lesson=lesson, time=now))
        for name, state in states.items()
    ]
    rows.sort(key=lambda row: (-row["need"], -len(row["due"]), row["mastered"], row["student"]))
    by_kc = _by_kc(rows)
    worst = max(by_kc, key=lambda kc: (kc["trouble"], kc["need"]), default=None)
    return {
        "course": engine.model.course,
        "lesson": lesson,
        "time": _spelt(now),
        "min_success": engine.model.min_success,
        "students": len(rows),
        "kcs": len(by_kc),
        **{name: sum(bool(row[name]) for row in rows) for name in ("trouble", "stuck", "due")},
        "finished": sum(0 < row["mastered"] == len(by_kc) for row in rows),
        "teach_again": worst["kc"] if worst and worst["trouble"] else None,
        "by_kc": by_kc,
        "by_student": rows,
    }


def _student(name: str, state: State, standings: Mapping[str, Standing]) -> dict[str, Any]:
    """One student's row. Each list of KCs has the worst first."""
    records = {kc: belief.record for kc, belief in state.beliefs.items()}
    kcs = {kc: _cell(standing, records.get(kc, "")) for kc, standing in standings.items()}
    worst = sorted(kcs, key=lambda kc: (-kcs[kc]["need"], kcs[kc]["expected"]))
    trouble = [kc for kc in worst if kcs[kc]["need"]]
    return {
        "student": name,
        "need": sum(cell["need"] for cell in kcs.values()),
        "mastered": sum(standing.mastered for standing in standings.values()),
        "trouble": trouble,
        "trouble_count": len(trouble),
        "stuck": [kc for kc in worst if standings[kc].stuck],
        "due": [kc for kc in worst if standings[kc].due],
        "kcs": kcs,
    }


def _cell(standing: Standing, record: str) -> dict[str, Any]:
    right, wrong = record.count(RIGHT), record.count(WRONG)
    failing = not standing.mastered and len(record) >= FAIR_TRIAL and wrong > right
    applies = standing.stuck, standing.due, standing.mastered, standing.attempts > 0, True
    return {
        **standing._asdict(),
        "status": STATUSES[applies.index(True)],
        "latest": len(record),
        "right": right,
        "need": wrong if standing.stuck or failing else 0,
    }


def _by_kc(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    by_kc = defaultdict[str, Counter[str]](Counter)
    for row in rows:
        for kc, cell in row["kcs"].items():
            by_kc[kc].update({cell["status"]: 1, "trouble": cell["need"] > 0, "need": cell["need"]})
    for counts in by_kc.values():  # Under a default, a student has only the KCs that they have met.
        counts["new"] += len(rows) - sum(counts[status] for status in STATUSES)
    keys = *STATUSES, "trouble", "need"
    return [{"kc": kc, **{key: int(by_kc[kc][key]) for key in keys}} for kc in by_kc]


def _spelt(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")
