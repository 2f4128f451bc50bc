"""Bayesian transduction (chapter 4): prediction by averaging over a posterior."""

from shiftlab.bayes.linear import BayesianRegression, drift, weight_decay
from shiftlab.bayes.transduction import Transduction, transduce

__all__ = ["BayesianRegression", "Transduction", "drift", "transduce", "weight_decay"]
