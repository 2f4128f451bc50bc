"""Choosing a model by its loss on the test distribution, from training labels alone."""

from shiftlab.selection.basis import Powers
from shiftlab.selection.candidates import Selection, combinations
from shiftlab.selection.cross_validation import iwcv, transductive_cv
from shiftlab.selection.information import information_criterion, iwic
from shiftlab.selection.likelihood import Likelihood, maximum_likelihood
from shiftlab.selection.linear import LeastSquares, aiwls, least_squares
from shiftlab.selection.linear_criteria import iwaic, iwsic, leave_one_out

__all__ = [
    "LeastSquares",
    "Likelihood",
    "Powers",
    "Selection",
    "aiwls",
    "combinations",
    "information_criterion",
    "iwaic",
    "iwcv",
    "iwic",
    "iwsic",
    "least_squares",
    "leave_one_out",
    "maximum_likelihood",
    "transductive_cv",
]
