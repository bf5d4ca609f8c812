"""Logs of first attempts, held as columns."""

from ckt_engine.log.assemble import log_of_rows
from ckt_engine.log.coded import Coded
from ckt_engine.log.events import log_of_events
from ckt_engine.log.log import Log, ProblemName
from ckt_engine.log.rows import Rows

__all__ = ["Coded", "Log", "ProblemName", "Rows", "log_of_events", "log_of_rows"]
