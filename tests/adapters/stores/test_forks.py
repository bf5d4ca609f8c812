"""SQLite in a forked process, whose parent has gone, and which ends in a crash."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ckt_adapters.sqlite import SQLiteStore

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="there are no forks here")

DAEMON = """
import ctypes, os, sqlite3, sys
from ckt_adapters.sqlite import SQLiteStore
from ckt_engine import Engine, Model, Params
from ckt_engine.errors import StoreError

path, hooks, inherited = sys.argv[1:]
engine = Engine(Model(default=Params(0.3, 0.1, 0.2, 0.1)), store=SQLiteStore(path))
engine.observe("bob", "p", "s", True, kcs=["a"])
if inherited == "host's":
    host = sqlite3.connect(path)
    host.execute("SELECT * FROM ckt_events").fetchall()
if (os.fork if hooks == "hooks" else ctypes.PyDLL(None).fork)():  # As uWSGI forks.
    os._exit(0)
for line in sys.stdin:
    try:
        if line == "close\\n":
            host.close()
        print(engine.observe("ada", "p", "s", True, kcs=["a"]).status, flush=True)
    except StoreError as error:
        print(error, flush=True)
os._exit(0)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tutor.db"


def look(path):
    """Whoever believes that they are the last to close the file deletes its WAL."""
    with closing(sqlite3.connect(path)) as visitor:
        return visitor.execute("SELECT count(*) FROM ckt_events WHERE student = 'ada'").fetchone()[
            0
        ]


def replies(path, hooks, inherited, script):
    """The daemon's reply to each line of the script. A function is called in between."""
    command, said = [sys.executable, "-c", DAEMON, path, hooks, inherited], []
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as daemon:
        assert daemon.wait(60) == 0
        for line in script:
            if callable(line):
                line(path)
            else:
                print(line, file=daemon.stdin, flush=True)
                said.append(daemon.stdout.readline().strip())
        daemon.stdin.close()
        assert daemon.stdout.read() == ""
    return said


@pytest.mark.parametrize(
    ("hooks", "inherited"), [("no hooks", "ours"), ("no hooks", "host's"), ("hooks", "host's")]
)
def test_no_acknowledged_answer_is_lost_when_another_process_comes_and_goes(path, hooks, inherited):
    assert replies(path, hooks, inherited, ["answer", look, "answer", "answer"]) == ["counted"] * 3
    assert look(path) == 3


def test_letting_go_of_an_outdated_connection_spares_the_wal_of_a_worker_that_crashed(path):
    def crash(path):
        script = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1])\n"
        script += "db.execute('CREATE TABLE marks AS SELECT 7'); os._exit(0)"
        subprocess.run([sys.executable, "-c", script, path], check=True)

    assert replies(path, "no hooks", "ours", [look, crash, "answer"]) == ["counted"]
    with closing(sqlite3.connect(path)) as host:
        assert (host.execute("SELECT * FROM marks").fetchall(), look(path)) == ([(7,)], 1)


def test_a_hosts_connection_whose_wal_has_gone_is_refused_until_it_is_closed(path):
    refusal, reply = replies(path, "hooks", "host's", [look, "answer", "close"])
    assert ("before forking" in refusal, reply) == (True, "counted")
    with SQLiteStore(path) as store:
        assert store.contents().events == 2
