"""A host that makes its event ids from views, as `view/step`, loses no answer."""

import pytest

from ckt_engine import Engine, MemoryStore, Model, Params
from ckt_engine.maintenance import copy_students

MODEL = Model(
    {"add": Params(0.05, 0.01, 0.3, 0.2)},
    {name: {"carry": ["add"], "answer": ["add"]} for name in ("7+8", "9+4", "6+6")},
)


def practise(engine, problems, **options):
    """The ids of the answers, all of which must count."""
    ids = []
    for _ in range(problems):
        decision = engine.select("ada", repeats=True, persist=True, **options)
        for step in decision.steps:
            ids.append(f"{decision.view}/{step}")
            sent = {"view": decision.view, "event_id": ids[-1]}
            update = engine.observe("ada", decision.problem, step, step == "carry", **sent)
            assert update.status == "counted"
    return ids


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("retracted", [[-1], [-2, -1], [0, 1]])
def test_practice_goes_on_after_a_retraction(retracted, resume, store):
    engine = Engine(MODEL, store=store)
    ids = practise(engine, 3)
    for at in retracted:
        engine.retract("ada", ids[at])
    ids += practise(engine, 3, resume=resume)
    assert [record.event.event_id for record in engine.records("ada")] == ids


def test_a_student_who_is_erased_again_and_again_has_every_new_answer_stored(store):
    engine, ids = Engine(MODEL, store=store), []
    for _ in range(3):
        engine.erase("ada")
        ids += practise(engine, 2)
        assert len(engine.records("ada")) == 4
    assert len(set(ids)) == 12


def test_no_view_recurs_in_the_store_that_an_erasure_is_copied_to(store):
    source, target = Engine(MODEL), Engine(MODEL, store=store)
    for _ in range(2):
        practise(source, 3)
        source.erase("ada")
    copy_students(source.store, target)
    assert len(practise(target, 3)) == len(target.records("ada"))


def test_two_tabs_with_different_problems_both_have_their_answers_stored(store):
    engine = Engine(MODEL, store=store)
    for _ in range(2):
        for tab in [engine.select("ada", [name], repeats=True) for name in ("7+8", "9+4")]:
            sent = {"view": tab.view, "event_id": f"{tab.view}/carry"}
            assert engine.observe("ada", tab.problem, "carry", True, **sent).status == "counted"
    assert engine.state("ada").servings == 4


def test_a_redelivery_a_retry_and_an_erased_answer_are_told_apart(store):
    engine = Engine(MODEL, store=store)

    def sent(event_id):
        return engine.observe("ada", "7+8", "carry", False, view=1, event_id=event_id).status

    assert list(map(sent, "1122")) == ["counted", "redelivered", "retry", "redelivered"]
    engine.erase("ada")
    assert list(map(sent, "13")) == ["erased", "counted"]


def test_a_host_whose_ids_start_again_after_an_erasure_is_saved_by_its_views():
    engine = Engine(MODEL, store=MemoryStore())
    for _ in range(2):
        decision = engine.select("ada")
        sent = {"view": decision.view, "event_id": "1"}
        assert engine.observe("ada", decision.problem, "carry", True, **sent).status == "counted"
        engine.erase("ada")
        assert engine.observe("ada", decision.problem, "carry", True, **sent).status == "erased"
