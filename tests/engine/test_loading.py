import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckt_adapters.readers import read_log
from ckt_engine import Engine, Event, Model, Params
from ckt_engine.errors import EventConflictError, LogError, UnknownIdError
from ckt_engine.loading import load_log
from ckt_engine.log.events import log_of_events
from ckt_engine.maintenance import answers
from ckt_engine.replay import replay

MODEL = Model(default=Params(0.3, 0.1, 0.2, 0.1))

EVENTS = st.builds(
    lambda **fields: Event(**fields),
    problem=st.sampled_from("pq"),
    step=st.sampled_from("st"),
    correct=st.booleans(),
    learn=st.booleans(),
    kcs=st.sampled_from([("a",), ("b",), ("a", "b")]),
    view=st.sampled_from([None, "1", "2"]),
    unit=st.sampled_from([None, "u"]),
    time=st.sampled_from([None, 1.0, 2.0]),
    event_id=st.none() | st.uuids().map(str),
)


def log_of(*outcomes, times=None, ids=None, student="ada"):
    blank = [None] * len(outcomes)
    rows = zip(outcomes, times or blank, ids or blank, strict=True)
    return log_of_events(
        (
            student,
            Event("p", "s", bool(correct), ("a",), time=time, event_id=event_id, may_retry=False),
        )
        for correct, time, event_id in rows
    )


def outcomes(engine):
    return [int(event.correct) for _, event in answers(engine.store)]


@given(st.lists(st.tuples(st.sampled_from(["ada", "bob"]), EVENTS), min_size=1, max_size=30))
def test_loaded_states_equal_the_replay_and_loading_again_adds_nothing(rows):
    log, engine = log_of_events(rows), Engine(MODEL)
    assert load_log(engine, log).added == len(log)
    again = load_log(engine, log)
    assert (again.added, again.present) == (0, len(log))
    last = {(row["student"], row["kc"]): row["after"] for row in replay(log, MODEL).records()}
    stored = {(s, kc): k for s in log.student.values for kc, k in engine.mastery(s).items()}
    assert stored == pytest.approx(last, abs=1e-12)
    assert sum(engine.state(s).servings for s in log.student.values) == log.servings
    assert load_log(engine, log_of_events(answers(engine.store))).added == 0


@pytest.mark.parametrize("marks", [{"times": [5, 5, 1]}, {"ids": ["x", "y", "z"]}])
def test_a_log_that_has_grown_adds_only_its_new_rows_in_its_own_order(marks):
    engine = Engine(MODEL)
    load_log(engine, log_of(1, 1, **{name: values[:2] for name, values in marks.items()}))
    assert load_log(engine, log_of(1, 1, 0, **marks)).added == 1
    assert outcomes(engine) == [1, 1, 0]


def test_history_loaded_after_going_live_is_traced_before_the_live_answers():
    engine = Engine(MODEL)
    first = engine.observe("ada", "p", "s", True, kcs=["a"], time=100, event_id="live")
    load_log(engine, log_of(0, 0, times=[1, 2]))
    assert outcomes(engine) == [0, 0, 1]
    assert engine.mastery("ada")["a"] == pytest.approx(replay(log_of(0, 0, 1), MODEL).after[-1])
    assert engine.observe("ada", "p", "s", True, event_id="live") == first


def test_live_answers_without_ids_are_known_by_their_times():
    engine = Engine(MODEL)
    engine.observe("ada", "p", "s", True, kcs=["a"], time=100)
    assert load_log(engine, log_of(1, times=[100])).added == 0


def test_a_loaded_answer_that_is_then_delivered_live_counts_once():
    engine = Engine(MODEL)
    load_log(engine, log_of(1, ids=["x"]))
    assert engine.observe("ada", "p", "s", True, event_id="x", view=7).serving == 1
    assert outcomes(engine) == [1]


def test_another_log_with_no_ids_or_times_is_neither_dropped_nor_doubled_on_a_guess():
    engine = Engine(MODEL)
    load_log(engine, log_of(1))
    with pytest.raises(LogError, match=r"line 1: student 'ada' has answers stored.*append"):
        load_log(engine, log_of(1, 0))
    assert [load_log(engine, log_of(1, 0), append=True).added for _ in range(2)] == [2, 0]
    assert outcomes(engine) == [1, 1, 0]


TIMES, IDS = {"times": [1, 2]}, {"ids": ["x", "y"]}


@pytest.mark.parametrize(("first", "again"), [({}, TIMES), ({}, IDS), (TIMES, IDS), (IDS, TIMES)])
def test_a_log_that_comes_again_with_other_columns_is_not_doubled(first, again):
    engine = Engine(MODEL)
    load_log(engine, log_of(1, 0, **first))
    with pytest.raises(LogError, match=r"line 1: student 'ada' has stored answers to 'p'.*append"):
        load_log(engine, log_of(1, 0, **again))
    assert outcomes(engine) == [1, 0]
    assert load_log(engine, log_of(1, 0, **again), append=True).added == 2


def test_loading_again_undoes_no_amendment():
    engine, log = Engine(MODEL), log_of(0, 0, ids=["x", "y"])
    load_log(engine, log)
    engine.retract("ada", "x")
    engine.regrade("ada", "y", True)
    load_log(engine, log)
    load_log(engine, log_of_events(answers(engine.store)))
    assert outcomes(engine) == [1]


def test_a_conflict_or_an_unknown_kc_anywhere_loads_nothing():
    engine = Engine(Model({"a": MODEL.default}))
    load_log(engine, log_of(1, ids=["x"], student="bob"))
    good = ("ada", Event("p", "s", True, ("a",)))
    with pytest.raises(EventConflictError, match=r"line 2: .*correct=True"):
        load_log(
            engine, log_of_events([good, ("bob", Event("p", "s", False, ("a",), event_id="x"))])
        )
    with pytest.raises(UnknownIdError, match="line 2: unknown KC"):
        load_log(engine, log_of_events([good, ("cy", Event("p", "s", False, ("b",)))]))
    assert list(engine.store.students()) == ["bob"]


def test_a_stored_retry_is_not_taken_for_a_later_answer_in_the_same_second():
    engine = Engine(MODEL)
    for correct, view in (False, 1), (True, 1), (False, 2):
        engine.observe("ada", "p", "s", correct, kcs=["a"], view=view, time=100)
    assert load_log(engine, log_of_events(answers(engine.store))).added == 0


@pytest.mark.parametrize(("second_view", "second_time", "servings"), [("v", 9, 1), ("w", 5, 2)])
def test_daily_files_load_as_the_one_log_that_they_make_up(second_view, second_time, servings):
    first = {"student": "ada", "problem": "p", "step": "s", "kcs": "a", "view": "v", "time": 5}
    days = [
        first | {"correct": 0},
        first | {"correct": 1, "view": second_view, "time": second_time},
    ]
    engine = Engine(MODEL)
    for day in days:
        assert load_log(engine, read_log([day])).added == 1
    assert load_log(engine, read_log(days)).added == 0
    assert engine.state("ada").servings == servings
    assert engine.mastery("ada")["a"] == pytest.approx(replay(read_log(days), MODEL).after[-1])


def live(*times, correct=True, **options):
    engine = Engine(MODEL)
    for view, time in enumerate(times):
        engine.observe("ada", "p", "s", correct, kcs=["a"], time=time, view=view, **options)
    return engine


@pytest.mark.parametrize("logged", [[1000, 1000, 1000], [1000, 1001, 1001], [999, 999, 1000]])
@pytest.mark.parametrize("ids", [None, ["x", "y", "z"]])
def test_live_answers_are_known_in_a_log_of_whole_seconds(logged, ids):
    engine = live(1000.2, 1000.6, 1000.9)
    log = log_of(0, 1, 1, 1, times=[500, *logged], ids=ids and ["w", *ids])
    assert [load_log(engine, log).added for _ in range(2)] == [1, 0]
    assert outcomes(engine) == [0, 1, 1, 1]


def test_a_log_that_has_lost_its_fractions_or_gained_ids_is_known_again():
    engine = Engine(MODEL)
    load_log(engine, log_of(1, 1, times=[10.4, 20.5]))
    assert load_log(engine, log_of(1, 1, times=[10, 20])).added == 0
    assert load_log(engine, log_of(1, 1, times=[10.4, 20.5], ids=["x", "y"])).added == 0
    assert load_log(engine, log_of(1, times=[11.4])).added == 1


@pytest.mark.parametrize(("stored", "correct"), [(9000.5, True), (None, True), (1800.5, False)])
def test_a_row_that_may_be_a_live_answer_is_refused_unless_appended(stored, correct):
    engine, log = live(stored, correct=correct), log_of(1, times=[1800])
    with pytest.raises(
        LogError, match="line 1: student 'ada' has stored answers to 'p'"
    ) as refusal:
        load_log(engine, log)
    assert (refusal.value.option, len(outcomes(engine))) == ("append", 1)
    assert [load_log(engine, log, append=True).added, load_log(engine, log).added] == [1, 0]


def test_scores_placements_and_tags_are_loaded_and_overrides_keep_their_place():
    source, target = Engine(MODEL), Engine(MODEL)
    source.observe("ada", "p", "s", score=0.4, kcs=["a"], time=1, meta={"arm": "b"})
    source.observe("ada", "q", "s", True, kcs=["a"], time=3, learn=False)
    log = log_of_events(answers(source.store))
    for engine in source, target:
        engine.assign("ada", "b", known=0.6, time=2)
    assert [load_log(target, log).added for _ in range(2)] == [2, 0]
    scored, assigned, placed = (record.event for record in target.records("ada"))
    assert (scored.meta, assigned.kind, placed.learn) == ({"arm": "b"}, "assign", False)
    assert target.mastery("ada") == source.mastery("ada")
