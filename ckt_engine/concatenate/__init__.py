"""Make each combination of KCs one KC: the usual way round a tracer that cannot share blame.

Every step then has one KC, at the price of no transfer between combinations.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

import attrs

from ckt_engine.live.validation import kc_set
from ckt_engine.log import Coded, Log
from ckt_engine.model import Lesson, Model, Params
from ckt_engine.rules import KC, Conjunctive, learned

_SPECIAL = re.compile(r"[\\+~]")
_ROOM = 1e-6  # Keeps guess + slip under 1 where a wide step's products round to 0.


def concatenated_name(kcs: Iterable[str]) -> str:
    """`{add + multiply}` for a combination; a lone KC keeps its name.

    Different combinations never share a name, in any model or log: `+` is escaped within the
    braces, and a lone KC that starts with a brace is wrapped too.
    """
    names = kc_set(kcs)
    if len(names) == 1 and not names[0].startswith("{"):
        return names[0]
    return "{" + " + ".join(_SPECIAL.sub(r"\\\g<0>", name) for name in names) + "}"


def concatenate_log(log: Log) -> Log:
    """The log with one KC on each step. If a model maps the steps, pass `log.mapped(model)`."""
    joined = [(concatenated_name(kcs),) if kcs else () for kcs in log.kcs.values]
    return attrs.evolve(log, kcs=Coded(log.kcs.codes, joined))


def concatenate_model(model: Model, combinations: Iterable[Iterable[str]] = ()) -> Model:
    """The model with one KC on each step. A KC that never occurs alone is dropped.

    A combination is known when all its KCs are, and gets the parameters that make this exact for
    a first opportunity.

    Args:
        combinations: More steps' KCs than the model lists, such as `log.kcs.values`.
    """
    steps = [kcs for problem in model.problems.values() for kcs in problem.values()]
    steps += [kc_set(kcs) for kcs in combinations if kcs]
    used = {kc for kcs in steps for kc in kcs}
    steps += [(kc,) for kc in model.kcs if kc not in used]
    return Model(
        {concatenated_name(kcs): _combined(model, kcs) for kcs in dict.fromkeys(steps)},
        {
            problem: {step: [concatenated_name(kcs)] for step, kcs in its_steps.items()}
            for problem, its_steps in model.problems.items()
        },
        default=model.default,
        threshold=model.threshold,
        margin=model.margin,
        promote_on_error=model.promote_on_error,
        lessons={
            name: Lesson(lesson.problems, _thresholds(model, lesson))
            for name, lesson in model.lessons.items()
        },
    )


def _combined(model: Model, names: Sequence[str]) -> Params:
    if len(names) == 1:
        return model.params(names[0])
    each = {name: model.params(name) for name in names}
    kcs = [KC(model.prior(name), its.learn, its.guess, its.slip) for name, its in each.items()]
    all_known = math.prod(kc.known for kc in kcs)
    all_known_next = math.prod(learned(kc, kc.known) for kc in kcs)
    no_slip = max(math.prod(1 - kc.slip for kc in kcs), _ROOM)
    guess = (Conjunctive().predict(kcs) - all_known * no_slip) / (1 - all_known)
    return Params(
        prior=all_known,
        learn=min((all_known_next - all_known) / (1 - all_known), 1.0),
        guess=min(max(guess, 0.0), no_slip * (1 - _ROOM)),
        slip=1 - no_slip,
    )


def _thresholds(model: Model, lesson: Lesson) -> Mapping[str, float]:
    """A combination is a goal if one of its KCs is, at the highest of their thresholds."""
    goals = lesson.thresholds
    return {
        concatenated_name(kcs): max(goals[kc] for kc in kcs if kc in goals)
        for problem in lesson.problems
        for kcs in model.problems[problem].values()
        if not goals.keys().isdisjoint(kcs)
    }
