import json
import os
import shutil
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


@pytest.fixture(scope="module")
def browser():
    """A real Chromium, which must be there when CI=true."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    try:
        from playwright.sync_api import sync_playwright
    except ModuleNotFoundError:
        program = None
    if program is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("this needs Playwright, and Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
