"""A model after some of its KCs were split or merged."""

from collections.abc import Mapping
from typing import TypeAlias

from ckt_engine.model import Model

Problems: TypeAlias = Mapping[str, Mapping[str, tuple[str, ...]]]


def succeeded(model: Model, problems: Problems, renamed: Mapping[str, tuple[str, ...]]) -> Model:
    """The model with these problems, in which new KCs inherit the old ones' parameters."""
    kcs = {new: params for kc, params in model.kcs.items() for new in renamed.get(kc, [kc])}
    return model.evolve(kcs=kcs, problems=problems, calibration=None)
