"""How much of the practice in a log went to skills that the students had already mastered."""

from ckt_engine.audit.history import History, history
from ckt_engine.audit.result import Audit, RuleFindings, audit

__all__ = ["Audit", "History", "RuleFindings", "audit", "history"]
