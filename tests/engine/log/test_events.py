from hypothesis import given
from hypothesis import strategies as st

from ckt_engine import Model, Params
from ckt_engine.live.servings import RECENT_STEPS
from ckt_engine.log import log_of_events
from ckt_engine.state import Event
from ckt_engine.tracer import Tracer

EVENTS = st.builds(
    Event,
    problem=st.sampled_from("pq"),
    step=st.sampled_from("ab"),
    correct=st.booleans(),
    kcs=st.just(("k",)),
    view=st.sampled_from([None, None, "1", "2"]),
    unit=st.sampled_from([None, None, "u"]),
    time=st.sampled_from([None, 5.0, 1.0]),
    event_id=st.none(),
)


@given(st.lists(st.tuples(st.sampled_from("st"), EVENTS), max_size=30))
def test_servings_and_retries_are_those_of_the_live_path(answers):
    tracer = Tracer(Model(default=Params(0.3, 0.1, 0.2, 0.1)))
    states, live = {}, []
    for line, (student, event) in enumerate(answers, 1):
        state = states.get(student, tracer.start())
        states[student], update = tracer.step(
            state, *event[:3], view=event.view, kcs=event.kcs, unit=event.unit
        )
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


def test_a_view_that_the_live_path_has_forgotten_is_a_new_serving():
    views = [*range(RECENT_STEPS + 1), 0]
    log = log_of_events(("s", Event("p", "a", True, ("k",), str(view))) for view in views)
    assert len(log) == log.servings == len(views)


def test_events_without_times_or_ids_give_a_log_without_them():
    log = log_of_events([("s", Event("p", "a", True, ("k",)))])
    assert (log.time, log.seconds, log.event_id) == (None, None, None)
