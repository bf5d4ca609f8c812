import pytest

from ckt_adapters.files import load_model, save_model
from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine, Lesson, Model, Params

USUAL = Params(0.3, 0.25, 0.2, 0.05)


def test_a_check_names_each_gap_and_exits_1(ckt, tmp_path):
    model = Model(
        kcs={"add": USUAL, "carry": USUAL, "orphan": USUAL, "count": Params(0.99, 0.1, 0.2, 0.1)},
        problems={
            "long": {"1": ["add"], "2": ["add"], "3": ["add"]},
            "p": {"1": ["carry", "count"]},
        },
        lessons={"sums": Lesson(("long",), {"add": 0.9, "carry": 0.9})},
    )
    save_model(model, path := tmp_path / "model.json")
    result = ckt("model", "check", path, "--json")
    assert result.code == 1
    assert result.json() == {
        **{"kcs": 4, "problems": 2, "steps": 4, "lessons": 1, "prerequisites": 0},
        "unfinishable": [{"lesson": "sums", "cause": "unpractised", "kcs": ["carry"]}],
        "unpractised": ["orphan"],
        "lesson_gaps": {"sums": ["carry"]},
        "blocked": {},
        "lesson_blocked": {},
        "never_apart": [["carry", "count"]],
        "too_few_steps": ["carry"],
        "mastered_at_start": ["count"],
    }
    assert "no problem practises: 1\n  orphan" in ckt("model", "check", path).out


def test_a_model_that_practises_every_kc_passes(ckt, tmp_path):
    save_model(Model({"add": USUAL}, {"p": {"s": ["add"]}}), path := tmp_path / "model.json")
    assert ckt("model", "check", path).code == 0


def checked(ckt, tmp_path, problems, **more):
    steps = {name: {"s": kcs.split()} for name, kcs in problems.items()}
    save_model(model := Model({}, steps, default=USUAL, **more), path := tmp_path / "model.json")
    result = ckt("model", "check", path, "--json")
    return Engine(model), result.code, result.json()


def test_kcs_that_never_occur_apart_are_named_and_pass(ckt, tmp_path):
    problems = {"p": "mean median mode", "q": "mean median mode add", "r": "add carry"}
    _, code, found = checked(ckt, tmp_path, problems)
    assert (code, found["never_apart"]) == (0, [["mean", "median", "mode"]])


@pytest.mark.parametrize(
    ("problems", "blocked"),
    [
        ({"p": "add", "q": "add multiply", "r": "power"}, {}),
        ({"q": "add multiply"}, {"add": ["add"], "multiply": ["add"]}),
        ({"q": "multiply", "r": "power"}, {"multiply": ["add"], "power": ["multiply"]}),
    ],
)
def test_prerequisites_that_can_never_be_met_are_named(problems, blocked, ckt, tmp_path):
    order = {"multiply": ["add"], "power": ["multiply"]}
    engine, code, found = checked(ckt, tmp_path, problems, prerequisites=order)
    assert (code, found["blocked"]) == (bool(blocked), blocked)
    assert (engine.select("ada").status == "blocked") == bool(blocked)


def test_a_lesson_may_wait_for_another_but_not_for_itself(ckt, tmp_path):
    knot, first = Lesson(("q",), {}, repeats=True), Lesson(("p",), {}, repeats=True)
    problems, order = {"p": "add", "q": "add multiply"}, {"multiply": ["add"]}
    _, code, found = checked(ckt, tmp_path, problems, prerequisites=order, lessons={"knot": knot})
    assert (code, found["lesson_blocked"]) == (1, {"knot": ["add", "multiply"]})
    lessons = {"knot": knot, "first": first}
    assert checked(ckt, tmp_path, problems, prerequisites=order, lessons=lessons)[1] == 0


@pytest.mark.parametrize("repeats", [False, True])
def test_check_fit_and_diff_say_if_a_flawless_student_could_not_finish(repeats, ckt, tmp_path):
    lessons = {"sums": Lesson(("p",), {}, repeats)}
    save_model(
        Model({"add": USUAL}, {"p": {"s": ["add"]}}, lessons=lessons), path := tmp_path / "m"
    )
    rows = [f"s{n % 9},p,s,{n},add,{int(n > 20)}" for n in range(60)]
    (log := tmp_path / "log.csv").write_text(
        "\n".join(["student,problem,step,view,kcs,correct", *rows])
    )
    SQLiteStore(tmp_path / "tutor.db").close()
    for words in (
        ("model", "check", path),
        ("fit", log, "--model", path, "--out", tmp_path / "fitted.json"),
        ("diff", path, path, "--store", tmp_path / "tutor.db"),
    ):
        result = ckt(*words)
        assert result.code == (words[0] == "model" and not repeats), result.err
        assert ("the lesson 'sums': it has too few problems for 'add'" in result.out) != repeats


def test_a_threshold_that_is_set_holds_in_every_lesson(ckt, tmp_path):
    lessons = {"own": Lesson(("p",), {"add": 0.99}, repeats=True), "usual": Lesson(("p",), {})}
    save_model(Model({"add": USUAL}, {"p": {"s": ["add"]}}, lessons=lessons), old := tmp_path / "a")
    new = tmp_path / "b"
    assert ckt("model", "set", old, "--threshold", 0.9, "--min-success", 0, "--out", new).code == 0
    model = load_model(new)
    assert (model.threshold, model.min_success, model.lessons["own"].repeats) == (0.9, 0, True)
    assert model.goals("own") == model.goals("usual") == {"add": 0.9}
    assert ckt("model", "set", old, "--min-success", 0.7, "--out", new).code == 0
    assert load_model(new) == load_model(old).evolve(min_success=0.7)


@pytest.mark.parametrize("settings", [[], ["--threshold", 1], ["--min-success", 80]])
def test_settings_that_are_missing_or_impossible_write_nothing(settings, ckt, tmp_path):
    save_model(Model(default=USUAL), old := tmp_path / "a")
    assert ckt("model", "set", old, *settings, "--out", tmp_path / "b").code == 2
    assert list(tmp_path.iterdir()) == [old]
