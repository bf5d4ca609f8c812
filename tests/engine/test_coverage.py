import random

import pytest

from ckt_engine import Lesson, Model, Params, Tracer
from ckt_engine.maintenance.coverage import Obstacle, summary, unfinishable

USUAL = Params(0.3, 0.2, 0.2, 0.1)


def drills(**counts):
    return {f"{kc}{n}": {"s": [kc]} for kc, count in counts.items() for n in range(count)}


def test_each_cause_is_named_with_its_lesson_and_kcs():
    model = Model(
        default=USUAL,
        problems=drills(a=3, b=2, c=3),
        lessons={
            "enough": Lesson(("a0", "a1", "a2"), {"a": 0.95, "z": 0.95}),
            "short": Lesson(("b0", "b1"), {}),
            "waiting": Lesson(("c0", "c1", "c2"), {}),
        },
        prerequisites={"c": ["a", "b"]},
    )
    assert unfinishable(model) == [
        Obstacle("enough", "unpractised", ["z"]),
        Obstacle("short", "exhausted", ["b"]),
        Obstacle("waiting", "blocked", ["c"]),
    ]
    assert summary(unfinishable(model)[1:]).endswith(
        "the lesson 'short': it has too few problems for 'b', and repeats are off "
        "(`ckt model check` lists 1 more)"
    )


def test_only_a_textbook_model_can_withstand_right_answers_for_ever():
    model = Model({"a": Params(0, 0, 0.49, 0.5)}, drills(a=1))
    assert unfinishable(model) == []
    assert unfinishable(model.textbook()) == [Obstacle(None, "hopeless", ["a"])]


@pytest.mark.parametrize("seed", range(60))
def test_it_agrees_with_a_student_who_is_served_by_select(seed):
    draw, kcs = random.Random(seed), "abcdef"
    problems = {f"p{n}": {"s": draw.sample(kcs, draw.choice([1, 1, 2]))} for n in range(20)}
    lessons = {
        name: Lesson(tuple(draw.sample(sorted(problems), 6)), {}, repeats=draw.random() < 0.6)
        for name in "xyz"
    }
    needs = {kc: [draw.choice(kcs[:at])] for at, kc in enumerate(kcs) if at and draw.random() < 0.3}
    model = Model({}, problems, default=USUAL, lessons=lessons, prerequisites=needs)
    tracer = Tracer(model)
    state = tracer.start()
    while problem := tracer.select(state, lessons=lessons).problem:
        state, _ = tracer.step(state, problem, "s", True)
    left = {name for name, status in tracer.lessons(state).items() if status != "finished"}
    assert {obstacle.lesson for obstacle in unfinishable(model)} == left
