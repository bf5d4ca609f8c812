"""The laws that a store must obey, as checks that anyone can run on their own.

Each check takes an empty store and raises `AssertionError` if the store breaks its law. Run them
all with `check_store`, or give `STORE_CHECKS` to `pytest.mark.parametrize`.
"""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ckt_engine.engine import Engine
from ckt_engine.errors import EventConflictError
from ckt_engine.events import Assignment, Credit, Event, Reset
from ckt_engine.mastery import Fact
from ckt_engine.model import Model, Params
from ckt_engine.rules import Standard
from ckt_engine.store import Record, Store, Verdict, counted
from ckt_engine.tracer import Tracer

_MODEL = Model(
    default=Params(prior=0.3, learn=0.1, guess=0.2, slip=0.1),
    problems={"sum": {"answer": ["add"]}, "mixed": {"answer": ["add", "multiply"]}},
)


def an_unknown_student_is_empty_and_reading_stores_nothing(store: Store) -> None:
    ada = _unused("ada")
    version, state, pending, first = store.load(ada, "any", "e0")
    _expect((version, state, list(pending), first), (0, None, [], None), "an unknown student")
    _expect(_records(store, ada), [], "an unknown student's records")
    Engine(_MODEL, store=store).select(ada)
    _expect(list(store.students()), [], "the students after reading")


def a_record_and_a_state_come_back_exactly(store: Store) -> None:
    ada = _unused("ada")
    tracer = Tracer(_MODEL)
    state, update = tracer.step(tracer.start(), "p", "s", False, kcs=["a", "é"], view="v", unit="u")
    event = Event("p", "s", False, ("a", "é"), "v", "u", 1700000000.1234567, "e", 0.25, False)
    event = event._replace(meta={"arm": "b"}, may_retry=True, apart=("b",), settled=True)
    verdict = Verdict((Fact("met", "a", ""),), (Fact("finished", "", "sums"),), ("b",), True)
    record = Record(event, update, "regraded", verdict)
    _expect(store.commit(ada, 0, record, state), True, "a first commit")
    found = store.load(ada, tracer.fingerprint, "e")
    _expect((found.state, list(found.pending), found.first), (state, [], record), "the snapshot")
    _expect(store.history(ada)[0], found.version, "the version in the history")
    overrides = (
        Assignment(("a",), True, 0.9, 2.5, "t", "why"),
        Reset(),
        Credit(("a",), apart=("b",)),
    )
    records = [record, *(Record(override, None) for override in overrides)]
    _expect(store.rewrite(ada, found.version, records, state), True, "a rewrite")
    _expect(_records(store, ada), records, "the records")
    _expect(list(store.latest(ada, 2)), records[-2:], "the latest records")


def a_write_at_a_stale_version_changes_nothing(store: Store) -> None:
    ada, bob = _unused("ada"), _unused("bob")
    engine = _taught(store, ada, [True])
    stale, [record] = store.history(ada)
    engine.observe(ada, "sum", "answer", False)
    before, start = _records(store, ada), engine.tracer.start()
    other = record._replace(event=record.event._replace(event_id="other"))
    for student, version in (ada, 0), (ada, stale), (bob, stale):
        _expect(store.commit(student, version, other, start), False, "a stale commit")
        _expect(store.commit(student, version, None, start), False, "a stale caching")
        _expect(store.rewrite(student, version, [other], start), False, "a stale rewrite")
    _expect((_records(store, ada), list(store.students())), (before, [ada]), "the contents")
    _expect_replay(engine, ada)


def a_version_is_not_used_again_after_an_erasure(store: Store) -> None:
    ada = _unused("ada")
    _taught(store, ada, [True])
    version, _ = store.history(ada)
    store.erase(ada)
    Engine(_MODEL, store=store).observe(ada, "sum", "answer", True)
    _expect(store.history(ada)[0] in (0, version), False, "whether the version came back")


def a_repeated_event_id_gives_the_first_result(store: Store) -> None:
    ada = _unused("ada")
    engine = Engine(_MODEL, store=store)
    first = engine.observe(ada, "mixed", "answer", False, event_id="once")
    engine.observe(ada, "sum", "answer", True)
    engine.observe(ada, "sum", "answer", True)
    _expect(engine.observe(ada, "mixed", "answer", False, event_id="once"), first, "the result")
    try:
        engine.observe(ada, "mixed", "answer", True, event_id="once")
    except EventConflictError:
        _expect(len(_records(store, ada)), 3, "the number of records")
    else:
        raise AssertionError("an event id was accepted for a second, different answer")


def ids_are_opaque_and_belong_to_one_student(store: Store) -> None:
    names = ["ada", "Ada", "ada ", "a%", "a_a", "7", "007", "7.0", "é", "e\u0301", "名/前", "'; --"]
    engine, run = Engine(_MODEL, store=store), _unused("")
    for student in names:
        engine.observe(student, "sum", "answer", True, event_id=run + "ada")
    for event_id in names:
        engine.observe("ada", "sum", "answer", True, event_id=run + event_id)
    _expect(sorted(store.students()), sorted(names), "the students")
    counts = [len(_records(store, student)) for student in names]
    _expect(counts, [len(names)] + [1] * (len(names) - 1), "each student's number of records")


def two_models_keep_their_own_states(store: Store) -> None:
    ada = _unused("ada")
    old, new = _taught(store, ada, [False] * 12), Engine(_MODEL, Standard(), store=store)
    for view, engine in enumerate([new, old, new, new], 12):
        engine.observe(ada, "mixed", "answer", engine is old, view=view)
        _expect_replay(old, ada)
        _expect_replay(new, ada)
    pending = [len(store.load(ada, e.tracer.fingerprint).pending) for e in (old, new)]
    _expect(pending, [2, 0], "the records that the old and the new state do not cover")


def a_state_can_be_cached_without_a_record(store: Store) -> None:
    ada = _unused("ada")
    _taught(store, ada, [False, True])
    tracer = Tracer(_MODEL, Standard())
    version, records = store.history(ada)
    state = tracer.rebuild(counted(records))
    _expect(store.commit(ada, version, None, state), True, "the caching")
    found = store.load(ada, tracer.fingerprint)
    _expect((found.state, list(found.pending)), (state, []), "the cached state")
    _expect(_records(store, ada), list(records), "the records")


def an_amendment_holds_for_every_model_and_survives_redelivery(store: Store) -> None:
    ada = _unused("ada")
    other = Engine(_MODEL, Standard(), store=store)
    other.observe(ada, "sum", "answer", True)
    engine = _taught(store, ada, [False, False, True])
    other.observe(ada, "sum", "answer", False)
    engine.retract(ada, "e0")
    engine.regrade(ada, "e1", True)
    _taught(store, ada, [False, False, True, False])
    outcomes = [it.correct for it in counted(_records(store, ada)) if isinstance(it, Event)]
    _expect(outcomes, [True, True, True, False, False], "the outcomes that count")
    _expect_replay(engine, ada)
    _expect_replay(other, ada)


def an_erasure_takes_all_of_one_student(store: Store) -> None:
    ada, bob = _unused("ada"), _unused("bob")
    engine = _taught(store, ada, [True, False])
    _taught(store, bob, [False])
    _expect([store.erase(ada), store.erase(ada)], [True, False], "two erasures")
    _expect(list(store.students()), [bob], "the students")
    _expect(store.load(ada, engine.tracer.fingerprint, "e0")[::3], (0, None), "what is left")
    Engine(_MODEL, Standard(), store=store).observe(ada, "sum", "answer", False, event_id="new")
    _expect(len(_records(store, ada)), 1, "the number of records after a fresh start")
    _expect_replay(engine, ada)
    _expect_replay(engine, bob)


def pruning_drops_only_the_states_of_other_models(store: Store) -> None:
    ada = _unused("ada")
    old, new = _taught(store, ada, [True]), Engine(_MODEL, Standard(), store=store)
    new.observe(ada, "mixed", "answer", False)
    _expect(store.prune([new.tracer.fingerprint]), 1, "the number of states dropped")
    gone = [store.load(ada, e.tracer.fingerprint).state is None for e in (old, new)]
    _expect(gone, [True, False], "whether the old and the new state are gone")
    _expect_replay(old, ada)


def racing_workers_store_each_event_once(store: Store) -> None:
    ada = _unused("ada")
    # An engine each, so that they share no lock and only the store keeps them apart.
    with ThreadPoolExecutor(4) as workers:
        engines = list(workers.map(lambda _: _taught(store, ada, [True, False] * 15), range(4)))
    ids = [record.event.event_id for record in _records(store, ada)]
    _expect(ids, [f"e{number}" for number in range(30)], "the events stored")
    _expect_replay(engines[0], ada)


STORE_CHECKS: tuple[Callable[[Store], None], ...] = (
    an_unknown_student_is_empty_and_reading_stores_nothing,
    a_record_and_a_state_come_back_exactly,
    a_write_at_a_stale_version_changes_nothing,
    a_version_is_not_used_again_after_an_erasure,
    a_repeated_event_id_gives_the_first_result,
    ids_are_opaque_and_belong_to_one_student,
    two_models_keep_their_own_states,
    a_state_can_be_cached_without_a_record,
    an_amendment_holds_for_every_model_and_survives_redelivery,
    an_erasure_takes_all_of_one_student,
    pruning_drops_only_the_states_of_other_models,
    racing_workers_store_each_event_once,
)


def check_store(store: Store) -> None:
    """Run every check on a store, which must be empty, and is emptied after each."""
    if any(True for _ in store.students()):
        raise AssertionError("the checks erase students, so give them an empty store")
    for check in STORE_CHECKS:
        try:
            check(store)
        except AssertionError as error:
            raise AssertionError(f"{check.__name__}: {error}") from error
        for student in list(store.students()):
            store.erase(student)


def _unused(name: str) -> str:
    """A store may refuse for good the answers that an earlier check has erased."""
    return f"{name}-{secrets.token_hex(6)}"


def _taught(store: Store, student: str, outcomes: list[bool]) -> Engine:
    engine = Engine(_MODEL, store=store)
    for number, correct in enumerate(outcomes):
        engine.observe(student, "mixed", "answer", correct, event_id=f"e{number}", view=number)
    return engine


def _records(store: Store, student: str) -> list[Record]:
    return list(store.history(student)[1])


def _expect_replay(engine: Engine, student: str) -> None:
    replayed = engine.tracer.rebuild(counted(_records(engine.store, student)))
    _expect(engine.state(student), replayed, "the state, against a replay of the records")


def _expect(found: object, expected: object, what: str) -> None:
    if found != expected:
        raise AssertionError(f"{what}: expected {expected!r}, found {found!r}")
