"""What the routes see of a request's path and method."""

from urllib.parse import quote

from starlette.types import ASGIApp, Receive, Scope, Send


class RawPaths:
    """Routes see the path undecoded, so that no character of an id can be taken for syntax."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            prefix, raw = scope.get("root_path", ""), scope.get("raw_path")
            path = raw.decode("latin-1") if raw else quote(scope["path"])
            if scope["path"].startswith(f"{prefix}/"):  # Some servers leave the prefix out.
                path = "/" + path.split("/", prefix.count("/") + 1)[-1]
            # The server keeps its own scope, and so knows to send no body after HEAD.
            method = "GET" if scope["method"] == "HEAD" else scope["method"]
            scope = {**scope, "path": prefix + path, "method": method, "route": None}
        await self._app(scope, receive, send)


def own_path(scope: Scope) -> str:
    """The path without the prefix that the app is mounted under."""
    return str(scope["path"].removeprefix(scope.get("root_path", "")))
