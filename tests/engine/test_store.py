from decimal import Decimal

import pytest

from ckt_engine import Engine, MemoryStore, Model, Params
from ckt_engine.errors import (
    EventConflictError,
    InputError,
    StoreUnavailableError,
    UnknownIdError,
)

MODEL = Model(default=Params(0.3, 0.1, 0.2, 0.1), problems={"p": {"s": ["a", "b"]}})


def taught(*outcomes, **options):
    engine = Engine(MODEL)
    for number, correct in enumerate(outcomes):
        engine.observe("ada", "p", "s", correct, event_id=f"e{number}", **options)
    return engine


def test_a_retracted_answer_is_as_if_it_never_came_even_when_redelivered():
    engine = taught(True, False, True)
    first = engine.observe("ada", "p", "s", False, event_id="e1")
    engine.retract("ada", "e1")
    engine.retract("ada", "e1")
    assert engine.observe("ada", "p", "s", False, event_id="e1") == first
    assert engine.state("ada") == taught(True, True).state("ada")


def test_a_regrade_keeps_the_answers_place_and_can_be_undone():
    engine = taught(False, False, False)
    engine.regrade("ada", "e0", True)
    assert engine.state("ada") == taught(True, False, False).state("ada")
    assert engine.mastery("ada") != taught(False, False, True).mastery("ada")
    engine.retract("ada", "e0")
    engine.regrade("ada", "e0", False)
    assert engine.state("ada") == taught(False, False, False).state("ada")


def test_retracting_a_first_attempt_makes_the_next_one_count():
    engine = taught(False, True, view=1)
    engine.retract("ada", "e0")
    assert engine.mastery("ada") == taught(True).mastery("ada")


def test_an_unknown_event_cannot_be_amended():
    with pytest.raises(UnknownIdError, match="'bob' has no event 'e0'"):
        taught(True).retract("bob", "e0")


def test_a_step_that_left_the_model_keeps_its_history_and_its_first_result():
    old = taught(True, False)
    new = Engine(MODEL.evolve(problems={}), store=old.store)
    assert new.mastery("ada") == old.mastery("ada")
    assert new.observe("ada", "p", "s", False, event_id="e1").after == old.mastery("ada")


def test_an_id_sent_again_with_other_kcs_is_a_conflict():
    engine = Engine(MODEL)
    first = engine.observe("ada", "new", "s", True, event_id="e", kcs=iter("ba"))
    assert engine.observe("ada", "new", "s", True, event_id="e", kcs=["a", "b"]) == first
    with pytest.raises(EventConflictError, match="kcs="):
        engine.observe("ada", "new", "s", True, event_id="e", kcs=["a"])


def test_a_write_that_always_loses_the_race_gives_up():
    class Overtaken(MemoryStore):
        def commit(self, *write):
            return False

    with pytest.raises(StoreUnavailableError, match="nothing was stored"):
        Engine(MODEL, store=Overtaken()).observe("ada", "new", "s", True, kcs=iter("a"))


def answer(event_id, **changes):
    return {
        "student": "ada",
        "problem": "p",
        "step": "s",
        "correct": True,
        "event_id": event_id,
    } | changes


def test_a_batch_is_traced_in_order_and_may_overlap_what_is_stored():
    engine = taught(True)
    updates = engine.observe_all([answer("e0"), answer("e1", correct=False), answer("e0")])
    assert [update.serving for update in updates] == [1, 2, 1]
    assert engine.state("ada") == taught(True, False).state("ada")


@pytest.mark.parametrize(
    "bad",
    [answer("x", problem="?"), answer(None), answer("e0", correct=False), answer("n", view=2)],
)
def test_one_bad_answer_keeps_a_whole_batch_out(bad):
    engine = taught(True)
    with pytest.raises(InputError, match="answer 2 of 2"):
        engine.observe_all([answer("n"), bad])
    assert engine.state("ada").servings == 1


def test_numbers_are_taken_as_a_database_gives_them_and_none_is_rounded():
    engine = Engine(MODEL)
    engine.observe("ada", "p", "s", score=Decimal("0.75"), time=Decimal("1700000000.5"))
    event = engine.records("ada")[0].event
    assert (event.score, event.time) == (0.75, 1700000000.5)
    with pytest.raises(InputError, match="finite number"):
        engine.observe("ada", "p", "s", score=Decimal("NaN"))
    with pytest.raises(InputError, match="give it as text"):
        engine.observe("ada", "p", "s", True, meta={"session": 2**63 + 1})
