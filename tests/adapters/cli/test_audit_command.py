"""`ckt audit` and `ckt demo`, as a user runs them."""

import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import pytest

from ckt_adapters.cli import main
from ckt_adapters.cli.spelling import command
from ckt_adapters.files import load_model, save_model
from ckt_adapters.writers import write_log
from ckt_engine import Event, Model, Params
from tests.adapters.report.reading import parsed, text
from tests.builders import PUBLISHED, random_answers

PARAMS = "--params", "0.3,0.1,0.2,0.1"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def demo_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with chdir(folder), redirect_stdout(io.StringIO()) as printed:
        main(["demo", "--students", "12", "--out", ".", "--json"])
    return folder, json.loads(printed.getvalue())


@pytest.fixture
def demo(demo_run, tmp_path):
    """The demo's JSON, with its files in the current folder."""
    shutil.copytree(demo_run[0], tmp_path, dirs_exist_ok=True)
    return demo_run[1]


def run_as_printed(ckt, line):
    program, words = shlex.split(command()), shlex.split(line)
    assert words[: len(program)] == program
    if "simulate" in words:
        words[words.index("--students") + 1] = "1"  # A whole class would take seconds.
    done = ckt(*words[len(program) :])
    assert done.code == 0, f"{line}\n{done.err}"


def test_the_demo_is_seeded_and_its_files_audit_alike(ckt, demo):
    audited = ckt("audit", "log.csv", "--model", "model.json", "--repeats", "--json").json()
    own = {"parameters": None, "report": None}
    assert audited | own == demo | own
    assert demo["skippable"] == ckt("demo", "--students", 12, "--json").json()["skippable"]
    assert demo["rules"]["standard"]["unnecessary"] == 0 < demo["skippable"]["blame_caused"]
    assert demo["rules"]["standard"]["ranked_first"]["fewest-unmastered"] == 1
    assert demo["advice"][0]["action"] == "blame"


def test_the_summary_leads_with_the_finding_and_ends_with_what_to_do(ckt, demo):
    found, shown = (ckt("audit", "log.csv", *PARAMS, *more) for more in (["--json"], []))
    words = " ".join(shown.out.split())
    assert words.startswith(found.json()["finding"])
    assert "prior 0.3, learn 0.1, guess 0.2, slip 0.1" in words
    assert words.endswith(found.json()["advice"][-1]["commands"][-1])
    detailed = ckt("audit", "log.csv", *PARAMS, "--details").out
    for rarely_needed in "--textbook", "ranked first by maximize-unmastered":
        assert rarely_needed in detailed
        assert rarely_needed not in words


def test_the_table_by_skill_adds_up_to_the_headline(ckt, demo):
    headline, by_skill, *_ = ckt("audit", "log.csv", *PARAMS, "--top", 2).out.split("\n\n")
    counts = [re.split(r"  +", row)[2] for row in by_skill.splitlines()[1:]]
    assert len(counts) == 3
    assert sum(map(int, counts)) == int(headline.split()[0])


def test_with_one_kc_a_step_the_rules_wait_for_details_and_share_a_column(ckt):
    rows = [f"s{n % 12},{n},add,{n % 17 > 0:d}\n" for n in range(240)]
    Path("log.csv").write_text("student,view,kcs,correct\n" + "".join(rows))
    assert "own account" not in ckt("audit", "log.csv", *PARAMS).out
    for more in ["--details"], ["--student", "s1"]:
        shown = ckt("audit", "log.csv", *PARAMS, *more).out
        assert (" conjunctive" in shown, "  standard" in shown) == (True, False)


def test_a_pages_label_leads_to_the_students_id(ckt, demo):
    words = "audit", "log.csv", "--model", "model.json"
    first = demo["by_student"][0]["student"]
    assert ckt(*words, "--student", "Student 1").out.startswith(f"{first} had")
    assert re.search(f"^{first} +Student 1 ", ckt(*words, "--html", "a.html").out, re.MULTILINE)
    assert ckt(*words, "--student", "Student 13").code == 2


def test_an_audit_without_parameters_fits_them_and_says_so(ckt, demo):
    found = ckt("audit", "log.csv", "--json").json()
    assert "fitted to this log under the conjunctive rule" in found["parameters"]["description"]
    ckt("fit", "log.csv", "--out", "fitted.json")
    given, trusted = (
        ckt("audit", "log.csv", "--model", "fitted.json", "--json", *more).json()
        for more in ([], ["--held-out"])
    )
    assert found["rules"] == given["rules"] == trusted["rules"]
    assert found["skippable"] == given["skippable"] != trusted["skippable"]


def test_a_selector_is_ranked_by_its_name(ckt, demo):
    shown = ckt("audit", "log.csv", "--model", "model.json", "--selector", "expected-gain").out
    assert re.findall(r"ranked first by (\S+)", shown) == ["expected-gain"]


def test_one_history_shows_both_rules_and_marks_the_unnecessary_problems(ckt):
    save_model(PUBLISHED, "model.json")
    Path("log.csv").write_text("student,problem,correct\nada,3*4+5,0\nada,6+3,1\nbob,6+3,1\n")
    lines = ckt("audit", "log.csv", "--model", "model.json", "--student", "ada").out.splitlines()
    assert lines[3].split()[-4:] == ["0.960*>", "0.700", "0.960*>", "0.955*"]
    assert lines[5].endswith("unnecessary (blame)")


def test_an_audit_is_split_by_a_column_in_the_terminal_the_json_and_the_page(ckt):
    rows = [f"s{n % 24},{n},add,{n % 7 > 0:d},{'ab'[n % 2]}\n" for n in range(480)]
    Path("log.csv").write_text("student,view,kcs,correct,arm\n" + "".join(rows))
    words = "audit", "log.csv", *PARAMS, "--by", "arm"
    groups = ckt(*words, "--json").json()["by_group"]
    assert [(row["group"], row["students"], row["steps"]) for row in groups] == [
        (arm, 12, 240) for arm in "ab"
    ]
    assert re.search(r"^b +12 .* 240 .* to ", ckt(*words, "--html", "a.html").out, re.MULTILINE)
    verdict = ckt(*words, "--json").json()["groups"]["verdict"]
    assert verdict in text(parsed(Path("a.html").read_text(encoding="utf-8")))
    assert verdict in ckt(*words).out
    assert verdict in ckt("curves", "log.csv", "--by", "arm", "--html", "c.html").out
    assert verdict in text(parsed(Path("c.html").read_text(encoding="utf-8")))
    refused = ckt("audit", "log.csv", *PARAMS, "--by", "class")
    assert (refused.code, "'class'" in refused.err) == (2, True)


@pytest.mark.parametrize("where", ["terminal", "page"])
def test_every_suggested_command_runs_as_printed(ckt, where):
    _, answers = random_answers(1, students=14, longest=90, units=("u", "v"))
    answers = [(who.replace("student 0", "test"), event) for who, event in answers]
    answers += [("-x y", Event("p", "a", False, ("k0",), str(view))) for view in range(12)]
    write_log(
        [(who, e._replace(correct=e.correct or "k0" not in e.kcs)) for who, e in answers], "l"
    )
    Path("my logs").mkdir()
    with zipfile.ZipFile("my logs/it's.zip", "w") as archive:
        archive.writestr("test.csv", Path("l").read_text().replace("student,", "pupil no,", 1))
    Path("fitted.json").write_text("mine")
    options = "--column", "student=pupil no", "--params", "0.3,0.2,0.3,0.2", "--threshold", 0.9
    done = ckt("audit", Path("my logs/it's.zip/test.csv").absolute(), *options, "--html", "a.html")
    lines = re.findall(r"^ +\$ (.*)", done.out, re.MULTILINE)
    if where == "page":
        lines = list(map(text, parsed(Path("a.html").read_text(encoding="utf-8")).iter("pre")))
    for name in " fit", " refine", "--student=Student " if where == "page" else "--student=":
        assert any(name in line for line in lines)
    for line in lines:
        assert str(Path.cwd()) not in line
        run_as_printed(ckt, line)
    assert Path("fitted.json").read_text() == "mine"


def test_the_suggested_fit_keeps_the_threshold_and_runs_for_a_plug_ins_model(ckt, demo):
    save_model(Model(default=Params(0.3, 0.2, 0.2, 0.1, gain=0.5), rule="mine:PFA"), "pfa.json")
    found = ckt("audit", "log.csv", "--model", "pfa.json", "--threshold", 0.9, "--json").json()
    line = next(one["commands"][0] for one in found["advice"] if one["policy"] == "skippable")
    run_as_printed(ckt, line)
    assert load_model("fitted.json").threshold == 0.9


def test_long_names_that_differ_only_in_the_middle_are_told_apart(ckt):
    kcs = [f"[SkillRule: Select the step, {verb}, with no fraction in it]" for verb in "ab"]
    rows = [f'ada,{n},"{kcs[n % 2]}",1\n' for n in range(20)]
    Path("log.csv").write_text("student,view,kcs,correct\n" + "".join(rows))
    shown = ckt("audit", "log.csv", *PARAMS).out
    assert len(set(re.findall(r"^\[SkillRule.*\]", shown, re.MULTILINE))) == 2


def test_the_demos_commands_first_write_the_files_that_they_need(ckt):
    for line in re.findall(r"^ +\$ (.*)", ckt("demo", "--students", 10).out, re.MULTILINE):
        run_as_printed(ckt, line)
    assert Path("demo/log.csv").exists()


def test_a_saved_model_is_simulated_without_saving_it_again(ckt, demo):
    found = ckt("audit", "log.csv", *PARAMS, "--save-model", "saved.json", "--json").json()
    [[_, line]] = [one["commands"] for one in found["advice"] if one["action"] == "blame"]
    run_as_printed(ckt, line)


def test_a_command_runs_where_ckt_is_not_on_the_path(monkeypatch):
    others = set(os.defpath.split(os.pathsep)) - {sysconfig.get_path("scripts")}
    monkeypatch.setenv("PATH", os.pathsep.join(others))
    assert subprocess.run(command("--help"), shell=True, capture_output=True).returncode == 0


def test_no_command_waits_for_a_log_that_came_through_a_pipe(demo):
    words = [sys.executable, "-m", "ckt_adapters.cli", "audit", "-", *PARAMS]
    done = subprocess.run(words, input=Path("log.csv").read_text(), capture_output=True, text=True)
    assert "What to do first\n1. " in done.stdout
    assert "$ " not in done.stdout


def test_names_cannot_drive_the_terminal(ckt):
    Path("log.csv").write_text("student,kcs,correct\n" + "\x1b[2Jeve,a,1\n" * 9)
    shown = ckt("audit", "log.csv", *PARAMS).out
    assert "\\x1b[2Jeve" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("file", "kc_model", "expected"),
    [
        ("datashop/ds96_step.txt", "Default", (7, 951, 951, 560, 686, 126, 132, 51)),
        ("kdd/ct.csv", "Default", (11, 14701, 1791, 498, 511, 13, 17, 11)),
        ("datashop/ds76_tx_full.txt", "Textbook", (59, 5104, 1456, 538, 538, 0, 0, 0)),
        (
            "datashop/ds76_tx_slice_50models.txt",
            "hLFASearchModel1-back-context",
            (16, 742, 217, 53, 67, 14, 41, 27),
        ),
        ("datashop/oli_stem_step.txt", "stem_readiness-1.0", (2, 282, 123, 30, 36, 6, 19, 13)),
        ("datashop/oli_stem_tx.txt", "stem_readiness-1_0", (2, 282, 123, 30, 36, 6, 19, 13)),
    ],
)
def test_the_reference_audits(ckt, real_logs, file, kc_model, expected):
    options = "--kc-model", kc_model, "--params", "0.3,0.25,0.2,0.05", "--json"
    found = ckt("audit", real_logs / file, *options).json()
    unnecessary, relapses = (
        [r[key] for r in found["rules"].values()] for key in ("unnecessary", "relapses")
    )
    sizes = found["students"], found["steps"], found["problems"]
    assert (*sizes, *unnecessary, found["blame_caused"], *relapses) == expected


def test_a_skill_that_the_advice_doubts_is_named_even_below_the_top_rows(ckt):
    rows = [
        f"s{student},{kc}{view},a,{kc},{int(kc == 'sound' or view < 2)}"
        for student in range(12)
        for kc, views in {"sound": 40, "shaky": 4}.items()
        for view in range(views)
    ]
    Path("log.csv").write_text("\n".join(["student,problem,step,kcs,correct", *rows]))
    Path("seen.csv").write_text(Path("log.csv").read_text().replace(",0", ",1"))
    ckt("fit", "seen.csv", "--out", "model.json")
    out = ckt("audit", "log.csv", "--model", "model.json", "--held-out", "--top", "1").out
    assert re.search(r"Main skill in doubt.*\nshaky ", out)
    assert re.search(r"whose\s+main\s+skill\s+is\s+in\s+doubt", out)
