"""Giving a rule many steps at once, and finding out whether it can take them."""

from collections.abc import Iterator

import numpy as np

from ckt_engine.live.checked_rule import check_count, within_margin
from ckt_engine.numeric.arrays import Floats
from ckt_engine.replay.plan import Plan
from ckt_engine.rules import BUILT_IN_RULES, KC, Number, Rule

NOT_FOR_ARRAYS = (TypeError, ValueError)
"""What `if`, `min`, `math.exp` or a change in place raise when a rule is given arrays."""

_TRIAL_STEPS = 8
_TRIAL_RANGES = (0.02, 0.98), (0.05, 0.4), (0.05, 0.4), (0.05, 0.4)


def as_records(*fields: Floats) -> list[KC]:
    """A record for each position in the steps, from `KC`'s fields indexed [position, step]."""
    for field in fields:
        field.flags.writeable = False  # `x *= y` leaves a float alone, and must not alter these.
    return list(map(KC, *fields))


def as_floats(kcs: list[KC]) -> Iterator[list[KC]]:
    """The same steps, one at a time."""
    fields = ((kc.known, kc.learn, kc.guess, kc.slip) for kc in kcs)
    positions = [map(KC, *(field.tolist() for field in each)) for each in fields]
    return map(list, zip(*positions, strict=True))


def array_fault(rule: Rule, plan: Plan) -> str | None:
    """Why the rule cannot take the plan's steps as arrays, or None if it can.

    It is tried on a few made-up steps of each width, since the worst fault raises nothing:
    `np.mean` over the KCs also averages over students, and lets their outcomes leak in.
    """
    if type(rule) in BUILT_IN_RULES.values():
        return None
    random = np.random.default_rng(0)
    for width in sorted({len(block.entries) for block in plan.blocks}):
        kcs = as_records(*(random.uniform(*ends, (width, _TRIAL_STEPS)) for ends in _TRIAL_RANGES))
        steps = [_results(rule, step) for step in as_floats(kcs)]
        expected = [[within_margin(value, 0, rule) for value in step] for step in steps]
        try:
            found = np.array([np.broadcast_to(x, _TRIAL_STEPS) for x in _results(rule, kcs)], float)
        except NOT_FOR_ARRAYS as error:
            return str(error)
        if not np.allclose(found.T, expected, rtol=0, atol=1e-9):
            return "it gives other values than on floats, as np.mean, np.sum or np.prod would"
    return None


def _results(rule: Rule, kcs: list[KC]) -> list[Number]:
    results = [rule.predict(kcs)]
    for correct in True, False:
        values = rule.update(kcs, correct)
        check_count(values, len(kcs), rule)
        results.extend(values)
    return results
