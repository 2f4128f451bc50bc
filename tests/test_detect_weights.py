"""Counts, copies and survey weights in the two-sample tests."""

from functools import partial

import jax
import numpy as np
import pytest
from helpers import mean_shift
from scipy import stats

from shiftlab import detect, draws, kernels

TESTS = {
    "exact": partial(detect.mmd_test, permutations=99),
    "low rank": partial(detect.mmd_test, permutations=99, rank=16),
    "classifier": partial(detect.classifier_test, permutations=99),
    "columns": detect.feature_tests,
}
each_test = pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)
GRID = np.indices((5, 5, 2)).reshape(3, 50).T.astype(float)


def assert_same_outcome(actual, expected):
    np.testing.assert_allclose(actual.p_value, expected.p_value, rtol=1e-5)
    np.testing.assert_allclose(actual.statistic, expected.statistic, rtol=1e-4)


def draw_counts(seed, total, tilt=0.0):
    """Counts for the rows of GRID and for its first 30, which alone have any probability."""
    rng = np.random.default_rng(seed)
    probabilities = np.exp(tilt * GRID[:30, 0])
    train_counts = rng.multinomial(total, np.full(30, 1 / 30))
    test_counts = rng.multinomial(total * 3 // 5, probabilities / probabilities.sum())
    return {"train_weights": np.pad(train_counts, (0, 20)), "test_weights": test_counts}


@each_test
def test_frequency_table_equals_repeated_rows(test):
    counts = draw_counts(0, 50, tilt=0.5)
    x = np.repeat(GRID, counts["train_weights"], axis=0)
    z = np.repeat(GRID[:30], counts["test_weights"], axis=0)
    assert_same_outcome(test(GRID, GRID[:30], **counts), test(x, z))


@each_test
def test_copies_equal_weights_and_scale_does_not_matter(test):
    x, z, _ = mean_shift(n=25, m=30, shift=0.5)
    repeats = np.r_[np.tile([1, 3], 12), 2]
    copied = test(np.repeat(x, repeats, axis=0), z)
    for scale in (1, 1e-6, 1e6):
        weights = scale * np.pad(repeats, (0, 25))
        assert_same_outcome(test(np.r_[x, x], z, train_weights=weights), copied)


@each_test
def test_survey_weights_keep_the_nominal_rate(test):
    """The training rows come from a wider distribution, which the weights undo."""
    rng = np.random.default_rng(0)
    p_values = []
    for seed in range(150):
        x, z, _ = mean_shift(seed, n=50, m=30, shift=0)
        x[:, 0] *= 2
        weights = {
            "train_weights": np.round(1e4 * np.exp(-3 / 8 * x[:, 0] ** 2)) + 2,
            "test_weights": 1e3 * rng.lognormal(size=30),
        }
        p_values.append(np.ravel(test(x, z, **weights).p_value)[0])
    assert np.mean(np.array(p_values) <= 0.0501) <= 0.1
    assert np.min(test(x, z + 4, train_weights=weights["train_weights"]).p_value) <= 0.0101


@each_test
def test_large_counts_keep_the_nominal_rate_and_their_power(test):
    p_values = np.array(
        [np.ravel(test(GRID, GRID[:30], **draw_counts(s, 10**6)).p_value)[0] for s in range(30)]
    )
    assert np.mean(p_values <= 0.0501) <= 0.15
    assert 0.25 <= np.mean(p_values <= 0.501) <= 0.75
    assert np.min(test(GRID, GRID[:30], **draw_counts(0, 10**6, tilt=0.03)).p_value) <= 0.0101


@each_test
def test_one_dominant_weight_is_no_evidence(test):
    for seed in range(5):
        x, z, _ = mean_shift(seed, n=50, m=30, shift=0)
        assert np.min(test(x, z, train_weights=np.r_[1e6, np.full(49, 2)]).p_value) > 0.05


@pytest.mark.parametrize("total", [10**5, 10**9])
def test_column_p_value_of_large_counts_matches_the_chi_squared_test(total):
    excess = round(total**0.5)
    table = np.array([[total, total], [total - excess, total + excess]]) * 2
    counts = {"train_weights": draws.Counts(table[0]), "test_weights": draws.Counts(table[1])}
    expected = stats.chi2_contingency(table).pvalue
    assert detect.feature_tests([0, 1], [0, 1], **counts).p_value == pytest.approx(expected, 0.02)


def test_traced_weights_select_the_null_distribution_and_have_nan_derivatives():
    x, z, _ = mean_shift(n=50, m=30, shift=0.5)
    test = partial(TESTS["exact"], x, z, kernel=kernels.Gaussian(2.0))

    def compute_statistic(weights):
        outcome = test(train_weights=weights)
        return outcome.statistic, outcome

    program = jax.jit(jax.grad(compute_statistic, has_aux=True))
    for weights in (0.1 * (np.arange(50) < 40), np.exp(x[:, 0])):
        gradient, outcome = program(weights)
        assert_same_outcome(outcome, test(train_weights=weights))
        assert np.isnan(gradient).all()
    assert np.isnan(program(weights * np.nan)[1].p_value)


def test_proportions_of_a_small_sample_give_no_false_alarm():
    values = np.arange(10.0)
    for seed in range(5):
        counts = np.random.default_rng(seed).multinomial(60, np.full(10, 0.1), size=2)
        weights = {"train_weights": counts[0] / 60, "test_weights": counts[1] / 60}
        assert detect.feature_tests(values, values, **weights).adjusted.min() > 0.01
