from django.db import models


class Attempt(models.Model):
    """The tutor's own record of an answer. It is stored together with the engine's, or not."""

    student = models.CharField(max_length=40)
    event_id = models.CharField(max_length=200)
    typed = models.TextField()

    class Meta:
        unique_together = ("student", "event_id")
