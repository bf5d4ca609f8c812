"""The routes for teachers: views of a student and a class, overrides, and lists."""

from fastapi import APIRouter

from ckt_adapters.server import bodies, queries, replies
from ckt_adapters.server.queries import PAGE, Limit, Position
from ckt_adapters.server.service import BULK, STUDENT, Reader, Served, Writer
from ckt_engine.errors import InputError

MAX_CELLS = 250_000
"""Students times KCs in one overview."""

routes = APIRouter()


@routes.get(f"{STUDENT}/progress")
def progress(
    engine: Served, student: Reader, lesson: queries.Lesson = None, time: queries.Time = None
) -> replies.Progress:
    """Where the student stands on each KC."""
    standings = engine.progress(student, lesson=lesson, time=queries.moment(time))
    return replies.Progress.model_validate({"progress": standings})


@routes.post("/overview", dependencies=BULK)
def overview(engine: Served, roster: bodies.Roster) -> replies.Overview:
    """The progress of several students. Nothing is stored."""
    kcs = engine.tracer.mastery(engine.tracer.start(), lesson=roster.lesson)
    if len(roster.students) * len(kcs) > MAX_CELLS:
        raise InputError(
            f"an overview may have {MAX_CELLS:,} pairs of student and KC: "
            f"name a lesson, or at most {MAX_CELLS // len(kcs):,} students"
        )
    return replies.Overview.model_validate({"overview": engine.overview(**dict(roster))})


@routes.get(f"{STUDENT}/history")
def history(
    engine: Served,
    student: Reader,
    kc: bodies.Name | None = None,
    after: Position = 0,
    limit: Limit = PAGE,
) -> replies.History:
    """What each answer or override that counts did to one KC, or to each, under today's model."""
    changes, onward = queries.page(engine.history(student, kc), after, limit)
    return replies.History.model_validate({"history": changes, "next": onward})


@routes.get(f"{STUDENT}/answers")
def answers(
    engine: Served, student: Reader, after: Position = 0, limit: Limit = PAGE
) -> replies.Answers:
    """The student's answers as they arrived, oldest first, with retries and retracted ones."""
    stored = [record for record in engine.records(student) if record.event.kind == "answer"]
    records, onward = queries.page(stored, after, limit)
    listed = [
        replies.Answer.model_validate(record.event).model_copy(
            update={"amendment": record.amendment}
        )
        for record in records
    ]
    return replies.Answers(answers=listed, next=onward)


@routes.post(f"{STUDENT}/assignments")
def assign(engine: Served, student: Writer, assignment: bodies.Assignment) -> replies.Update:
    """A teacher's word that a KC is mastered, or is not, or is known with some chance."""
    return replies.Update.model_validate(engine.assign(student, **dict(assignment)))


@routes.post(f"{STUDENT}/resets")
def reset(engine: Served, student: Writer, what: bodies.Reset) -> replies.Update:
    """Start some KCs afresh, or all."""
    return replies.Update.model_validate(engine.reset(student, **dict(what)))


@routes.get("/students", dependencies=BULK)
def students(engine: Served, after: str | None = None, limit: Limit = PAGE) -> replies.Students:
    """The students of whom anything is stored, in the order of their ids."""
    found = engine.students(after=after, limit=limit + 1)
    return replies.Students(students=found[:limit], next=found[-2] if found[limit:] else None)


@routes.get("/lessons")
def lessons(engine: Served, after: Position = 0, limit: Limit = PAGE) -> replies.Lessons:
    """The model's lessons, in its order."""
    model = engine.model
    named, onward = queries.page(list(model.lessons.items()), after, limit)
    listed = [
        replies.Lesson(
            lesson=name,
            thresholds=dict(model.goals(name)),
            problems=list(lesson.problems),
            repeats=lesson.repeats,
        )
        for name, lesson in named
    ]
    return replies.Lessons(lessons=listed, next=onward)
