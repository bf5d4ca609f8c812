"""Calling a rule on floats, and refusing results that break its protocol."""

import math
from collections.abc import Mapping, Sequence, Sized
from typing import Any

from ckt_engine import validation
from ckt_engine.declarations import Declared, rule_name
from ckt_engine.errors import InputError, RuleError, shown
from ckt_engine.model import Model
from ckt_engine.rules import KC, Rule
from ckt_engine.safeguards import after_shared_error, held, partly

ROUNDING = 1e-9
"""How far outside [0, 1] a rule's result may stray before the rule is taken to be broken."""


class CheckedRule:
    """A rule with the model's safeguards, and with partial credit unless it reads scores itself.

    `score` is None for an answer that is simply right or wrong.
    """

    def __init__(self, rule: Rule, model: Model) -> None:
        self.rule: Any = rule
        self.declared = Declared.of(rule)
        self.margin = model.margin
        self.guards_errors = not model.promote_on_error
        self._reads_score = "score" in self.declared.reads

    def predict(self, kcs: Sequence[KC]) -> float:
        return within_margin(self.rule.predict(kcs), 0.0, self.rule)

    def update(self, kcs: Sequence[KC], correct: bool, score: float | None) -> list[float]:
        if self._reads_score:
            kcs = _scored(kcs, correct, score)
        elif score is not None:
            both = zip(self.update(kcs, True, None), self.update(kcs, False, None), strict=True)
            return [partly(score, right, wrong) for right, wrong in both]
        if not correct and len(kcs) > 1 and self.guards_errors:
            return after_shared_error(self._update, kcs)
        return self._update(kcs, correct)

    def remember(
        self, kcs: Sequence[KC], correct: bool, score: float | None
    ) -> list[dict[str, float]]:
        if self._reads_score:
            kcs = _scored(kcs, correct, score)
        elif score is not None:
            both = zip(self.remember(kcs, True, None), self.remember(kcs, False, None), strict=True)
            return [{key: partly(score, yes[key], no[key]) for key in yes} for yes, no in both]
        memories = self.rule.remember(kcs, correct)
        check_count(memories, len(kcs), self.rule)
        return list(map(self._memory, memories))

    def _update(self, kcs: Sequence[KC], correct: bool) -> list[float]:
        values = self.rule.update(kcs, correct)
        if type(values) is not list or len(values) != len(kcs):
            check_count(values, len(kcs), self.rule)
        low, high, checked = self.margin, 1 - self.margin, []
        for value in values:  # The usual cases are settled here, since every answer comes by.
            if type(value) is not float or not low <= value <= 1:
                value = within_margin(value, low, self.rule)
            checked.append(high if value > high else value)
        return checked

    def _memory(self, memory: Mapping[str, float]) -> dict[str, float]:
        if type(memory) is dict and memory.keys() == self.declared.memory.keys():  # The usual case.
            numbers = {key: float(x) for key, x in memory.items() if isinstance(x, float)}
            if len(numbers) == len(memory) and math.isfinite(sum(numbers.values())):
                return numbers
        try:
            validation.record(memory, "what it remembers", self.declared.memory)
            return {key: validation.number(memory[key], shown(key)) for key in self.declared.memory}
        except InputError as error:
            raise RuleError(f"the rule {rule_name(self.rule)}: {error}") from None


def check_count(values: Sized, kcs: int, rule: Rule) -> None:
    try:
        count = len(values)
    except TypeError:
        raise RuleError(
            f"the rule {rule_name(rule)} must give a list, not {shown(values)}"
        ) from None
    if count != kcs:
        raise RuleError(f"the rule {rule_name(rule)} gave {count} values for {kcs} KCs")


def within_margin(known: float, margin: float, rule: Rule) -> float:
    """Hold a rule's result off 0 and 1. What is no probability at all is an error, not clamped."""
    if isinstance(known, float) and margin <= known <= 1 - margin:
        return float(known)
    if not hasattr(known, "__float__") or not -ROUNDING <= known <= 1 + ROUNDING:
        raise RuleError(
            f"the rule {rule_name(rule)} gave {known}, which is not a probability; "
            "the conformance kit finds the smallest input that shows this"
        )
    return float(held(float(known), margin))


def _scored(kcs: Sequence[KC], correct: bool, score: float | None) -> list[KC]:
    return [kc.replace(score=float(correct) if score is None else score) for kc in kcs]
