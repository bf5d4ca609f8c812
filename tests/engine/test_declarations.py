import dataclasses
from types import SimpleNamespace

import attrs
import pytest

from ckt_engine import Engine, Standard
from ckt_engine.declarations import rule_identity
from tests.builders import PUBLISHED


class Plain:
    def predict(self, kcs):
        return Standard().predict(kcs)

    def update(self, kcs, correct):
        return Standard().update(kcs, correct)


class Counting(Plain):
    def __init__(self, rate=0.5):
        self._rate, self.calls, self.cache = rate, 0, {}

    def update(self, kcs, correct):
        self.calls += 1
        self.cache[self.calls] = correct
        return super().update(kcs, correct)


class Renaming(Plain):
    def __init__(self, rate):
        self.half = rate / 2


@attrs.frozen
class Wrapping(Plain):
    inner: object


@dataclasses.dataclass
class Data(Plain):
    rate: float


def made_in_a_function(rate):
    class Scaled(Plain):
        def predict(self, kcs):
            return rate * super().predict(kcs)

    return Scaled()


def test_a_rule_that_counts_its_calls_keeps_its_fingerprint():
    engine = Engine(PUBLISHED, rule := Counting())
    engine.observe("ada", "p", "s", True, kcs=list(PUBLISHED.kcs))
    assert rule.calls
    assert Engine(PUBLISHED, rule).tracer.fingerprint == engine.tracer.fingerprint


@pytest.mark.parametrize(
    "make",
    [
        Counting,
        Renaming,
        made_in_a_function,
        lambda rate: Wrapping(lambda known: rate * known),
        lambda rate: Wrapping(lambda known, by=rate: by * known),
        lambda rate: Wrapping(Counting(rate)),
        lambda rate: SimpleNamespace(predict=lambda kcs: rate, update=Plain().update),
    ],
)
def test_rules_are_the_same_exactly_when_they_were_made_from_the_same_values(make):
    assert rule_identity(make(0.5)) == rule_identity(make(0.5)) != rule_identity(make(0.6))


def test_ordinary_rules_keep_the_names_that_saved_layers_know_them_by():
    rules = Standard(), Plain(), Counting(), Wrapping(0.5), Data(0.5)
    assert [rule_identity(rule).split(":")[-1] for rule in rules] == [
        *("standard", "Plain", "Counting(_rate=0.5)", "Wrapping(inner=0.5)", "Data(rate=0.5)")
    ]
