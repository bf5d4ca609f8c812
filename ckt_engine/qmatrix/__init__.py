"""Check a Q-matrix, the map from items to KCs, against students' answers, and propose repairs."""

from ckt_engine.qmatrix.alsc import Alsc
from ckt_engine.qmatrix.dina import DinaFit, fit_dina, simulate_dina
from ckt_engine.qmatrix.maxdiff import MaxDiff
from ckt_engine.qmatrix.methods import METHODS, refine
from ckt_engine.qmatrix.minrss import MinRss
from ckt_engine.qmatrix.protocol import Progress, Proposal, Refiner, Task
from ckt_engine.qmatrix.refinement import Ambiguity, Change, Evidence, Refinement
from ckt_engine.qmatrix.tables import Cell, QMatrix, Responses

__all__ = [
    "METHODS",
    "Alsc",
    "Ambiguity",
    "Cell",
    "Change",
    "DinaFit",
    "Evidence",
    "MaxDiff",
    "MinRss",
    "Progress",
    "Proposal",
    "QMatrix",
    "Refinement",
    "Refiner",
    "Responses",
    "Task",
    "fit_dina",
    "refine",
    "simulate_dina",
]
