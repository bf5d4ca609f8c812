"""Copying a store exactly, and again, without undoing anything that was done in the target."""

from collections.abc import Sequence
from functools import partial

import attrs

from ckt_engine.engine import Engine
from ckt_engine.errors import EventConflictError, listed, shown
from ckt_engine.maintenance.upkeep import each, students_by_course
from ckt_engine.progress import Progress, silent
from ckt_engine.store import Record, Store, counted
from ckt_engine.store.course import Course
from ckt_engine.store.ledger import attempts


def copy_students(
    source: Store, engine: Engine, progress: Progress = silent, *, from_course: str | None = None
) -> int:
    """Copy records exactly into the engine's store, and count the students not yet up to date.

    Unlike a log, a copy keeps retries, overrides, retractions, first results and erasures.

    Args:
        from_course: Copy only this course, and into the engine's. The empty name is that of
            models without one. By default, every course is copied under its own name.
    """
    if from_course is None:
        names = sorted({*students_by_course(source), *source.courses()}) or [""]
        copies = [_Copy(Course(source, name), Course(engine.store, name)) for name in names]
    else:
        copies = [_Copy(Course.chosen(source, from_course), engine.ledger.course)]
    for copy in copies:
        copy.check(progress)
    engine.store.add_erased(source.erased())
    return sum(copy.write(engine, progress) for copy in copies)


class _Copy:
    def __init__(self, source: Course, target: Course) -> None:
        self.source, self.target = source, target
        self.inherited = source.curriculum().former
        former = {*target.curriculum().former, *self.inherited, source.name}
        self.former = sorted(former - {target.name})

    def check(self, progress: Progress) -> None:
        if strays := sorted(set(self.target.students()).difference(self.source.students())):
            raise EventConflictError(
                f"the target store has students that the source lacks, {listed(strays)}: "
                "if they were erased since the last copy, erase them there too"
            )
        for student in each(self.source.students(), "checking", progress):
            self._records(student, self.target.history(student)[1])

    def write(self, engine: Engine, progress: Progress) -> int:
        self._copy_curriculum()
        ours = self.target.name == engine.ledger.course.name
        if ours and self.source.name != self.target.name:
            engine.ledger.enrol(lead=True)  # The source's latest model is of another course.
        copied = 0
        for student in each(self.source.students(), "copying", progress):
            if ours:
                copied += engine.ledger.rewrite(
                    student, partial(self._records, student), "as they are"
                )
            else:
                copied += self._write_untraced(engine, student)
        return copied

    def _records(self, student: str, present: Sequence[Record]) -> list[Record] | None:
        """What the target is to hold, or None if it holds that already."""
        records = self.source.history(student)[1]
        if [r.event for r in present] != [r.event for r in records[: len(present)]]:
            raise EventConflictError(
                f"student {shown(student)} has other answers in the target store: "
                "copy into an empty one"
            )
        pairs = list(zip(present, records, strict=False))
        if any(there.amendment and counted([there]) != counted([here]) for there, here in pairs):
            raise EventConflictError(
                f"student {shown(student)} has a retraction or regrade in the target store that "
                "differs from the source's: make the two agree"
            )
        added = records[len(present) :]
        events = [record.event for record in added]
        # A student who was erased in the source, and has come back there, is copied like any other.
        there = self.target.erased(student, events, self.former)
        if any(there) and there != self.source.erased(student, events, self.inherited):
            raise EventConflictError(
                f"student {shown(student)} was erased from the target: "
                "erase them from the source too"
            )
        merged = [here._replace(amendment=it.amendment or here.amendment) for it, here in pairs]
        changed = added or any(
            a.amendment != b.amendment for a, b in zip(present, merged, strict=True)
        )
        return [*merged, *added] if changed else None

    def _copy_curriculum(self) -> None:
        """Bring the target's record up to date with any model that has written to the source."""
        for _ in attempts("the course"):
            was, stamps = self.target.stamps(), self.source.stamps()
            # Even an empty record is kept, since erasure finds the courses by their records.
            news = [stamp for stamp in stamps or ["none"] if stamp not in was]
            latest = self.source if news and (stamps or not was) else self.target
            curriculum = attrs.evolve(latest.curriculum(), former=self.former)
            if self.target.remember(was, [*was, *news], curriculum):
                return

    def _write_untraced(self, engine: Engine, student: str) -> bool:
        """Another course's model is not at hand, so its state is left for its next reader."""
        state = engine.tracer.start()._replace(fingerprint="none")
        for _ in attempts(student):
            version, present = self.target.history(student)
            records = self._records(student, present)
            if records is None or self.target.store.rewrite(
                self.target.key(student), version, records, state
            ):
                break
        return records is not None
