"""The routes. Each is one call of the engine, run in a thread."""

import logging
from importlib.metadata import version
from typing import Annotated, Any
from urllib.parse import unquote_to_bytes

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer

from ckt_adapters.server import bodies
from ckt_adapters.server.guard import Guard, failure
from ckt_engine import Engine
from ckt_engine.errors import CktError, EventConflictError, InputError, StoreError, UnknownIdError
from ckt_engine.live import validation
from ckt_engine.live.batch import observe_all

_STATUSES = {EventConflictError: 409, UnknownIdError: 404, InputError: 422, StoreError: 503}
_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": bodies.Failure, "description": "Refused; nothing was changed."},
    503: {"model": bodies.Failure, "description": "The store is out of reach; send it again."},
}
_STUDENT = "/students/{student:path}"

_log = logging.getLogger(__name__)


def create_app(engine: Engine, *, token: str | None = None) -> FastAPI:
    """The service as an ASGI app. Without a token, it must only be served on loopback."""
    app = FastAPI(
        title="ckt-engine",
        version=version("ckt-engine"),
        summary="Conjunctive knowledge tracing: send answers, and ask what a student needs next.",
        responses=_FAILURES,
        redirect_slashes=False,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.engine = engine
    # The guard checks the token. This only gives the OpenAPI page its Authorize button.
    bearer = [] if token is None else [Depends(HTTPBearer(auto_error=False))]
    app.include_router(_routes, dependencies=bearer)
    app.get("/health")(health)
    app.add_exception_handler(CktError, _refused)
    app.add_exception_handler(RequestValidationError, _malformed)
    app.add_middleware(
        Guard, token=None if token is None else validation.identifier(token, "token")
    )
    return app


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


async def _student(student: str) -> str:
    try:
        name = unquote_to_bytes(student.encode("latin-1")).decode()
    except UnicodeError:
        raise InputError("the student's id must be UTF-8, percent-encoded") from None
    if len(name) > bodies.MAX_ID:
        raise InputError(f"the student's id may have at most {bodies.MAX_ID} characters")
    return name


Served = Annotated[Engine, Depends(_engine)]
Student = Annotated[str, Depends(_student)]

_routes = APIRouter()


@_routes.post(f"{_STUDENT}/observations")
def observe(engine: Served, student: Student, answer: bodies.Observation) -> bodies.Update:
    """Record one answer. It is durable when the response arrives."""
    return bodies.Update(**engine.observe(student, **dict(answer))._asdict())


@_routes.post("/observations")
def observe_batch(engine: Served, batch: bodies.Batch) -> bodies.Updates:
    """Record answers of any students, in order. If one is refused, none is stored."""
    updates = observe_all(engine, list(map(dict, batch.observations)))
    return bodies.Updates(updates=[bodies.Update(**update._asdict()) for update in updates])


@_routes.get(f"{_STUDENT}/mastery")
def mastery(
    engine: Served,
    student: Student,
    lesson: Annotated[bodies.Name | None, Query(description="Judge by its thresholds.")] = None,
) -> bodies.Mastery:
    """The chance of knowing each KC, and the KCs mastered."""
    thresholds = None if lesson is None else engine.model.lesson(lesson).thresholds
    state = engine.state(student)  # Read once, so that the two parts agree.
    mastered = sorted(engine.tracer.mastered(state, thresholds))
    return bodies.Mastery(mastery=engine.tracer.mastery(state), mastered=mastered)


@_routes.post(f"{_STUDENT}/selection")
def select(
    engine: Served, student: Student, among: bodies.Selection | None = None
) -> bodies.Decision:
    """Choose the next problem. Nothing is stored."""
    chosen = engine.select(student, **dict(among or {}))
    return bodies.Decision(
        problem=chosen.problem, status=chosen.status, reason=chosen.reason, kcs=sorted(chosen.kcs)
    )


@_routes.post(f"{_STUDENT}/prediction")
def predict(engine: Served, student: Student, step: bodies.Step) -> bodies.Prediction:
    """The chance of a right first attempt at a step. Nothing is stored."""
    return bodies.Prediction(predicted=engine.predict(student, **dict(step)))


@_routes.post(f"{_STUDENT}/retractions")
def retract(engine: Served, student: Student, answer: bodies.Retraction) -> bodies.Mastery:
    """Trace the student as if one answer had never come."""
    engine.retract(student, answer.event_id)
    return mastery(engine, student)


@_routes.post(f"{_STUDENT}/regrades")
def regrade(engine: Served, student: Student, answer: bodies.Regrade) -> bodies.Mastery:
    """Change the outcome of one answer, in its own place in the order."""
    engine.regrade(student, answer.event_id, answer.correct)
    return mastery(engine, student)


@_routes.delete(_STUDENT)
def erase(engine: Served, student: Student) -> bodies.Erasure:
    """Remove all that is stored about a student."""
    return bodies.Erasure(erased=engine.erase(student))


def health(engine: Served) -> bodies.Health:
    """Whether the store can be read."""
    engine.state("health check")
    return bodies.Health(status="ok", fingerprint=engine.tracer.fingerprint)


async def _refused(request: Request, error: Exception) -> Response:
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
    cause = str(error)
    if status >= 500:
        _log.error("%s", cause)
        # The health check needs no token, so it must not tell where the database is.
        cause = "the store is out of reach" if request.scope["path"] == "/health" else cause
    return failure(status, cause, {"Retry-After": "1"} if status == 503 else None)


async def _malformed(request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    faults = (
        f"{'.'.join(str(part)[:40] for part in fault['loc'])}: {fault['msg']}"
        for fault in error.errors()[:5]
    )
    return failure(422, "; ".join(faults))
