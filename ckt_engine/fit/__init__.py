"""Estimating parameters that are safe to teach with, for any rule. Needs the analysis extra."""

from ckt_engine.fit.fitting import UNFITTED, Fit, fit

__all__ = ["UNFITTED", "Fit", "fit"]
