"""How much of a label shift correction the evidence supports."""

import numpy as np
from scipy.special import chdtrc

from shiftlab.sklearn.arrays import Floats

REJECT_LEVEL = 0.002
ACCEPT_LEVEL = 0.01
"""Between these p-values of the goodness-of-fit test, the correction rises from none to all."""

EVIDENCE_RATIOS = (10, 1000)
"""Between these values of fit_p_value² / change_p_value, it does so too."""


def compute_strength(fit_p_value: float, change_p_value: float) -> float:
    """The fraction of the correction to apply, from 0 to 1.

    Label shift must fit the test rows, and the predictions must have changed far more significantly
    than it misfits. Otherwise the estimated change is noise, or part of a shift of another kind
    that is too small for the goodness-of-fit test to reject.

    >>> compute_strength(0.5, 1e-9), compute_strength(0.002, 1e-9), compute_strength(0.5, 0.3)
    (1.0, 0.0, 0.0)
    """
    evidence_ratio = fit_p_value**2 / max(change_p_value, 1e-30)
    by_fit = np.interp(np.log(fit_p_value), np.log([REJECT_LEVEL, ACCEPT_LEVEL]), [0, 1])
    by_change = np.interp(np.log(evidence_ratio), np.log(EVIDENCE_RATIOS), [0, 1])
    return float(min(by_fit, by_change))


def compute_change_p_value(
    train: Floats, test: Floats, train_weights: Floats, test_weights: Floats
) -> float:
    """Wald's test that both samples have the same mean. Each row is one observation."""
    train_mean, train_covariance = _estimate_mean(train, train_weights)
    test_mean, test_covariance = _estimate_mean(test, test_weights)
    difference = test_mean - train_mean
    # The ridge is above float32's rounding, which is all that the sum of the columns varies by.
    covariance = train_covariance + test_covariance + 1e-12 * np.eye(len(difference))
    return float(chdtrc(len(difference) - 1, difference @ np.linalg.solve(covariance, difference)))


def _estimate_mean(rows: Floats, row_weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean of `rows`, and its covariance."""
    normalized_weights = row_weights / row_weights.sum()
    mean = normalized_weights @ rows
    deviations = normalized_weights[:, None] * (rows - mean)
    return mean, deviations.T @ deviations
