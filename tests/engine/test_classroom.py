"""Progress, history, overrides, prerequisites, and what a decision says."""

import pytest

from ckt_engine import Engine, InputError, Lesson, Model, Params, Standing, Tracer
from ckt_engine.errors import EventConflictError

P = Params(0.3, 0.25, 0.2, 0.05)
MODEL = Model(
    {"add": P, "multiply": P, "divide": P},
    {
        "6+3": {"s": ["add"]},
        "1+2+3": {"first": ["add"], "second": ["add"]},
        "4*8": {"s": ["multiply"]},
        "9/3": {"s": ["divide"]},
    },
    lessons={
        "sums": Lesson(("6+3", "1+2+3"), {"add": 0.7}),
        "products": Lesson(("4*8",), {}, repeats=True),
    },
    prerequisites={"multiply": ["add"]},
)


@pytest.fixture
def engine():
    return Engine(MODEL)


def test_whatever_takes_a_lesson_gives_only_its_kcs_at_its_thresholds(engine):
    engine.assign("ada", "divide", mastered=True)
    known = engine.observe("ada", "6+3", "s", True).after["add"]
    expected = pytest.approx(engine.predict("ada", "6+3", "s"))
    sums = {"add": Standing(known, 0.7, True, 1, False, False, expected, progress=1, due_at=None)}
    assert engine.progress("ada", lesson="sums") == sums
    assert engine.overview(["ada", "bob"], lesson="sums")["ada"] == sums
    assert engine.mastery("ada", lesson="products") == {"multiply": 0.3}
    assert (
        engine.mastered("ada", lesson="sums") == engine.select("ada", lesson="sums").kcs == {"add"}
    )
    assert engine.mastered("ada") == {"divide"}
    assert list(engine.overview()) == ["ada"]


def test_a_decision_names_the_stuck_kcs_that_are_in_hand(engine):
    for view in range(5):
        assert not engine.select("ada").stuck
        engine.observe("ada", "6+3", "s", False, view=view)
    assert engine.progress("ada")["add"].stuck
    assert engine.select("ada").stuck == {"add"}
    assert not engine.select("ada", lesson="products").stuck


def test_history_lists_what_counts_under_todays_model(engine):
    for number, correct in enumerate([False, True, True, True]):
        engine.observe("ada", "6+3", "s", correct, event_id=str(number), time=number)
    engine.observe("ada", "9/3", "s", True)
    engine.retract("ada", "3")
    engine.assign("ada", "add", known=0.5, reason="quiz", time=9)
    refitted = Engine(
        MODEL.evolve(kcs={**MODEL.kcs, "add": Params(0.6, 0.1, 0.2, 0.1)}), store=engine.store
    )
    first, second, third = refitted.history("ada", kc="add")
    assert (first.time, first.before, first.correct, second.time) == (0, 0.6, False, 2)
    assert (second.before, third.before) == (first.after, second.after)
    assert (third.kind, third.after, third.reason) == ("assign", 0.5, "quiz")


def test_an_assignment_survives_a_refit_and_an_error(engine):
    first = engine.assign("ada", "add", mastered=True, event_id="t")
    stricter = Engine(MODEL.evolve(threshold=0.99, margin=1e-3), store=engine.store)
    assert stricter.assign("ada", "add", mastered=True, event_id="t") == first
    assert stricter.mastered("ada") == {"add"}
    stricter.observe("ada", "6+3", "s", False)
    assert stricter.mastered("ada") == {"add"}
    with pytest.raises(EventConflictError):
        engine.assign("ada", "divide", mastered=True, event_id="t")


def test_mastery_can_be_taken_away_and_that_can_be_retracted(engine):
    engine.assign("ada", "add", known=0.99)
    engine.assign("ada", "add", mastered=False, event_id="t")
    assert (engine.mastered("ada"), engine.mastery("ada")["add"]) == (set(), 0.3)
    engine.retract("ada", "t")
    assert engine.mastered("ada") == {"add"}


@pytest.mark.parametrize("kcs", [["add"], None])
def test_a_reset_starts_kcs_and_their_problems_afresh(engine, kcs):
    engine.observe("ada", "9/3", "s", True)
    engine.observe("ada", "6+3", "s", False)
    engine.reset("ada", kcs)
    assert engine.progress("ada")["add"] == engine.progress("bob")["add"]
    assert engine.progress("ada")["divide"].attempts == (kcs is not None)
    assert engine.select("ada", ["6+3"]).problem == "6+3"
    assert not engine.observe("ada", "6+3", "s", True).retry


def test_a_placement_answer_is_evidence_but_no_practice(engine):
    update = engine.observe("ada", "6+3", "s", True, learn=False, meta={"arm": "b"})
    assert update.after["add"] == pytest.approx(0.3 * 0.95 / (0.3 * 0.95 + 0.7 * 0.2))
    assert engine.store.history("ada")[1][0].event.meta == {"arm": "b"}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda engine: engine.assign("ada", "ad", mastered=True), "unknown KC 'ad'"),
        (lambda engine: engine.assign("ada", "add"), "either mastered or known"),
        (lambda engine: engine.assign("ada", "add", known=2), "known must be"),
        (lambda engine: engine.reset("ada", ["add", "ad"]), "unknown KC 'ad'"),
        (lambda engine: engine.reset("ada", "add"), "list of names"),
        (lambda engine: engine.reset("ada", []), "at least one"),
        (lambda engine: engine.history("ada", kc="ad"), "unknown KC 'ad'"),
        (lambda engine: engine.progress("ada", lesson="sum"), "unknown lesson 'sum'"),
        (lambda engine: engine.overview([], lesson="sum"), "unknown lesson 'sum'"),
    ],
)
def test_an_unknown_name_is_named_and_changes_nothing(engine, call, cause):
    with pytest.raises(InputError, match=cause):
        call(engine)
    assert not list(engine.store.students())


def test_a_prerequisite_blocks_until_its_own_lesson_calls_it_mastered(engine):
    decision = engine.select("ada", lesson="products")
    assert (decision.status, decision.kcs) == ("blocked", {"add"})
    engine.observe("ada", "6+3", "s", True)
    assert engine.select("ada", lesson="products").problem == "4*8"


def test_a_lesson_may_repeat_its_problems_unless_the_call_forbids_it(engine):
    engine.assign("ada", "add", mastered=True)
    engine.observe("ada", "4*8", "s", False)
    assert engine.select("ada", lesson="products").problem == "4*8"
    assert engine.select("ada", lesson="products", repeats=False).status == "exhausted"


def test_a_selector_chosen_for_one_call_may_decline(engine):
    class OnlyDivision:
        def score(self, problem, student):
            return 1 if "divide" in problem.kcs else None

    assert engine.select("ada", selector=OnlyDivision()).problem == "9/3"
    decision = engine.select("ada", lesson="sums", selector=OnlyDivision())
    assert (decision.status, decision.kcs) == ("declined", {"add"})


@pytest.mark.parametrize(("view", "unit"), [("v", None), (None, None), ("v", "unit 1")])
def test_a_half_done_problem_can_be_resumed(engine, view, unit):
    engine.observe("ada", "1+2+3", "first", False, view=view, unit=unit)
    decision = engine.select("ada", resume=True)
    assert (decision.problem, decision.steps, decision.view) == ("1+2+3", ("second",), view)
    assert engine.observe("ada", "1+2+3", "second", False, view=view, unit=unit).serving == 1
    assert engine.select("ada", resume=True).problem != "1+2+3"


def test_a_tracer_selects_as_the_engine_does(engine):
    tracer = Tracer(MODEL)
    state, _ = tracer.step(tracer.start(), "6+3", "s", False)
    engine.observe("ada", "6+3", "s", False)
    assert tracer.select(state, student="ada") == engine.select("ada")


def test_a_hosts_own_state_carries_its_evidence_to_a_renamed_kc():
    old, new = Tracer(MODEL), Tracer(Model({"plus": P}, renamed={"add": ["plus"]}))
    state, update = old.step(old.start(), "6+3", "s", True)
    assert new.mastery(state) == {"plus": update.after["add"]}
    assert new.step(state, "p", "s", True, kcs=["add"])[1].before == new.mastery(state)
