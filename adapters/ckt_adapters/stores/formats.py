"""The format of the tables: making them, and bringing an earlier one up to date."""

from collections.abc import Mapping
from contextlib import suppress

from ckt_adapters.stores.rows import masked, record_of, row_of, unseal
from ckt_adapters.stores.session import Session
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
            session.create()
            session.change("INSERT INTO ckt_format (format) VALUES ($1)", STORE_FORMAT)
        elif found < STORE_FORMAT:
            logger.warning("Migrating the store to format %d", STORE_FORMAT)
            if found == 1:
                session.change("ALTER TABLE ckt_format ADD COLUMN notice TEXT")
                session.change("UPDATE ckt_format SET notice = $1", NOTICE)
            session.migrate(found)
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
        past, rows = (
            courses.get(split(student)[0], unknown),
            session.rows(_RECORDS, session.key(student)),
        )
        caches, secret = (
            session.rows(_STATES, session.key(student), length(version)),
            session.secret(student),
        )
        with suppress(StoreError):  # Damage is reported when that student is read.
            records = [record_of(student, *row) for row in rows]
            changed = {
                at: past.knowing_splits(records[at])
                for at, (event, *_) in enumerate(rows)
                if '"settled": true' in event
            }
            records = [changed.get(at, record) for at, record in enumerate(records)]
            states = {stamp: unseal(masked(bytes(state), secret)) for stamp, state in caches}
            if records and (verdict := past.verdict(records, states)):
                changed[len(records) - 1] = records[-1]._replace(verdict=verdict)
            session.drop(student, changed.keys())
            session.add(student, [row_of(*each) for each in sorted(changed.items())])


class _Past:
    """What format 2 recorded of a course's latest model. Format 1 recorded nothing."""

    def __init__(self, signatures: str, curriculum: str | None) -> None:
        self._stamp = signatures.rpartition(" ")[2].partition("/")[0]
        self._curriculum = Curriculum.from_json(curriculum)
        self._model = Model.from_dict(self._curriculum.model) if self._curriculum.model else None
        self._tracing: CourseTracer | None = None
        if self._model is not None:
            self._goals = Goals(self._model)
            with suppress(CktError):  # A plug-in rule is not at hand.
                self._tracing = CourseTracer(Tracer(self._model), self._curriculum)

    def knowing_splits(self, record: Record) -> Record:
        """An event that was `settled` knew of every split so far."""
        apart = split_off(record.event.kcs, self._curriculum.renamed)
        return record._replace(event=record.event._replace(apart=apart))

    def verdict(self, records: list[Record], states: Mapping[str, bytes | None]) -> Verdict | None:
        """From the cached states that cover all records, and else by tracing the records."""
        if self._model is None:
            return Verdict(awaited=True)
        if latest := states.get(self._stamp):
            facts = self._earned_in(self._model, latest)
        else:
            facts = self._tracing.earned_by_known(records) if self._tracing else set()
            facts = facts.union(*(self._earned_in(self._model, it) for it in states.values() if it))
        apart = split_off({fact.kc for fact in facts}, self._curriculum.renamed)
        awaited = not (latest or self._tracing)
        return Verdict(tuple(sorted(facts)), (), apart, awaited) if facts or awaited else None

    def _earned_in(self, model: Model, encoded: bytes) -> set[Fact]:
        proven = {kc: model.prior(kc) for kc in self._curriculum.kcs}
        for kc, belief in decode_state(encoded).beliefs.items():
            names = today([kc], self._curriculum.links)
            proven |= dict.fromkeys(names, belief.proven)
        return self._goals.settled(Earned(), proven).facts()
