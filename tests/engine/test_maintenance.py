import pytest

from ckt_engine import Engine, Lesson, Model, Params, Standard
from ckt_engine.errors import EventConflictError
from ckt_engine.maintenance import Change, answers, copy_students, diff, rebuild_all

MODEL = Model(
    kcs={"add": Params(0.96, 0.25, 0.2, 0.05), "multiply": Params(0.3, 0.25, 0.2, 0.05)},
    problems={"mixed": {"answer": ["add", "multiply"]}},
    lessons={"easy": Lesson(("mixed",), {"add": 0.5})},
)


@pytest.fixture
def old():
    engine = Engine(MODEL, Standard())
    engine.observe("ada", "mixed", "answer", False, event_id="1")
    engine.observe("bob", "mixed", "answer", True, event_id="2")
    return engine


def test_a_diff_names_who_gains_and_who_loses_and_writes_nothing(old):
    new, before = Engine(MODEL, store=old.store), old.store.history("ada")
    assert diff(old, new).changes == {"ada": Change(gained={"add"}, lost=set())}
    assert diff(new, old).changes == {"ada": Change(gained=set(), lost={"add"})}
    assert diff(old, new, lesson="easy").changes == {}
    assert (diff(old, new).students, old.store.history("ada")) == (2, before)


def test_a_rebuild_caches_each_state_once_unless_forced(old):
    new = Engine(MODEL, store=old.store)
    lazily = new.state("ada")
    assert [rebuild_all(new), rebuild_all(new), rebuild_all(new, force=True)] == [2, 0, 2]
    assert new.store.load("ada", new.tracer.fingerprint).state == lazily
    assert rebuild_all(old) == 0


def test_a_rebuild_does_not_bring_back_a_student_erased_meanwhile(old):
    rebuild_all(Engine(MODEL, store=old.store), progress=lambda *_: old.erase("bob"))
    assert list(old.store.students()) == ["ada"]


def test_only_what_counts_is_exported(old):
    old.regrade("ada", "1", True)
    old.retract("bob", "2")
    assert [(student, event.correct) for student, event in answers(old.store)] == [("ada", True)]


def test_a_copy_onto_other_answers_is_refused_before_anything_is_written(old):
    target = Engine(MODEL)
    target.observe("bob", "mixed", "answer", False)
    with pytest.raises(EventConflictError, match="'bob' has other answers"):
        copy_students(old.store, target)
    assert list(target.store.students()) == ["bob"]


def test_a_second_copy_misses_no_erasure_and_undoes_no_retraction(old):
    target = Engine(MODEL)
    copy_students(old.store, target)
    old.erase("bob")
    with pytest.raises(EventConflictError, match=r"'bob'.*erase them"):
        copy_students(old.store, target)
    target.erase("bob")
    target.retract("ada", "1")
    with pytest.raises(EventConflictError, match="'ada' has a retraction"):
        copy_students(old.store, target)
