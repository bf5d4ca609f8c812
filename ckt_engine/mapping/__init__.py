"""What all methods of refinement share: a mapping from steps to KCs, its changes, and a result."""

from ckt_engine.mapping.changes import Ambiguity, Cell, Evidence, MapChange, Side
from ckt_engine.mapping.locks import Lock, Locks
from ckt_engine.mapping.matrices import MAX_CELLS, QMatrix, Responses
from ckt_engine.mapping.result import APPLIED, TRACER, HeldOut, Refinement, applied
from ckt_engine.mapping.step_map import Step, StepMap

__all__ = [
    "APPLIED",
    "MAX_CELLS",
    "TRACER",
    "Ambiguity",
    "Cell",
    "Evidence",
    "HeldOut",
    "Lock",
    "Locks",
    "MapChange",
    "QMatrix",
    "Refinement",
    "Responses",
    "Side",
    "Step",
    "StepMap",
    "applied",
]
