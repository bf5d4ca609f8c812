import sys

import pytest

from ckt_adapters.server import routes
from ckt_engine import Engine, Lesson, Model, Params

DAY = 86_400
FADING = Params(0.3, 0.25, 0.2, 0.05, forget=0.5)
MODEL = Model(
    kcs=dict.fromkeys(["add", "multiply"], FADING),
    problems={"6+3": {"ones": ["add"], "check": ["add"]}, "4*8": {"answer": ["multiply"]}},
    lessons={
        "sums": Lesson(("6+3",), {"add": 0.85}, repeats=True),
        "products": Lesson(("4*8",), {}),
    },
    prerequisites={"multiply": ["add"]},
)
ONES = {"problem": "6+3", "step": "ones"}


class Fussy:
    def score(self, problem, student):
        return None


@pytest.fixture
def engine():
    return Engine(MODEL)


@pytest.fixture
def client(served, engine):
    return served(engine, selectors={"fussy": Fussy()})


@pytest.fixture
def post(client):
    def send(route, **body):
        return client.post(f"/students/ada/{route}", json=body).raise_for_status().json()

    return send


def every_page(client, path, key):
    pages, after = [], {}
    while after.get("after", "") is not None:
        page = client.get(path, params={"limit": 2, **after}).json()
        pages.append(page[key])
        after = {"after": page["next"]}
    return pages


def test_scores_times_placements_and_tags_reach_the_engine(post, engine):
    answer = ONES | {"score": 0.6, "time": DAY, "learn": False, "meta": {"arm": "b", "try": 1}}
    expected = Engine(MODEL).observe("ada", **answer)
    assert post("observations", **answer, event_id="1")["after"] == expected.after
    assert engine.records("ada")[0].event.meta == answer["meta"]
    later = post("prediction", **ONES, time="1970-01-05")["predicted"]
    assert later == engine.predict("ada", **ONES, time=4 * DAY) < engine.predict("ada", **ONES)
    post("regrades", event_id="1", score=0.1)
    assert engine.history("ada")[0].score == 0.1


def test_views_hold_a_lessons_kcs_only_as_of_the_time_asked(client, post, engine):
    post("assignments", kc="add", mastered=True, time=0, reason="shown in class")
    query = {"lesson": "sums", "time": 99 * DAY}
    [standing] = engine.progress("ada", **query).values()
    assert (standing.threshold, standing.mastered, standing.due) == (0.85, True, True)
    progress = client.get("/students/ada/progress", params=query).json()["progress"]
    assert progress == {"add": standing._asdict()}
    mastery = client.get("/students/ada/mastery", params=query).json()
    assert mastery == {"mastery": {"add": standing.known}, "mastered": ["add"]}
    both = client.post("/overview", json={"students": ["ada", "bob"], **query}).json()["overview"]
    assert (both["ada"], both["bob"]["add"]["known"]) == (progress, 0.3)


def test_overrides_are_safe_to_resend_and_show_in_the_history(client, post):
    for _ in range(2):
        post("assignments", kc="add", known=0.6, event_id="t-1", reason="shown in class")
        assert post("resets", kcs=["add"], event_id="t-2")["after"] == {"add": 0.3}
    history = client.get("/students/ada/history?kc=add").json()["history"]
    assert [(line["kind"], line["after"], line["reason"]) for line in history] == [
        ("assign", 0.6, "shown in class"),
        ("reset", 0.3, None),
    ]


def test_a_decision_can_be_blocked_resumed_stuck_or_a_review(post):
    blocked = post("selection", lesson="products")
    assert (blocked["status"], blocked["kcs"]) == ("blocked", ["add"])
    first = post("selection", lesson="sums")
    post("observations", **ONES, correct=False, view=first["view"])
    resumed = post("selection", lesson="sums", resume=True)
    assert (resumed["view"], resumed["steps"]) == (first["view"], ["check"])
    for view in range(9):
        post("observations", **ONES, correct=False, view=view)
    resting = post("selection", lesson="sums")
    assert (resting["status"], resting["stuck"]) == ("stuck", ["add"])
    assert post("selection", lesson="sums", persist=True)["problem"] == "6+3"
    post("assignments", kc="add", mastered=True, time=0)
    later = {"lesson": "sums", "time": 99 * DAY}
    assert [post("selection", **later, review=r)["problem"] for r in (False, True)] == [None, "6+3"]


def test_a_student_is_placed_and_then_taken_through_the_lessons(served):
    drills = {f"{kc}{n}": {"answer": [kc]} for kc in MODEL.kcs for n in range(9)}
    lessons = {kc: Lesson(tuple(it for it in drills if kc in it), {}) for kc in MODEL.kcs}
    client = served(Engine(MODEL.evolve(problems=drills, lessons=lessons)))

    def call(method, route, **options):
        return client.request(method, f"/students/ada/{route}", **options).raise_for_status().json()

    assert call("GET", "lessons") == {"lessons": {"add": "open", "multiply": "locked"}}
    test, asked = {"placement": True, "limit": 5}, 0
    while problem := (decision := call("POST", "selection", json=test))["problem"]:
        answer = {"problem": problem, "step": "answer", "view": decision["view"], "learn": False}
        call("POST", "observations", json=answer | {"correct": "add" in problem})
        asked += 1
    assert (decision["status"], asked <= 5) == ("placed", True)
    assert [call("POST", "placement")["mastered"] for _ in range(2)] == [["add"]] * 2
    assert call("GET", "lessons") == {"lessons": {"add": "finished", "multiply": "open"}}
    assert call("POST", "selection", json={"lessons": list(lessons)})["lesson"] == "multiply"
    skips = [call("GET", "skippable", params={"problem": it}) for it in ("add8", "multiply8")]
    assert skips == [{"skippable": True}, {"skippable": False}]


def test_an_update_says_what_became_of_the_answer(client, post):
    answer = ONES | {"correct": False, "view": "v"}
    sent = [post("observations", **answer, event_id=name)["status"] for name in "aab"]
    client.delete("/students/ada")
    sent.append(post("observations", **answer, event_id="a")["status"])
    assert sent == ["counted", "redelivered", "retry", "erased"]


def test_a_call_may_name_an_allowed_selector_and_never_imports_one(client, post, monkeypatch):
    assert post("selection", selector="random")["problem"] == "6+3"
    assert post("selection", selector="fussy")["status"] == "declined"
    assert 'selector="fussy",status="declined"} 1' in client.get("/metrics").text
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    refused = client.post("/students/ada/selection", json={"selector": "colorsys:Mine"})
    assert (refused.status_code, "colorsys" in sys.modules) == (404, False)
    assert "'fussy'" in refused.json()["detail"]


def test_lists_come_in_pages(client, post, engine):
    for number in range(3):
        post("observations", **ONES, correct=True, event_id=str(number))
    post("assignments", kc="add", mastered=False)
    post("retractions", event_id="1")
    for name in "c/&=é", "bob", "dan":
        engine.observe(name, **ONES, correct=True)
    assert every_page(client, "/students", "students") == [["ada", "bob"], ["c/&=é", "dan"]]
    answers = every_page(client, "/students/ada/answers", "answers")
    assert [[(a["event_id"], a["score"], a["amendment"]) for a in page] for page in answers] == [
        [("0", 1, None), ("1", 1, "retracted")],
        [("2", 1, None)],
    ]
    assert list(map(len, every_page(client, "/students/ada/history", "history"))) == [2, 1]
    [[sums, products]] = every_page(client, "/lessons", "lessons")
    assert (sums["repeats"], products["thresholds"]) == (True, {"multiply": 0.95})


def test_bad_calls_name_the_cause_and_store_nothing(client, engine, monkeypatch):
    monkeypatch.setattr(routes, "MAX_CELLS", 3)
    for path, body, status, cause in [
        ("/students/ada/observations", ONES, 422, "correct"),
        ("/students/ada/observations", ONES | {"score": 60}, 422, "score"),
        ("/students/ada/observations", ONES | {"score": 0.1, "correct": True}, 422, "contradicts"),
        ("/students/ada/observations", ONES | {"score": 1, "meta": {"a": []}}, 422, "meta"),
        ("/students/ada/assignments", {"kc": "ad", "mastered": True}, 404, "'ad'"),
        ("/students/ada/assignments", {"kc": "add"}, 422, "mastered"),
        ("/students/ada/selection", {"lessons": ["sums", "sum"]}, 404, "'sum'"),
        ("/students/ada/selection", {"placement": True, "limit": 0}, 422, "limit"),
        ("/students/ada/placement", {"time": "noon"}, 422, "time"),
        ("/students/ada/skippable?problem=6", None, 404, "'6'"),
        ("/students/ada/resets", {}, 422, "kcs"),
        ("/overview", {"students": ["ada"], "lesson": "sum"}, 404, "'sum'"),
        ("/overview", {"students": ["ada", "bob"]}, 422, "name a lesson"),
        ("/students/ada/progress?time=nan", None, 422, "time"),
        ("/students/ada/history?kc=ad", None, 404, "'ad'"),
        ("/students?limit=1001", None, 422, "limit"),
        ("/lessons?after=-1", None, 422, "after"),
    ]:
        response = client.request("GET" if body is None else "POST", path, json=body)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), path
    assert not engine.students()
