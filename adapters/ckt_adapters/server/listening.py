"""Binding an address, and serving on it until told to stop."""

import re
import socket

import uvicorn
from starlette.types import ASGIApp

from ckt_adapters.server.guard import is_loopback
from ckt_engine.errors import InputError, shown

TOKEN_VARIABLE = "CKT_TOKEN"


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


def serve(app: ASGIApp, listener: socket.socket) -> None:
    # Paths hold students' ids, and an erasure could not reach an access log.
    config = uvicorn.Config(app, log_level="warning", access_log=False, ws="none")
    uvicorn.Server(config).run([listener])
