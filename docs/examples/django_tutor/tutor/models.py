from django.contrib.auth.models import User
from django.db import models

from tutor.curriculum import ANSWERS


class Attempt(models.Model):
    """The tutor's own record of a try. Until it is saved, it is the question on the screen."""

    # This app has no migrations, so its table is made before the users' is.
    student = models.ForeignKey(User, models.CASCADE, db_constraint=False)
    problem = models.CharField(max_length=200)
    step = models.CharField(max_length=200)
    view = models.CharField(max_length=200)
    testing = models.BooleanField(default=False)
    number = models.IntegerField(default=1)
    typed = models.IntegerField(null=True)  # None for "I don't know".

    class Meta:
        unique_together = ("student", "view", "step", "number")

    @property
    def event_id(self):
        return f"{self.view}/{self.step}/{self.number}"

    @property
    def answer(self):
        return ANSWERS[self.step]

    @property
    def right(self):
        return self.typed == self.answer

    @property
    def may_retry(self):
        return not (self.right or self.testing or self.typed is None) and self.number == 1
