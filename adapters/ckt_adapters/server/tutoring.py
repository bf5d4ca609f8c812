"""The routes of a tutor's loop. Each is one call of the engine, run in a thread."""

from fastapi import APIRouter

from ckt_adapters.server import bodies, queries, replies
from ckt_adapters.server.service import BULK, STUDENT, Reader, Served, Serving, Writer
from ckt_engine.declarations import plug_in_name
from ckt_engine.selectors import BUILT_IN_SELECTORS

routes = APIRouter()


@routes.post(f"{STUDENT}/observations")
def observe(service: Serving, student: Writer, answer: bodies.Observation) -> replies.Update:
    """Record one answer. It is durable when the response arrives."""
    update = service.engine.observe(student, **dict(answer))
    service.metrics.answers.inc()
    return replies.Update.model_validate(update)


@routes.post("/observations", dependencies=BULK)
def observe_batch(service: Serving, batch: bodies.Batch) -> replies.Updates:
    """Record answers of any students, in order. If one is refused, none is stored."""
    updates = service.engine.observe_all(list(map(dict, batch.observations)))
    service.metrics.answers.inc(len(updates))
    return replies.Updates.model_validate({"updates": updates})


@routes.get(f"{STUDENT}/mastery")
def mastery(
    engine: Served, student: Reader, lesson: queries.Lesson = None, time: queries.Time = None
) -> replies.Mastery:
    """The chance of knowing each KC, and the KCs mastered."""
    standings = engine.progress(student, lesson=lesson, time=queries.moment(time)).items()
    return replies.Mastery(
        mastery={kc: standing.known for kc, standing in standings},
        mastered=[kc for kc, standing in standings if standing.mastered],
    )


@routes.post(f"{STUDENT}/selection")
def select(
    service: Serving, student: Reader, among: bodies.Selection | None = None
) -> replies.Decision:
    """Choose the next problem. Nothing is stored."""
    engine, options = service.engine, dict(among or {})
    name = options.pop("selector", None)
    selector = engine.selector if name is None else service.selector(name)
    decision = engine.select(student, selector=selector, **options)
    label = name or plug_in_name(selector, BUILT_IN_SELECTORS)
    service.metrics.decisions.labels(label, decision.status).inc()
    return replies.Decision.model_validate(decision)


@routes.post(f"{STUDENT}/prediction")
def predict(engine: Served, student: Reader, step: bodies.Step) -> replies.Prediction:
    """The chance of a right first attempt at a step. Nothing is stored."""
    return replies.Prediction(predicted=engine.predict(student, **dict(step)))


@routes.post(f"{STUDENT}/retractions")
def retract(engine: Served, student: Writer, event: bodies.Retraction) -> replies.Mastery:
    """Trace the student as if one answer or override had never come."""
    engine.retract(student, event.event_id)
    return mastery(engine, student)


@routes.post(f"{STUDENT}/regrades")
def regrade(engine: Served, student: Writer, answer: bodies.Regrade) -> replies.Mastery:
    """Change the outcome of one answer, in its own place in the order."""
    engine.regrade(student, **dict(answer))
    return mastery(engine, student)


@routes.delete(STUDENT)
def erase(engine: Served, student: Writer) -> replies.Erasure:
    """Remove all that is stored about a student."""
    return replies.Erasure(erased=engine.erase(student))
