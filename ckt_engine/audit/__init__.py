"""Which practice in a log could have been skipped, and who needed more.

`judges` fits the models, `practice` defines what is counted, `counting` counts it shard by shard,
`auditing` turns the counts into records, and `findings` says what they mean.
"""

from ckt_engine.audit.auditing import audit
from ckt_engine.audit.curves import Curves, curves
from ckt_engine.audit.findings import Advice, Audit, RuleFindings, Skippable
from ckt_engine.audit.history import History, Timeline, history, timelines
from ckt_engine.audit.judges import Basis
from ckt_engine.audit.problems import with_problems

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
