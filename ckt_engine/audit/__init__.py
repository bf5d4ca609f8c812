"""Which practice in a log could have been skipped, and who needed more."""

from ckt_engine.audit.auditing import audit
from ckt_engine.audit.basis import Basis
from ckt_engine.audit.curriculum import with_problems
from ckt_engine.audit.curves import Curves, curves
from ckt_engine.audit.findings import Advice, Audit, RuleFindings, Skippable
from ckt_engine.audit.history import History, history
from ckt_engine.audit.timeline import Timeline, timelines

__all__ = [
    "Advice",
    "Audit",
    "Basis",
    "Curves",
    "History",
    "RuleFindings",
    "Skippable",
    "Timeline",
    "audit",
    "curves",
    "history",
    "timelines",
    "with_problems",
]
