"""Tracing stored records, and the names under which a store knows a model and its states."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import attrs

from ckt_engine.live.storage.curriculum import Curriculum, digest
from ckt_engine.live.storage.writing import logger
from ckt_engine.state import Event, State
from ckt_engine.store import Record, Snapshot, counted
from ckt_engine.tracer import Tracer


@attrs.frozen
class Tracing:
    """A tracer, with the course's record as its model sees it."""

    tracer: Tracer
    curriculum: Curriculum

    @classmethod
    def after(cls, recorded: Curriculum, tracer: Tracer) -> Self:
        return cls(tracer, recorded.after(tracer.model))

    @cached_property
    def stamp(self) -> str:
        """What states are cached under: the fingerprint, and a digest of anything inherited."""
        return "+".join(filter(None, [self.tracer.fingerprint, self.curriculum.inherited]))

    @cached_property
    def signature(self) -> str:
        """The stamp, and a digest of the whole model, whose lessons no fingerprint covers."""
        return f"{self.stamp}/{digest(self.curriculum.model)}"

    def events(self, records: Iterable[Record]) -> list[Event]:
        """The events that count, each with the KCs that it counts for."""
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
        """The cached state, if any, carried through the records that it does not cover."""
        state = snapshot.state
        if state is None and snapshot.pending:
            logger.info("Rebuilding a state from %d events", len(snapshot.pending))
        if state is not None and state.fingerprint != self.tracer.fingerprint:
            state = state._replace(fingerprint=self.tracer.fingerprint)
        return state if state and not snapshot.pending else self.traced(snapshot.pending, state)

    def stamped(self, state: State) -> State:
        """The state as it is cached. A store files it under its fingerprint."""
        return state._replace(fingerprint=self.stamp) if self.curriculum.inherited else state

    def is_among(self, signatures: Iterable[str]) -> bool:
        """Whether this model has written before, whatever it inherited then."""
        start, end = self.tracer.fingerprint, self.signature.rpartition("/")[2]
        return any(each.startswith(start) and each.endswith(end) for each in signatures)


def stamp_in(signature: str) -> str:
    return signature.partition("/")[0]
