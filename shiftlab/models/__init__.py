"""Models that take row weights. Losses are summed, so a weight of 2 is a repeated row."""

from shiftlab.models.fitted import (
    Classifier,
    LogisticClassifier,
    Model,
    PoissonRegression,
    Regression,
    Supervised,
    VotingClassifier,
)
from shiftlab.models.gaussian_process import GaussianProcess, gaussian_process
from shiftlab.models.smooth import logistic, poisson, ridge
from shiftlab.models.structured import structured_svm
from shiftlab.models.svm import OneClass, one_class, svm

__all__ = [
    "Classifier",
    "GaussianProcess",
    "LogisticClassifier",
    "Model",
    "OneClass",
    "PoissonRegression",
    "Regression",
    "Supervised",
    "VotingClassifier",
    "gaussian_process",
    "logistic",
    "one_class",
    "poisson",
    "ridge",
    "structured_svm",
    "svm",
]
