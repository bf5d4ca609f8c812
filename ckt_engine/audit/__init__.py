"""How much of the practice in a log went to skills that the students had already mastered."""

from ckt_engine.audit.auditing import Audit, RuleFindings, audit
from ckt_engine.audit.curriculum import with_problems
from ckt_engine.audit.curves import Curves, curves
from ckt_engine.audit.history import History, history
from ckt_engine.audit.timeline import Timeline, timelines

__all__ = [
    "Audit",
    "Curves",
    "History",
    "RuleFindings",
    "Timeline",
    "audit",
    "curves",
    "history",
    "timelines",
    "with_problems",
]
