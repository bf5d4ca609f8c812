"""What the tutor teaches. A real one would load a fitted model file."""

from itertools import product

from ckt_engine import Lesson, Model, Params

NEEDS, ANSWERS = {}, {}  # Each step is named by the question that it asks.
LESSONS = {name: [] for name in ("Adding", "Taking away", "Times tables", "Two steps")}
for a, b in product([6, 7, 8, 9], [3, 4, 5]):
    for lesson, problem, steps in [
        ("Adding", f"{a} + {b}", [(f"{a} + {b}", a + b, "adding")]),
        ("Taking away", f"{a + b} - {b}", [(f"{a + b} - {b}", a, "taking away")]),
        ("Times tables", f"{a} x {b}", [(f"{a} x {b}", a * b, "times tables")]),
        (
            "Two steps",
            f"{a} x {b} - 9",
            [(f"{a} x {b}", a * b, "times tables"), (f"{a * b} - 9", a * b - 9, "borrowing")],
        ),
    ]:
        LESSONS[lesson].append(problem)
        NEEDS[problem] = {step: [kc] for step, _, kc in steps}
        ANSWERS |= {step: answer for step, answer, _ in steps}

MODEL = Model(
    course="arithmetic",
    kcs=dict.fromkeys(
        ["adding", "taking away", "times tables", "borrowing"],
        Params(prior=0.3, learn=0.2, guess=0.1, slip=0.1, forget=0.1),
    ),
    problems=NEEDS,
    prerequisites={
        "taking away": ["adding"],
        "times tables": ["adding"],
        "borrowing": ["taking away"],
    },
    lessons={name: Lesson(tuple(problems), {}, repeats=True) for name, problems in LESSONS.items()},
)
