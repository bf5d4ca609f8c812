import argparse
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ckt_adapters.cli import COMMANDS
from ckt_adapters.cli.output import page_path
from ckt_adapters.cli.paths import Input, Output
from ckt_adapters.files import save_model
from tests.builders import PUBLISHED

LOG = "student,problem,step,correct,kcs\nada,p,s,1,add\n"
REPLAY = ["replay", "--params", "0.3,0.25,0.2,0.05"]
REFUSAL = "also uses that file"


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CKT_STORE", raising=False)
    Path("log.csv").write_text(LOG)
    return Path("log.csv")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_argument_that_the_help_calls_a_file_is_declared(name, ckt, monkeypatch):
    arguments, create = [], argparse.Action.__init__

    def recorded(argument, *words, **options):
        create(argument, *words, **options)
        arguments.append(argument)

    monkeypatch.setattr(argparse.Action, "__init__", recorded)
    ckt(name, "--help")
    for argument in arguments:
        if re.search("FILE|MODEL|LOG|PATH|SOURCE|OLD|NEW", str(argument.metavar)):
            writes = re.search(
                r"^out|^(also )?write|to write$", f"{argument.dest}\n{argument.help}", re.M
            )
            assert argument.type in ((Output, page_path) if writes else (Input,)), argument


@pytest.mark.parametrize(
    "words",
    [
        "audit log.csv --save-model log.csv",
        "audit other --model log.csv --html log.csv",
        "fit log.csv --out log.csv",
        "model import other --prerequisites log.csv --out log.csv",
        "model set log.csv --threshold 0.9 --out log.csv",
        "refine other --out new.csv --proposals new.csv",
        "simulate --truth log.csv --out log.csv",
    ],
)
def test_no_command_writes_over_a_file_that_another_argument_names(words, ckt, log):
    result = ckt(*words.split())
    assert (result.code, REFUSAL in result.err) == (2, True), result.err
    assert (list(Path().iterdir()), log.read_text()) == ([log], LOG)


def test_an_input_is_known_under_any_name(ckt, log):
    with zipfile.ZipFile("logs.zip", "w") as archive:
        archive.writestr("term/log.csv", LOG)
    Path("soft.csv").symlink_to(log)
    Path("hard.csv").hardlink_to(log)
    Path("here").symlink_to(".")
    Path("mine.py").write_text("from ckt_engine import Standard")
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    for source, output in [
        (["logs.zip/term/log.csv"], "logs.zip"),
        (["soft.csv"], log),
        ([log], "soft.csv"),
        (["hard.csv"], log),
        ([log.absolute()], "here/here/log.csv"),
        (["here"], log),
        ([log, "--rule", "mine:Standard"], "mine.py"),
    ]:
        assert REFUSAL in ckt(*REPLAY, *source, "--out", output).err, source
    assert before == {path: path.read_bytes() for path in before}


def test_standard_input_is_an_input(ckt, log, monkeypatch):
    with log.open() as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert REFUSAL in ckt(*REPLAY, "-", "--out", log).err
        assert ckt(*REPLAY, "-", "--out", "steps.csv").code == 0


def test_a_store_and_its_side_files_are_inputs_also_when_the_environment_names_it(ckt, monkeypatch):
    Path("tutor.db").touch()
    Path("link.db").symlink_to("tutor.db")
    monkeypatch.setenv("CKT_STORE", "link.db")
    for output in "tutor.db", "tutor.db-wal", "tutor.db-shm":
        assert REFUSAL in ckt("store", "export", "--out", output).err


def test_an_earlier_output_may_be_replaced_whatever_text_the_other_options_hold(ckt, log):
    for _ in range(2):
        assert ckt(*REPLAY, log, "--kc-separator", ".", "--out", "steps.csv").code == 0


@pytest.mark.parametrize("name", ["log.csv", "model.json"])
def test_the_demo_replaces_no_file_of_someone_else(name, ckt):
    Path("class").mkdir()
    save_model(PUBLISHED, theirs := Path("class", name))
    content = theirs.read_text()
    result = ckt("demo", "--students", 2, "--out", "class")
    assert (result.code, f"{theirs}: another file" in result.err) == (2, True)
    assert (list(Path("class").iterdir()), theirs.read_text()) == ([theirs], content)


def test_the_demo_can_be_run_again(ckt):
    assert [ckt("demo", "--students", 2, "--out", "class").code for _ in range(2)] == [0, 0]
    assert {file.name for file in Path("class").iterdir()} == {
        "audit.html",
        "log.csv",
        "model.json",
    }


def test_the_demos_page_takes_a_free_name(ckt, log):
    log.unlink()
    Path("audit.html").write_text("mine")
    assert "audit-2.html" in ckt("demo", "--students", 2, "--out", ".").err
    assert Path("audit.html").read_text() == "mine"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("option", ["--json", "--help"])
def test_a_full_standard_output_is_one_message(option):
    save_model(PUBLISHED, "model.json")
    command = [sys.executable, "-m", "ckt_adapters.cli", "model", "check", "model.json", option]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    message = f"ckt: standard output: cannot write: {os.strerror(28)}\n"
    assert (done.returncode, done.stderr) == (2, message)


def test_a_fit_does_not_replace_the_exported_model_that_it_starts_from(ckt, log):
    save_model(PUBLISHED, start := Path("log.csv.model.json"))
    content = start.read_text()
    assert REFUSAL in ckt("fit", log, "--out", start).err
    assert start.read_text() == content


@pytest.mark.parametrize(
    "words",
    [
        "fit log.csv --out m.json --rule standard --rule conjunctive",
        "audit log.csv --threshold 0.9 --thresh=0.8",
        "store export --store a.db --out a.csv --out b.csv",
    ],
)
def test_an_option_with_one_value_is_refused_when_given_twice(words, ckt):
    result = ckt(*words.split())
    assert (result.code, "given twice" in result.err) == (2, True)
