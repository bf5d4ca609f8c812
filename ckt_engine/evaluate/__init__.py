"""How well a model predicts, and which way of tracing predicts best."""

from ckt_engine.evaluate.evaluating import (
    Accuracy,
    CrossValidation,
    Evaluation,
    Mastery,
    cross_validate,
    evaluate,
)
from ckt_engine.evaluate.groups import Groups, compare_groups
from ckt_engine.evaluate.scores import Scores

__all__ = [
    "Accuracy",
    "CrossValidation",
    "Evaluation",
    "Groups",
    "Mastery",
    "Scores",
    "compare_groups",
    "cross_validate",
    "evaluate",
]
