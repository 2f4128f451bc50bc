"""Sample selection bias, where the chance of a row's being labelled may depend on its label."""

from shiftlab.bias.classifier import GraphClassifier, graph_classifier
from shiftlab.bias.heckman_model import Heckman, Parameters, heckman
from shiftlab.bias.theory import (
    agrees,
    correct,
    excess_risk,
    excess_risk_bound,
    probability_range,
    safe_region,
    selection_index,
    threshold,
)

__all__ = [
    "GraphClassifier",
    "Heckman",
    "Parameters",
    "agrees",
    "correct",
    "excess_risk",
    "excess_risk_bound",
    "graph_classifier",
    "heckman",
    "probability_range",
    "safe_region",
    "selection_index",
    "threshold",
]
