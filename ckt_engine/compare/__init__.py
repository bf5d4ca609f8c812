"""Which of several mappings from steps to KCs describes a log best."""

from ckt_engine.compare.comparing import Comparison, compare

__all__ = ["Comparison", "compare"]
