"""Reading logs as people have them. See docs/logs.md for the formats and the rules."""

from ckt_adapters.readers.inspection import Inspection, inspect
from ckt_adapters.readers.logs import read_kc_models, read_log
from ckt_adapters.readers.reading import ReadOptions

__all__ = ["Inspection", "ReadOptions", "inspect", "read_kc_models", "read_log"]
