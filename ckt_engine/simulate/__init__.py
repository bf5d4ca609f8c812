"""Simulated students with hidden true knowledge, taught by the same engine that a tutor embeds."""

from ckt_engine.simulate.classroom import Classroom, Outcome
from ckt_engine.simulate.compare import Run, Simulation, simulate
from ckt_engine.simulate.curriculum import demo_model
from ckt_engine.simulate.estimates import Estimate
from ckt_engine.simulate.learners import LEARNERS

__all__ = [
    "LEARNERS",
    "Classroom",
    "Estimate",
    "Outcome",
    "Run",
    "Simulation",
    "demo_model",
    "simulate",
]
