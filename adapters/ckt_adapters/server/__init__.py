"""The engine as an HTTP service, for a backend in any language."""

from ckt_engine.errors import needs_extra

with needs_extra("server"):
    from ckt_adapters.server.app import create_app
    from ckt_adapters.server.listening import TOKEN_VARIABLE, listen, server_for

__all__ = ["TOKEN_VARIABLE", "create_app", "listen", "server_for"]
