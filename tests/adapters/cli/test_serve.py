import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from ckt_adapters.files import save_model
from tests.builders import PUBLISHED, USUAL

OPTIONS = ["serve", "--params", "0.3,0.25,0.2,0.05", "--store", "tutor.db"]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CKT_TOKEN", raising=False)


@contextmanager
def serving(*options):
    command = [sys.executable, "-m", "ckt_adapters.cli", *options, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=30) as client:
                yield server, client
        finally:
            server.kill()


def test_sighup_takes_a_new_model_and_sigterm_closes_the_store_despite_a_stalled_client():
    save_model(PUBLISHED, "model.json")
    with serving("serve", "--model", "model.json", "--store", "tutor.db") as (server, client):
        Path("model.json").write_text("{")
        server.send_signal(signal.SIGHUP)
        assert "the old model stays" in server.stderr.readline()
        assert client.post("/reload").status_code == 422
        save_model(PUBLISHED.evolve(kcs=dict.fromkeys(PUBLISHED.kcs, USUAL)), "model.json")
        server.send_signal(signal.SIGHUP)
        assert "now serving" in server.stderr.readline()
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as stalled:
            stalled.sendall(b"POST /reload HTTP/1.1\r\nHost: [::1]\r\nContent-Length: 9\r\n\r\n{")
            assert client.get("/students/ada/mastery").json()["mastery"]["add"] == USUAL.prior
            server.terminate()
            assert server.communicate(timeout=30)[1] == ""  # Not cut short by the time limit.
    assert not Path("tutor.db-wal").exists()  # So a copy of the one file has every answer.


def test_it_serves_on_loopback_and_an_answer_outlives_a_kill(ckt):
    answer = {"problem": "p", "step": "s", "correct": True, "kcs": ["add"], "event_id": "e"}
    with serving(*OPTIONS) as (_, client):
        client.post("/students/ada/observations", json=answer)
    [event] = ckt("store", "show", "ada", "--store", "tutor.db", "--json").json()["events"]
    assert event.items() >= answer.items()


@pytest.mark.parametrize("token", [None, "", "short"])
def test_another_address_needs_a_real_token(token, ckt, monkeypatch, tmp_path):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it would listen"))
    if token is not None:
        monkeypatch.setenv("CKT_TOKEN", token)
    result = ckt(*OPTIONS, "--host", "0.0.0.0")
    assert (result.code, "CKT_TOKEN" in result.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_port_in_use_is_one_message(ckt):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = ckt(*OPTIONS, "--port", taken.getsockname()[1])
    assert (result.code, "cannot listen" in result.err) == (2, True)
