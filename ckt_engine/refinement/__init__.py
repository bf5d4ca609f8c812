"""Check the mapping from steps to KCs against students' answers, and propose repairs.

`refine` takes a tutor's log or a test. The methods for logs are in `ckt_engine.remap`, and those
for tests in `ckt_engine.qmatrix`.
"""

from ckt_engine.refinement.changes import Ambiguity, Cell, Change, Evidence, Side
from ckt_engine.refinement.locks import Lock, Locks
from ckt_engine.refinement.mapping import Step, StepMap
from ckt_engine.refinement.refining import applied, refine
from ckt_engine.refinement.result import APPLIED, TRACER, HeldOut, Refinement
from ckt_engine.refinement.tables import QMatrix, Responses

__all__ = [
    "APPLIED",
    "TRACER",
    "Ambiguity",
    "Cell",
    "Change",
    "Evidence",
    "HeldOut",
    "Lock",
    "Locks",
    "QMatrix",
    "Refinement",
    "Responses",
    "Side",
    "Step",
    "StepMap",
    "applied",
    "refine",
]
