"""scikit-learn estimators and scorers, as a thin layer over the rest of shiftlab."""

from shiftlab.sklearn.covariate import CovariateShift
from shiftlab.sklearn.label import LabelShift
from shiftlab.sklearn.scoring import iwcv_scorer

__all__ = ["CovariateShift", "LabelShift", "iwcv_scorer"]
