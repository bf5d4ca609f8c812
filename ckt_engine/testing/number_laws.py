"""The laws that let one rule serve live use, replay and fitting: all kinds of number agree."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from ckt_engine.declarations import Declared
from ckt_engine.errors import shown
from ckt_engine.numeric.arrays import Floats
from ckt_engine.numeric.autodiff import Var, gradients, value_of
from ckt_engine.rules import KC, Rule
from ckt_engine.testing import strategies
from ckt_engine.testing.declared import sampled_values
from ckt_engine.testing.laws import BrokenLawError, NoResultError, calling, law
from ckt_engine.testing.rule_calls import (
    Call,
    Step,
    arguments,
    calls,
    expect_same,
    invoke,
    results,
)
from ckt_engine.testing.rule_cases import COMPARABLE, cases, completed, neighbours

_ADVICE = (
    "Branch with ckt_engine.where, not with if, min,\nmax or sorted; "
    "and use numpy's exp and log, not math's."
)
_NUDGE = 1e-5
_INSIDE = 1e-4

Table: TypeAlias = Mapping[str, Floats]
"""For each attribute of a KC, its values by KC and step."""


@law("arrays", *COMPARABLE)
def arrays(rule: Rule, step: Step) -> None:
    """Replay passes arrays, with an element for each of many steps. Each gets what it would get
    alone, as floats, and the arrays are left as they were.
    """
    expected, table = results(rule, step), _table([step, *neighbours(rule, step), step])
    for call in expected:
        found = _on_arrays(rule, call, table)
        expect_same(expected, {call: found[:, 0].tolist()}, "first in an array it is")
        expect_same(expected, {call: found[:, -1].tolist()}, "last in an array it is")


def _bounds(rule: Rule) -> dict[str, tuple[float, float]]:
    own = {name: (each.low, each.high) for name, each in Declared.of(rule).parameters.items()}
    return dict.fromkeys(attrs.fields_dict(KC), (0.0, 1.0)) | own


def _fittable(rule: Rule) -> Callable[[Step], list[KC]]:
    """Fitting keeps parameters off their bounds, where a sound formula may have no slope."""
    complete, bounds = completed(sampled_values(rule)), _bounds(rule)

    def inside(kc: KC) -> KC:
        for name, (low, high) in bounds.items():
            room = _INSIDE * (high - low)
            kc = kc.replace(**{name: min(max(getattr(kc, name), low + room), high - room)})
        return kc

    return lambda step: list(map(inside, complete(step)))


@law(
    "gradients",
    cases(80, strategies.steps, None, 6)._replace(adapt=_fittable),
    cases(10, strategies.wide_steps, None, 16)._replace(adapt=_fittable),
)
def gradients_agree(rule: Rule, step: Step) -> None:
    """Fitting passes differentiable numbers. They give the same values as floats, and finite
    gradients that match the change in those values.
    """
    expected, point = results(rule, step), _table([step])
    reach = _reach(rule, point)
    # At a tie or a round number a rule may rightly have a kink, so slopes are compared beside it.
    jitter = np.random.default_rng(0).uniform
    beside = {**point, **{n: point[n] + r * jitter(-50, 50, r.shape) for n, r in reach.items()}}
    for call in expected:
        values, slopes = _on_vars(rule, call, point, reach)
        expect_same(expected, {call: values}, "on differentiable numbers it is")
        for place, slope in slopes.items():
            if not np.isfinite(slope):
                raise BrokenLawError(f"the gradient of {call} in {place} is {slope}")
        _compare_slopes(rule, call, beside, reach)


def _reach(rule: Rule, point: Table) -> Table:
    """How far to nudge each attribute that a fit moves: a memory too, if a parameter moves it."""
    reach = {
        name: _NUDGE * (point[name] - low) * (high - point[name]) / (high - low or 1)
        for name, (low, high) in _bounds(rule).items()
    }
    for call in calls(rule):
        if call.kept and type(_differentiable(rule, call, _step(point, reach))[0]) is Var:
            reach[call.kept] = _NUDGE * abs(point[call.kept])
    return reach


def _compare_slopes(rule: Rule, call: Call, point: Table, reach: Table) -> None:
    nudges = np.ravel(list(reach.values()))
    count = len(nudges)
    # The steps are the point itself, then each attribute of each KC nudged up, then each down.
    moves = np.hstack([np.zeros((count, 1)), np.diag(nudges), -np.diag(nudges)])
    by_name = dict(zip(reach, np.split(moves, len(reach)), strict=True))
    moved = {name: point[name] + by_name.get(name, 0 * moves[0]) for name in point}
    values = _on_arrays(rule, call, moved)
    total = _weights(len(values)) @ values
    up, down = total[1 : count + 1] - total[0], total[0] - total[count + 1 :]
    slopes = _on_vars(rule, call, point, reach)[1]
    change, claimed = (up + down) / 2, np.array(list(slopes.values())) * nudges
    allowed = 1e-3 * abs(change) + 1e-5 * _NUDGE * max(1, abs(total[0]))
    smooth = abs(up - down) <= allowed
    for at in np.flatnonzero(smooth & ~(abs(claimed - change) <= allowed))[:1].tolist():
        raise BrokenLawError(
            f"the gradient of {call} in {list(slopes)[at]} is {claimed[at] / nudges[at]:.6g}, "
            f"but its values change at a rate of {change[at] / nudges[at]:.6g}"
        )


def _table(steps: Sequence[Step]) -> Table:
    rows = np.array([[list(vars(kc).values()) for kc in step] for step in steps])
    return dict(zip(vars(steps[0][0]), rows.T, strict=True))


def _step(table: Table, differentiable: Table | None = None) -> list[KC]:
    """One step whose KCs hold copies of the table's rows."""
    columns = {
        name: list(map(Var, rows.copy())) if name in (differentiable or ()) else list(rows.copy())
        for name, rows in table.items()
    }
    by_kc = zip(*columns.values(), strict=True)
    return [KC(**dict(zip(columns, values, strict=True))) for values in by_kc]


def _on_arrays(rule: Rule, call: Call, table: Table) -> Floats:
    step = _step(table)
    values = invoke(rule, call, arguments(rule, call, step), f"\nIt was given arrays. {_ADVICE}")
    for name, rows in table.items():
        changed = np.array([getattr(kc, name) for kc in step]) != rows
        if changed.any():
            raise NoResultError(
                f"{call} overwrote the array kcs[{changed.any(axis=1).argmax()}].{name}: "
                "write x = x * y, not x *= y, on an input"
            )
    return _stacked(call, values, table["known"].shape[1])


def _on_vars(
    rule: Rule, call: Call, point: Table, reach: Table
) -> tuple[list[float], dict[str, float]]:
    """The values, and the gradient of their weighted sum in each attribute that a fit moves."""
    step = _step(point, reach)
    inputs = {f"kcs[{at}].{n}": getattr(kc, n) for n in reach for at, kc in enumerate(step)}
    values = _differentiable(rule, call, step)
    plain = _stacked(call, list(map(value_of, values)), 1)
    with calling(f"differentiating {call}"):
        seeded = zip(values, _weights(len(values))[:, None], strict=True)
        slopes = gradients(seeded, list(inputs.values()))
    return plain[:, 0].tolist(), dict(zip(inputs, np.ravel(slopes), strict=True))


def _differentiable(rule: Rule, call: Call, step: Step) -> Sequence[Any]:
    advice = f"\nIt was given differentiable numbers. {_ADVICE}"
    return invoke(rule, call, arguments(rule, call, step), advice)


def _stacked(call: Call, values: Sequence[Any], steps: int) -> Floats:
    try:
        return np.array([np.broadcast_to(value, steps) for value in values], float)
    except (TypeError, ValueError):
        raise NoResultError(
            f"{call} gave {shown(values)} for arrays of {steps} steps, not a number for each"
        ) from None


def _weights(count: int) -> Floats:
    """Unequal, so that errors in two values do not cancel; 1 for a lone value."""
    return np.arange(1, count + 1, dtype=np.float64) ** -0.5
