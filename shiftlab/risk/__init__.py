"""How well a model does on the test distribution, judged without test labels."""

from shiftlab.risk.conformal import (
    ConformalClassifier,
    ConformalRegression,
    conformal,
    conformal_quantile,
)
from shiftlab.risk.estimates import Risk, estimate, held_out_weights
from shiftlab.risk.intervals import Interval, average

__all__ = [
    "ConformalClassifier",
    "ConformalRegression",
    "Interval",
    "Risk",
    "average",
    "conformal",
    "conformal_quantile",
    "estimate",
    "held_out_weights",
]
