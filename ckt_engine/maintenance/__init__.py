"""Work on a whole store: export, copy, rebuild and compare. Each is safe beside live workers."""

from collections.abc import Iterator, Mapping
from functools import partial

import attrs

from ckt_engine.display.progress import Progress, silent
from ckt_engine.engine import Engine
from ckt_engine.errors import EventConflictError, shown
from ckt_engine.live.writing import until_written
from ckt_engine.state import Event
from ckt_engine.store import Store, counted


@attrs.frozen
class Change:
    """The KCs that one student would gain and lose."""

    gained: frozenset[str]
    lost: frozenset[str]


@attrs.frozen
class Diff:
    """How many students there are, and the change for each whose mastery would differ."""

    students: int
    changes: Mapping[str, Change]


def answers(store: Store, progress: Progress = silent) -> Iterator[tuple[str, Event]]:
    """Each (student, event) that counts, for `log_of_events` or `write_log`."""
    for student in _each(store, "exporting", progress):
        for event in counted(store.history(student)[1]):
            yield student, event


def rebuild_all(engine: Engine, *, force: bool = False, progress: Progress = silent) -> int:
    """Cache each student's state under the engine's model and rule, and count those not current.

    Args:
        force: Trace everyone afresh, as is needed when a rule's code changes but not its name.
    """
    store, tracer = engine.store, engine.tracer
    rebuilt = 0

    def attempt(student: str) -> bool:
        nonlocal rebuilt
        if force:
            state, (version, pending) = None, store.history(student)
        else:
            version, state, pending, _ = store.load(student, tracer.fingerprint)
        if not pending:
            return True
        written = store.commit(student, version, None, tracer.rebuild(counted(pending), state))
        rebuilt += written
        return written

    for student in _each(store, "rebuilding", progress):
        until_written(student, partial(attempt, student))
    return rebuilt


def copy_students(source: Store, engine: Engine, progress: Progress = silent) -> int:
    """Copy records exactly into the engine's store, and count the students not yet up to date.

    Unlike a log, a copy keeps retries, retractions and first results.
    """
    copied = 0
    if strays := sorted(set(engine.store.students()).difference(source.students())):
        raise EventConflictError(
            f"the target store has students that the source lacks, {shown(strays)}: "
            "if they were erased since the last copy, erase them there too"
        )

    def attempt(student: str, write: bool) -> bool:
        nonlocal copied
        records = source.history(student)[1]
        version, present = engine.store.history(student)
        if [r.event for r in present] != [r.event for r in records[: len(present)]]:
            raise EventConflictError(
                f"student {shown(student)} has other answers in the target store: "
                "copy into an empty one"
            )
        if any(r.amendment and not own.amendment for r, own in zip(present, records, strict=False)):
            raise EventConflictError(
                f"student {shown(student)} has a retraction or regrade in the target store that "
                "the source lacks: make it there too, or erase the student from the target"
            )
        if not write or list(present) == list(records):
            return True
        state = engine.tracer.rebuild(counted(records))
        written = engine.store.rewrite(student, version, records, state)
        copied += written
        return written

    for stage, write in ("checking", False), ("copying", True):
        for student in _each(source, stage, progress):
            until_written(student, partial(attempt, student, write))
    return copied


def diff(
    old: Engine, new: Engine, *, lesson: str | None = None, progress: Progress = silent
) -> Diff:
    """Who in `old`'s store would gain or lose mastery under `new`. Nothing is written."""
    thresholds = [None if lesson is None else e.model.lesson(lesson).thresholds for e in (old, new)]
    students, changes = 0, {}
    for student in _each(old.store, "comparing", progress):
        students += 1
        # Both sides trace one reading, so that a live answer cannot pass for a change.
        events = counted(old.store.history(student)[1])
        before, after = (
            tracer.mastered(tracer.rebuild(events), own)
            for tracer, own in zip((old.tracer, new.tracer), thresholds, strict=True)
        )
        if before != after:
            changes[student] = Change(after - before, before - after)
    return Diff(students, changes)


def _each(store: Store, stage: str, progress: Progress) -> Iterator[str]:
    for done, student in enumerate(store.students(), 1):
        yield student
        progress(f"{stage} students", done, None)
