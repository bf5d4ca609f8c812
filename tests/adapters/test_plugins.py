import subprocess
import sys

import pytest

from ckt_adapters.files import save_model
from ckt_adapters.plugins import load_plug_in, load_rule, load_selector
from ckt_engine import NoisyAnd
from ckt_engine.errors import InputError
from ckt_engine.selectors import MaximizeUnmastered
from ckt_engine.simulate import demo_model

MODULE = """
from ckt_engine import Standard

class Mine:
    predict, update = Standard().predict, Standard().update

class Tuned(Mine):
    def __init__(self, rate):
        self.rate = rate

class Unborn(Mine):
    def __init__(self):
        raise KeyError("no table")

class Shortest:
    def score(self, problem, student):
        return -len(problem.steps)

half = Tuned(0.5)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "my_plug_ins.py").write_text(MODULE)
    (tmp_path / "unfinished.py").write_text("def (")
    (tmp_path / "leaves.py").write_text("raise SystemExit(0)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("my_plug_ins", None)


def install(folder, package, entries):
    info = folder / "site" / f"{package}-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entries)
    sys.path.append(str(info.parent))


def test_built_ins_go_by_name():
    assert load_rule("noisy-and") == load_plug_in("noisy-and") == NoisyAnd()
    assert load_selector("maximize-unmastered") == MaximizeUnmastered()


def test_a_built_in_does_not_pay_for_the_search_of_entry_points():
    code = (
        "import sys; import ckt_engine; sys.modules['importlib.metadata'] = None;"
        "from ckt_adapters.plugins import load_rule; print(load_rule('standard'))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Standard()\n"


def test_a_class_or_an_instance_is_found_in_the_current_folder():
    assert type(load_rule("my_plug_ins:Mine")).__name__ == "Mine"
    assert load_rule("my_plug_ins:half").rate == 0.5
    assert type(load_plug_in("my_plug_ins:Shortest")).__name__ == "Shortest"


def test_an_installed_package_can_name_its_plug_ins(folder):
    install(folder, "one", "[ckt_engine.rules]\nhalf = my_plug_ins:half\n")
    install(folder, "two", "[ckt_engine.selectors]\nshortest = my_plug_ins:Shortest\n")
    assert load_rule("half").rate == 0.5
    assert type(load_selector("shortest")).__name__ == "Shortest"
    with pytest.raises(InputError, match=", half, or MODULE:NAME"):
        load_rule("shortest")


def test_a_name_that_two_packages_use_is_not_guessed(folder):
    install(folder, "one", "[ckt_engine.rules]\nmine = my_plug_ins:half\n")
    install(folder, "two", "[ckt_engine.rules]\nmine = my_plug_ins:Mine\n")
    with pytest.raises(InputError, match="write my_plug_ins:Mine or my_plug_ins:half"):
        load_rule("mine")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("conjuctive", "unknown rule 'conjuctive': use standard, conjunctive"),
        ("nowhere:Mine", "cannot import 'nowhere': ModuleNotFoundError"),
        ("unfinished:Mine", r"SyntaxError.*unfinished.py, line 1"),
        ("leaves:Mine", "SystemExit"),
        ("my_plug_ins:Yours", r"my_plug_ins.py\) has no 'Yours'"),
        ("my_plug_ins:Tuned", "needs arguments .*'rate'"),
        ("my_plug_ins:Unborn", "cannot create .*KeyError: 'no table'"),
        ("my_plug_ins:Shortest", "not a rule: it has no predict or update method"),
        ("my_plug_ins.py:Mine", "write mine:Mine"),
        ("my_plug_ins:", "write mine:Mine"),
        (":Mine", "write mine:Mine"),
    ],
)
def test_a_name_that_gives_no_rule_says_why(name, message):
    with pytest.raises(InputError, match=message):
        load_rule(name)


def test_a_model_file_never_causes_an_import(ckt, folder):
    save_model(demo_model().evolve(rule="my_plug_ins:Mine"), folder / "model.json")
    assert ckt("simulate", "--model", "model.json", "--students", 1).code == 0
    assert ckt("check", "random", "--model", "model.json", "--effort", 0.01).code == 0
    assert "my_plug_ins" not in sys.modules
