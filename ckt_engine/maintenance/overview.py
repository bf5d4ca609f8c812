"""A class at a glance: `Engine.overview`, with who needs the teacher and on what."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from ckt_engine.state import Standing

STATUSES = ("stuck", "due", "mastered", "learning", "new")


def status(standing: Standing) -> str:
    """The first of `STATUSES` that applies."""
    applies = standing.stuck, standing.due, standing.mastered, standing.attempts > 0, True
    return STATUSES[applies.index(True)]


def summary(overview: Mapping[str, Mapping[str, Standing]]) -> dict[str, Any]:
    """An overview as plain data. Students come with the neediest first, and KCs as they came."""
    by_kc = defaultdict[str, Counter[str]](Counter)
    students: list[dict[str, Any]] = []
    for student, standings in overview.items():
        kcs = {kc: {**own._asdict(), "status": status(own)} for kc, own in standings.items()}
        for kc, standing in kcs.items():
            by_kc[kc][standing["status"]] += 1
        students.append(
            {
                "student": student,
                "mastered": sum(standing.mastered for standing in standings.values()),
                "stuck": [kc for kc in standings if standings[kc].stuck],
                "due": [kc for kc in standings if standings[kc].due],
                "kcs": kcs,
            }
        )
    students.sort(key=lambda s: (-len(s["stuck"]), -len(s["due"]), s["mastered"], s["student"]))
    for counts in by_kc.values():  # Under a default, a student has only the KCs that they have met.
        counts["new"] += len(students) - counts.total()
    return {
        "students": len(students),
        "kcs": len(by_kc),
        "stuck": sum(bool(row["stuck"]) for row in students),
        "due": sum(bool(row["due"]) for row in students),
        "finished": sum(0 < row["mastered"] == len(by_kc) for row in students),
        "by_kc": [{"kc": kc, **{name: by_kc[kc][name] for name in STATUSES}} for kc in by_kc],
        "by_student": students,
    }
