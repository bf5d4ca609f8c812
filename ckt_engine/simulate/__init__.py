"""Simulated students with hidden true knowledge, taught by the tracer that a tutor embeds."""

from ckt_engine.simulate.advice import Recommendation
from ckt_engine.simulate.classroom import Classroom, Outcome
from ckt_engine.simulate.demo import demo_model
from ckt_engine.simulate.learners import LEARNERS, Forgetful, Gradual, Independent, Learner, Uneven
from ckt_engine.simulate.runs import Estimate, Run
from ckt_engine.simulate.simulation import Simulation, simulate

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
