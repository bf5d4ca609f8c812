from hypothesis import given
from hypothesis import strategies as st

from ckt_adapters.readers import read_log
from ckt_engine import Model, Params
from ckt_engine.events import Assignment, Event
from ckt_engine.log import log_of_events
from ckt_engine.tracer import Tracer


def histories(views):
    """Histories on few problems and steps, so that repeats and returns are common."""

    def answer(problem, step, credit, view, unit):
        score = credit if 0 < credit < 1 else None
        return Event(problem, step, credit >= 0.5, ("k",), view, unit, score=score)

    choices = "pq", "ab", [0, 0.3, 0.7, 1, 1], views, [None, None, "u"]
    events = st.builds(answer, *map(st.sampled_from, choices))
    return st.lists(st.tuples(st.sampled_from("st"), events), min_size=1, max_size=30)


@given(histories(views=[None, None, "1", "2"]))
def test_servings_and_retries_are_those_of_the_live_path(answers):
    tracer = Tracer(Model(default=Params(0.3, 0.1, 0.2, 0.1)))
    states, live = {}, []
    for line, (student, event) in enumerate(answers, 1):
        states[student], update = tracer.apply(states.get(student, tracer.start()), event)
        if not update.retry:
            live.append((student, line, update.serving))

    log = log_of_events(iter(answers))
    students = log.student.tolist()
    numbers = [
        log.serving[at] - log.serving[students.index(s)] + 1 for at, s in enumerate(students)
    ]
    expected = sorted(live, key=lambda row: students.index(row[0]))
    assert list(zip(students, log.line.tolist(), numbers, strict=True)) == expected
    assert log.skipped.get("retry", 0) == len(answers) - len(live)


@given(histories(views=[None, None, None, "1", "2"]))
def test_a_hosts_own_log_has_the_same_retries_as_the_live_path(answers):
    rows = [{**e._asdict(), "student": student, "correct": e.credit} for student, e in answers]
    own, live = read_log(rows), log_of_events(answers)
    assert (own.line.tolist(), own.serving.tolist()) == (live.line.tolist(), live.serving.tolist())


def test_scores_placements_and_meta_are_kept_and_overrides_are_not():
    answer = Event("p", "a", True, ("k",))
    events = [
        answer._replace(score=0.6, learn=False, meta={"arm": "b", "seat": 4}),
        Assignment(("k",), mastered=True),
        answer._replace(problem="q", meta={"late": True}),
    ]
    log = log_of_events(("s", event) for event in events)
    assert (log.score.tolist(), log.learn.tolist()) == ([0.6, 1], [False, True])
    tags = {name: tag.tolist() for name, tag in log.tags.items()}
    assert tags == {"arm": ["b", ""], "seat": ["4", ""], "late": ["", "true"]}


def test_a_log_takes_the_heirs_of_a_renamed_kc():
    model = Model(default=Params(0.3, 0.1, 0.2, 0.1), renamed={"old": ["a", "b"]})
    log = log_of_events([("s", Event("p", "x", True, ("old", "c")))])
    assert log.mapped(model).kcs.tolist() == [("a", "b", "c")]


def test_events_without_times_or_ids_give_a_log_without_them():
    log = log_of_events([("s", Event("p", "a", True, ("k",)))])
    assert (log.time, log.seconds, log.event_id) == (None, None, None)
