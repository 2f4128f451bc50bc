"""One mistyped value must not hide a shift in its column."""

import jax
import numpy as np
import pytest
from helpers import error, mean_shift

from shiftlab import weights
from shiftlab.outliers import compute_robust_moments


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["numpy", "jit"])
def test_moments_leave_out_only_dominant_outliers(transform):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 5)).astype(np.float32)
    row_weights = rng.uniform(0.5, 2, 500).astype(np.float32)
    x[:2, 0] = 1e20, -1e5
    x[0, 1] = 9  # too small to dominate
    x[:, 2] = np.arange(500) == 0  # a rare indicator
    x[:, 3] = 0.1
    mask = np.ones(x.shape)
    mask[:2, 0] = 0
    cell_weights = mask * row_weights[:, None]
    expected_mean = np.average(x.astype(float), axis=0, weights=cell_weights)
    expected_std = np.average((x - expected_mean) ** 2, axis=0, weights=cell_weights) ** 0.5
    expected_std[3] = 1
    mean, std = transform(compute_robust_moments)(x, row_weights)
    np.testing.assert_allclose(mean, expected_mean, atol=1e-5)
    np.testing.assert_allclose(std, expected_std, rtol=1e-4)


@pytest.mark.parametrize("name", ["estimate", "kde", "kliep", "kmm", "logistic", "ulsif"])
def test_outlier_does_not_hide_the_shift_in_its_column(name):
    estimator = getattr(weights, name)
    x, x_test, truth = mean_shift()
    clean_error = error(estimator(x, x_test).weights[1:], truth[1:])
    for outlier in (1e4, -1e12):
        x[0, 0] = outlier
        assert error(estimator(x, x_test).weights[1:], truth[1:]) < clean_error + truth.var() / 5
