import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from ckt_adapters.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def _folder(variable, holds):
    path = os.environ.get(variable)
    if not path or not Path(path).is_dir():
        pytest.skip(f"set {variable} to the folder that holds {holds}")
    return Path(path)


@pytest.fixture(scope="session")
def real_logs():
    return _folder("CKT_REAL_LOGS", "the public student logs")


@pytest.fixture(scope="session")
def reference_data():
    return _folder("CKT_REFERENCE_DATA", "the Q-matrix and curriculum reference data")


@pytest.fixture
def ckt(capsys):
    """Run a command in this process, and give its exit code and output."""

    def run(*words):
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, json=lambda: json.loads(out))

    return run
