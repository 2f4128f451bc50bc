"""Importance weights p_test(x) / p_train(x), from a training sample and a test sample."""

from shiftlab.draws import Counts, SurveyWeights
from shiftlab.weights import objectives
from shiftlab.weights.estimate import Blend, estimate
from shiftlab.weights.fitting import Estimate, Fit, Method
from shiftlab.weights.kde import kde
from shiftlab.weights.kliep import kliep
from shiftlab.weights.kmm import kmm
from shiftlab.weights.logistic import logistic
from shiftlab.weights.priors import FAMILIES
from shiftlab.weights.running import fit
from shiftlab.weights.samples import Sample, Samples
from shiftlab.weights.transforms import clip, effective_size, flatten, normalize, resample
from shiftlab.weights.ulsif import ulsif
from shiftlab.weights.weighers import as_weigher, estimators

__all__ = [
    "FAMILIES",
    "Blend",
    "Counts",
    "Estimate",
    "Fit",
    "Method",
    "Sample",
    "Samples",
    "SurveyWeights",
    "as_weigher",
    "clip",
    "effective_size",
    "estimate",
    "estimators",
    "fit",
    "flatten",
    "kde",
    "kliep",
    "kmm",
    "logistic",
    "normalize",
    "objectives",
    "resample",
    "ulsif",
]
