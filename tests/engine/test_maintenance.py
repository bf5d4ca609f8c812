import pytest

from ckt_engine import Engine, Lesson, Model, Params, Standard
from ckt_engine.errors import EventConflictError
from ckt_engine.log import log_of_events
from ckt_engine.maintenance import MasteryShift, answers, copy_students, diff, rebuild_all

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
    assert diff(old, new).changes == {"ada": MasteryShift(gained={"add"}, lost=set())}
    assert diff(new, old).changes == {"ada": MasteryShift(gained=set(), lost={"add"})}
    assert diff(old, new, lesson="easy").changes == {}
    assert (diff(old, new).students, old.store.history("ada")) == (2, before)


def test_a_rebuild_caches_each_state_once_unless_forced(old):
    new = Engine(MODEL, store=old.store)
    lazily = new.state("ada")
    assert [rebuild_all(new), rebuild_all(new), rebuild_all(new, force=True)] == [2, 0, 2]
    assert new.store.load("ada", new.tracer.fingerprint).state == lazily
    assert rebuild_all(old) == 1  # Only ada's mastery has changed.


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


@pytest.mark.parametrize(
    "amend",
    [lambda target: target.retract("ada", "1"), lambda target: target.regrade("ada", "1", False)],
)
def test_a_second_copy_does_not_put_back_a_regrade_that_the_target_has_changed(old, amend):
    target = Engine(MODEL)
    old.regrade("ada", "1", True)
    copy_students(old.store, target)
    amend(target)
    kept = target.records("ada")
    with pytest.raises(EventConflictError, match="'ada' has a retraction or regrade"):
        copy_students(old.store, target)
    amend(old)
    assert (copy_students(old.store, target), target.records("ada")) == (0, kept)


def test_a_copy_carries_erasures_and_undoes_none_made_in_the_target(old):
    target = Engine(MODEL)
    old.erase("bob")
    copy_students(old.store, target)
    target.observe("bob", "mixed", "answer", True, event_id="2")
    target.erase("ada")
    with pytest.raises(EventConflictError, match="'ada' was erased from the target"):
        copy_students(old.store, target)
    assert target.students() == []


def test_a_copy_takes_every_course_or_moves_one_into_another(old):
    sums = Engine(MODEL.evolve(course="sums"), store=old.store)
    assert "another course" in diff(old, sums).warnings[0]
    assert copy_students(old.store, sums, from_course="") == 2
    target = Engine(MODEL)
    assert copy_students(old.store, target) == 4
    assert Engine(sums.model, store=target.store).overview() == target.overview()


def test_overrides_survive_a_refit_a_rebuild_and_a_copy_and_reach_no_log(old):
    old.assign("ada", "multiply", mastered=True, reason="shown in class")
    old.observe("ada", "mixed", "answer", False)  # Still a retry.
    old.observe("bob", "mixed", "answer", False)
    old.reset("bob", ["multiply"])
    old.observe("bob", "mixed", "answer", False)  # No retry any more.
    refitted = Engine(MODEL.evolve(kcs=dict.fromkeys(MODEL.kcs, Params(0.1, 0.1, 0.2, 0.1))))
    copy_students(old.store, refitted)
    rebuild_all(refitted, force=True)
    assert refitted.mastered("ada") == {"multiply"}
    assert refitted.progress("bob")["multiply"].attempts == 1
    assert {event.kind for _, event in answers(refitted.store)} == {"answer"}
    assert log_of_events(answers(refitted.store)).correct.tolist() == [False, True, False, False]


def test_a_diff_names_what_the_new_model_drops(old):
    new = Engine(Model({"add": MODEL.kcs["add"]}, {"sum": {"answer": ["add"]}}))
    assert diff(old, new).to_dict()["dropped"] == {
        "problems": ["mixed"],
        "steps": {},
        "lessons": ["easy"],
        "kcs": {"multiply": 2},
    }


def test_a_diff_of_a_lesson_keeps_to_its_kcs(old):
    eager = Engine(MODEL.evolve(threshold=0.2), Standard())
    assert diff(old, eager).changes["bob"].gained == {"multiply"}
    assert diff(old, eager, lesson="easy").changes == {}


def test_a_copy_leaves_alone_the_courses_that_only_the_target_has(old):
    other = Engine(MODEL.evolve(course="chemistry"))
    other.observe("cy", "mixed", "answer", True)
    assert copy_students(old.store, Engine(MODEL, store=other.store)) == 2
    assert other.students() == ["cy"]
