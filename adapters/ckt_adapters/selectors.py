"""Selectors for a host to choose among: the built-in classes, and any selector by its name."""

from collections.abc import Iterable

from ckt_adapters.plugins import load_selector
from ckt_engine.selection import Selector
from ckt_engine.selectors import ExpectedGain, FewestUnmastered, MaximizeUnmastered, Random

__all__ = ["ExpectedGain", "FewestUnmastered", "MaximizeUnmastered", "Random", "selectors_by_name"]


def selectors_by_name(names: Iterable[str], *, seed: int = 0) -> dict[str, Selector]:
    """The selectors to compare in a simulation, an audit or an A/B test, each under its name.

    A name is a built-in's, an entry point or `module:Name`. `random` draws from `seed`.
    """
    return {name: Random(seed) if name == "random" else load_selector(name) for name in names}
