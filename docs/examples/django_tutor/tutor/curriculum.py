"""What the tutor teaches. A real one would load a fitted model file."""

from ckt_engine import Lesson, Model, Params

ANSWERS, NEEDS = {}, {}
for a, b, c in [(3, 4, 5), (6, 7, 8), (2, 9, 4), (8, 3, 7)]:
    for problem, step, answer, kcs in [
        (f"{a} + {c}", "sum", a + c, ["add"]),
        (f"{a} * {b}", "product", a * b, ["multiply"]),
        (f"{b} * {c} + {a}", "product", b * c, ["multiply"]),
        (f"{b} * {c} + {a}", "total", b * c + a, ["add", "multiply"]),
    ]:
        ANSWERS[problem, step] = str(answer)
        NEEDS.setdefault(problem, {})[step] = kcs

SUMS = tuple(problem for problem in NEEDS if "*" not in problem)
PRODUCTS = tuple(problem for problem in NEEDS if "*" in problem)
MODEL = Model(
    course="arithmetic",
    kcs=dict.fromkeys(["add", "multiply"], Params(0.3, 0.2, 0.1, 0.05, forget=0.1)),
    problems=NEEDS,
    prerequisites={"multiply": ["add"]},
    lessons={
        "placement": Lesson(SUMS[:2], {"add": 0.95}),
        "sums": Lesson(SUMS, {"add": 0.95}, repeats=True),
        "products": Lesson(PRODUCTS, {"multiply": 0.95}, repeats=True),
    },
)
