"""A lesson in the example tutor, through its pages. `manage.py shell` runs this."""

import re
from unittest.mock import patch

from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

from tutor.curriculum import ANSWERS
from tutor.models import Attempt
from tutor.views import ENGINE


def logged_in(name, **more):
    browser = Client(HTTP_HOST="localhost", raise_request_exception=False)
    browser.force_login(user := User.objects.create(username=name, **more))
    return browser, str(user.pk)


def right_answer(lesson):
    page = ada.get(f"/{lesson}/").content.decode()
    asked = re.search(r'"asked" value="(.*)">\s*.*<b>(.*)</b>.*<i>(.*)</i>', page)
    return asked and {"asked": asked[1], "typed": ANSWERS[asked[2], asked[3]]}


def stored():
    return len(ENGINE.records(student)), Attempt.objects.count()


call_command("migrate", run_syncdb=True, verbosity=0)
ada, student = logged_in("ada")
teacher, _ = logged_in("teacher", is_staff=True)
assert b"Log in" in Client(HTTP_HOST="localhost").get("/", follow=True).content
assert b"First master add" in ada.get("/products/").content
assert ada.get("/nowhere/").status_code == 404

form = right_answer("placement")
with patch.object(Attempt.objects, "get_or_create", side_effect=RuntimeError):
    assert ada.post("/placement/answer/", form).status_code == 500
assert (stored(), ENGINE.mastery(student)["add"]) == ((0, 0), 0.3)
for _ in range(2):
    ada.post("/placement/answer/", form)
assert stored() == (1, 1)
assert not ENGINE.records(student)[0].event.learn

change = {"student": student, "kc": "add"}
ada.post("/sums/class/override/", change)
assert not ENGINE.mastered(student)
teacher.post("/sums/class/override/", change)
assert b"add: mastered" in teacher.get("/sums/class/").content

while form := right_answer("products"):
    assert ada.post("/products/answer/", form).status_code == 302
assert ENGINE.mastered(student) == {"add", "multiply"}

teacher.post("/sums/class/override/", change | {"reset": ""})
assert b"set by teacher" in ada.get("/sums/").content
assert ENGINE.mastered(student) == {"multiply"}
