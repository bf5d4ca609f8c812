"""Estimating parameters that are safe to teach with, for any rule."""

from ckt_engine.fit.calibrate import calibrate
from ckt_engine.fit.fitting import UNFITTED, Fit, fit, unfitted

__all__ = ["UNFITTED", "Fit", "calibrate", "fit", "unfitted"]
