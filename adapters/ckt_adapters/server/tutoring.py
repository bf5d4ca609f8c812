"""The routes of a tutor's loop. Each is one call of the engine, run in a thread."""

from typing import Annotated

from fastapi import APIRouter, Query

from ckt_adapters.server import bodies
from ckt_adapters.server.service import BULK, STUDENT, Reader, Served, Writer
from ckt_engine.live.batch import observe_all

routes = APIRouter()


@routes.post(f"{STUDENT}/observations")
def observe(engine: Served, student: Writer, answer: bodies.Observation) -> bodies.Update:
    """Record one answer. It is durable when the response arrives."""
    return bodies.Update(**engine.observe(student, **dict(answer))._asdict())


@routes.post("/observations", dependencies=BULK)
def observe_batch(engine: Served, batch: bodies.Batch) -> bodies.Updates:
    """Record answers of any students, in order. If one is refused, none is stored."""
    updates = observe_all(engine, list(map(dict, batch.observations)))
    return bodies.Updates(updates=[bodies.Update(**update._asdict()) for update in updates])


@routes.get(f"{STUDENT}/mastery")
def mastery(
    engine: Served,
    student: Reader,
    lesson: Annotated[bodies.Name | None, Query(description="Judge by its thresholds.")] = None,
) -> bodies.Mastery:
    """The chance of knowing each KC, and the KCs mastered."""
    thresholds = None if lesson is None else engine.model.lesson(lesson).thresholds
    state = engine.state(student)  # Read once, so that the two parts agree.
    mastered = sorted(engine.tracer.mastered(state, thresholds))
    return bodies.Mastery(mastery=engine.tracer.mastery(state), mastered=mastered)


@routes.post(f"{STUDENT}/selection")
def select(
    engine: Served, student: Reader, among: bodies.Selection | None = None
) -> bodies.Decision:
    """Choose the next problem. Nothing is stored."""
    chosen = engine.select(student, **dict(among or {}))
    return bodies.Decision(
        problem=chosen.problem, status=chosen.status, reason=chosen.reason, kcs=sorted(chosen.kcs)
    )


@routes.post(f"{STUDENT}/prediction")
def predict(engine: Served, student: Reader, step: bodies.Step) -> bodies.Prediction:
    """The chance of a right first attempt at a step. Nothing is stored."""
    return bodies.Prediction(predicted=engine.predict(student, **dict(step)))


@routes.post(f"{STUDENT}/retractions")
def retract(engine: Served, student: Writer, answer: bodies.Retraction) -> bodies.Mastery:
    """Trace the student as if one answer had never come."""
    engine.retract(student, answer.event_id)
    return mastery(engine, student)


@routes.post(f"{STUDENT}/regrades")
def regrade(engine: Served, student: Writer, answer: bodies.Regrade) -> bodies.Mastery:
    """Change the outcome of one answer, in its own place in the order."""
    engine.regrade(student, answer.event_id, answer.correct)
    return mastery(engine, student)


@routes.delete(STUDENT)
def erase(engine: Served, student: Writer) -> bodies.Erasure:
    """Remove all that is stored about a student."""
    return bodies.Erasure(erased=engine.erase(student))
