import re
import socket
import subprocess
import sys

import httpx
import pytest

OPTIONS = ["serve", "--params", "0.3,0.25,0.2,0.05", "--store", "tutor.db"]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CKT_TOKEN", raising=False)


def test_it_serves_on_loopback_and_an_answer_outlives_a_kill(ckt):
    command = [sys.executable, "-m", "ckt_adapters.cli", *OPTIONS, "--port", "0"]
    answer = {"problem": "p", "step": "s", "correct": True, "kcs": ["add"], "event_id": "e"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            httpx.post(f"{url}/students/ada/observations", json=answer, trust_env=False, timeout=30)
        finally:
            server.kill()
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
