"""Prometheus metrics. Every label takes a few fixed values, and none comes from a request."""

import time

from prometheus_client import CollectorRegistry, Counter, Histogram, Info, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics:
    """A registry of its own, so that two apps in one process, or the host, do not collide."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "ckt_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "ckt_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=registry
        )
        self.answers = Counter(
            "ckt_answers", "Answers acknowledged, resent ones too.", registry=registry
        )
        self.decisions = Counter(
            "ckt_decisions", "Selections made.", ["selector", "status"], registry=registry
        )
        self.model = Info("ckt_model", "The model and rule being served.", registry=registry)


class Measured:
    """Counts and times each request under the name of its route, never under its path."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, noting)
        finally:
            route = getattr(scope["route"], "name", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - began)
