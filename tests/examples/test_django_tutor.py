import os
import subprocess
import sys
from pathlib import Path

from tests.adapters.stores.conftest import place, postgres_url, server_url  # noqa: F401

MANAGE = Path(__file__).parents[2] / "docs/examples/django_tutor/manage.py"
LESSON = Path(__file__).with_name("django_lesson.py")


def test_a_student_and_a_teacher_work_through_the_example_tutor(place):  # noqa: F811
    run = f"import runpy; runpy.run_path({str(LESSON)!r})"
    done = subprocess.run(
        [sys.executable, MANAGE, "shell", "--command", run],
        env={**os.environ, "TUTOR_DATABASE": place, "TUTOR_SECRET_KEY": "made up for a test"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
