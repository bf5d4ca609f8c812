import threading
from contextlib import ExitStack

import httpx
import pytest

from ckt_adapters.readers import read_log
from ckt_adapters.server import create_app, listen
from ckt_adapters.server.listening import server_for


@pytest.fixture
def served():
    """Serve an engine on a free loopback port, and give a client for it."""

    def serve(engine, token=None, around=lambda app: app, **options):
        listener = stack.enter_context(listen("127.0.0.1", 0, token))
        server = server_for(around(create_app(engine, token=token, **options)))
        thread = threading.Thread(target=server.run, args=[[listener]])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        client = httpx.Client(base_url=url, trust_env=False, verify=False, timeout=30)
        return stack.enter_context(client)

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def save(tmp_path):
    def saved(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return saved


@pytest.fixture
def read(save):
    return lambda content, **options: read_log(save(content), **options)
