"""On a real Dask cluster of two local processes, with each student spread over three files."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from ckt_adapters import cluster
from ckt_adapters.files import save_model
from ckt_adapters.readers import read_log
from ckt_adapters.writers import write_log
from ckt_engine import Conjunctive
from ckt_engine.audit import audit, history
from ckt_engine.errors import ClusterError, InputError, LogError
from ckt_engine.evaluate import evaluate
from ckt_engine.fit import fit
from tests.builders import random_answers
from tests.declared_rules import Counts

MODEL, ANSWERS = random_answers(0, students=40, longest=100, units=("u", "v"))


@pytest.fixture(scope="module")
def client():
    with cluster.connected(workers=2) as client:
        yield client


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    write_log(ANSWERS, folder / "whole.csv")
    header, *rows = (folder / "whole.csv").read_text().splitlines(keepends=True)
    paths = [folder / f"part-{at}.csv" for at in range(3)]
    for at, path in enumerate(paths):
        path.write_text(header + "".join(rows[at::3]))
    return paths


def numbers(model):
    def leaves(value):
        if isinstance(value, dict | list):
            inner = [value[key] for key in sorted(value)] if isinstance(value, dict) else value
            return [leaf for each in inner for leaf in leaves(each)]
        return [value] if isinstance(value, float) else []

    return leaves(model.to_dict())


def test_the_audit_is_exactly_that_of_one_machine(client, files):
    shards, log = cluster.read_shards(client, files), read_log(files)
    assert min(shards.gather(len)) > 0
    assert os.getpid() not in shards.gather(lambda _: os.getpid())
    assert audit(shards, MODEL).to_dict() == audit(log, MODEL).to_dict()
    assert history(shards, MODEL, "student 3") == history(log, MODEL, "student 3")


def test_one_large_file_is_split_among_the_workers(client, files, monkeypatch):
    monkeypatch.setattr(cluster, "SPAN_BYTES", 20_000)
    whole = files[0].with_name("whole.csv")
    assert len(cluster.parts_of(str(whole), cluster.SPAN_BYTES, None)) > 2
    shards, log = cluster.read_shards(client, whole), read_log(whole)
    found = shards.gather(lambda part: (part.line.tolist(), part.reading))
    assert sorted(line for lines, _ in found for line in lines) == sorted(log.line)
    assert {reading for _, reading in found} == {log.reading}


def test_what_only_the_whole_file_shows_holds_for_every_part(client, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "SPAN_BYTES", 200)
    days = ["01/02/2024", "02/01/2024"] * 20 + ["13/02/2024"]
    rows = (f"s{at // 2},{at % 2};2,1,{day}\n" for at, day in enumerate(days))
    (path := tmp_path / "log.csv").write_text("student,kcs,correct,time\n" + "".join(rows))
    found = cluster.read_shards(client, path).gather(lambda part: (part.time, part.kc_names))
    assert sorted(np.concatenate([time for time, _ in found])) == sorted(read_log(path).time)
    assert {kc for _, kcs in found for kc in kcs} == {"0", "1", "2"}


def test_shards_without_students_do_no_harm(client, tmp_path):
    write_log(ANSWERS[:3], tmp_path / "one.csv")
    shards, log = cluster.read_shards(client, tmp_path / "one.csv"), read_log(tmp_path / "one.csv")
    assert 0 in shards.gather(len)
    assert audit(shards, MODEL).to_dict() == audit(log, MODEL).to_dict()
    model = fit(shards).model
    np.testing.assert_allclose(numbers(model), numbers(fit(log).model), atol=1e-4)
    assert evaluate(shards, model) == evaluate(log, model)


def test_bad_files_get_the_readers_own_errors(client, files, tmp_path):
    (tmp_path / "bad.csv").write_text("student,kcs,correct\ns,a,1\ns,a,maybe\n")
    with pytest.raises(LogError, match=r"bad\.csv, line 3"):
        cluster.read_shards(client, [*files, tmp_path / "bad.csv"])
    (tmp_path / "empty.csv").write_text("student,kcs,correct\n")
    with pytest.raises(LogError, match="is empty"):
        cluster.read_shards(client, [tmp_path / "empty.csv"])
    with pytest.raises(InputError, match="not standard input"):
        cluster.read_shards(client, ["-"])


def test_the_fit_is_that_of_one_machine_even_if_a_worker_is_killed_midway(client, files):
    shards, killed = cluster.read_shards(client, files), []

    def kill_a_worker(stage, done, total):
        if done > 1 and not killed:
            killed.append(shards.gather(lambda _: os.getpid())[0])
            os.kill(killed[0], signal.SIGKILL)

    found = fit(shards, progress=kill_a_worker).model
    assert killed[0] not in shards.gather(lambda _: os.getpid())
    np.testing.assert_allclose(numbers(found), numbers(fit(read_log(files)).model), atol=1e-4)


def test_a_rule_with_parameters_and_memory_of_its_own_is_fitted_on_workers(client, files):
    remote, local = (
        fit(log, Counts()) for log in (cluster.read_shards(client, files), read_log(files))
    )
    assert remote.pooled == pytest.approx(local.pooled, abs=1e-4)


def test_the_audit_survives_a_worker_that_dies_at_its_work(client, files, tmp_path):
    class Fatal(Conjunctive):
        def update(self, kcs, correct):
            if (tmp_path / "armed").exists():
                (tmp_path / "armed").unlink(missing_ok=True)
                os.kill(os.getpid(), signal.SIGKILL)
            return Conjunctive.update(self, kcs, correct)

    expected = audit(read_log(files), MODEL, rules=[Fatal()]).to_dict()
    (tmp_path / "armed").touch()
    assert audit(cluster.read_shards(client, files), MODEL, rules=[Fatal()]).to_dict() == expected
    assert not (tmp_path / "armed").exists()


def test_a_local_cluster_is_private(client):
    assert client.scheduler.address.startswith("tls://127.0.0.1:")


def test_a_bad_address_is_a_clear_error():
    with (
        pytest.raises(ClusterError, match="cannot connect to 'nowhere://x'"),
        cluster.connected("nowhere://x"),
    ):
        pass


def test_the_command_runs_a_plug_in_from_the_current_folder_on_workers(files, tmp_path):
    save_model(MODEL, tmp_path / "model.json")
    (tmp_path / "mine.py").write_text(
        "from ckt_engine import Standard\nclass Mine(Standard): pass\n"
    )
    ckt = [sys.executable, "-P", "-m", "ckt_adapters.cli", "audit", *files, "--json"]
    ckt += ["--model", "model.json", "--rule", "mine:Mine"]
    alone, spread = (
        subprocess.run([*ckt, *more], cwd=tmp_path, capture_output=True, check=True)
        for more in ([], ["--workers", "1"])
    )
    assert json.loads(spread.stdout) == json.loads(alone.stdout)
    assert b"Traceback" not in spread.stderr


def test_waiting_for_workers_is_said_and_a_lost_scheduler_is_a_clear_error(files):
    said = []

    def stop_the_scheduler(stage, done, total):
        said.append(stage)
        place.close()

    with (
        cluster.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as place,
        pytest.raises(ClusterError, match="lost the scheduler"),
        cluster.connected(place.scheduler_address) as client,
    ):
        cluster.read_shards(client, files, progress=stop_the_scheduler)
    assert said[0].startswith("Waiting for workers")
