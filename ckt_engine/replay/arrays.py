"""Giving a rule many steps at once, as arrays.

A rule takes arrays unless it declares `arrays = False`. One of a user's that raises on them, or
gives other values than on floats, is traced a step at a time too, and cannot be fitted.
"""

from collections.abc import Iterator, Mapping, Sequence

import attrs
import numpy as np

from ckt_engine.checked_rule import CheckedRule, check_count, within_margin
from ckt_engine.model import Model
from ckt_engine.numeric.autodiff import value_of
from ckt_engine.rules import KC, Conjunctive, Number, Rule, Standard
from ckt_engine.safeguards import held

NOT_FOR_ARRAYS = (TypeError, ValueError)
"""What `if`, `min`, `math.exp` or a change in place raise when a rule is given arrays."""

MAIN_RULES = (Standard, Conjunctive)
"""They treat each KC of a step alike, which allows short cuts."""


class ArrayRule(CheckedRule):
    """The live path's safeguards around a rule, for arrays and differentiable numbers."""

    def __init__(self, rule: Rule, model: Model) -> None:
        super().__init__(rule, model)
        self.on_floats = CheckedRule(rule, model)

    def predict(self, kcs: Sequence[KC]) -> Number:
        return self._chance(self.rule.predict(kcs), 0.0)

    def outputs(self, kcs: list[KC], correct: bool, score: Number) -> list[list[Number]]:
        """For each KC, its new K; then, likewise, each number that the rule remembers."""
        memory = self.declared.memory
        memories = self.remember(kcs, correct, score) if memory else []
        remembered = ([each[name] for each in memories] for name in memory)
        return [self.update(kcs, correct, score), *remembered]

    def agrees(self, kcs: list[KC]) -> bool:
        """Whether these steps come out as they do one at a time. The worst fault raises nothing:
        `np.mean` over the KCs also averages over students, and lets their outcomes leak in."""
        size = len(kcs[0].known)
        found = [np.broadcast_to(x, size) for x in _results(self, kcs)]
        expected = [_results(self.on_floats, step) for step in as_floats(kcs)]
        return np.allclose(np.transpose(found), expected, rtol=0, atol=1e-9)

    def _update(self, kcs: Sequence[KC], correct: bool) -> list[Number]:
        values = self.rule.update(kcs, correct)
        check_count(values, len(kcs), self.rule)
        return [self._chance(value, self.margin) for value in values]

    def _memory(self, memory: Mapping[str, Number]) -> dict[str, Number]:
        for extreme in np.min, np.max:
            super()._memory({key: float(extreme(value_of(memory[key]))) for key in memory})
        return dict(memory)

    def _chance(self, chance: Number, margin: float) -> Number:
        values = np.asarray(value_of(chance))
        least, most = values.min(), values.max()
        if margin <= least and most <= 1 - margin:
            return chance
        for extreme in least, most:
            within_margin(extreme, margin, self.rule)
        return held(chance, margin)


def sealed(kc: KC) -> KC:
    """`x *= y` leaves a caller's float alone, and must not alter these arrays either."""
    for field in vars(kc).values():
        if isinstance(field, np.ndarray):
            field.flags.writeable = False
    return kc


def singly(kc: KC) -> Iterator[KC]:
    """A record of arrays, as a record of floats for each of their values."""
    columns = {name: field.tolist() for name, field in vars(kc).items()}
    if len(columns) == len(attrs.fields(KC)):  # Nothing is declared, so no names are needed.
        return map(KC, *columns.values())
    rows = zip(*columns.values(), strict=True)
    return (KC(**dict(zip(columns, row, strict=True))) for row in rows)


def as_floats(kcs: list[KC]) -> Iterator[list[KC]]:
    """The same steps, one at a time."""
    return map(list, zip(*map(singly, kcs), strict=True))


def _results(rule: CheckedRule, kcs: list[KC]) -> list[Number]:
    results = [rule.predict(kcs)]
    for outcome in (True, None), (False, None), (False, 0.25):
        results += rule.update(kcs, *outcome)
        for memory in rule.remember(kcs, *outcome) if rule.declared.memory else ():
            results += [memory[name] for name in rule.declared.memory]
    return results
