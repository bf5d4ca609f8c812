"""The built-in selectors. They are pure, so the engine defines them and can default to one."""

from ckt_engine.selectors import FewestUnmastered, MaximizeUnmastered, Random

__all__ = ["FewestUnmastered", "MaximizeUnmastered", "Random"]
