"""The laws that let one rule serve live use, replay and fitting: all kinds of number agree."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from ckt_engine.errors import shown
from ckt_engine.numeric.arrays import Floats
from ckt_engine.numeric.autodiff import Var, gradients, value_of
from ckt_engine.rules import KC, Rule
from ckt_engine.testing import strategies
from ckt_engine.testing.laws import BrokenLawError, Cases, NoResultError, calling, law
from ckt_engine.testing.rule_calls import (
    CALLS,
    COMPARABLE,
    FIELDS,
    Step,
    expect_same,
    invoke,
    neighbours,
    results,
    spelled,
)

_ADVICE = (
    "Branch with ckt_engine.where, not with if, min,\nmax or sorted; "
    "and use numpy's exp and log, not math's."
)
_NUDGE = 1e-5
_INSIDE = 1e-4


@law("arrays", *COMPARABLE)
def arrays(rule: Rule, step: Step) -> None:
    """Replay passes arrays, with an element for each of many steps. Each gets what it would get
    alone, as floats, and the arrays are left as they were.
    """
    expected, table = results(rule, step), _table([step, *neighbours(step), step])
    for call in CALLS:
        found = _on_arrays(rule, call, table)
        expect_same(expected, {call: found[:, 0].tolist()}, "first in an array it is")
        expect_same(expected, {call: found[:, -1].tolist()}, "last in an array it is")


def _fittable(step: Step) -> list[KC]:
    """Fitting keeps parameters off 0 and 1, where a sound formula may have no slope."""
    inside = np.clip(_table([step])[..., 0], _INSIDE, 1 - _INSIDE)
    return [KC(*values) for values in inside.tolist()]


_FITTABLE = (
    Cases(
        lambda search: strategies.steps(widest=min(search.widest, 6)).map(_fittable), 80, spelled
    ),
    Cases(lambda s: strategies.wide_steps(widest=min(s.widest, 16)).map(_fittable), 10, spelled),
)


@law("gradients", *_FITTABLE)
def gradients_agree(rule: Rule, step: Step) -> None:
    """Fitting passes differentiable numbers. They give the same values as floats, and finite
    gradients that match the change in those values.
    """
    expected, point = results(rule, step), _table([step])
    # At a tie or a round number a rule may rightly have a kink, so slopes are compared beside it.
    beside = point + _reach(point) * np.random.default_rng(0).uniform(-50, 50, point.shape)
    for call in CALLS:
        values, slopes = _on_vars(rule, call, point)
        expect_same(expected, {call: values}, "on differentiable numbers it is")
        for at in np.flatnonzero(~np.isfinite(slopes))[:1].tolist():
            raise BrokenLawError(f"the gradient of {call} in {_input(at)} is {slopes[at]}")
        _compare_slopes(rule, call, beside)


def _compare_slopes(rule: Rule, call: str, point: Floats) -> None:
    reach = _reach(point).ravel()
    moves = np.diag(reach).reshape(*point.shape[:2], -1)
    values = _on_arrays(rule, call, np.concatenate([point, point + moves, point - moves], axis=2))
    total = _weights(len(values)) @ values
    up, down = total[1 : len(reach) + 1] - total[0], total[0] - total[len(reach) + 1 :]
    change, claimed = (up + down) / 2, _on_vars(rule, call, point)[1] * reach
    allowed = 1e-3 * abs(change) + 1e-5 * _NUDGE
    smooth = abs(up - down) <= allowed
    for at in np.flatnonzero(smooth & ~(abs(claimed - change) <= allowed))[:1].tolist():
        raise BrokenLawError(
            f"the gradient of {call} in {_input(at)} is {claimed[at] / reach[at]:.6g}, "
            f"but its values change at a rate of {change[at] / reach[at]:.6g}"
        )


def _table(steps: Sequence[Step]) -> Floats:
    """Indexed by KC, field and step."""
    rows = [[attrs.astuple(kc, recurse=False) for kc in step] for step in steps]
    return np.array(rows).transpose(1, 2, 0)


def _on_arrays(rule: Rule, call: str, table: Floats) -> Floats:
    given = table.copy()
    values = invoke(
        rule, call, [KC(*fields) for fields in given], f"\nIt was given arrays. {_ADVICE}"
    )
    for at in np.flatnonzero((given != table).any(axis=2))[:1].tolist():
        raise NoResultError(
            f"{call} overwrote the array {_input(at)}: write x = x * y, not x *= y, on an input"
        )
    return _stacked(call, values, table.shape[2])


def _on_vars(rule: Rule, call: str, point: Floats) -> tuple[list[float], Floats]:
    """The values, and the gradient of their weighted sum in each field of each KC."""
    inputs = [[Var(field.copy()) for field in fields] for fields in point]
    advice = f"\nIt was given differentiable numbers. {_ADVICE}"
    values = invoke(rule, call, [KC(*fields) for fields in inputs], advice)
    plain = _stacked(call, list(map(value_of, values)), 1)
    with calling(f"differentiating {call}"):
        seeded = zip(values, _weights(len(values))[:, None], strict=True)
        slopes = gradients(seeded, [field for fields in inputs for field in fields])
    return plain[:, 0].tolist(), np.ravel(slopes)


def _stacked(call: str, values: Sequence[Any], steps: int) -> Floats:
    try:
        return np.array([np.broadcast_to(value, steps) for value in values], float)
    except (TypeError, ValueError):
        raise NoResultError(
            f"{call} gave {shown(values)} for arrays of {steps} steps, not a number for each"
        ) from None


def _weights(count: int) -> Floats:
    """Unequal, so that errors in two values do not cancel; 1 for a lone value."""
    return np.arange(1, count + 1, dtype=np.float64) ** -0.5


def _reach(point: Floats) -> Floats:
    return _NUDGE * point * (1 - point)


def _input(at: int) -> str:
    return f"kcs[{at // len(FIELDS)}].{FIELDS[at % len(FIELDS)]}"
