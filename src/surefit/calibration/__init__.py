"""Confidence for each field, and a bound on the share of accepted rows that are wrong."""

from surefit.calibration.calibrate import CalibrationError, calibrate
from surefit.calibration.calibration import Calibration

__all__ = ["Calibration", "CalibrationError", "calibrate"]
