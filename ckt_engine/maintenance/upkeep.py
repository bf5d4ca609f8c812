"""Exporting a course's answers, rebuilding its states, and erasing a student from every course."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ckt_engine.engine import Engine
from ckt_engine.events import Event
from ckt_engine.log.events import as_served
from ckt_engine.model import Model
from ckt_engine.progress import Progress, silent
from ckt_engine.store import Store, counted
from ckt_engine.store.course import Course, split


def answers(
    store: Store, progress: Progress = silent, *, course: str | None = None
) -> Iterator[tuple[str, Event]]:
    """Each (student, answer) that counts, under its latest KCs, for `log_of_events` or `write_log`.

    Overrides are no answers, and are left out.

    Args:
        course: Needed if the store holds several. The empty name is that of models without one.
    """
    chosen = Course.chosen(store, course)
    curriculum = chosen.curriculum()
    for student in each(chosen.students(), "exporting", progress):
        events = counted(chosen.history(student)[1])
        for _, event, _, retry in as_served((student, event) for event in events):
            # After a reset, which is left out, a step counts again though it follows an error.
            kcs = curriculum.applied(event).kcs
            yield student, event._replace(kcs=kcs, may_retry=retry)


def latest_model(store: Store, course: str | None = None) -> Model | None:
    """The course's latest model, if the store remembers one."""
    content = Course.chosen(store, course).curriculum().model
    return Model.from_dict(content) if content else None


def students_by_course(store: Store) -> dict[str, int]:
    return dict(sorted(Counter(split(key)[0] for key in store.students()).items()))


def rebuild_all(
    engine: Engine, *, force: bool = False, rejudge: bool = False, progress: Progress = silent
) -> int:
    """Cache each student's state under the engine's model and rule, and count those not current.

    The model becomes the course's latest, even if it is an earlier one.

    Args:
        force: Trace everyone afresh, as is needed when a rule's code changes but not its name.
        rejudge: Let this model alone decide what is mastered. What earlier ones granted is gone
            for good, though a teacher's word still holds.
    """
    ledger = engine.ledger
    ledger.enrol(lead=True)
    students = each(ledger.course.students(), "rebuilding", progress)
    if rejudge:
        return sum(ledger.rewrite(student, verdicts="afresh") for student in students)
    return sum(ledger.cache(student, force) for student in students)


def erase_student(store: Store, student: str, course: str | None = None) -> bool:
    """Erase a student from one course or from all, and say whether anything was stored."""
    names = {course or ""}
    if course is None:
        names.update(store.courses() or students_by_course(store))
    erased = [Course(store, name).erase(student) for name in sorted(names)]
    return any(erased)


def each(students: Iterable[str], stage: str, progress: Progress) -> Iterator[str]:
    for done, student in enumerate(students, 1):
        yield student
        progress(f"{stage} students", done, None)
