"""The methods of refinement for tests, where students do not learn, and all that they take."""

from ckt_engine.progress import Progress
from ckt_engine.qmatrix.alsc import Alsc
from ckt_engine.qmatrix.auto import Auto
from ckt_engine.qmatrix.dina import DinaFit, fit_dina, simulate_dina
from ckt_engine.qmatrix.ensemble import Boosted, Tree
from ckt_engine.qmatrix.maxdiff import MaxDiff
from ckt_engine.qmatrix.methods import METHODS
from ckt_engine.qmatrix.minrss import MinRss
from ckt_engine.qmatrix.protocol import Proposal, Refiner, Task
from ckt_engine.qmatrix.scoring import Score, score_refiner
from ckt_engine.refinement import (
    Ambiguity,
    Cell,
    Change,
    Evidence,
    QMatrix,
    Refinement,
    Responses,
    refine,
)

__all__ = [
    "METHODS",
    "Alsc",
    "Ambiguity",
    "Auto",
    "Boosted",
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
    "Score",
    "Task",
    "Tree",
    "fit_dina",
    "refine",
    "score_refiner",
    "simulate_dina",
]
