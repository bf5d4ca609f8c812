import argparse
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ckt_adapters.cli import COMMANDS, _parser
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


def commands(parser, words=()):
    """Each command and action, with its arguments."""
    choices = [action.choices for action in parser._actions if isinstance(action.choices, dict)]
    if not choices:
        yield words, parser
    for name, command in (choices or [{}])[0].items():
        yield from commands(command, (*words, name))


def spelled(action, word):
    count = action.nargs if isinstance(action.nargs, int) else 1
    return [*action.option_strings[:1], *[next(iter(action.choices or [word]))] * count]


def calls_with_one_file_twice(parser: argparse.ArgumentParser):
    """Judged by the help, not by names: each option that writes, with each that reads."""
    files = [a for a in parser._actions if a.metavar in ("FILE", "MODEL", "PATH_OR_URL")]
    writing = [a for a in files if "out" in a.dest or "write" in (a.help or "").split()[:3]]
    writing += [a for a in files if (a.help or "").endswith("to write")]
    positionals = [a for a in parser._actions if not a.option_strings]
    groups = [group._group_actions for group in parser._mutually_exclusive_groups if group.required]
    for output in writing:
        for source in {*files, *positionals} - {output}:
            if source.metavar in ("STUDENT", "EVENT_ID") or source.choices:
                continue
            given = {output, source} | {a for a in parser._actions if a.required}
            given |= {group[0] for group in groups if given.isdisjoint(group)}
            yield [
                word
                for action in sorted(given, key=lambda a: (bool(a.option_strings), a.dest))
                for word in spelled(action, "log.csv" if action in (output, source) else "other")
            ]


@pytest.mark.parametrize("name", COMMANDS)
def test_no_command_writes_over_a_file_that_another_argument_names(name, ckt, log):
    tried = 0
    for words, parser in commands(_parser(name)):
        for call in calls_with_one_file_twice(parser):
            result = ckt(*words, *call)
            assert (result.code, REFUSAL in result.err) == (2, True), (words, call, result.err)
            tried += 1
    assert tried or name not in ("audit", "fit", "model", "refine", "replay", "simulate", "store")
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
