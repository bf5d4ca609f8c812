"""What a model inherits from the earlier models of its course, and when it is recorded itself."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import attrs

from ckt_engine.live.storage.course import Course
from ckt_engine.live.storage.curriculum import Curriculum, digest
from ckt_engine.live.storage.writing import attempts, logger
from ckt_engine.state import Event, State
from ckt_engine.store import Record, Snapshot, counted
from ckt_engine.tracer import Tracer

REMEMBERED_MODELS = 32


@attrs.frozen
class Tracing:
    """A tracer, with the course's record as its model sees it."""

    tracer: Tracer
    curriculum: Curriculum

    @cached_property
    def stamp(self) -> str:
        """What states are cached under: the fingerprint, and a digest of anything inherited."""
        return "+".join(filter(None, [self.tracer.fingerprint, self.curriculum.inherited]))

    @cached_property
    def signature(self) -> str:
        """The stamp, and a digest of the whole model, whose lessons no fingerprint covers."""
        return f"{self.stamp}/{digest(self.curriculum.model)}"

    def events(self, records: Iterable[Record]) -> list[Event]:
        if self.curriculum.retired or self.curriculum.renamed:
            return list(map(self.curriculum.applied, counted(records)))
        return counted(records)

    def traced(self, records: Iterable[Record], state: State | None = None) -> State:
        return self.tracer.rebuild(self.events(records), state)

    def completed(self, records: Iterable[Record]) -> tuple[list[Record], State]:
        """The records, with a first result for each new one, and the state that they lead to."""
        state, completed = self.tracer.start(), []
        for record in records:
            for event in self.events([record]):
                state, update = self.tracer.retrace(state, event)
                if record.update is None and event.event_id is not None:
                    record = record._replace(update=update)
            completed.append(record)
        return completed, state

    def caught_up(self, snapshot: Snapshot) -> State:
        state = snapshot.state
        if state is None and snapshot.pending:
            logger.info("Rebuilding a state from %d events", len(snapshot.pending))
        if state is not None and state.fingerprint != self.tracer.fingerprint:
            state = state._replace(fingerprint=self.tracer.fingerprint)
        return state if state and not snapshot.pending else self.traced(snapshot.pending, state)

    def stamped(self, state: State) -> State:
        return state._replace(fingerprint=self.stamp) if self.curriculum.inherited else state

    def is_among(self, signatures: Iterable[str]) -> bool:
        """Whether this model has written before, whatever it inherited then."""
        start, end = self.tracer.fingerprint, self.signature.rpartition("/")[2]
        return any(each.startswith(start) and each.endswith(end) for each in signatures)


class Enrolment:
    """Until a model is known to have written, each call asks whether the course's record changed.

    What a call sees inside a host's transaction is `tentative`, since it may be rolled back.
    """

    def __init__(self, alone: Tracing) -> None:
        self.alone = self._tracing = alone
        self._signatures: Sequence[str] = ()
        self._known = self._recorded = False

    def tracing(self, course: Course, tentative: bool) -> Tracing:
        if course.remembers and not self._known:
            signatures = course.all_stamps().get(course.name, ())
            # A model that has written keeps its view, so a newer one costs it none of its caches.
            both = self._signatures, signatures
            if signatures != self._signatures and not all(map(self.alone.is_among, both)):
                self._tracing, self._signatures = self._read(course), signatures
            self._known = not tentative and self.alone.is_among(signatures)
        return self._tracing

    def record(self, course: Course, tentative: bool) -> None:
        """Make this the course's latest model, ahead of the engine's first write."""
        if self._recorded or not course.remembers:
            return
        for _ in attempts("the course"):
            was = course.all_stamps().get(course.name, ())
            if tentative and self.alone.is_among(was):
                return  # Else an old and a new worker would take turns at being the latest.
            tracing = self._read(course) if was else self.alone
            others = [each for each in was if each != tracing.signature][1 - REMEMBERED_MODELS :]
            signatures = (*others, tracing.signature)
            if signatures == was:
                break
            written = course.store.remember(course.name, was, signatures, tracing.curriculum.json)
            if written is None:
                return  # The record is busy. The answer need not wait, and the next will try again.
            if written:
                break
        if not tentative:
            self._tracing, self._known, self._recorded = tracing, True, True

    def _read(self, course: Course) -> Tracing:
        tracer, recorded = self.alone.tracer, course.curriculum()
        if not course.name:
            recorded.check_same_course(tracer.model)
        return Tracing(tracer, recorded.after(tracer.model))
