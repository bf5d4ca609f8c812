import csv
from types import SimpleNamespace

import pytest

from tests.adapters.report.reading import parsed, text


@pytest.fixture
def paged(ckt, tmp_path):
    """Run a command with --html and --json, and give the page and the JSON."""

    def run(*words):
        path = tmp_path / "page.html"
        done = ckt(*words, "--html", path, "--json")
        assert done.code == 0, done.err
        source = path.read_text(encoding="utf-8")
        tree = parsed(source)
        return SimpleNamespace(
            path=path, source=source, tree=tree, text=text(tree), json=done.json()
        )

    return run


@pytest.fixture
def log_file(tmp_path):
    """Write (student, event) pairs as a plain log, under other names for columns if need be."""

    def write(answers, name="log.csv", student="student"):
        path = tmp_path / name
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow([student, "unit", "problem", "step", "view", "kcs", "correct", "time"])
            for who, event in answers:
                place = event.unit, event.problem, event.step, event.view
                writer.writerow([who, *place, "~~".join(event.kcs), int(event.correct), event.time])
        return path

    return write


@pytest.fixture
def opened(browser):
    """Open a file. Afterwards there must have been no complaint, and no other request."""
    complaints, tabs = [], []

    def open_file(path, width=1100, **settings):
        tab = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **settings)
        tabs.append(tab)
        tab.on("console", lambda message: complaints.append(message.text))
        tab.on("pageerror", lambda error: complaints.append(str(error)))
        tab.on("request", lambda sent: sent.url == path.as_uri() or complaints.append(sent.url))
        tab.goto(path.as_uri())
        return tab

    yield open_file
    for tab in tabs:
        tab.close()
    assert not complaints
