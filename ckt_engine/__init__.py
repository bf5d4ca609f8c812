"""Conjunctive knowledge tracing: fair blame when a step needs several skills.

This module is the live path, and imports no numpy. The offline tools are in `ckt_engine.replay`,
`.audit`, `.fit`, `.evaluate`, `.simulate`, `.refinement` and `.testing`.
"""

from ckt_engine.codec import (
    decode_state,
    encode_state,
    model_from_json,
    model_to_json,
    state_from_json,
    state_to_json,
)
from ckt_engine.engine import Engine
from ckt_engine.errors import CktError, InputError
from ckt_engine.events import Assignment, Credit, Event, Reset
from ckt_engine.model import Lesson, Model, Params
from ckt_engine.rules import (
    KC,
    BlameHardest,
    Conjunctive,
    NoisyAnd,
    Parameter,
    Rule,
    Standard,
    where,
)
from ckt_engine.selection import Decision, Problem, Selector, Student
from ckt_engine.state import Change, Standing, State, Update
from ckt_engine.store import MemoryStore, Store
from ckt_engine.tracer import Tracer

__all__ = [
    "KC",
    "Assignment",
    "BlameHardest",
    "Change",
    "CktError",
    "Conjunctive",
    "Credit",
    "Decision",
    "Engine",
    "Event",
    "InputError",
    "Lesson",
    "MemoryStore",
    "Model",
    "NoisyAnd",
    "Parameter",
    "Params",
    "Problem",
    "Reset",
    "Rule",
    "Selector",
    "Standard",
    "Standing",
    "State",
    "Store",
    "Student",
    "Tracer",
    "Update",
    "decode_state",
    "encode_state",
    "model_from_json",
    "model_to_json",
    "state_from_json",
    "state_to_json",
    "where",
]
