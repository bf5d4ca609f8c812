"""`python manage.py test` runs these in a test database, which holds the engine's store too."""

from unittest.mock import patch

from django.contrib.auth.models import User
from django.db import connection
from django.test import TestCase

from tutor.database import shared_engine
from tutor.models import Attempt


class TutorTests(TestCase):
    def setUp(self):
        self.client.force_login(ada := User.objects.create(username="ada"))
        self.student, self.engine = str(ada.pk), shared_engine().using(connection.connection)

    def form(self, off_by=0):
        ask = self.client.get("/").context["ask"]
        return ask and {"asked": ask.event_id, "typed": ask.answer + off_by}

    def stored(self):
        return len(self.engine.records(self.student)), Attempt.objects.count()

    def test_a_student_who_knows_everything_finishes(self):
        while form := self.form():
            self.client.post("/", form)
        self.assertEqual(set(self.engine.lessons(self.student).values()), {"finished"})

    def test_a_student_who_knows_nothing_is_sent_to_the_teacher(self):
        while form := self.form(off_by=1):
            self.client.post("/", form)
        self.assertContains(self.client.get("/"), "Ask your teacher about adding")

    def test_a_form_sent_twice_counts_once_and_an_empty_one_not_at_all(self):
        form = self.form()
        for typed in "", "seven", form["typed"], form["typed"]:
            self.client.post("/", form | {"typed": typed})
        self.assertEqual(self.stored(), (1, 1))

    def test_an_answer_is_rolled_back_with_the_tutors_own_row(self):
        form = self.form()
        with patch.object(Attempt, "save", side_effect=OSError), self.assertRaises(OSError):
            self.client.post("/", form)
        self.assertEqual(self.stored(), (0, 0))

    def test_only_a_teacher_may_override(self):
        self.client.post("/class/override/", {"student": self.student, "kc": "adding"})
        self.assertFalse(self.engine.mastered(self.student))
