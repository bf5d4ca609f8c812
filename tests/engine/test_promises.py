"""What holds for every student, over random models, layers and histories."""

from hypothesis import given
from hypothesis import strategies as st

from ckt_engine import Engine, Lesson, Model, Params, Tracer
from ckt_engine.calibration import INPUTS, Calibration
from ckt_engine.maintenance import rebuild_all
from ckt_engine.selectors import BUILT_IN_SELECTORS
from ckt_engine.store import counted

KCS, LESSONS = "abcd", ("first", "second")
PLACES = (None, *LESSONS)
PROBLEMS = [f"p{number}" for number in range(6)]

params = st.builds(
    Params,
    prior=st.floats(0, 1),
    learn=st.floats(0, 0.9),
    guess=st.floats(0, 0.49),
    slip=st.floats(0, 0.49),
    forget=st.sampled_from([0, 0, 0.3]),
)
layers = st.builds(
    Calibration,
    rule=st.just("conjunctive"),
    weights=st.dictionaries(st.sampled_from(INPUTS), st.floats(-5, 5)),
    kcs=st.dictionaries(st.sampled_from(KCS), st.floats(-5, 5)),
    steps=st.just({}),
    typical=st.none() | st.floats(-0.2, 0.2),
)
thresholds = st.sampled_from([0.6, 0.85, 0.95, 0.999])
selectors = st.sampled_from([selector() for selector in BUILT_IN_SELECTORS.values()])
runs = st.tuples(st.sampled_from(PROBLEMS), st.sampled_from([0, 0.3, 0.6, 1, 1]), st.integers(1, 6))
histories = st.lists(runs, max_size=8)


@st.composite
def models(draw):
    """Each KC has a drill in the first lesson, so that prerequisites can be met."""
    steps = st.lists(st.sampled_from(KCS), min_size=1, max_size=4)
    problems = {name: {"s": draw(steps)} for name in PROBLEMS} | {kc: {"s": [kc]} for kc in KCS}
    own = st.just({}) | st.fixed_dictionaries(dict.fromkeys("cd", thresholds))
    return Model(
        {kc: draw(params) for kc in KCS},
        problems,
        threshold=draw(thresholds),
        min_success=draw(st.sampled_from([0, 0.8, 0.95])),
        calibration=draw(st.none() | layers),
        lessons={
            "first": Lesson(tuple(KCS), {kc: draw(thresholds) for kc in KCS}, repeats=True),
            "second": Lesson(tuple(PROBLEMS), draw(own), repeats=True),
        },
        prerequisites=draw(st.sampled_from([{}, {"b": ["a"]}, {"d": ["c", "b"], "c": ["a"]}])),
        course="sums",
    )


def answers(history):
    return [(problem, score) for problem, score, times in history for _ in range(times)]


def with_history(engine, history):
    for problem, score in answers(history):
        number = len(engine.records("ada"))
        engine.observe(
            "ada", problem, "s", score=score, view=number, time=60 * number, event_id=str(number)
        )
    return engine


def sitting(engine, correct, time, most, **asked):
    for _ in range(most):
        if not (decision := engine.select("ada", time=time, **asked)).problem:
            break
        engine.observe("ada", decision.problem, "s", correct, view=decision.view, time=time)
    return decision


def earned(engine):
    finished = {(name,) for name, status in engine.lessons("ada").items() if status == "finished"}
    return finished | {(at, kc) for at in PLACES for kc in engine.mastered("ada", lesson=at)}


@given(models(), histories, selectors, st.booleans())
def test_a_student_who_from_now_on_is_always_right_finishes(model, history, selector, review):
    engine = with_history(Engine(model, selector=selector), history)
    # A right answer can be a KC's tenth without three in a row, so each may need one night's rest.
    for day in range(1, 2 + len(KCS)):
        decision = sitting(
            engine, True, day * 10**6, 8 * len(KCS) + 1, lessons=LESSONS, review=review
        )
        if decision.status != "stuck":
            break
    assert decision.status == "mastered"
    assert set(engine.lessons("ada").values()) == {"finished"}


@given(models(), histories, selectors, st.booleans())
def test_a_student_who_is_always_wrong_is_soon_told_stuck(model, history, selector, review):
    engine = with_history(Engine(model, selector=selector), history)
    decision = sitting(engine, False, 10**6, 60, lessons=LESSONS, review=review)
    finished = set(engine.lessons("ada").values()) == {"finished"}
    assert decision.status == "stuck" or finished


@given(models(), histories)
def test_no_right_answer_removes_mastery_and_no_error_raises_the_bar(model, history):
    engine = Engine(model)
    for problem, score in answers(history):
        had, bars = earned(engine), engine.progress("ada", lesson="first")
        with_history(engine, [(problem, score, 1)])
        lost = had - earned(engine)
        assert {kc for _, kc in lost} <= set(model.problems[problem]["s"] if score < 0.5 else ())
        for kc, standing in engine.progress("ada", lesson="first").items():
            assert 0 <= standing.progress <= (1 if score > 0.5 else bars[kc].progress)
            assert (standing.progress == 1) == standing.mastered


@given(st.lists(st.tuples(models(), histories), min_size=2, max_size=3))
def test_no_change_of_model_removes_mastery(terms):
    engine = with_history(Engine(terms[0][0]), [("a", 1, 1), *terms[0][1]])
    for model, history in terms[1:]:
        had, state = earned(engine), engine.state("ada")
        listed = engine.model.lessons["second"].thresholds
        engine = Engine(model, store=engine.store)
        # The second lesson may now ask for other KCs, or give them thresholds for the first time.
        asked = {
            kc for kc in model.goals("second") if listed or not model.lessons["second"].thresholds
        }
        assert had - {("second", kc) for kc in KCS if kc not in asked} <= earned(engine)
        assert {fact[1] for fact in had if fact[0] is None} <= Tracer(model).mastered(state)
        live = with_history(engine, history).state("ada")
        rebuild_all(engine, force=True)
        assert engine.state("ada") == live


@given(models(), histories.filter(len), st.data())
def test_under_one_model_an_amended_answer_is_as_if_it_had_come_so(model, history, data):
    engine = with_history(Engine(model), history)
    for _ in range(2):
        event_id = str(data.draw(st.integers(0, len(answers(history)) - 1)))
        if (outcome := data.draw(st.none() | st.booleans())) is None:
            engine.retract("ada", event_id)
        else:
            engine.regrade("ada", event_id, outcome)
        assert engine.state("ada") == engine.tracer.rebuild(counted(engine.records("ada")))
