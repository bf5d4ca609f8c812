"""Binding an address, and serving on it until told to stop."""

import asyncio
import re
import socket
from typing import Any

import h11
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from ckt_adapters.server.guard import is_loopback
from ckt_engine.errors import InputError, shown

TOKEN_VARIABLE = "CKT_TOKEN"

STALL_SECONDS = 15.0  # For a client to read the last response and send a whole request.
GRACE_SECONDS = 5  # For requests under way to finish, once the service is told to stop.


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """A listening socket. Any address but loopback is refused unless there is a token."""
    if token is None and not is_loopback(host):
        raise InputError(
            f"{shown(host)} is not a loopback address, so other machines could change students: "
            f"set {TOKEN_VARIABLE} to a secret that callers will send as a bearer token"
        )
    if token is not None and not re.fullmatch("[!-~]{16,}", token):
        raise InputError(
            f"{TOKEN_VARIABLE} must be at least 16 ASCII characters, with no space; "
            "`openssl rand -hex 24` makes one"
        )
    if not 0 <= port < 2**16:
        raise InputError(f"the port must be from 0 to 65535, not {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {shown(host)}, port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, each response waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(app: ASGIApp) -> uvicorn.Server:
    """A server whose `run([listener])` goes on until SIGTERM or SIGINT."""
    config = uvicorn.Config(
        app,
        http=_Impatient,
        ws="none",
        timeout_graceful_shutdown=GRACE_SECONDS,
        log_level="warning",
        access_log=False,  # Paths hold students' ids, and an erasure could not reach such a log.
    )
    return uvicorn.Server(config)


class _Impatient(H11Protocol):
    """Hangs up on a client that stops sending or reading. Uvicorn would wait for ever."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._check_later()

    def on_response_complete(self) -> None:
        self._check_later()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        assert self._timer is not None
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        if self.conn.their_state is h11.SEND_BODY:  # No route has seen this request.
            self.transport.close()
        else:
            super().shutdown()

    def _check_later(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self.loop.call_later(STALL_SECONDS, self._check)

    def _check(self) -> None:
        sending = self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        if sending or self.transport.get_write_buffer_size():
            self.transport.abort()
        else:
            self._check_later()
