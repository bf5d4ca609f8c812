import pytest

from ckt_adapters.files import save_model
from ckt_engine import Model
from tests.builders import USUAL
from tests.synthetic import mixed_log

LOG, _ = mixed_log([20] * 40, kcs=3, items=9, widest=1)
NEEDS = {LOG.problem[row].name: LOG.kcs[row][0] for row in range(len(LOG))}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """A made-up student-step export with three KC models, and an export of two."""
    monkeypatch.chdir(tmp_path)
    steps = ["Anon Student Id,Problem Hierarchy,Problem Name,Problem View,Step Name,First Attempt"]
    steps[0] += ",KC (Expert),KC (Single-KC),KC (Unique-step)"
    for row in range(len(LOG)):
        problem, outcome = LOG.problem[row].name, "correct" if LOG.correct[row] else "incorrect"
        place = f"{LOG.student[row]},Unit Sums,{problem},{row + 1},x"
        steps.append(f"{place},{outcome},{NEEDS[problem]},Single-KC,{problem}")
    export = ["Step ID,Problem Hierarchy,Problem Name,Step Name,KC (Expert),KC (Odd)"]
    export += [f"id-{p},(Unit) Sums,{p},x,{kc},{int(p[1:]) % 2}" for p, kc in NEEDS.items()]
    for name, lines in ("steps.txt", steps), ("export.txt", export):
        (tmp_path / name).write_text("\n".join(lines).replace(",", "\t"))


def compared(ckt, *words):
    done = ckt("compare", "steps.txt", "--folds", 2, "--json", *words)
    assert done.code == 0, done.err
    return {model["name"]: model for model in done.json()["models"]}


def test_all_of_an_exports_models_are_ranked_by_default(ckt):
    models = compared(ckt)
    assert {name: model["kcs"] for name, model in models.items()} == {
        "Expert": 3,
        "Single-KC": 1,
        "Unique-step": 9,
    }
    assert next(iter(models)) == "Expert"
    assert {"rmse", "log_loss", "bic"} < set(models["Expert"])
    printed = ckt("compare", "steps.txt", "--folds", 2).out
    assert all(f"{model['rmse']:.4f}" in printed for model in models.values())


@pytest.mark.parametrize("between", [(), ("--kc-model",)])
def test_models_are_chosen_with_one_flag_or_several(ckt, between):
    assert set(compared(ckt, "--kc-model", "expert", *between, "Single-KC")) == {
        "Expert",
        "Single-KC",
    }


def test_an_export_of_kc_models_gives_those_named_or_else_all(ckt):
    models = compared(ckt, "--kc-model", "Expert", "--model", "export.txt")
    assert set(models) == {"Expert", "Expert (export.txt)", "Odd"}
    assert models["Expert (export.txt)"]["same_as"] == "Expert"
    assert set(compared(ckt, "--kc-model", "Odd", "--model", "export.txt")) == {"Odd"}


def test_a_model_file_changes_only_the_steps_that_it_lists_of_the_one_model_chosen(ckt):
    save_model(Model({}, {"p0": {"x": ["new"]}}, default=USUAL), "mine.json")
    mine = compared(ckt, "--kc-model", "Single-KC", "--model", "mine.json")["mine.json"]
    assert (mine["kcs"], mine["mapped"]) == (2, len(LOG))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--kc-model", "Novice"], "no KC model 'Novice'"),
        (["--folds", "1"], "cannot make 1 folds"),
        (["--model", "absent.json"], "absent.json"),
    ],
)
def test_a_wrong_choice_is_named(ckt, words, message):
    done = ckt("compare", "steps.txt", *words)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_on_the_geometry_log_the_published_repair_beats_the_textbooks_model(ckt, real_logs):
    log, export = (real_logs / f"datashop/ds76_{name}.txt" for name in ("tx_full", "kcm_lasso"))
    names = ["DecompArithDiam", "Textbook", "Single-KC"]
    found = ckt("compare", log, "--model", export, "--json", "--kc-model", *names).json()
    assert [model["name"] for model in found["models"]] == names
    assert sorted(found["models"], key=lambda model: model["bic"]) == found["models"]


def test_on_the_geometry_log_the_one_falling_kc_is_known_to_hide_several(ckt, real_logs):
    log = real_logs / "datashop/ds76_tx_full.txt"
    found = ckt("curves", log, "--kc-model", "Textbook", "--json").json()["by_kc"]
    assert [kc["kc"] for kc in found if kc["verdict"] == "falling"] == ["compose-by-addition"]
