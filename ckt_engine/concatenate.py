"""Make each combination of KCs one KC: the usual way round a tracer that cannot share blame.

Every step then has one KC, at the price of no transfer between combinations.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence, Set

import attrs

from ckt_engine.errors import ModelError, listed, shown
from ckt_engine.log import Coded, Log
from ckt_engine.model import Lesson, Model, Params
from ckt_engine.rules import KC, Conjunctive, learned
from ckt_engine.validation import kc_set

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
    a first opportunity. It waits for the prerequisites of all of them. The model's rule and its
    calibration layer were fitted to other KCs, and are left out.

    Args:
        combinations: More steps' KCs than the model lists, such as `log.kcs.values`.
    """
    steps = [kcs for problem in model.problems.values() for kcs in problem.values()]
    steps += [kc_set(kcs) for kcs in combinations if kcs]
    used = {kc for kcs in steps for kc in kcs}
    steps += [(kc,) for kc in model.kcs if kc not in used]
    alone = {kcs[0] for kcs in steps if len(kcs) == 1}
    successors = {old: alone.intersection(model.successors([old])) for old in model.renamed}
    needed = {concatenated_name(kcs): _prerequisites(model, kcs, alone) for kcs in steps}
    return model.evolve(
        kcs={concatenated_name(kcs): _combined(model, kcs) for kcs in dict.fromkeys(steps)},
        problems={
            problem: {step: [concatenated_name(kcs)] for step, kcs in its_steps.items()}
            for problem, its_steps in model.problems.items()
        },
        lessons={
            name: attrs.evolve(lesson, thresholds=_thresholds(model, lesson))
            for name, lesson in model.lessons.items()
        },
        prerequisites={kc: first for kc, first in needed.items() if first},
        renamed={old: _each_alone(new) for old, new in successors.items() if new},
        rule=None,
        calibration=None,
    )


def _each_alone(kcs: Iterable[str]) -> list[str]:
    return [concatenated_name([kc]) for kc in sorted(kcs)]


def _prerequisites(model: Model, names: Sequence[str], alone: Set[str]) -> list[str]:
    needed = {first for name in names for first in model.prerequisites.get(name, ())}
    if lost := sorted(needed - alone):
        raise ModelError(
            f"the prerequisite {listed(lost)} never occurs alone, so once KCs are concatenated "
            "nobody could master it: remove it from the prerequisites"
        )
    return _each_alone(needed)


def _combined(model: Model, names: Sequence[str]) -> Params:
    each = {name: model.params(name) for name in names}
    for name, params in each.items():
        if params.own:
            raise ModelError(
                f"KC {shown(name)} has a rule's own parameters, {listed(params.own)}, which cannot "
                "be combined: fit that rule to the log from concatenate_log"
            )
    if len(names) == 1:
        return each[names[0]]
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
        forget=sum(params.forget for params in each.values()),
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
