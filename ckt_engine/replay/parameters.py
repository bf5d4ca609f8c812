"""A model's parameters as arrays."""

from collections.abc import Mapping, Sequence
from typing import Self

import attrs
import numpy as np

from ckt_engine.declarations import Declared
from ckt_engine.model import PARAMETERS, Model
from ckt_engine.numeric.arrays import Codes, Floats
from ckt_engine.rules import KC, Conjunctive, Rule

FORGET, SPEED, SPACING = "forget", "forget_speed", "spacing"
SHARED = (SPEED, SPACING)
"""These belong to the whole model, and are the same for every KC."""


@attrs.frozen(eq=False)
class Parameters:
    """Each parameter as an array over the KCs, by name. Those of forgetting, only if it is on."""

    columns: Mapping[str, Floats]

    @classmethod
    def of(cls, model: Model, kcs: Sequence[str], rule: Rule | None = None) -> Self:
        params = list(map(model.params, kcs))
        columns = {name: [getattr(each, name) for each in params] for name in PARAMETERS}
        declared = Declared.of(rule or Conjunctive())
        own = list(map(declared.values, params))
        columns |= {name: [values[name] for values in own] for name in declared.parameters}
        if model.forgets:
            columns[FORGET] = [each.forget for each in params]
            columns |= {name: [getattr(model, name)] * len(params) for name in SHARED}
        return cls({name: np.array(column, float) for name, column in columns.items()})

    def record(self, known: Floats, kc: Codes) -> KC:
        return KC(known, *(self.columns[name][kc] for name in ("learn", "guess", "slip")))
