"""The routes of a tutor's loop, and then a teacher's. Each runs in a thread."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query

from ckt_adapters.server import schema
from ckt_adapters.server.schema import MAX_BATCH, Moment, Name
from ckt_adapters.server.service import BULK, Reader, Served, Serving, Writer
from ckt_engine.errors import InputError
from ckt_engine.events import Event
from ckt_engine.selectors import selector_name

STUDENT = "/students/{student:path}"
MAX_CELLS = 250_000  # Students times KCs in one overview.
PAGE = 100

KC = Annotated[Name | None, Query(description="Only this KC. By default, each.")]
Lesson = Annotated[Name | None, Query(description="Only its KCs, judged by its thresholds.")]
Time = Annotated[Moment | None, Query(description="ISO 8601 or Unix seconds. By default, now.")]
Limit = Annotated[int, Query(ge=1, le=MAX_BATCH, description="The most items on a page.")]
Position = Annotated[int, Query(ge=0, description="The `next` of the page before.")]

routes = APIRouter()


@routes.post(f"{STUDENT}/observations")
def observe(service: Serving, student: Writer, answer: schema.Observation) -> schema.Update:
    """Record one answer. It is durable when the response arrives."""
    update = service.engine.observe(student, **dict(answer))
    service.metrics.answers.inc()
    return schema.Update.model_validate(update)


@routes.post("/observations", dependencies=BULK)
def observe_batch(service: Serving, batch: schema.Batch) -> schema.Updates:
    """Record answers of any students, in order. If one is refused, none is stored."""
    updates = service.engine.observe_all(list(map(dict, batch.observations)))
    service.metrics.answers.inc(len(updates))
    return schema.Updates.model_validate({"updates": updates})


@routes.get(f"{STUDENT}/mastery")
def mastery(
    engine: Served, student: Reader, lesson: Lesson = None, time: Time = None
) -> schema.Mastery:
    """The chance of knowing each KC, and the KCs mastered."""
    standings = engine.progress(student, lesson=lesson, time=time).items()
    return schema.Mastery(
        mastery={kc: standing.known for kc, standing in standings},
        mastered=[kc for kc, standing in standings if standing.mastered],
    )


@routes.post(f"{STUDENT}/selection")
def select(
    service: Serving, student: Reader, among: schema.Selection | None = None
) -> schema.Decision:
    """Choose the next problem. Nothing is stored."""
    engine, options = service.engine, dict(among or {})
    name = options.pop("selector", None)
    selector = engine.selector if name is None else service.selector(name)
    decision = engine.select(student, selector=selector, **options)
    service.metrics.decisions.labels(name or selector_name(selector), decision.status).inc()
    return schema.Decision.model_validate(decision)


@routes.post(f"{STUDENT}/placement")
def place(engine: Served, student: Writer, when: schema.Timed | None = None) -> schema.Mastery:
    """End the placement test, and credit what it found. A second call changes nothing."""
    engine.place(student, **dict(when or {}))
    return mastery(engine, student)


@routes.get(f"{STUDENT}/lessons")
def lesson_statuses(engine: Served, student: Reader) -> schema.LessonStatuses:
    """Whether each lesson is locked, open or finished."""
    return schema.LessonStatuses(lessons=engine.lessons(student))


@routes.get(f"{STUDENT}/skippable")
def skip(engine: Served, student: Reader, problem: Name, time: Time = None) -> schema.Skippable:
    """Whether the student can safely skip a problem."""
    return schema.Skippable(skippable=engine.skippable(student, problem, time=time))


@routes.post(f"{STUDENT}/prediction")
def predict(engine: Served, student: Reader, step: schema.Step) -> schema.Prediction:
    """The chance of a right first attempt at a step. Nothing is stored."""
    return schema.Prediction(predicted=engine.predict(student, **dict(step)))


@routes.post(f"{STUDENT}/retractions")
def retract(engine: Served, student: Writer, event: schema.Retraction) -> schema.Mastery:
    """Trace the student as if one answer or override had never come."""
    engine.retract(student, event.event_id)
    return mastery(engine, student)


@routes.post(f"{STUDENT}/regrades")
def regrade(engine: Served, student: Writer, answer: schema.Regrade) -> schema.Mastery:
    """Change the outcome of one answer, in its own place in the order."""
    engine.regrade(student, **dict(answer))
    return mastery(engine, student)


@routes.delete(STUDENT)
def erase(engine: Served, student: Writer) -> schema.Erasure:
    """Remove all that is stored about a student."""
    return schema.Erasure(erased=engine.erase(student))


@routes.get(f"{STUDENT}/progress")
def progress(
    engine: Served, student: Reader, lesson: Lesson = None, time: Time = None
) -> schema.Progress:
    """Where the student stands on each KC."""
    standings = engine.progress(student, lesson=lesson, time=time)
    return schema.Progress.model_validate({"progress": standings})


@routes.post("/overview", dependencies=BULK)
def overview(engine: Served, roster: schema.Roster) -> schema.Overview:
    """The progress of several students. Nothing is stored."""
    kcs = engine.tracer.mastery(engine.tracer.start(), lesson=roster.lesson)
    if len(roster.students) * len(kcs) > MAX_CELLS:
        raise InputError(
            f"an overview may have {MAX_CELLS:,} pairs of student and KC: "
            f"name a lesson, or at most {MAX_CELLS // len(kcs):,} students"
        )
    return schema.Overview.model_validate({"overview": engine.overview(**dict(roster))})


@routes.get(f"{STUDENT}/history")
def history(
    engine: Served, student: Reader, kc: KC = None, after: Position = 0, limit: Limit = PAGE
) -> schema.History:
    """What each answer or override that counts did to one KC, or to each, under today's model."""
    changes = engine.history(student, kc)
    return schema.History.model_validate(_page("history", changes, after, limit))


@routes.get(f"{STUDENT}/answers")
def answers(
    engine: Served, student: Reader, after: Position = 0, limit: Limit = PAGE
) -> schema.Answers:
    """The student's answers as they arrived, oldest first, with retries and retracted ones."""
    listed = [
        record.event._asdict() | {"score": record.event.credit, "amendment": record.amendment}
        for record in engine.records(student)
        if isinstance(record.event, Event)
    ]
    return schema.Answers.model_validate(_page("answers", listed, after, limit))


@routes.post(f"{STUDENT}/assignments")
def assign(engine: Served, student: Writer, assignment: schema.Assignment) -> schema.Update:
    """A teacher's word that a KC is mastered, or is not, or is known with some chance."""
    return schema.Update.model_validate(engine.assign(student, **dict(assignment)))


@routes.post(f"{STUDENT}/resets")
def reset(engine: Served, student: Writer, what: schema.Reset) -> schema.Update:
    """Start some KCs afresh, or all."""
    return schema.Update.model_validate(engine.reset(student, **dict(what)))


@routes.get("/students", dependencies=BULK)
def students(engine: Served, after: str | None = None, limit: Limit = PAGE) -> schema.Students:
    """The students of whom anything is stored, in the order of their ids."""
    found = engine.students(after=after, limit=limit + 1)
    return schema.Students(students=found[:limit], next=found[-2] if found[limit:] else None)


@routes.get("/lessons")
def lessons(engine: Served, after: Position = 0, limit: Limit = PAGE) -> schema.Lessons:
    """The model's lessons, in its order."""
    goals = engine.tracer.goals.by_lesson
    listed = [
        {"lesson": name, "thresholds": goals[name], "problems": it.problems, "repeats": it.repeats}
        for name, it in engine.model.lessons.items()
    ]
    return schema.Lessons.model_validate(_page("lessons", listed, after, limit))


def _page(key: str, items: Sequence[object], after: int, limit: int) -> dict[str, object]:
    """The items on one page, and where the next begins if there is one."""
    end = after + limit
    return {key: items[after:end], "next": str(end) if end < len(items) else None}
