"""The app: its routes put together, those for operators, and how errors become responses."""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client.exposition import choose_encoder

from ckt_adapters.server import schema
from ckt_adapters.server.guard import Guard, failure, own_path
from ckt_adapters.server.routes import routes
from ckt_adapters.server.service import Service, Serving, probe
from ckt_engine import Engine, Selector, validation
from ckt_engine.errors import (
    CktError,
    EventConflictError,
    InputError,
    StoreError,
    StoreUnavailableError,
    UnknownIdError,
    listed,
    shown,
)

HEALTH_SECONDS = 4.0

_STATUSES = {EventConflictError: 409, UnknownIdError: 404, InputError: 422, StoreError: 503}
_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schema.Failure, "description": "Refused; nothing was changed."},
    503: {"model": schema.Failure, "description": "The store is out of reach; send it again."},
}
_NAMED_STUDENT = re.compile(r"""student (['"]).*\1""")

_log = logging.getLogger(__name__)


def create_app(
    engine: Engine,
    *,
    token: str | None = None,
    selectors: Mapping[str, Selector] | None = None,
    reload: Callable[[], Engine] | None = None,
) -> FastAPI:
    """The service as an ASGI app. Without a token, it must only be served on loopback.

    Args:
        selectors: Those that a call may name, beside the built-in ones.
        reload: Gives the engine to go on with, when `POST /reload` asks.
    """
    app = FastAPI(
        title="ckt-engine",
        version=version("ckt-engine"),
        summary="Conjunctive knowledge tracing: send answers, and ask what a student needs next.",
        responses=_FAILURES,
        redirect_slashes=False,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        dependencies=[Depends(_known_query)],
    )
    app.state.service = service = Service(engine, selectors or {}, reload)
    # The guard checks the token. This only gives the OpenAPI page its Authorize button.
    bearer = [] if token is None else [Depends(HTTPBearer(auto_error=False))]
    app.include_router(routes, dependencies=bearer)
    app.post("/reload", name="reload", dependencies=bearer)(_reload)
    app.get("/metrics", dependencies=bearer, response_class=PlainTextResponse)(metrics)
    app.get("/health")(health)
    app.add_exception_handler(CktError, _refused)
    app.add_exception_handler(RequestValidationError, _malformed)
    token = None if token is None else validation.identifier(token, "token")
    app.add_middleware(Guard, token=token, metrics=service.metrics)
    return app


async def health(service: Serving) -> schema.Health:
    """Whether the store can be read."""
    engine = service.engine
    try:
        async with asyncio.timeout(HEALTH_SECONDS):
            # These are not the routes' threads, which may all be busy.
            await asyncio.to_thread(probe, engine)
    except TimeoutError:
        raise StoreUnavailableError(f"the store gave no answer in {HEALTH_SECONDS:g} s") from None
    return schema.Health(status="ok", fingerprint=engine.tracer.fingerprint)


async def metrics(service: Serving, request: Request) -> Response:
    """Counts and times for Prometheus. They hold no student's id."""
    encode, kind = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(service.metrics.registry), headers={"Content-Type": kind})


def _reload(service: Serving) -> schema.Health:
    """Read the model again. If it cannot be used, the old one stays."""
    service.reload()
    return schema.Health(status="ok", fingerprint=service.engine.tracer.fingerprint)


async def _known_query(request: Request) -> None:
    """A misspelt parameter must not pass for an absent one, nor the last of two for both."""
    query = request.query_params
    known = [field.alias for field in request.scope["route"].dependant.query_params]
    for name in query:
        if name not in known:
            takes = listed(known) or "none"
            raise InputError(f"unknown query parameter {shown(name)}: this route takes {takes}")
        if len(query.getlist(name)) > 1:
            raise InputError(f"the query parameter {shown(name)} may be given only once")


async def _refused(request: Request, error: Exception) -> Response:
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
    cause = str(error)
    if status >= 500:
        _log.error("%s", _NAMED_STUDENT.sub("a student", cause))  # No erasure reaches a log.
        # The health check needs no token, so it must not tell where the database is.
        cause = "the store is out of reach" if own_path(request.scope) == "/health" else cause
    return failure(status, cause, {"Retry-After": "1"} if status == 503 else None)


async def _malformed(request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    faults = (
        f"{'.'.join(str(part)[:40] for part in fault['loc'])}: {fault['msg']}"
        for fault in error.errors()[:5]
    )
    return failure(422, "; ".join(faults))
