"""The methods of refinement for tests, where students do not learn."""

from ckt_engine.mapping import QMatrix, Responses
from ckt_engine.qmatrix.auto import Auto
from ckt_engine.qmatrix.classics import Alsc, MaxDiff, MinRss
from ckt_engine.qmatrix.dina import DinaFit, fit_dina, simulate_dina
from ckt_engine.qmatrix.methods import METHODS, Score, refine, score_refiner
from ckt_engine.qmatrix.refiner import Proposal, Refiner, Task
from ckt_engine.qmatrix.trees import Boosted, Tree

__all__ = [
    "METHODS",
    "Alsc",
    "Auto",
    "Boosted",
    "DinaFit",
    "MaxDiff",
    "MinRss",
    "Proposal",
    "QMatrix",
    "Refiner",
    "Responses",
    "Score",
    "Task",
    "Tree",
    "fit_dina",
    "refine",
    "score_refiner",
    "simulate_dina",
]
