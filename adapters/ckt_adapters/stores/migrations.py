"""The format of the tables: making them, and bringing an earlier one up to date."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ckt_adapters.stores.encoding import masked, record_of, row_of, unseal
from ckt_adapters.stores.sql import Session
from ckt_engine import Model, Tracer, decode_state
from ckt_engine.errors import CktError, StoreError, shown
from ckt_engine.events import split_off, today
from ckt_engine.mastery import Earned, Fact, Goals
from ckt_engine.store import Record, Verdict
from ckt_engine.store.course import split
from ckt_engine.store.curriculum import Curriculum
from ckt_engine.store.protocol import length, logger
from ckt_engine.store.verdicts import CourseTracer

STORE_FORMAT = 3

NOTICE = (
    "this store has moved to format 3, so upgrade ckt-engine in this worker. Nothing was changed. "
    "When no old worker is left, ckt store prune lifts this notice"
)
"""A worker of format 1 begins every call at `ckt_students`, and one of format 2 at `ckt_roster`.
After a migration that table is a view which says this."""

FORMAT_TABLE = "CREATE TABLE ckt_format (format INTEGER NOT NULL, notice TEXT)"
COURSES_TABLE = """CREATE TABLE ckt_courses (
    course TEXT NOT NULL PRIMARY KEY, stamps TEXT NOT NULL, curriculum TEXT NOT NULL)"""
ERASED_TIME = "time DOUBLE PRECISION NOT NULL DEFAULT 0"

_RECORDS = "SELECT event, result, amendment FROM {records} WHERE student = $1 ORDER BY position"
_STATES = "SELECT fingerprint, state FROM ckt_states WHERE student = $1 AND covered = $2"


def no_store(place: str) -> StoreError:
    return StoreError(f"{place}: there is no store here; check the name, or load answers into it")


def found_format(session: Session, place: str, create: bool) -> int | None:
    """The store's format, if this version can use it; None if the store is yet to be made."""
    if not session.has_store():
        if create:
            return None
        raise no_store(place)
    formats = [number for (number,) in session.rows("SELECT format FROM ckt_format")]
    if formats not in ([1], [2], [STORE_FORMAT]):
        raise StoreError(
            f"{place}: the store's format is {shown(max(formats, default=None))} and this "
            f"version reads up to format {STORE_FORMAT}; upgrade ckt-engine. Nothing was changed"
        )
    return int(formats[0])


def set_up(session: Session, place: str, create: bool) -> None:
    """Make the tables or bring them up to date, in one transaction."""
    if found_format(session, place, create) == STORE_FORMAT:
        return
    with session.changing_tables():
        found = found_format(session, place, create)
        if found is None:
            session.lay_out(None)
            session.change("INSERT INTO ckt_format (format) VALUES ($1)", STORE_FORMAT)
        elif found < STORE_FORMAT:
            logger.warning("Migrating the store to format %d", STORE_FORMAT)
            if found == 1:
                session.change("ALTER TABLE ckt_format ADD COLUMN notice TEXT")
                session.change("UPDATE ckt_format SET notice = $1", NOTICE)
            session.lay_out(found)
            _give_verdicts(session)
            session.change("DELETE FROM ckt_states")  # No fingerprint of today matches them.
            session.change("UPDATE ckt_format SET format = $1", STORE_FORMAT)


def _give_verdicts(session: Session) -> None:
    """Put the mastery that each student has on their last record, so that it lasts."""
    rows = session.rows("SELECT course, stamps, curriculum FROM ckt_courses")
    courses, unknown = {session.name(name): _Past(*rest) for name, *rest in rows}, _Past("", None)
    everyone = "SELECT {name}, version FROM ckt_learners WHERE student IS NOT NULL"
    for spelled, version in session.rows(everyone):
        student = session.name(spelled)
        key, secret = session.key(student), session.secret(student)
        caches = session.rows(_STATES, key, length(version))
        states = {stamp: unseal(masked(state, secret)) for stamp, state in caches}
        with suppress(StoreError):  # Damage is reported when that student is read.
            past = courses.get(split(student)[0], unknown)
            changed = past.changes(student, session.rows(_RECORDS, key), states)
            session.drop(student, changed.keys())
            session.add(student, [row_of(*each) for each in sorted(changed.items())])


class _Past:
    """What format 2 recorded of a course's latest model. Format 1 recorded nothing."""

    def __init__(self, signatures: str, curriculum: str | None) -> None:
        self._stamp = signatures.rpartition(" ")[2].partition("/")[0]
        self._curriculum = Curriculum()
        self._model: Model | None = None
        self._tracing: CourseTracer | None = None
        with suppress(CktError):  # There may be no model, or its rule may be a plug-in.
            self._curriculum = Curriculum.from_json(curriculum)
            self._model = Model.from_dict(self._curriculum.model)
            self._goals = Goals(self._model)
            self._tracing = CourseTracer(Tracer(self._model), self._curriculum)

    def changes(
        self, student: str, rows: Sequence[Any], states: Mapping[str, bytes | None]
    ) -> dict[int, Record]:
        """The records to rewrite, by position. `states` are those that cover all of them."""
        changed, renamed = {}, self._curriculum.renamed
        for at, row in enumerate(rows):
            if '"settled": true' in row[0]:  # It knew of every split so far.
                record = record_of(student, *row)
                event = record.event._replace(apart=split_off(record.event.kcs, renamed))
                changed[at] = record._replace(event=event)
        facts, latest = set[Fact](), states.get(self._stamp)
        if self._tracing and not latest:
            records = (changed.get(at) or record_of(student, *row) for at, row in enumerate(rows))
            facts = self._tracing.earned_by_known(records)
        for state in filter(None, [latest] if latest else states.values()):
            facts |= self._earned_in(self._model, state) if self._model else set()
        awaited, last = not (self._tracing or (latest and self._model)), len(rows) - 1
        if rows and (facts or awaited):
            apart = split_off({fact.kc for fact in facts}, renamed)
            verdict = Verdict(tuple(sorted(facts)), (), apart, awaited)
            record = changed.get(last) or record_of(student, *rows[last])
            changed[last] = record._replace(verdict=verdict)
        return changed

    def _earned_in(self, model: Model, encoded: bytes) -> set[Fact]:
        proven = {kc: model.prior(kc) for kc in self._curriculum.kcs}
        for kc, belief in decode_state(encoded).beliefs.items():
            names = today([kc], self._curriculum.links)
            proven |= dict.fromkeys(names, belief.proven)
        return self._goals.settled(Earned(), proven).facts()
