"""What a change of model or rule would do to the students of a store."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import attrs

from ckt_engine.engine import Engine
from ckt_engine.errors import ModelError
from ckt_engine.events import Time
from ckt_engine.maintenance.coverage import summary, unfinishable
from ckt_engine.maintenance.upkeep import each
from ckt_engine.model import Model, successors
from ckt_engine.progress import Progress, silent
from ckt_engine.state import State
from ckt_engine.store.course import Course
from ckt_engine.store.verdicts import CourseTracer


@attrs.frozen
class MasteryShift:
    """The KCs that one student would gain and lose."""

    gained: frozenset[str]
    lost: frozenset[str]


@attrs.frozen
class Dropped:
    """What the old model has and the new one lacks.

    Attributes:
        steps: For each problem that stays, those of its steps that go.
        kcs: For each KC whose evidence would no longer count for it, or for its successors, the
            number of students who have some.
    """

    problems: list[str]
    steps: dict[str, list[str]]
    lessons: list[str]
    kcs: dict[str, int]


@attrs.frozen
class Diff:
    """How many students there are, and the change for each whose mastery would differ.

    Attributes:
        rejudged: For each student who has any, the KCs that `rejudge` would take from them.
        due: Likewise the KCs that would fall due for review.
        warnings: Why the new model cannot simply take the old one's place, if it cannot.
    """

    students: int
    changes: Mapping[str, MasteryShift]
    dropped: Dropped
    warnings: list[str]
    rejudged: Mapping[str, frozenset[str]]
    due: Mapping[str, frozenset[str]]

    def to_dict(self) -> dict[str, Any]:
        """Totals, then KCs and students with losses first, since a student notices those."""
        changes = sorted(
            self.changes.items(), key=lambda c: (-len(c[1].lost), -len(c[1].gained), c[0])
        )
        gained = Counter(kc for _, change in changes for kc in change.gained)
        lost = Counter(kc for _, change in changes for kc in change.lost)
        kcs = sorted(gained | lost, key=lambda kc: (-lost[kc], -gained[kc], kc))
        return {
            "students": self.students,
            "gaining": sum(bool(change.gained) for _, change in changes),
            "losing": sum(bool(change.lost) for _, change in changes),
            "rejudged": _totals(self.rejudged),
            "due": _totals(self.due),
            "dropped": attrs.asdict(self.dropped),
            "warnings": self.warnings,
            "kcs": {kc: {"gained": gained[kc], "lost": lost[kc]} for kc in kcs},
            "changes": {
                name: {"gained": sorted(c.gained), "lost": sorted(c.lost)} for name, c in changes
            },
        }


def diff(
    old: Engine, new: Engine, *, lesson: str | None = None, progress: Progress = silent
) -> Diff:
    """Who in `old`'s store would gain or lose mastery under `new`. Nothing is written.

    Students keep what is on record, so a loss is rare: a KC has been dropped, or `new` is a
    textbook model. Mastery that a renamed KC passes on to its successors is no change.
    """
    was, now = (Course(old.store, engine.model.course) for engine in (old, new))
    before = CourseTracer.after(was.curriculum(), old.tracer)
    after = CourseTracer.after(now.curriculum(), new.tracer)
    renamed = {
        kc: heirs
        for kc, heirs in after.curriculum.links.items()
        if heirs != before.curriculum.links.get(kc)
    }
    if lesson is not None:
        for engine in old, new:
            engine.model.lesson(lesson)  # An unknown one is refused even with no students.
    students, changes, unheard = 0, {}, Counter[str]()
    rejudged, due, time = {}, {}, old.dated(None)
    for student in each(was.students(), "comparing", progress):
        students += 1
        # Both sides trace one reading, so that a live answer cannot pass for a change.
        records = was.history(student)[1]
        first = before.traced(records).state
        records = records if now.name == was.name else now.history(student)[1]
        afresh = new.tracer.rebuild(after.events(records))
        second = after.upheld(afresh, records, set()).state
        had = frozenset(successors(old.tracer.mastered(first, lesson=lesson), renamed))
        has = new.tracer.mastered(second, lesson=lesson)
        if had != has:
            changes[student] = MasteryShift(has - had, had - has)
        if doubted := has - new.tracer.mastered(afresh, lesson=lesson):
            rejudged[student] = doubted
        were_due = successors(_due(old, first, lesson, time), renamed)
        if falling := _due(new, second, lesson, time).difference(were_due):
            due[student] = falling
        unheard.update(
            kc
            for kc in first.beliefs
            if second.beliefs.keys().isdisjoint(successors([kc], renamed))
        )
    dropped = _dropped(old.model, new.model, dict(unheard.most_common()))
    warnings = _warnings(old.model, after, now)
    if obstacles := unfinishable(new.model, new.tracer.rule):
        warnings.append(f"under the new model, {summary(obstacles)}")
    return Diff(students, changes, dropped, warnings, rejudged, due)


def _due(engine: Engine, state: State, lesson: str | None, time: Time | None) -> frozenset[str]:
    standings = engine.tracer.progress(state, lesson=lesson, time=time)
    return frozenset(kc for kc, standing in standings.items() if standing.due)


def _totals(kcs: Mapping[str, frozenset[str]]) -> dict[str, Any]:
    worst_first = sorted(kcs, key=lambda student: (-len(kcs[student]), student))
    by_student = {student: sorted(kcs[student]) for student in worst_first}
    return {"students": len(kcs), "kcs": sum(map(len, kcs.values())), "by_student": by_student}


def _dropped(old: Model, new: Model, kcs: dict[str, int]) -> Dropped:
    steps = {
        problem: [step for step in steps if step not in new.problems[problem]]
        for problem, steps in old.problems.items()
        if problem in new.problems
    }
    return Dropped(
        problems=[problem for problem in old.problems if problem not in new.problems],
        steps={problem: gone for problem, gone in steps.items() if gone},
        lessons=[lesson for lesson in old.lessons if lesson not in new.lessons],
        kcs=kcs,
    )


def _warnings(old: Model, tracing: CourseTracer, course: Course) -> list[str]:
    new, warnings = tracing.tracer.model, []
    if old.course != new.course:
        warnings.append(
            "the new model has another course, so it sees none of the old one's answers"
        )
    if old.problems and not new.problems:
        warnings.append("the new model has no problems, so it cannot select, nor map any step")
    if old.default is None and new.default is not None:
        warnings.append("the new model has a default, so it accepts misspelt KCs")
    if not course.name and not tracing.is_among(course.stamps()):
        try:
            course.curriculum().check_same_course(new)
        except ModelError as error:
            warnings.append(f"the store will refuse the new model: {error}")
    return warnings
