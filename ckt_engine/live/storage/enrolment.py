"""What a model inherits from the earlier models of its course, and when it is recorded itself."""

from collections.abc import Sequence

from ckt_engine.live.storage.course import Course
from ckt_engine.live.storage.curriculum import Curriculum
from ckt_engine.live.storage.tracing import Tracing
from ckt_engine.live.storage.writing import attempts
from ckt_engine.tracer import Tracer

REMEMBERED_MODELS = 32


class Enrolment:
    """Until a model is known to have written, each call asks whether the course's record changed.

    What a call sees inside a host's transaction is `tentative`, since it may be rolled back.
    """

    def __init__(self, tracer: Tracer) -> None:
        self._alone = self._tracing = Tracing.after(Curriculum(), tracer)
        self._signatures: Sequence[str] = ()
        self._known = False  # The model is on record, through this engine or another.
        self._recorded = False  # This engine has put it there.

    def tracing(self, course: Course, tentative: bool) -> Tracing:
        if course.remembers and not self._known:
            signatures = course.signatures()
            # A model that has written keeps its view, so a newer one costs it none of its caches.
            both = self._signatures, signatures
            if signatures != self._signatures and not all(map(self._alone.is_among, both)):
                self._tracing, self._signatures = self._read(course), signatures
            self._known = not tentative and self._alone.is_among(signatures)
        return self._tracing

    def record(self, course: Course, tentative: bool) -> None:
        """Make this the course's latest model, ahead of the engine's first write."""
        if self._recorded or not course.remembers:
            return
        for _ in attempts("the course"):
            was = course.signatures()
            if tentative and self._alone.is_among(was):
                return  # Else an old and a new worker would take turns at being the latest.
            tracing = self._read(course) if was else self._alone
            others = [each for each in was if each != tracing.signature][1 - REMEMBERED_MODELS :]
            signatures = (*others, tracing.signature)
            if signatures == was:
                break
            written = course.remember(was, signatures, tracing.curriculum)
            if written is None:
                return  # The record is busy. The answer need not wait, and the next will try again.
            if written:
                break
        if not tentative:
            self._tracing, self._known, self._recorded = tracing, True, True

    def _read(self, course: Course) -> Tracing:
        tracer, recorded = self._alone.tracer, course.curriculum()
        if not course.name:
            recorded.check_same_course(tracer.model)
        return Tracing.after(recorded, tracer)
