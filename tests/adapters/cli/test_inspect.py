import json

import pytest

from ckt_adapters.readers import inspect

EXPORT = """\
Exported today

Anon Student Id\tProblem Name\tStep Name\tTime\tOutcome\tKC (Fine)\tKC (Fine)\tKC (\x1b[2JCoarse)
ann\tp\tx\t2024-03-14 10:00\tINCORRECT\ta\tb\tall
ann\tp\tx\t2024-03-14 10:01\tCORRECT\ta\tb\tall

ann\tp\ty\t2024-03-14 10:02\tCORRECT\ta\t\tall
bob\tp\tz\t2024-03-14 10:03\tCORRECT\t\t\tall
"""


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "export.txt").write_text(EXPORT)
    return path


def test_every_row_is_accounted_for(ckt, log):
    found = ckt("inspect", log, "--kc-model", "Fine", "--json").json()
    assert found["format"] == "DataShop transaction export"
    assert (found["rows"], found["steps"], found["skipped"]) == (4, 2, {"retry": 1, "no KC": 1})
    [file] = found["files"]
    assert (file["header_line"], file["blank_rows"], file["kc_model"]) == (3, 1, "Fine")
    assert file["columns"]["student"] == ["Anon Student Id"]
    fine = {"kcs": 2, "steps": 2, "multi_kc_steps": 1, "multi_kc_share": 0.5}
    assert file["kc_models"]["Fine"] == fine


def test_kc_models_are_compared_before_one_is_chosen(ckt, log):
    done = ckt("inspect", log)
    assert (done.code, done.err) == (0, "")
    assert ["Fine", "2", "2", "50.0%"] in [line.split() for line in done.out.splitlines()]
    assert "--kc-model NAME" in done.out
    assert "\x1b" not in done.out


def test_a_model_gives_the_steps_their_kcs(ckt, log, tmp_path):
    params = {"prior": 0.3, "learn": 0.1, "guess": 0.2, "slip": 0.1}
    model = {"format": 1, "default": params, "problems": {"p": {"z": ["k"]}}}
    (path := tmp_path / "model.json").write_text(json.dumps(model))
    found = ckt("inspect", log, "--model", path, "--json").json()
    assert (found["students"], found["steps"], found["kcs"]) == (1, 1, 1)


def test_the_reading_options_reach_the_reader(ckt, tmp_path):
    (log := tmp_path / "log.csv").write_bytes(b"who,tags,score,time\nzo\xeb,a|b,7,01/02/2024\n")
    options = "--column student=who --column kcs=tags --kc-separator | --pass-mark 5"
    found = ckt(
        "inspect", log, *options.split(), "--dates=day-first", "--encoding=cp1252", "--json"
    )
    assert (found.json()["kcs"], found.json()["first_time"][:10]) == (2, "2024-02-01")


@pytest.mark.parametrize(
    ("options", "message"), [([], "the log is empty"), (["--column", "student"], "ROLE=NAME")]
)
def test_bad_input_exits_2_with_its_cause(ckt, tmp_path, options, message):
    (log := tmp_path / "log.csv").write_text("student,kcs,correct\n")
    done = ckt("inspect", log, *options)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


def test_kcs_that_look_joined_get_a_hint(ckt, tmp_path):
    (log := tmp_path / "log.csv").write_text("student,kcs,correct\ns,a,1\ns,b,1\ns,a;b,0\n")
    assert "--kc-separator ';'" in ckt("inspect", log).out
    assert "--kc-separator" not in ckt("inspect", log, "--kc-separator", ";").out


def test_the_columns_that_were_ignored_are_named(ckt, save):
    log = save("student,kcs,correct,school,hints\ns,a,1,north,0\n")
    assert inspect(log).files[0]["ignored"] == ["school", "hints"]
    assert "Columns ignored: 'school', 'hints'." in ckt("inspect", log).out


@pytest.mark.parametrize("command", ["audit", "evaluate", "replay"])
def test_a_command_says_how_it_read_the_log(ckt, log, tmp_path, command):
    out = ["--out", tmp_path / "out.csv"] * (command == "replay")
    done = ckt(command, log, "--kc-model", "Fine", "--params", "0.3,0.1,0.2,0.1", *out)
    assert (
        "Read as DataShop transaction export: ordered by 'Time'; retries marked by a repeat of a "
        "step after an error; skipped 1 (retry), 1 (no KC)."
    ) in done.err.splitlines()


def test_a_second_kc_model_is_an_error_that_points_to_compare(ckt, log):
    done = ckt("inspect", log, "--kc-model", "Fine", "--kc-model", "Coarse")
    assert done.code == 2
    assert "ckt compare" in done.err


def test_each_way_out_of_a_doubt_is_an_option(ckt, save):
    log = save("student,problem,kcs,correct\ns,p,k,0\ns,p,k,1\nt,p,k,1\nt,p,k,1\n")
    assert "--resubmissions yes" in ckt("inspect", log).err
    ways = ["--resubmissions=yes", "--resubmissions=no", "--as-is", "--ignore=problem"]
    assert [ckt("inspect", log, way, "--json").json()["steps"] for way in ways] == [3, 4, 4, 4]
