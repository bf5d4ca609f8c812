"""Logs of first attempts, held as columns."""

from ckt_engine.log.columns import Coded, Codes, Flags, Floats
from ckt_engine.log.log import Log, ProblemName

__all__ = ["Coded", "Codes", "Flags", "Floats", "Log", "ProblemName"]
