from urllib.parse import quote

import pytest

from ckt_adapters.server.guard import MAX_BODY_BYTES
from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine, Lesson, Model, Params

MODEL = Model(
    kcs={"add": Params(0.96, 0.25, 0.2, 0.05), "multiply": Params(0.3, 0.25, 0.2, 0.05)},
    problems={"4*8": {"answer": ["multiply"]}, "3*4+5": {"answer": ["add", "multiply"]}},
    lessons={"gentle": Lesson(("4*8",), {"multiply": 0.2})},
)
WRONG = {"problem": "3*4+5", "step": "answer", "correct": False, "event_id": "1"}
OBSERVE = "/students/ada/observations"
JSON = {"Content-Type": "application/json"}
TOKEN = "a-made-up-token-for-tests"


@pytest.fixture
def engine():
    return Engine(MODEL)


@pytest.fixture
def client(served, engine):
    return served(engine)


def test_the_published_example_over_http(client):
    update = client.post(OBSERVE, json=WRONG).json()
    assert update["after"] == pytest.approx({"add": 0.955, "multiply": 0.297}, abs=5e-4)
    assert client.post(OBSERVE, json=WRONG).json() == update | {"status": "redelivered"}
    standing = client.get("/students/ada/mastery").json()
    assert standing == {"mastery": update["after"], "mastered": ["add"]}
    assert client.get("/students/ada/mastery?lesson=gentle").json()["mastered"] == ["multiply"]
    assert client.post("/students/ada/selection").json()["problem"] == "4*8"
    among = {"candidates": ["3*4+5"]}
    assert client.post("/students/ada/selection", json=among).json()["status"] == "exhausted"
    predicted = client.post("/students/ada/prediction", json={"problem": "4*8", "step": "answer"})
    assert predicted.json()["predicted"] == pytest.approx(0.2 + 0.75 * update["after"]["multiply"])


def test_an_answer_can_be_regraded_and_retracted_and_a_student_erased(client):
    client.post(OBSERVE, json=WRONG)
    regraded = client.post("/students/ada/regrades", json={"event_id": "1", "correct": True})
    assert regraded.json()["mastery"]["multiply"] > 0.7
    retracted = client.post("/students/ada/retractions", json={"event_id": "1"})
    assert retracted.json()["mastery"] == {"add": 0.96, "multiply": 0.3}
    assert [client.delete("/students/ada").json()["erased"] for _ in range(2)] == [True, False]


def test_a_batch_is_stored_whole_or_refused_whole(client, engine):
    batch = [WRONG | {"student": student} for student in ("ada", "bob")]
    refused = client.post("/observations", json={"observations": [*batch, batch[0] | {"view": 1}]})
    assert (refused.status_code, list(engine.store.students())) == (409, [])
    assert "answer 3 of 3" in refused.json()["detail"]
    assert client.post("/observations", json={"observations": batch * 501}).status_code == 422
    assert len(client.post("/observations", json={"observations": batch}).json()["updates"]) == 2
    assert list(engine.store.students()) == ["ada", "bob"]


def test_any_id_names_its_own_student(client, engine):
    names = ["ada", "ada\n", "ada/", "ada/mastery", "/a b//c", "学生", "a%2Fb", "a+b?c#d"]
    for name in names:
        client.post(f"/students/{quote(name, safe='')}/observations", json=WRONG)
    assert list(engine.store.students()) == names
    assert client.get("/students//a b//c/mastery").json()["mastery"] == engine.mastery("/a b//c")
    for name in names[1:]:
        assert client.delete(f"/students/{quote(name, safe='')}").json() == {"erased": True}
    assert list(engine.store.students()) == ["ada"]


def test_bad_requests_are_4xx_with_the_cause_and_change_nothing(client, engine):
    client.post(OBSERVE, json=WRONG)
    fresh = WRONG | {"event_id": "2"}
    cases = [
        (OBSERVE, {"json": WRONG | {"correct": True}}, 409, "correct=False"),
        (OBSERVE, {"json": fresh | {"problem": "?"}}, 404, "unknown problem"),
        (OBSERVE, {"json": fresh | {"correct": "false"}}, 422, "body.correct"),
        (OBSERVE, {"json": fresh | {"eventId": "3"}}, 422, "eventId"),
        (OBSERVE, {"json": fresh | {"event_id": "x" * 257}}, 422, "256"),
        (OBSERVE, {"json": fresh | {"time": "noon"}}, 422, "ISO 8601"),
        (OBSERVE, {"content": "{", "headers": JSON}, 422, "JSON"),
        (OBSERVE, {"content": '{"problem": "\\ud800", "time": NaN}', "headers": JSON}, 422, "body"),
        (OBSERVE, {"content": "[" * 100_000, "headers": JSON}, 400, "body"),
        (OBSERVE, {"content": iter([b" " * MAX_BODY_BYTES, b"{}"]), "headers": JSON}, 413, "bytes"),
        ("/students/Jos%E9/observations", {"json": fresh}, 422, "UTF-8"),
        (f"/students/{'x' * 257}/observations", {"json": fresh}, 422, "256"),
        ("/students//observations", {"json": fresh}, 422, "non-empty"),
        ("/students/ada/selection", {"json": {"lesson": "?"}}, 404, "unknown lesson"),
        ("/students/ada/retractions", {"json": {"event_id": "?"}}, 404, "no event"),
    ]
    for path, request, status, cause in cases:
        response = client.post(path, **request)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), cause
    assert (list(engine.store.students()), len(engine.history("ada", "add"))) == (["ada"], 1)


def test_without_a_token_a_web_page_cannot_drive_the_service(client, engine):
    for headers, status in [
        ({"Host": "tutor.example"}, 403),
        ({"Host": "127.0.0.1.tutor.example"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "https://tutor.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
    ]:
        assert client.post(OBSERVE, json=WRONG, headers=headers).status_code == status
    assert not list(engine.store.students())
    for host in "localhost:80", "[::1]:80":
        own_page = {"Host": host, "Origin": f"http://{host}"}
        assert client.post(OBSERVE, json=WRONG, headers=own_page).status_code == 200


def test_with_a_token_all_but_the_health_check_and_the_docs_need_it(served, engine):
    client = served(engine, TOKEN)
    for given in "", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer é".encode():
        assert client.delete("/students/ada", headers={"Authorization": given}).status_code == 401
    bearing = {"Authorization": f"Bearer {TOKEN}", "Host": "tutor.example"}
    assert client.post(OBSERVE, json=WRONG, headers=bearing).status_code == 200
    assert [client.get(path).status_code for path in ("/health", "/docs")] == [200, 200]
    paths = client.get("/openapi.json").json()["paths"]
    assert paths["/students/{student}/mastery"]["get"]["security"] == [{"HTTPBearer": []}]


def test_a_missing_file_is_503_until_it_is_back(served, tmp_path):
    with SQLiteStore(path := tmp_path / "tutor.db") as store:
        client = served(Engine(MODEL, store=store))
        moved = path.rename(tmp_path / "away.db")
        lost = client.post(OBSERVE, json=WRONG)
        assert (lost.status_code, lost.headers["Retry-After"]) == (503, "1")
        assert client.get("/health").json() == {"detail": "the store is out of reach"}
        moved.rename(path)
        assert client.post(OBSERVE, json=WRONG).status_code == 200
