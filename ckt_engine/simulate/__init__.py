"""Simulated students with hidden true knowledge, taught by the tracer that a tutor embeds."""

from ckt_engine.simulate.advice import Recommendation
from ckt_engine.simulate.classroom import Classroom, Outcome
from ckt_engine.simulate.compare import Simulation, simulate
from ckt_engine.simulate.curriculum import demo_model
from ckt_engine.simulate.estimates import Estimate
from ckt_engine.simulate.learners import LEARNERS, Forgetful, Gradual, Independent, Learner, Uneven
from ckt_engine.simulate.runs import Run

__all__ = [
    "LEARNERS",
    "Classroom",
    "Estimate",
    "Forgetful",
    "Gradual",
    "Independent",
    "Learner",
    "Outcome",
    "Recommendation",
    "Run",
    "Simulation",
    "Uneven",
    "demo_model",
    "simulate",
]
