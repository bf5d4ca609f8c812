"""The service as an operator meets it: under load, under a prefix, and with a new model."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from fastapi import FastAPI
from prometheus_client.parser import text_string_to_metric_families

from ckt_adapters.server import app, guard, listening, service
from ckt_engine import Engine, MemoryStore, Model, Params
from tests.builders import PUBLISHED, USUAL

TOKEN = "a-made-up-token-for-tests"
BEARING = {"Authorization": f"Bearer {TOKEN}"}
RIGHT = {"problem": "4*8", "step": "answer", "correct": True}
HEADERS = b"POST /observations HTTP/1.1\r\nHost: localhost\r\nContent-Length: 50\r\n"


class HeldStore(MemoryStore):
    """Reads of students whose ids begin with `held` wait until they are let go."""

    def __init__(self, held):
        super().__init__()
        self.held, self.waiting, self.go = held, threading.Semaphore(0), threading.Event()

    def load(self, student, *more):
        if student.startswith(self.held):
            self.waiting.release()
            self.go.wait(30)
        return super().load(student, *more)


def answer(client, student, **more):
    return client.post(f"/students/{student}/observations", json=RIGHT | more)


@pytest.mark.parametrize("prefix", ["/api/ckt", "/é b"])
def test_it_works_under_a_prefix(prefix, served):
    def mounted(app):
        host = FastAPI()
        host.mount(prefix, app)
        return host

    client = served(engine := Engine(PUBLISHED), TOKEN, around=mounted)
    paths = ["/health", "/docs", "/openapi.json", "/students/health/mastery"]
    assert [client.get(prefix + path).status_code for path in paths] == [200, 200, 200, 401]
    client.post(f"{prefix}/students/7b%2Fada/observations", json=RIGHT, headers=BEARING)
    assert list(engine.store.students()) == ["7b/ada"]


def test_head_is_answered_as_get_is_without_the_body(served):
    client = served(Engine(PUBLISHED))
    for path in "/health", "/students/ada/mastery":
        head, got = client.head(path), client.get(path)
        assert (head.status_code, head.content) == (200, b"")
        assert head.headers["Content-Length"] == got.headers["Content-Length"]


def test_a_query_parameter_that_is_unknown_or_repeated_is_refused(served):
    client = served(engine := Engine(PUBLISHED))
    for response, cause in [
        (client.get("/students/ada/mastery?lesson_id=sums"), "'lesson_id': this route takes"),
        (client.get("/students/ada/mastery?lesson=a&lesson=b"), "only once"),
        (client.post("/students/ada/observations?event_id=1", json=RIGHT), "takes none"),
    ]:
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), cause
    assert not list(engine.store.students())


@pytest.mark.parametrize(
    ("sent", "reply"),
    [(b"", b""), (HEADERS, b""), (HEADERS + b"\r\n{", b"HTTP/1.1 408")],
    ids=["nothing", "half the headers", "half the body"],
)
def test_a_stalled_client_is_hung_up_on(sent, reply, served, monkeypatch):
    monkeypatch.setattr(
        *((guard, "MAX_BODY_SECONDS") if reply else (listening, "STALL_SECONDS")), 0.1
    )
    url = served(Engine(PUBLISHED)).base_url
    with socket.create_connection((url.host, url.port), timeout=30) as stalled:
        stalled.sendall(sent)
        with stalled.makefile("rb") as replies:
            assert replies.read()[:12] == reply


def test_requests_for_a_locked_student_get_503_and_hold_up_no_other(served, monkeypatch):
    monkeypatch.setattr(service, "PATIENCE", 0.2)
    client = served(Engine(PUBLISHED, store=(store := HeldStore("ada"))))
    with ThreadPoolExecutor(45) as pool:
        replies = as_completed([pool.submit(answer, client, "ada") for _ in range(45)])
        assert {next(replies).result().status_code for _ in range(44)} == {503}
        assert answer(client, "bob").status_code == 200
        store.go.set()
        assert next(replies).result().status_code == 200
    assert len(store.history("ada")[1]) == 1


def test_health_is_answered_while_every_thread_is_busy(served):
    client = served(Engine(PUBLISHED, store=(store := HeldStore("slow"))))
    with ThreadPoolExecutor(45) as pool:
        for number in range(45):
            pool.submit(client.get, f"/students/slow{number}/mastery")
        assert all(store.waiting.acquire(timeout=30) for _ in range(40))
        statuses = [client.get(path).status_code for path in ("/health", "/metrics")]
        store.go.set()
    assert statuses == [200, 200]


def test_health_is_503_when_the_store_does_not_answer(served, monkeypatch):
    monkeypatch.setattr(app, "HEALTH_SECONDS", 0.1)
    client = served(Engine(PUBLISHED, store=(store := HeldStore(""))))
    status = client.get("/health").status_code
    store.go.set()
    assert status == 503


def test_a_new_model_is_taken_while_a_request_is_under_way(served):
    store = HeldStore("ada")
    newer = PUBLISHED.evolve(kcs=dict.fromkeys(PUBLISHED.kcs, Params(0.5, 0.1, 0.2, 0.1)))
    client = served(Engine(PUBLISHED, store=store), reload=lambda: Engine(newer, store=store))
    with ThreadPoolExecutor(1) as pool:
        under_way = pool.submit(answer, client, "ada")
        assert store.waiting.acquire(timeout=30)
        assert client.post("/reload").json()["fingerprint"] == Engine(newer).tracer.fingerprint
        store.go.set()
    assert under_way.result().json()["before"] == {"multiply": 0.3}
    expected = Engine(newer).observe("ada", **RIGHT).after["multiply"]
    assert client.get("/students/ada/mastery").json()["mastery"]["multiply"] == expected


def test_a_model_of_another_course_is_not_taken(served):
    client = served(Engine(PUBLISHED), reload=lambda: Engine(PUBLISHED.evolve(course="chemistry")))
    assert "'chemistry'" in client.post("/reload").json()["detail"]


def test_a_model_that_the_store_refuses_is_not_taken(served):
    store, problems = MemoryStore(), {name: {"answer": ["moles"]} for name in PUBLISHED.problems}
    chemistry = Model({"moles": USUAL}, problems)
    client = served(Engine(PUBLISHED, store=store), reload=lambda: Engine(chemistry, store=store))
    statuses = [answer(client, "ada"), client.post("/reload"), answer(client, "bob")]
    assert [response.status_code for response in statuses] == [200, 422, 200]


def test_metrics_count_by_route_and_hold_nothing_that_a_caller_sent(served):
    client = served(Engine(PUBLISHED), TOKEN)
    assert client.get("/metrics").status_code == 401
    client.headers.update(BEARING)
    answer(client, "zelda")
    answer(client, "zelda", problem="zelda")
    client.get("/students/zelda/nowhere")
    client.request("ZELDA", "/health")
    text = client.get("/metrics").text
    assert "zelda" not in text.lower()
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["ckt_requests_total", "observe", "200"] == 1
    assert samples["ckt_requests_total", "observe", "404"] == 1
    assert samples["ckt_request_seconds_count", "observe"] == 2


def test_a_failure_is_logged_without_the_students_id(served, caplog):
    class Contended(MemoryStore):
        def commit(self, *change):
            return False

    assert answer(served(Engine(PUBLISHED, store=Contended())), "zelda").status_code == 503
    assert ("a student was changed" in caplog.text, "zelda" in caplog.text) == (True, False)
