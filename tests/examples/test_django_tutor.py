"""The example tutor, run as its README says."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.adapters.stores.conftest import server_url  # noqa: F401
from tests.browsing import MISPLACED_TEXT

EXAMPLE = Path(__file__).parents[2] / "docs/examples/django_tutor"
MANAGE = [sys.executable, str(EXAMPLE / "manage.py")]
PASSWORD = "made up for a test"


def settings(database):
    own = {"TUTOR_DATABASE": str(database), "TUTOR_SECRET_KEY": PASSWORD}
    return {**os.environ, **own, "DJANGO_SUPERUSER_PASSWORD": PASSWORD}


def manage(database, *words):
    done = subprocess.run(
        [*MANAGE, *words], env=settings(database), capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_its_own_tests_pass_and_never_open_the_real_database(tmp_path):
    assert "Ran 5 tests" in manage(tmp_path / "tutor.db", "test", "tutor")
    assert not list(tmp_path.iterdir())


def test_its_own_tests_pass_on_postgresql_without_the_real_database(server_url):  # noqa: F811
    absent = f"{server_url}{'&' if '?' in server_url else '?'}dbname=tutor_{os.getpid()}"
    assert "Ran 5 tests" in manage(absent, "test", "tutor")


@pytest.fixture
def url(tmp_path):
    manage(database := tmp_path / "tutor.db", "migrate", "--run-syncdb")
    manage(database, "createsuperuser", "--noinput", "--username", "miss", "--email", "a@b.example")
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    command = [*MANAGE, "runserver", "--noreload", f"{host}:{port}"]
    with subprocess.Popen(command, env=settings(database)) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionRefusedError), socket.create_connection((host, port)):
                    break
                time.sleep(0.1)
            yield f"http://{host}:{port}"
        finally:
            server.terminate()


def test_a_teacher_and_a_child_use_it_on_a_phone(browser, url):
    def tap(name):
        with tab.expect_navigation():
            tab.get_by_role("button", name=name, exact=True).click()

    def log_in(name):
        tab.get_by_label("Username").fill(name)
        tab.get_by_label("Password").fill(PASSWORD)
        tap("Log in")

    def answer(typed):
        tab.locator("#typed").fill(str(typed))
        tap("Check")
        return tab.locator(".news").inner_text()

    def question():
        return tab.locator("h1").inner_text()

    def fits():
        assert tab.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [360, 360]
        assert all(it.bounding_box()["height"] >= 44 for it in tab.locator("button:visible").all())
        return tab.evaluate(MISPLACED_TEXT) == []

    tab = browser.new_page(viewport={"width": 360, "height": 640}, is_mobile=True)
    tab.goto(url)
    log_in("miss")
    tab.get_by_role("link", name="Class").click()
    tab.get_by_label("Username").fill("ada")
    for field in tab.get_by_label("Password").all():
        field.fill(PASSWORD)
    tap("Add")
    tap("Log out")

    log_in("ada")
    while not tab.locator("progress").count():
        tap("I don\u2019t know")
    first = question()
    total = sum(map(int, re.findall(r"\d+", first)))
    assert ("Type a whole number" in answer(""), question()) == (True, first)
    assert (answer(1), question()) == ("Not 1. Have another go.", first)
    assert fits()
    assert (answer(total).startswith("Right!"), question() != first) == (True, True)
    while question() != "Time for a break":
        tap("I don\u2019t know")
    tap("Log out")

    log_in("miss")
    tab.get_by_role("link", name="Class").click()
    tab.get_by_text("needs help with adding").click()
    adding = tab.locator("form", has_text="Adding:")
    adding.get_by_role("button", name="Mark as mastered").click()
    tab.get_by_text("1 of 4 mastered").click()
    assert not adding.get_by_role("button", name="Yes, reset").is_visible()
    adding.get_by_text("Reset…").click()
    tap("Yes, reset")
    assert tab.get_by_text("0 of 4 mastered").is_visible()
    assert fits()
    tab.close()
