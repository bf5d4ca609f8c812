"""What every request passes before any route: who may call, with how much, and how it went."""

import asyncio
import hmac
import ipaddress
import json
import time
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

import attrs
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ckt_adapters.server.service import Metrics

MAX_BODY_BYTES = 2**20
MAX_BODY_SECONDS = 10.0

_OPEN_PATHS = ("/health", "/docs", "/openapi.json")  # None says anything about a student.


def failure(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps({"detail": cause}), status, headers, "application/json")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def own_path(scope: Scope) -> str:
    """The path without the prefix that the app is mounted under."""
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


@attrs.frozen
class Guard:
    """With a token, a caller must bear it. Without, a caller must be local and not a web page."""

    _app: ASGIApp
    _token: str | None = attrs.field(repr=False)
    _metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        scope, began, status = _undecoded(scope), time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._admit(scope, receive, noting)
        finally:
            route = getattr(scope["route"], "name", "other")  # Its path would hold a student's id.
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - began)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        try:
            if self._token is None:
                _check_local(headers)
            elif own_path(scope) not in _OPEN_PATHS:
                _check_token(headers, self._token)
            body = await _json_body(Request(scope, receive))
        except HTTPException as refusal:
            answer = failure(refusal.status_code, refusal.detail, refusal.headers)
            return await answer(scope, receive, send)
        waiting: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self._app(scope, again, send)


def _undecoded(scope: Scope) -> Scope:
    """Routes see the path as it was sent, so that no character of an id is taken for syntax."""
    prefix, raw = scope.get("root_path", ""), scope.get("raw_path")
    path = raw.decode("latin-1") if raw else quote(scope["path"])
    if scope["path"].startswith(f"{prefix}/"):  # Some servers leave the prefix out.
        path = "/" + path.split("/", prefix.count("/") + 1)[-1]
    # The server keeps its own scope, and so knows to send no body after HEAD.
    method = "GET" if scope["method"] == "HEAD" else scope["method"]
    return {**scope, "path": prefix + path, "method": method, "route": None}


def _check_token(headers: Headers, token: str) -> None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.encode()):
        cause = "send the service's token, as the header Authorization: Bearer TOKEN"
        raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})


def _check_local(headers: Headers) -> None:
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname
    except ValueError:
        name = None
    # A page can point its own domain at this machine, but the Host header then gives it away.
    if "@" in host or not is_loopback(name):
        raise HTTPException(
            403, "without a token, the Host must be localhost or a loopback address"
        )
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        raise HTTPException(403, "web pages may not call this service; call it from your backend")


async def _json_body(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(MAX_BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, f"a body may have at most {MAX_BODY_BYTES:,} bytes")
    except ClientDisconnect:
        raise HTTPException(400, "the client left before the body was complete") from None
    except TimeoutError:
        cause = f"the body did not arrive within {MAX_BODY_SECONDS:g} s"
        raise HTTPException(408, cause, {"Connection": "close"}) from None
    # A page needs no permission to post a form or plain text, but does need it to post JSON.
    kind = request.headers.get("content-type", "").split(";")[0]
    if body and kind.strip().lower() != "application/json":
        raise HTTPException(415, "send JSON, with the header Content-Type: application/json")
    return bytes(body)
