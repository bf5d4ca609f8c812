"""How well a model predicts, and which way of tracing predicts best."""

from ckt_engine.evaluate.evaluating import Accuracy, Evaluation, Mastery, evaluate
from ckt_engine.evaluate.folds import CrossValidation, cross_validate
from ckt_engine.evaluate.scores import Scores

__all__ = [
    "Accuracy",
    "CrossValidation",
    "Evaluation",
    "Mastery",
    "Scores",
    "cross_validate",
    "evaluate",
]
