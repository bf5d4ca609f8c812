"""Check the mapping from steps to KCs against a tutor's log. Needs the analysis extra."""

from ckt_engine.remap.first_attempts import first_attempts
from ckt_engine.remap.locks import Lock, Locks
from ckt_engine.remap.mapping import Step, StepMap
from ckt_engine.remap.result import HeldOut, Remapping
from ckt_engine.remap.search import METHOD, remap
from ckt_engine.remap.steps import mapping_of

__all__ = [
    "METHOD",
    "HeldOut",
    "Lock",
    "Locks",
    "Remapping",
    "Step",
    "StepMap",
    "first_attempts",
    "mapping_of",
    "remap",
]
