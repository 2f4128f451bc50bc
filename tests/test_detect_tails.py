"""Shifts confined to a column's tail, and float32 kernel matrices of rows far from the origin."""

import jax
import numpy as np
import pytest
from helpers import gaussian

from shiftlab import detect, kernels, operators
from shiftlab.errors import ConvergenceError, InputError


def draw_tail_shift(seed, train_tail, test_tail, noise=0.0):
    """N(0, 1) plus 20 or 60 with these probabilities, beside 7 columns of this deviation."""
    rng = np.random.default_rng(seed)

    def draw_sample(tail):
        column = rng.normal(size=3000) + rng.choice([0, 20, 60], 3000, p=[1 - sum(tail), *tail])
        return np.c_[column, noise * rng.normal(size=(3000, 7))].astype(np.float32)

    return draw_sample(train_tail), draw_sample(test_tail)


@pytest.mark.parametrize("test", [detect.mmd_test, detect.classifier_test])
@pytest.mark.parametrize("noise", [0, 1])
def test_tail_shift_gives_the_minimum_p_value_in_float32(test, noise):
    for seed in range(6):
        samples = draw_tail_shift(seed, (0.045, 0.005), (0.005, 0.045), noise)
        assert test(*samples, permutations=99).p_value == pytest.approx(0.01)


def test_shift_of_few_rows_is_detected():
    for seed in range(4):
        samples = draw_tail_shift(seed, (0.015, 0), (0, 0.015), noise=1)
        assert detect.mmd_test(*samples, permutations=99).p_value <= 0.05
        assert (detect.feature_tests(*samples).adjusted < 1e-3).tolist() == [True] + [False] * 7


def test_equal_heavy_tails_keep_the_nominal_rate():
    rng = np.random.default_rng(0)
    p_values = [
        detect.mmd_test(x[:50], x[50:], permutations=99, rank=16).p_value
        for x in rng.standard_cauchy((400, 80, 3))
    ]
    assert 0.017 <= np.mean(np.array(p_values) <= 0.0501) <= 0.083  # three standard errors
    x, z = rng.standard_cauchy((2, 1000, 400))
    assert np.mean(detect.feature_tests(x, z[:200]).p_value <= 0.05) <= 0.083


def test_whitening_tolerates_cancellation_in_distances():
    rng = np.random.default_rng(0)
    x = np.zeros((96, 8), np.float32)
    x[:, 0] = rng.normal(size=96) + 60 * (np.arange(96) % 2)

    @jax.jit
    def compute_features(x):
        gram = kernels.Gaussian(1.0).gram(x, x)
        return gram, operators.whitened(gram, operators.whitening(gram))

    gram, features = map(np.asarray, compute_features(x))
    assert np.linalg.eigvalsh(gram.astype(float))[0] < -1e-4
    np.testing.assert_allclose(features.T @ features, gaussian(x, x, 1.0), atol=0.02)


def test_kernel_overflow_raises():
    x, z = np.random.default_rng(0).normal(size=(2, 20, 3)).astype(np.float32)
    with pytest.raises(ConvergenceError, match="overflowed"):
        detect.mmd_test(1e30 * x, z, kernel=kernels.Linear(), permutations=9)


def test_indefinite_kernel_raises():
    x, z = np.random.default_rng(0).normal(size=(2, 20, 3))
    with pytest.raises(InputError, match="not positive semi-definite"):
        detect.mmd_test(x, z, kernel=lambda a, b: ((a - b) ** 2).sum())
