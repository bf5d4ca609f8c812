"""Placement's accuracy, and the cost of selection on a large course: docs/course.md's figures.

    python -m benchmarks.course [placement] [speed] [--students N] [--released PATH]

The courses and the students are simulated.
"""

import argparse
import json
import random
import sys
import time
from collections.abc import Callable, Set
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.measure import Rows, measure, seconds
from ckt_engine import Engine, Lesson, Model, Params

GUESS, SLIP = 0.2, 0.1
LARGE = 122, 6  # Lessons, and KCs in each: 10,004 problems.


def layered_course(lessons: int, width: int, seed: int = 0) -> Model:
    """Each KC rests on one or two of the lesson before. It has 12 drills, and each lesson has 10
    problems of two steps that mix KCs."""
    rng, problems, plan, needs, earlier = random.Random(seed), {}, {}, {}, []
    for number in range(lessons):
        kcs = [f"skill {number}.{at}" for at in range(width)]
        own = {f"{kc} drill {at}": {"answer": [kc]} for kc in kcs for at in range(12)}
        for at in range(10):
            first, second = rng.sample(kcs, 2)
            steps = {"start": [first], "finish": [second, rng.choice(earlier or [first])]}
            own[f"mixed {number}.{at}"] = steps
        needs.update({kc: rng.sample(earlier, rng.randint(1, 2)) for kc in kcs if earlier})
        plan[f"lesson {number}"] = Lesson(tuple(own), dict.fromkeys(kcs, 0.95), repeats=True)
        problems, earlier = problems | own, kcs
    every = [kc for lesson in plan.values() for kc in lesson.thresholds]
    params = dict.fromkeys(every, Params(0.3, 0.2, GUESS, SLIP))
    return Model(params, problems, lessons=plan, prerequisites=needs)


def knowledge(model: Model, rng: random.Random, partway: bool) -> set[str]:
    """What one student knows: each KC by some chance, if they know its prerequisites.

    A student who is `partway` has a chance of .95 up to some lesson, and of .2 after it. Any other
    has one chance throughout, drawn from 0 to 1.
    """
    known, grasp, reached = set[str](), rng.random(), rng.randint(0, len(model.lessons))
    for number, lesson in enumerate(model.lessons.values()):
        chance = (0.95 if number < reached else 0.2) if partway else grasp
        for kc in lesson.thresholds:
            if known.issuperset(model.prerequisites.get(kc, ())) and rng.random() < chance:
                known.add(kc)
    return known


def sit_test(engine: Engine, student: str, known: Set[str], rng: random.Random) -> int:
    """Answer a placement test, and count its questions."""
    asked = 0
    while (decision := engine.select(student, placement=True)).problem:
        asked += 1
        for step, kcs in engine.model.problems[decision.problem].items():
            right = all(rng.random() < (1 - SLIP if kc in known else GUESS) for kc in kcs)
            engine.observe(student, decision.problem, step, right, view=decision.view, learn=False)
    return asked


def placed(
    truth: Model, told: Model, partway: bool, students: int, seed: int = 0
) -> tuple[float, float, float]:
    """The share of known KCs credited, the share of credits that are false, and the questions."""
    engine, rng = Engine(told), random.Random(seed)
    all_known = credits = false = asked = 0
    for student in map(str, range(students)):
        known = knowledge(truth, rng, partway)
        asked += sit_test(engine, student, known, rng)
        credited = engine.place(student)
        all_known += len(known)
        credits += len(credited)
        false += len(credited - known)
    return (credits - false) / all_known, false / credits, asked / students


def miswired(model: Model, share: float, seed: int = 0) -> Model:
    """The model with a share of its links pointing at another KC of the same earlier lesson."""
    rng, needs = random.Random(seed), {kc: list(it) for kc, it in model.prerequisites.items()}
    beside = {kc: list(it.thresholds) for it in model.lessons.values() for kc in it.thresholds}
    links = [(kc, at) for kc in needs for at in range(len(needs[kc]))]
    for kc, at in rng.sample(links, round(share * len(links))):
        needs[kc][at] = rng.choice([it for it in beside[needs[kc][at]] if it not in needs[kc]])
    return model.evolve(prerequisites=needs)


def placement(args: argparse.Namespace) -> Rows:
    course = layered_course(8, 6, seed=7)
    untold = course.evolve(prerequisites={})
    yield ["prerequisites", "students", "known KCs credited", "false credits", "questions"]
    for label, truth, told in [
        ("right", course, course),
        ("a tenth wrong", course, miswired(course, 0.1)),
        ("left out of the model", course, untold),
        ("none in truth", untold, untold),
    ]:
        for partway in True, False:
            found, false, asked = placed(truth, told, partway, args.students)
            kind = "partway" if partway else "patchy"
            yield [label, kind, f"{found:.0%}", f"{false:.1%}", f"{asked:.0f}"]


def speed(args: argparse.Namespace) -> Rows:
    engine, half = _half_taught()
    plain = _plain_costs(engine)
    if args.released:
        plain = measure(sys.executable, __file__, "--plain", root=args.released).result
    yield ["call", "ms", "plain `select`, ms", "ratio"]
    for student, base in plain.items():
        cost = seconds(partial(engine.select, student, lessons=engine.model.lessons), 20)
        yield [f"`lessons`, {student}", *_compared(cost, base)]
    engine.select("tested", placement=True)  # The first call draws the imagined students.
    start = time.process_time()
    asked = sit_test(engine, "tested", half, random.Random(0))
    yield ["a placement question", *_compared((time.process_time() - start) / asked, plain["new"])]


def _half_taught() -> tuple[Engine, set[str]]:
    engine = Engine(layered_course(*LARGE))
    half = list(engine.model.kcs)[: len(engine.model.kcs) // 2]
    for kc in half:
        engine.assign("halfway", kc, mastered=True)
    for kc, step in product(engine.model.lessons["lesson 0"].thresholds, "abcde"):
        engine.observe("stuck", "homework", kc + step, False, kcs=[kc])
    return engine, set(half)


def _plain_costs(engine: Engine) -> dict[str, float]:
    return {name: seconds(partial(engine.select, name), 20) for name in ("new", "halfway", "stuck")}


def _compared(cost: float, base: float) -> list[str]:
    return [f"{cost * 1000:.1f}", f"{base * 1000:.1f}", f"{cost / base:.2f}"]


def main() -> None:
    parts: dict[str, Callable[[argparse.Namespace], Rows]] = {
        "placement": placement,
        "speed": speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--students", type=int, default=100, help="for each row")
    parser.add_argument("--released", type=Path, metavar="PATH", help="a checkout to compare with")
    parser.add_argument("--plain", action="store_true", help="only time a plain select, as JSON")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    if args.plain:
        print(json.dumps(_plain_costs(_half_taught()[0])))
        return
    for name in args.parts or parts:
        for number, row in enumerate(parts[name](args)):
            rule = "" if number else f"\n{'|---' * len(row)}|"
            print(f"| {' | '.join(row)} |{rule}", flush=True)


if __name__ == "__main__":
    main()
