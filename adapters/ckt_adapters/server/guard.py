"""Who may call the service, and with how much. This runs before any route."""

import asyncio
import hmac
import ipaddress
import json
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ckt_adapters.server.paths import own_path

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


class Guard:
    """With a token, a caller must bear it. Without, a caller must be local and not a web page."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            if self._token is None:
                _check_local(headers)
            elif own_path(scope) not in _OPEN_PATHS:
                _check_token(headers, self._token)
            body = await _json_body(headers, receive)
        except HTTPException as refusal:
            answer = failure(refusal.status_code, refusal.detail, refusal.headers)
            return await answer(scope, receive, send)
        waiting: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self._app(scope, again, send)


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


async def _json_body(headers: Headers, receive: Receive) -> bytes:
    try:
        async with asyncio.timeout(MAX_BODY_SECONDS):
            body = await _body(receive)
    except TimeoutError:
        cause = f"the body did not arrive within {MAX_BODY_SECONDS:g} s"
        raise HTTPException(408, cause, {"Connection": "close"}) from None
    # A page needs no permission to post a form or plain text, but does need it to post JSON.
    if body and headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send JSON, with the header Content-Type: application/json")
    return body


async def _body(receive: Receive) -> bytes:
    body, more = bytearray(), True
    while more:
        message = await receive()
        if message["type"] != "http.request":
            raise HTTPException(400, "the client left before the body was complete")
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"a body may have at most {MAX_BODY_BYTES:,} bytes")
    return bytes(body)
