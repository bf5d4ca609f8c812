"""What every route is given: the engine of the moment, the metrics, and its student's turn."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated
from urllib.parse import unquote_to_bytes
from weakref import WeakValueDictionary

from fastapi import Depends, Request
from prometheus_client import CollectorRegistry, Counter, Histogram, Info, ProcessCollector

from ckt_adapters.server.schema import MAX_ID
from ckt_engine import Engine, Selector
from ckt_engine.errors import InputError, StoreUnavailableError, UnknownIdError, listed, shown
from ckt_engine.selectors import BUILT_IN_SELECTORS

PATIENCE = 4.0  # Seconds that a request waits for its turn.
_BULK_CALLS = 8
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics:
    """For Prometheus, in a registry of the app's own. No label comes from a request."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter, timer = partial(Counter, registry=registry), partial(Histogram, registry=registry)
        self.requests = counter("ckt_requests", "Requests answered.", ["route", "status"])
        self.seconds = timer("ckt_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS)
        self.answers = counter("ckt_answers", "Answers acknowledged, resent ones too.")
        self.decisions = counter("ckt_decisions", "Selections made.", ["selector", "status"])
        self.model = Info("ckt_model", "The model and rule being served.", registry=registry)


class Service:
    """One app's engine, selectors and metrics."""

    def __init__(
        self, engine: Engine, selectors: Mapping[str, Selector], reload: Callable[[], Engine] | None
    ) -> None:
        self.metrics = Metrics()
        self._selectors = {key: make() for key, make in BUILT_IN_SELECTORS.items()} | {**selectors}
        self._reload = reload
        self._reloading = threading.Lock()
        self._queues = WeakValueDictionary[object, asyncio.Semaphore]()
        self._serve(engine)

    def selector(self, name: str) -> Selector:
        """A caller's word is only ever looked up. Importing it would run code of their choice."""
        if name not in self._selectors:
            raise UnknownIdError(
                f"unknown selector {shown(name)}: this service has {listed(self._selectors, 20)}"
            )
        return self._selectors[name]

    def reload(self) -> None:
        """Take a new engine. Requests under way finish on the old one, over the same store."""
        if self._reload is None:
            raise InputError("this service was given no way to load another model")
        with self._reloading:
            engine = self._reload()
            if (new := engine.model.course) != (old := self.engine.model.course):
                raise InputError(
                    f"the new model's course is {shown(new)}, not {shown(old)}, so every student "
                    "would start afresh; serve another course from another service"
                )
            probe(engine)  # A store may refuse the model, and would then refuse every call.
            self._serve(engine)

    @asynccontextmanager
    async def turn(self, queue: object, at_once: int = 1) -> AsyncIterator[None]:
        """Wait without a thread, so that one locked student cannot take up all the threads."""
        places = self._queues.setdefault(queue, asyncio.Semaphore(at_once))
        try:
            async with asyncio.timeout(PATIENCE):
                await places.acquire()
        except TimeoutError:
            raise StoreUnavailableError(
                "earlier requests like this one have not finished; nothing was stored, so try again"
            ) from None
        try:
            yield
        finally:
            places.release()

    def _serve(self, engine: Engine) -> None:
        self.engine = engine
        self.metrics.model.info({"fingerprint": engine.tracer.fingerprint})


def probe(engine: Engine) -> None:
    """Raise unless the engine can read its store."""
    engine.state("health check")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Serving = Annotated[Service, Depends(_service)]


async def _engine(service: Serving) -> Engine:
    return service.engine


def _in_turn(queue: str) -> Callable[[Service, str], AsyncIterator[str]]:
    async def student_in_turn(service: Serving, student: str) -> AsyncIterator[str]:
        try:
            name = unquote_to_bytes(student.encode("latin-1")).decode()
        except UnicodeError:
            raise InputError("the student's id must be UTF-8, percent-encoded") from None
        if len(name) > MAX_ID:
            raise InputError(f"the student's id may have at most {MAX_ID} characters")
        async with service.turn((queue, name)):
            yield name

    return student_in_turn


async def _bulk_turn(service: Serving, request: Request) -> AsyncIterator[None]:
    async with service.turn(request.scope["route"].name, _BULK_CALLS):
        yield


Served = Annotated[Engine, Depends(_engine)]
# A student's reads do not queue behind their writes, since a lock holds up only those.
Reader = Annotated[str, Depends(_in_turn("reads"))]
Writer = Annotated[str, Depends(_in_turn("writes"))]
BULK = [Depends(_bulk_turn)]  # For a route that serves many students in one call.
