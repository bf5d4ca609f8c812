from io import StringIO

import pandas as pd
import pytest

from ckt_adapters.files import load_model
from ckt_adapters.spreadsheets import ROUGH, import_course
from ckt_engine import Engine, Lesson, Model, Params
from ckt_engine.errors import InputError

HEADER = "lesson,problem,step,kcs\n"
STEPS = HEADER + "Sums,p,a,add\nProducts,q,a,times\nProducts,q,b,add;times\nPowers,r,a,power\n"
COURSE = Model(
    dict.fromkeys(["add", "times", "power"], ROUGH),
    {"p": {"a": ["add"]}, "q": {"a": ["times"], "b": ["add", "times"]}, "r": {"a": ["power"]}},
    lessons={
        name: Lesson((problem,), {}, repeats=True)
        for name, problem in [("Sums", "p"), ("Products", "q"), ("Powers", "r")]
    },
)
NEEDS = {"times": ("add",), "power": ("add", "times")}
PAIRS = "kc,prerequisite\ntimes,add\npower,times\npower,add\n"


def imported(steps=STEPS, needs=None, **options):
    return import_course(StringIO(steps), needs and StringIO(needs), **options)


@pytest.mark.parametrize(
    "steps",
    [
        STEPS,
        STEPS.replace(";", "~~"),
        STEPS.replace("add;times", "add\nProducts,q,b,times"),
        STEPS.replace("Products,q,b,add;times", ",,b,add\n,,,times"),
        STEPS.replace("add;times", "\"['add', 'times']\""),
        STEPS.replace(HEADER, "Lesson,Item,Step,Skill 1,Skill 2\n").replace(";", ","),
        "My course,,,\n\n" + STEPS.replace("lesson", "Chapter"),
    ],
)
def test_each_way_to_lay_out_the_steps_gives_the_same_course_in_the_same_order(steps):
    model = imported(steps).model
    assert (model, list(model.lessons)) == (COURSE, ["Sums", "Products", "Powers"])


@pytest.mark.parametrize(
    "needs",
    [
        PAIRS,
        "Requires,Skill\n,add\nadd,times\nadd; times,power\n",
        ",add,times,power\nadd,0,0,0\ntimes,1,0,0\npower,1,1,0\n",
        "kc,times,add\nadd,,1\ntimes,-,x\npower,X,TRUE\n",
        "prerequisite,times,power\nadd,1,1\ntimes,0,1\n",
    ],
)
def test_pairs_and_matrices_give_the_same_prerequisites(needs):
    assert imported(needs=needs).model.prerequisites == NEEDS


def test_frames_and_the_sheets_of_a_workbook_are_read(tmp_path):
    steps = pd.read_csv(StringIO(STEPS))
    matrix = pd.DataFrame({"add": [1, 1], "times": [0, 1]}, index=["times", "power"])
    with pd.ExcelWriter(book := tmp_path / "course.xlsx") as writer:
        steps.set_index(["lesson", "problem"]).to_excel(writer, sheet_name="steps")  # Merged cells.
        matrix.to_excel(writer, sheet_name="needs")
    expected = COURSE.evolve(prerequisites=NEEDS)
    assert import_course(steps, matrix).model == expected
    assert import_course(book, book / "needs").model == expected


def test_what_is_filled_in_or_passed_over_is_counted():
    found = imported("unit,lesson,step,kc,author\nA,1,p,add,Ann\n,,q,add,Bob\nB,1,p,add,Ann\n")
    assert {name: lesson.problems for name, lesson in found.model.lessons.items()} == {
        "A / 1": ("p", "q"),
        "B / 1": ("p",),
    }
    assert found.model.problems["p"] == {"answer": ("add",)}
    assert found.notes == {"columns not read ('author')": 1, "empty cells read as the one above": 2}


@pytest.mark.parametrize(("separator", "kcs"), [(",", ["a", "b", "c"]), (";", ["a, b", "c"])])
def test_a_stated_separator_settles_a_comma(separator, kcs):
    assert list(imported('item,kc\np,"a, b~~c"\n', kc_separator=separator).model.kcs) == kcs


@pytest.mark.parametrize(
    ("steps", "needs", "cause"),
    [
        (STEPS, PAIRS + "times,power\n", r"line 5: .*cycle: 'power' needs 'times' \(line 3\), 'ti"),
        (STEPS, PAIRS + "add,add\n", r"line 5: .*cycle: 'add' needs 'add'"),
        (STEPS, ",add,times\nadd,0,1\ntimes,1,0\n", "line 3: .*cycle"),
        (STEPS, PAIRS + "power,Add\n", "line 5: no step has the KC 'Add'"),
        (STEPS, PAIRS + ",add\n", "line 5: the row names no KC"),
        (STEPS, ",add,root\ntimes,1,0\n", "line 1: no step has the KC 'root'"),
        (STEPS, ",add,times\nroot,1,0\n", "line 2: no step has the KC 'root'"),
        (STEPS, ",add,times\npower,0.5,0\n", "line 2: an entry must be"),
        (STEPS, ",times,power\nadd,1,1\ntimes,0,1\n", "write 'prerequisite' in the top left"),
        (STEPS, "from,to\nadd,times\n", "line 1: title the columns 'kc' and 'prerequisite'"),
        (STEPS, "add,times\ntimes,power\n", "line 1: title the columns"),
        (STEPS + "Powers,s,a,\n", None, "line 6: the row names no KC"),
        (STEPS + "Roots,,a,root\n", None, "line 6: the row names no problem"),
        (STEPS + "Powers,s,a,Add\n", None, "line 6: the KC 'Add' is spelt 'add' above"),
        (STEPS + "powers,s,a,add\n", None, "line 6: the lesson 'powers'"),
        (STEPS + "Powers,p,a,power\n", None, "line 6: .*different problem named 'p'"),
        (STEPS + 'Powers,s,a,"add, power"\n', None, "line 6: .*--kc-separator ','"),
        (STEPS + "Powers,s,a,add + power\n", None, r"--kc-separator '\+'"),
        (STEPS + "Powers,s,a,add~~power\n", None, "line 6: the table has both"),
        ("problem,kc_id,kc_name\np,7,add\n", None, "'kc_id', 'kc_name' clash"),
        ("problem,topic\np,add\n", None, "needs the columns 'problem' and 'kcs'"),
        (HEADER, None, "no row below the header"),
    ],
)
def test_a_mistake_is_refused_with_its_row(steps, needs, cause):
    with pytest.raises(InputError, match=cause):
        imported(steps, needs)


def test_the_command_writes_a_course_that_a_student_can_finish(ckt, save, tmp_path):
    words = ["model", "import", save(STEPS), "--prerequisites", save(PAIRS, "needs.csv")]
    done = ckt(*words, "--course", "sums", "--out", out := tmp_path / "m.json", "--json").json()
    assert (done["lessons"], done["prerequisites"]) == (3, 3)
    engine = Engine(load_model(out))
    assert engine.model == COURSE.evolve(prerequisites=NEEDS, course="sums")
    while (decision := engine.select("ada", lessons=engine.model.lessons)).problem:
        for step in decision.steps:
            engine.observe("ada", decision.problem, step, True, view=decision.view)
    assert set(engine.lessons("ada").values()) == {"finished"}
    assert ckt("model", "check", out).code == 0
    ckt(*words, "--params", "0.1,0.2,0.25,0.05", "--out", out)
    assert load_model(out).kcs["add"] == Params(0.1, 0.2, 0.25, 0.05)


def test_an_option_for_spreadsheets_is_not_ignored_with_another_source(ckt, save, tmp_path):
    for source in save("skill,param,class,value\n"), tmp_path:
        result = ckt("model", "import", source, "--course", "sums", "--out", tmp_path / "m.json")
        assert (result.code, "--course=sums goes only with" in result.err) == (2, True)
