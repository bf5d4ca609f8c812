"""Made-up curricula of many shapes, for comparing selectors."""

import random

from ckt_engine import Model, Params


def generated_curriculum(seed: int) -> Model:
    """Four to twelve KCs. Most basic ones have a drill; up to two hard ones never occur alone."""
    draw = random.Random(seed)
    names = [f"k{at}" for at in range(draw.randint(4, 12))]
    hard = names[: draw.choice([0, 1, 1, 2])]
    basic = names[len(hard) :]

    def params(kc: str) -> Params:
        own = [(0.05, 0.2), (0.08, 0.15)] if kc in hard else [(0.15, 0.65), (0.12, 0.35)]
        return Params(*(draw.uniform(*ends) for ends in [*own, (0.1, 0.3), (0.03, 0.12)]))

    def some(count: int) -> list[str]:
        return draw.sample(basic, min(count, len(basic)))

    kcs = {kc: params(kc) for kc in names}
    drilled, widest, longest = draw.choice([1, 1, 0.7]), draw.randint(2, 5), draw.randint(1, 3)
    problems = [
        [[kc] if not at or draw.random() < drilled else [kc, draw.choice(basic[:at])]]
        for at, kc in enumerate(basic)
    ]
    problems += [
        [some(draw.randint(1, widest)) for _ in range(draw.randint(1, longest))]
        for _ in range(draw.randint(len(names) // 2, 2 * len(names)))
    ]
    problems += [[[kc, *some(widest - 1)]] for kc in hard for _ in range(draw.randint(1, 3))]
    steps = ({f"s{at}": needed for at, needed in enumerate(problem)} for problem in problems)
    return Model(kcs, {f"p{at}": its_steps for at, its_steps in enumerate(steps)})
