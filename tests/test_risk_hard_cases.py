"""Integer input, ties, counts and extrapolation in losses, risk estimates and conformal bounds."""

from fractions import Fraction
from math import ceil
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from helpers import mean_shift
from scipy.special import expit

import shiftlab as sl
from shiftlab import draws, losses
from shiftlab.errors import ConvergenceError, InputError

IDENTITY = SimpleNamespace(predict=lambda x: x[:, 0])


def compute_unit_ratio(x):
    return np.ones(len(x))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint32])
def test_conformal_does_not_wrap_integers(dtype):
    x = np.full((20, 1), 102, dtype)
    y = np.tile([97, 107], 10).astype(dtype)

    def compute_interval(x, y):
        return sl.risk.conformal(IDENTITY, x, y, ratio=compute_unit_ratio).intervals(x[:1])

    for function in (compute_interval, jax.jit(compute_interval)):
        assert np.ravel(function(x, y)).tolist() == [97, 107]


def test_losses_do_not_wrap_integers():
    prediction, target = np.uint8([3, 250]), np.uint8([5, 10])

    def compute_losses(prediction, target):
        absolute = losses.risk(lambda a, b: abs(a - b), prediction, target)
        return losses.squared(prediction, target).sum(), absolute

    for function in (compute_losses, jax.jit(compute_losses)):
        assert np.ravel(function(prediction, target)).tolist() == [4 + 240**2, 121]
    assert losses.squared([True, False], [False, False]).tolist() == [1, 0]
    large = np.int32([2_000_000_001]), np.int32([2_000_000_004])
    assert losses.squared(*large) == jax.jit(losses.squared)(*large) == 9
    for label in (2**32, 0.5):
        with pytest.raises(InputError, match="class index"):
            losses.multinomial(np.zeros((1, 3)), [label])


def test_concrete_losses_raise_instead_of_returning_nan():
    for loss in (losses.squared, losses.hinge, losses.zero_one):
        with pytest.raises(InputError, match="NaN at row 1"):
            loss([0.0, np.nan], [1, 1])
    with pytest.raises(ConvergenceError, match="NaN"):
        losses.risk(losses.squared, [0.0, np.nan], [1, 1])
    assert losses.risk(losses.squared, [0.0, np.nan], [2, 1], weights=[1, 0]) == 4
    with pytest.raises(ConvergenceError, match="one observation"):
        losses.mmd([0.0], [1.0, 2.0], unbiased=True)
    with pytest.raises(InputError, match="not positive semi-definite"):
        losses.mmd([0.0, 1.0], [1.0, 2.0], kernel=lambda a, b: ((a - b) ** 2).sum())


def test_unbiased_mmd_of_counts_equals_that_of_repeated_rows():
    x, counts = np.arange(3.0), np.array([[5, 2, 3], [2, 2, 6]])
    options = {"kernel": sl.kernels.Gaussian(1.0), "unbiased": True}
    expected = losses.mmd(np.repeat(x, counts[0]), np.repeat(x, counts[1]), **options)
    actual = losses.mmd(x, x, train_weights=counts[0], test_weights=counts[1], **options)
    assert actual == pytest.approx(float(expected), abs=1e-6)


@pytest.mark.parametrize("row_count", [43, 99_999])
@pytest.mark.parametrize("level", ["0.5", "0.9"])
def test_conformal_quantile_does_not_depend_on_the_scale(row_count, level):
    scores = np.arange(1.0, row_count + 1)
    expected = ceil(Fraction(level) * (row_count + 1))

    def compute_bound(weights):
        return sl.risk.conformal_quantile(scores, weights, weights[:1], level=float(level))

    for function in (compute_bound, jax.jit(compute_bound)):
        for scale in (1 / 3, 0.1, 7, 1e-30, 1e36):
            for dtype in (np.float32, np.float64):
                assert function(np.full(row_count, scale, dtype)) == expected


def test_conformal_quantile_keeps_ties_between_unequal_weights():
    weights = np.tile([1, 3], 5000) / 7
    arguments = (np.arange(10_000.0), weights, np.array([8 / 7]))
    for function in (sl.risk.conformal_quantile, jax.jit(sl.risk.conformal_quantile)):
        assert function(*arguments, level=0.5) == 5001


def test_traced_conformal_faults_are_nan():
    scores = np.r_[np.nan, np.arange(42.0)]
    assert np.isnan(jax.jit(sl.risk.conformal_quantile)(scores, np.ones(43), np.ones(1)))

    @jax.jit
    def compute_interval(x, y):
        return sl.risk.conformal(IDENTITY, x, y, ratio=compute_unit_ratio).intervals(x[:1])

    x = 1e8 + np.linspace(0, 1, 20)[:, None]
    assert np.isnan(compute_interval(x, x[:, 0] + 0.5)).all()


def test_conformal_counts_equal_repeated_rows():
    x = np.arange(8.0)[:, None]
    y = 1.5 * x[:, 0]
    counts = np.arange(20, 4, -2)
    repeated = [np.repeat(a, counts, axis=0) for a in (x, y)]
    expected = sl.risk.conformal(IDENTITY, *repeated, ratio=compute_unit_ratio)
    actual = sl.risk.conformal(IDENTITY, x, y, ratio=compute_unit_ratio, train_weights=counts)
    for level in (0.5, 0.9, 0.99):
        np.testing.assert_allclose(
            actual.intervals(x, level=level), expected.intervals(x, level=level)
        )


def test_average_of_counts_equals_that_of_repeated_rows():
    expected = jax.tree.leaves(sl.risk.average(np.repeat([0, 1], [75, 25])))
    np.testing.assert_allclose(jax.tree.leaves(sl.risk.average([0, 1], [75, 25])), expected, 1e-5)
    values, counts = np.array([0.3, 2.5]), np.array([75, 25])
    expected = jax.tree.leaves(sl.risk.average(np.repeat(values, counts)))
    actual = jax.tree.leaves(sl.risk.average(values, draws.Counts(counts)))
    np.testing.assert_allclose(actual, expected, 1e-5)
    assert sl.risk.average(values, 1000 * counts).high == np.inf


def test_average_has_the_one_sided_derivative_in_a_weight_of_zero():
    values = np.array([0.5, 1.5, 7.0])
    gradient = jax.grad(lambda w: sl.risk.average(values, w).value)(np.array([1.0, 1.0, 0.0]))
    assert gradient[2] == pytest.approx((7 - 1) / 2)


def test_estimate_of_a_frequency_table_matches_its_repeated_rows():
    rng = np.random.default_rng(0)
    x = np.repeat(np.arange(5.0), 2)
    values = np.tile([0.0, 1.0], 5)
    counts = rng.multinomial(300, np.array([9, 1, 8, 2, 7, 3, 5, 5, 3, 7]) / 50)
    test_counts = rng.multinomial(300, np.arange(1, 11) / 55)
    importance = 0.2 + x
    table = sl.risk.estimate(
        values, x, x, importance=importance, train_weights=counts, test_weights=test_counts
    )
    rows = np.repeat(np.arange(10), counts)
    repeated = sl.risk.estimate(
        values[rows], x[rows], np.repeat(x, test_counts), importance=importance[rows]
    )
    assert table.effective_size == pytest.approx(float(repeated.effective_size), rel=1e-4)
    np.testing.assert_allclose(*(jax.tree.leaves(r.unweighted) for r in (table, repeated)), 1e-4)
    standard_error = float(repeated.doubly_robust.standard_error)
    assert table.doubly_robust.standard_error == pytest.approx(standard_error, rel=0.02)
    cell_means = counts[1::2] / counts.reshape(5, 2).sum(axis=1)
    plug_in = np.average(cell_means, weights=test_counts.reshape(5, 2).sum(axis=1))
    assert table.doubly_robust.value == pytest.approx(plug_in, abs=standard_error)


def test_interval_allows_for_test_rows_beyond_the_training_support():
    def compute_expected_loss(x):
        return (np.sin(2 * x) + abs(x) - 0.8 - 0.27 * x) ** 2 + (0.25 + expit(2 * x)) ** 2

    nodes, node_weights = np.polynomial.hermite_e.hermegauss(100)
    risk = np.average(compute_expected_loss(nodes + 1.5), weights=node_weights)
    is_covered = []
    for seed in range(100):
        x, x_test, importance = mean_shift(seed, shift=1.5)
        values = compute_expected_loss(x[:, 0]) * np.random.default_rng([seed, 1]).chisquare(2, 300)
        interval = sl.risk.estimate(values / 2, x, x_test, importance=importance).doubly_robust
        is_covered.append(interval.low <= risk <= interval.high)
    assert np.mean(is_covered) >= 0.88
