import json
import os
import random

import pytest

from ckt_adapters.files import load_model
from ckt_adapters.oatutor import PARAMETERS, PLANS, POOL, SKILLS, import_oatutor
from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine, Lesson, Params
from ckt_engine.maintenance.coverage import coverage

BKT = {"probMastery": 0.1, "probTransit": 0.2, "probGuess": 0.25, "probSlip": 0.05}


def course(name, **lessons):
    planned = [
        {"id": id_, "learningObjectives": goals, "allowRecycle": id_ == "sums"}
        for id_, goals in lessons.items()
    ]
    return {"courseName": name, "lessons": planned}


@pytest.fixture
def content(tmp_path):
    """Made-up content, laid out as OATutor's is."""
    skills = {f"sum{n}a": ["add"] for n in range(20)}
    skills |= {"mixa": ["add", "multiply", ""], "mixb": [], "gonea": ["add"]}
    files = {
        SKILLS: skills,
        PARAMETERS: dict.fromkeys(["add", "multiply", ""], BKT),
        PLANS: [
            course("One", sums={"add": 0.85}, products={"multiply": 0.9}, reading={}),
            course("Two", sums={"add": 0.85}, products={"multiply": 0.6, "add": 0.6}),
        ],
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(data))
    for step in skills.keys() - {"gonea"}:
        (tmp_path / POOL / step[:-1] / "steps" / step).mkdir(parents=True)
        problem = {"lessonId": "products" if step.startswith("mix") else "sums"}
        problem = {"sum0a": {}, "sum1a": problem | {"courseName": "!!Drafts"}}.get(step, problem)
        (tmp_path / POOL / step[:-1] / f"{step[:-1]}.json").write_text(json.dumps(problem))
    return tmp_path


def work_through(client, model, lesson):
    """A simulated student, who has the model's own chances, takes what the service selects."""
    draw, known = random.Random(1), set()
    asked = {"lesson": lesson, "persist": True}  # They work on through any rest.
    for view in range(300):
        decision = client.post("/students/sim/selection", json=asked).json()
        if decision["status"] != "selected":
            break
        problem = decision["problem"]
        assert problem in model.lessons[lesson].problems
        for step, kcs in model.problems[problem].items():
            chances = [1 - model.kcs[k].slip if k in known else model.kcs[k].guess for k in kcs]
            correct = all(draw.random() < chance for chance in chances)
            known |= {kc for kc in kcs if draw.random() < model.kcs[kc].learn}
            answer = {"problem": problem, "step": step, "correct": correct, "view": view}
            client.post("/students/sim/observations", json=answer).raise_for_status()
    mastered = client.get("/students/sim/mastery", params={"lesson": lesson}).json()["mastered"]
    assert decision["status"] == "mastered"
    assert set(mastered) >= model.lessons[lesson].thresholds.keys()


def test_content_becomes_a_model_and_all_that_is_left_out_is_counted(ckt, content):
    result = ckt("model", "import", content, "--out", content / "model.json", "--json").json()
    model = load_model(content / "model.json")
    assert model.kcs == dict.fromkeys(["add", "multiply"], Params(0.1, 0.2, 0.25, 0.05))
    assert model.problems["mix"] == {"mixa": ("add", "multiply")}
    assert list(model.lessons) == ["sums", "products", "Two / products"]
    assert (result["problems"], list(result["notes"].values())) == (21, [1] * 7)


def test_a_lesson_has_the_problems_threshold_and_repeats_that_oatutor_gives_it(content):
    lessons = import_oatutor(content).model.lessons
    assert lessons["products"] == Lesson(("mix",), {"multiply": 0.95}, repeats=False)
    own = tuple(sorted(f"sum{n}" for n in range(20) if n != 1))
    assert lessons["sums"] == Lesson(own, {"add": 0.95}, repeats=True)
    assert lessons["Two / products"].problems == ("mix", "sum0")  # That one names no lesson.


def test_an_import_may_replace_its_own_model_but_no_file_of_the_content(ckt, content):
    outputs = ["model.json", "model.json", SKILLS, f"{POOL}/mix/mix.json"]
    codes = [ckt("model", "import", content, "--out", content / name).code for name in outputs]
    assert codes == [0, 0, 2, 2]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (SKILLS, "[]", "skillModel.json: the file must be a JSON object"),
        (SKILLS, '{"mixa": "add"}', "step 'mixa' must be a JSON list"),
        (SKILLS, '{"mixa": ["new"]}', "unknown KC 'new'"),
        (SKILLS, "{}", "there is no folder"),
        (PARAMETERS, '{"add": {}}', "KC 'add': probMastery"),
        (PLANS, "[{", "coursePlans.json: not valid JSON"),
        (PLANS, json.dumps([course("One", sums=["add"])]), "lesson 'sums'"),
        (f"{POOL}/mix/mix.json", '{"lessonId": 7}', "mix.json: lessonId"),
    ],
)
def test_bad_content_is_refused_with_the_cause(name, text, cause, ckt, content):
    (content / name).write_text(text)
    result = ckt("model", "import", content, "--out", content / "model.json")
    assert (result.code, cause in result.err) == (2, True), result.err
    assert not (content / "model.json").exists()


def test_a_simulated_student_works_through_a_lesson_over_http(content, served):
    model = import_oatutor(content).model
    work_through(served(Engine(model)), model, "sums")


def test_the_published_sample_imports(reference_data):
    model = import_oatutor(reference_data / "oatutor").model
    assert (len(model.problems), len(model.kcs)) == (3, 1232)


def test_the_whole_content_imports_and_a_lesson_can_be_finished(served, tmp_path):
    if not os.environ.get("CKT_OATUTOR_CONTENT"):
        pytest.skip("set CKT_OATUTOR_CONTENT to a checkout of CAHLR/OATutor-Content")
    imported = import_oatutor(os.environ["CKT_OATUTOR_CONTENT"])
    model = imported.model
    assert not [note for note in imported.notes if note.startswith(("steps", "lessons with"))]
    engine = Engine(model)
    for lesson in model.lessons:  # A student who makes no mistake finishes each.
        while (decision := engine.select(lesson, lesson=lesson)).status == "selected":
            for step in decision.steps:
                engine.observe(lesson, decision.problem, step, True, view=decision.view)
        assert decision.status == "mastered"
    inseparable = set(map(tuple, coverage(model).never_apart))
    steps = [kcs for each in model.problems.values() for kcs in each.values() if len(kcs) > 1]
    assert (len(steps), sum(kcs in inseparable for kcs in steps)) == (725, 320)
    lesson = max(model.lessons, key=lambda name: len(model.lessons[name].thresholds))
    with SQLiteStore(tmp_path / "tutor.db") as store:
        work_through(served(Engine(model, store=store)), model, lesson)
