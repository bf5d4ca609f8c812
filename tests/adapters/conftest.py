import threading
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from ckt_adapters.server import create_app, listen


@pytest.fixture
def served():
    """Serve an engine on a free loopback port, and give a client for it."""

    def serve(engine, token=None):
        listener = stack.enter_context(listen("127.0.0.1", 0, token))
        config = uvicorn.Config(create_app(engine, token=token), log_config=None, ws="none")
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        client = httpx.Client(base_url=url, trust_env=False, verify=False, timeout=30)
        return stack.enter_context(client)

    with ExitStack() as stack:
        yield serve
