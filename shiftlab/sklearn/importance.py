"""Importance weights for scoring, and whether given rows need them."""

import dataclasses
from typing import Self

import numpy as np

from shiftlab.sklearn.arrays import Floats

MIN_RATIO = 1e-30
"""With this floor, a fold in which every ratio is 0 gets its plain score instead of 0 / 0."""


def multiply_weights(row_weights: Floats, ratio: Floats) -> Floats:
    """The weights under which a score on training rows estimates the test score."""
    return row_weights * np.maximum(ratio, MIN_RATIO)


@dataclasses.dataclass(frozen=True)
class RatioSummary:
    """The distribution of the contrast (r − 1) / (r + 1) on the training rows, for a ratio r.

    The contrast is (p_test − p_train) / (p_test + p_train). Its mean is negative on training rows,
    and as far above 0 on test rows.
    """

    normalizer: float
    mean: float
    variance: float

    @classmethod
    def from_training_rows(cls, ratio: Floats, row_weights: Floats) -> Self:
        normalizer = float(np.average(ratio, weights=row_weights))
        contrast = (ratio - normalizer) / (ratio + normalizer)
        mean = float(np.average(contrast, weights=row_weights))
        variance = float(np.average((contrast - mean) ** 2, weights=row_weights))
        return cls(normalizer, mean, variance)

    def indicates_test_rows(self, ratio: Floats, row_weights: Floats) -> bool:
        """Whether the mean contrast is positive, and 3 standard errors above the training mean."""
        contrast = (ratio - self.normalizer) / (ratio + self.normalizer)
        normalized_weights = row_weights / row_weights.sum()
        standard_error = np.sqrt(self.variance * normalized_weights @ normalized_weights)
        return bool(normalized_weights @ contrast > max(0, self.mean + 3 * standard_error))
