"""Prior probability shift and imbalance (§1.5, §1.7): p(y) changes, and p(x | y) does not."""

from shiftlab.labels.bayesian import Posterior, posterior
from shiftlab.labels.calibration import Calibration, calibrate
from shiftlab.labels.confusion import bbse
from shiftlab.labels.estimate import NotIdentifiableError, PriorEstimate
from shiftlab.labels.goodness import MixtureOutcome, goodness_of_fit
from shiftlab.labels.known import adjust, decide, threshold
from shiftlab.labels.likelihood import em

__all__ = [
    "Calibration",
    "PriorEstimate",
    "MixtureOutcome",
    "NotIdentifiableError",
    "Posterior",
    "adjust",
    "bbse",
    "calibrate",
    "decide",
    "em",
    "goodness_of_fit",
    "posterior",
    "threshold",
]
