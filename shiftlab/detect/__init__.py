"""Shift or no shift (§1.11), and what a shift can cost (chapter 5, §8.4)."""

from shiftlab.detect.bounds import (
    error_bound,
    matching_bound,
    reweighting_bound,
    sample_error_bound,
)
from shiftlab.detect.classifier import ClassifierOutcome, a_distance, classifier_test
from shiftlab.detect.columns import ColumnOutcomes, feature_tests
from shiftlab.detect.mmd import KernelOutcome, mmd_test
from shiftlab.detect.resampling import Outcome

__all__ = [
    "ClassifierOutcome",
    "ColumnOutcomes",
    "KernelOutcome",
    "Outcome",
    "a_distance",
    "classifier_test",
    "error_bound",
    "feature_tests",
    "matching_bound",
    "mmd_test",
    "reweighting_bound",
    "sample_error_bound",
]
