import pytest

from benchmarks.course import layered_course, placed
from ckt_engine import Engine, Lesson, MemoryStore, Model, Params, Tracer
from ckt_engine.codec import decode_state, encode_state, state_from_json, state_to_json
from ckt_engine.errors import InputError
from ckt_engine.placement import MAX_ANSWERS

KCS = ["count", "add", "multiply", "divide", "fractions", "ratios"]
DRILLS = {f"{kc} {at}": {"answer": [kc]} for kc in KCS for at in range(8)}
LADDER = Model(
    kcs=dict.fromkeys(KCS, Params(0.3, 0.2, 0.2, 0.1)),
    problems=DRILLS,
    lessons={kc: Lesson(tuple(it for it in DRILLS if kc in it), {}, repeats=True) for kc in KCS},
    prerequisites={kc: [KCS[at]] for at, kc in enumerate(KCS[1:])},
)


def sit(engine, known, **options):
    """Ada answers rightly just what she knows. Gives the problems asked, and the last decision."""
    asked = []
    while (decision := engine.select("ada", placement=True, **options)).problem:
        asked.append(decision.problem)
        for step in decision.steps:
            right = set(known).issuperset(engine.model.problems[decision.problem][step])
            engine.observe("ada", decision.problem, step, right, view=decision.view, learn=False)
    return asked, decision


@pytest.mark.parametrize("rungs", [0, 2, 4, 6])
@pytest.mark.parametrize("links", [LADDER.prerequisites, {}], ids=["linked", "unlinked"])
def test_a_student_is_credited_with_what_they_know_and_goes_on_from_there(rungs, links):
    engine = Engine(LADDER.evolve(prerequisites=links))
    asked, last = sit(engine, KCS[:rungs])
    assert (last.status, len(set(asked))) == ("placed", len(asked))
    assert engine.place("ada") == last.kcs == set(KCS[:rungs])
    assert engine.select("ada", lessons=KCS).lesson == [*KCS, None][rungs]
    assert not any(it.stuck or it.due for it in engine.progress("ada").values())


def test_a_student_who_knows_48_kcs_is_credited_with_all_in_25_questions():
    engine = Engine(course := layered_course(12, 4))
    assert len(sit(engine, course.kcs)[0]) <= 25
    assert engine.place("ada") == set(course.kcs)
    assert set(engine.lessons("ada").values()) == {"finished"}


def test_simulated_students_who_guess_and_slip_are_mostly_credited_and_seldom_falsely():
    course = layered_course(8, 6, seed=1)
    credited, false, _ = placed(course, course, partway=True, students=15)
    assert (credited >= 0.65, false <= 0.04) == (True, True)


def test_a_test_keeps_to_its_limit_and_its_lessons():
    assert len(sit(Engine(LADDER), KCS[:3], limit=2)[0]) == 2
    asked, _ = sit(Engine(LADDER), KCS, lessons=KCS[:2])
    assert {problem.split()[0] for problem in asked} <= set(KCS[:2])
    for limit in 0, 2.5, True:
        with pytest.raises(InputError, match="limit"):
            Engine(LADDER).select("ada", placement=True, limit=limit)


def test_kcs_that_are_only_ever_needed_together_are_placed_too():
    pairs = {f"{a} {at}": {"answer": [a, b]} for a, b in (KCS[:2], KCS[2:4]) for at in range(8)}
    engine = Engine(LADDER.evolve(problems=pairs, lessons={}))
    sit(engine, KCS[:2])
    assert engine.place("ada") == set(KCS[:2])


def test_errors_take_a_credit_away_and_placing_again_does_not_give_it_back():
    engine = Engine(LADDER)
    sit(engine, KCS)
    engine.place("ada")
    for view in range(4):
        engine.observe("ada", "add 0", "answer", False, view=view)
    before = engine.records("ada")
    assert engine.place("ada") == set(KCS) - {"add"}
    assert engine.records("ada") == before
    assert engine.select("ada", placement=True).status == "placed"
    assert engine.tracer.rebuild(record.event for record in before) == engine.state("ada")


@pytest.mark.parametrize("answered_meanwhile", [False, True])
def test_of_two_workers_that_place_a_student_only_the_first_counts(answered_meanwhile):
    first = Engine(LADDER, store=(store := MemoryStore()))
    sit(first, KCS)

    def overtaken():
        """The second worker reads its clock after the student's state, and before it writes."""
        if answered_meanwhile:
            first.observe("ada", "ratios 7", "answer", True, view="late", learn=False)
        first.place("ada")
        for view in range(4):
            first.observe("ada", "add 0", "answer", False, view=view)

    assert Engine(LADDER, store=store, clock=overtaken).place("ada") == set(KCS) - {"add"}
    credits = [change.event_id for change in first.history("ada") if change.kind == "credit"]
    assert len(set(credits)) == 1


@pytest.mark.parametrize("undoing", ["reset", "erase", "retract"])
def test_a_student_can_be_placed_afresh_once_the_first_time_is_undone(undoing):
    engine = Engine(LADDER)
    sit(engine, KCS[:2])
    engine.place("ada")
    credit = engine.records("ada")[-1].event
    getattr(engine, undoing)("ada", *[credit.event_id] * (undoing == "retract"))
    sit(engine, KCS[:2])
    assert engine.place("ada") == set(KCS[:2])
    assert engine.state("ada").placement is None


def test_a_skill_that_the_student_fails_in_practice_is_not_credited_by_inference():
    engine = Engine(LADDER)
    engine.observe("ada", "count 0", "answer", False)
    sit(engine, KCS, lessons=KCS[1:])
    assert engine.place("ada") == set(KCS[1:])


def test_a_test_resumes_its_own_half_done_question_and_no_other():
    long = {name: {"a": steps["answer"], "b": steps["answer"]} for name, steps in DRILLS.items()}
    engine = Engine(LADDER.evolve(problems=long))
    engine.observe("ada", "count 0", "a", True, view="practice")
    asked = engine.select("ada", placement=True, resume=True)
    assert asked.steps == ("a", "b")
    engine.observe("ada", asked.problem, "a", True, view=asked.view, learn=False)
    again = engine.select("ada", placement=True, resume=True)
    assert (again.view, again.steps) == (asked.view, ("b",))


def test_a_state_keeps_a_bounded_number_of_answers_through_encoding():
    tracer = Tracer(LADDER)
    state = tracer.start()
    for view in range(MAX_ANSWERS + 5):
        state, _ = tracer.step(state, "ratios 0", "answer", True, view=view, learn=False)
    assert len(state.placement) == MAX_ANSWERS
    assert decode_state(encode_state(state)) == state_from_json(state_to_json(state)) == state
    assert tracer.select(state, placement=True, limit=1000).status == "placed"
    assert tracer.credit(state).kcs == tuple(sorted(KCS))
    assert Tracer(Model({"other": LADDER.kcs["add"]})).credit(state).kcs == ()


def test_a_kc_that_a_teacher_calls_unmastered_is_not_credited():
    engine = Engine(LADDER)
    sit(engine, KCS)
    engine.assign("ada", "ratios", mastered=False)
    assert engine.place("ada") == set(KCS[:-1])
