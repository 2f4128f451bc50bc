"""Two-sample tests and error bounds. Most cases share one shape, so that they share a compile."""

import itertools
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import gaussian, mean_shift
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shiftlab import detect, kernels, weights
from shiftlab.detect.pool import Rows
from shiftlab.detect.resampling import Relabelling
from shiftlab.errors import InputError

SMALL = {
    "exact": lambda x, z, **k: detect.mmd_test(x, z, permutations=99, **k),
    "low rank": lambda x, z, **k: detect.mmd_test(x, z, permutations=99, rank=16, **k),
    "classifier": lambda x, z, **k: detect.classifier_test(x, z, permutations=99, **k),
}
ALL = SMALL | {"columns": detect.feature_tests}
each_test = pytest.mark.parametrize("test", ALL.values(), ids=ALL)


def small(seed=0, shift=0.0):
    return mean_shift(seed, n=50, m=30, shift=shift)[:2]


def test_base_case_at_the_defaults():
    x, z, _ = mean_shift()
    assert detect.mmd_test(x, z).p_value == pytest.approx(1 / 1001)
    assert (detect.feature_tests(x, z).adjusted < 0.05).tolist() == [True, False, False]


@pytest.mark.parametrize("test", SMALL.values(), ids=SMALL)
def test_a_very_strong_shift_gives_the_least_p_value(test):
    assert test(*small(shift=50)).p_value == pytest.approx(1 / 100)


@each_test
def test_no_shift_is_rejected_at_the_nominal_rate(test):
    if test is detect.feature_tests:  # for which each column is a trial
        found = test(*mean_shift(n=50, m=31, shift=0, d=1000)[:2]).p_value
    else:
        found = np.array([test(*small(seed)).p_value for seed in range(1000)])
    assert 0.029 <= np.mean(found <= 0.0501) <= 0.071  # three standard errors
    assert 0.45 <= np.mean(found <= 0.501) <= 0.55


@each_test
@pytest.mark.parametrize("change", ["noise", "offset", "outlier", "constant"])
def test_a_shift_is_found_in_badly_scaled_tables(test, change):
    x, z = small(shift=2.5)
    if change == "noise":
        x, z = x * [1, 1e9, 1], z * [1, 1e9, 1]
    elif change == "offset":
        x, z = x + 1e8, z + 1e8
    elif change == "outlier":
        x[0, 0] = 1e30
    else:
        x[:, 2] = z[:, 2] = 7
    assert np.min(test(x, z).p_value) < 0.011


@each_test
def test_equal_rows_are_no_evidence(test):
    assert np.min(test(np.full((50, 3), 0.3), np.full((30, 3), 0.3)).p_value) == 1


@each_test
def test_padding_changes_nothing(test):
    x, z = small(shift=0.4)
    p, q = np.arange(50) < 40, np.arange(30) < 21
    front = test(x, z, train_weights=p, test_weights=q)
    x[40:], z[21:] = 1e20, -5
    back = test(np.roll(x, 10, 0), np.roll(z, 9, 0), train_weights=p[::-1], test_weights=q[::-1])
    np.testing.assert_allclose(front.p_value, back.p_value)
    np.testing.assert_allclose(front.statistic, back.statistic, rtol=1e-4)


def test_splits_are_uniform():
    rows = Rows(np.zeros((6, 1)), np.float32([1, 1, 0, 1, 1, 1]), 4, np.zeros(2, np.uint32))
    dealt = np.asarray(jax.jit(lambda rows: Relabelling.of(rows, 5000).weights())(rows))
    np.testing.assert_allclose(dealt[:, 0], [-1 / 3, -1 / 3, 0, -1 / 3, 0.5, 0.5])
    splits, counts = np.unique(dealt.T > 0, axis=0, return_counts=True)
    assert splits.sum(axis=1).tolist() == [2] * 10
    assert stats.chisquare(counts).pvalue > 0.01


def squared_mmd(x, z, width):
    both, signs = np.r_[x, z], np.r_[np.full(len(x), 1 / len(x)), np.full(len(z), -1 / len(z))]
    return signs @ gaussian(both, both, width) @ signs


def test_mmd_matches_every_split_of_a_tiny_sample_and_has_a_derivative():
    x, z = np.array([[0.0], [0], [1], [1], [2]]), np.array([[1.0], [2], [2], [3]])  # with ties
    both, observed = np.r_[x, z], squared_mmd(x, z, 1.5)
    splits = [np.isin(range(9), chosen) for chosen in itertools.combinations(range(9), 4)]
    exact = np.mean([squared_mmd(both[~s], both[s], 1.5) >= observed - 1e-12 for s in splits])

    def run(z, width):
        found = detect.mmd_test(x, z, kernel=kernels.Gaussian(width), permutations=20_000)
        return found.statistic, found

    batch = jax.jit(jax.vmap(jax.grad(run, argnums=1, has_aux=True), (0, None)))
    slopes, found = batch(np.stack([z, z * np.nan, z + 1]), 1.5)
    assert found.converged.tolist() == [True, False, True]
    assert found.statistic[2] == pytest.approx(squared_mmd(x, z + 1, 1.5), rel=1e-5)
    assert found.statistic[0] == pytest.approx(observed, rel=1e-5)
    assert found.p_value[0] == pytest.approx(exact, abs=0.01)
    slope = (squared_mmd(x, z, 1.5001) - squared_mmd(x, z, 1.4999)) / 2e-4
    assert slopes[0] == pytest.approx(slope, rel=1e-3)


def test_many_rows_take_the_low_rank_path_which_is_exact_for_a_linear_kernel():
    x, z, _ = mean_shift(n=150_000, m=700, shift=0.3, d=2)
    found = detect.mmd_test(x, z, kernel=[kernels.Constant(), kernels.Linear()], permutations=99)
    assert found.p_value == pytest.approx(0.01)
    assert found.statistic == pytest.approx(np.sum((x.mean(0) - z.mean(0)) ** 2), rel=2e-3)


def test_centres_that_fall_in_the_small_sample_are_no_evidence():
    """A narrow kernel's features are 0 except at the centres themselves."""
    samples = np.random.default_rng(0).normal(size=(40, 80, 3)) * 1e3
    kernel, keys = kernels.Gaussian(1.0), [jax.random.key(seed) for seed in range(40)]
    found = [
        SMALL["low rank"](x[:50], x[50:], kernel=kernel, key=key).p_value
        for x, key in zip(samples, keys, strict=True)
    ]
    assert min(found) == 1


def test_a_narrow_width_finds_what_a_wide_one_misses():
    x, z = small()
    x[:, 1:] = z[:, 1:] = 0
    found = SMALL["exact"](x, np.sign(z) * (0.8 + 0.1 * z))  # two spikes, with like moments
    assert found.p_value < 0.011
    assert found.kernel.width < 0.5


def test_classifier_test_runs_under_jit_like_a_concrete_call():
    x, z = small(shift=1.0)
    traced, concrete = jax.jit(SMALL["classifier"])(x, z), SMALL["classifier"](x, z)
    np.testing.assert_allclose(jax.tree.leaves(traced), jax.tree.leaves(concrete), atol=0.011)


def test_a_distance_of_two_gaussians_over_half_spaces():
    def midpoint(x, y, weights):
        low, high = (np.average(x[:, 0], weights=weights * (y == side)) for side in (0, 1))
        return SimpleNamespace(decision=lambda x: x[:, 0] - (low + high) / 2)

    x, z, _ = mean_shift(n=40_000, m=4000, shift=1.0)
    truth = 2 * (stats.norm.cdf(0.5) - stats.norm.cdf(-0.5))
    assert detect.a_distance(x, z, classifier=midpoint) == pytest.approx(truth, abs=0.05)
    assert SMALL["classifier"](*small(shift=50)).a_distance == pytest.approx(2)


@given(*[st.lists(st.integers(0, 4), min_size=1, max_size=6)] * 2)
def test_column_p_values_match_every_split(x, z):
    both, found = np.array(x + z), detect.feature_tests(x, z)

    def gap(chosen):
        below, is_test = both[:, None] <= np.arange(5), np.isin(range(len(both)), chosen)
        return np.abs(below[is_test].mean(0) - below[~is_test].mean(0)).max()

    gaps = np.array([gap(chosen) for chosen in itertools.combinations(range(len(both)), len(z))])
    assert found.statistic[0] == pytest.approx(gaps[-1])
    assert found.p_value[0] == pytest.approx(np.mean(gaps >= gaps[-1] - 1e-12), rel=1e-5)


def test_columns_match_scipy():
    x, z, _ = mean_shift(n=70, m=50, shift=0.9, d=6)
    found, expected = detect.feature_tests(x, z, correction="fdr"), stats.ks_2samp(x, z)
    np.testing.assert_allclose(found.statistic, expected.statistic, rtol=1e-5)
    np.testing.assert_allclose(found.p_value, expected.pvalue, rtol=1e-5)
    np.testing.assert_allclose(found.adjusted, stats.false_discovery_control(expected.pvalue), 1e-5)
    holm = pytest.importorskip("statsmodels.stats.multitest").multipletests(
        expected.pvalue, method="holm"
    )
    np.testing.assert_allclose(detect.feature_tests(x, z).adjusted, holm[1], rtol=1e-5)


def test_a_rare_indicator_gets_the_hypergeometric_tail():
    found = detect.feature_tests(np.arange(100_000) < 10, np.arange(50) < 3)
    assert found.p_value[0] == pytest.approx(stats.hypergeom.sf(2, 100_050, 13, 50), rel=1e-4)


def test_columns_that_are_mostly_zero_keep_the_nominal_rate():
    rng = np.random.default_rng(0)
    x, z = rng.exponential(size=(2, 1000, 400)) * (rng.random((2, 1000, 400)) < 0.1)
    assert stats.kstest(detect.feature_tests(x, z).p_value, "uniform").statistic < 0.1


def test_columns_match_frames_by_name_and_run_under_jit():
    x, z = small(shift=2.0)
    frames = pd.DataFrame(x, columns=list("abc")), pd.DataFrame(z[:, ::-1], columns=list("CBA"))
    found = detect.feature_tests(*frames)
    traced = jax.jit(jax.vmap(detect.feature_tests, (None, 0)))(x, np.stack([z, z * np.nan]))
    assert found.names == ("a", "b", "c")
    np.testing.assert_allclose(traced.adjusted[0], found.adjusted)
    assert np.isnan(traced.p_value[1]).all()


def test_bounds_of_chapter_5():
    sizes = {"vc_dimension": 3, "unlabelled_rows": 10_000, "level": 0.96}
    first = 0.35 + 4 * np.sqrt((3 * np.log(20_000) + np.log(100)) / 10_000)
    second = first + np.sqrt(4 / 6000 * (3 * np.log(4000 * np.e) + np.log(100)))
    assert detect.sample_error_bound(0.1, 0.4, 0.05, **sizes) == pytest.approx(first)
    bound = jax.jit(lambda e: detect.sample_error_bound(e, 0.4, 0.05, labelled_rows=6000, **sizes))
    assert bound(0.1) == pytest.approx(second)


def test_the_true_weights_match_within_their_bound():
    """The rows are uniform on [0, 1] and the ratio is 2x, so B = 2. The feature is x itself."""
    rng = np.random.default_rng(0)
    x, z = rng.random((2000, 50)), rng.random((2000, 20)) ** 0.5
    matched = np.mean(2 * x * x, axis=1)
    bound = detect.matching_bound(2.0, 50, 20, level=0.9)
    assert bound == pytest.approx((1 + np.sqrt(2 * np.log(20))) * np.sqrt(4 / 50 + 1 / 20))
    assert np.quantile(abs(matched - z.mean(axis=1)), 0.9) < bound
    assert (
        np.quantile(abs(matched - 2 / 3), 0.9) < detect.matching_bound(2.0, 50, level=0.9) < bound
    )


def test_corollary_8_9_has_its_formula_and_holds():
    x, z, truth = mean_shift()
    bound = detect.reweighting_bound(x, z, truth, kernel=kernels.Gaussian(1.0), norm=2.0)
    both, signs = np.r_[x, z], np.r_[truth, -np.ones(300)] / 300
    gap = np.sqrt(signs @ gaussian(both, both, 1.0) @ signs)
    noise = (2 + np.sqrt(2 * np.log(40))) / np.sqrt(weights.effective_size(truth))
    assert bound == pytest.approx(2 * (noise + gap), rel=1e-4)
    assert np.abs(2 * gaussian(both, both, 1.0) @ signs).max() <= bound  # losses of norm 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, z: detect.mmd_test(x, z[:, :2]), "x_test has 2 columns"),
        (lambda x, z: detect.mmd_test(x, z * np.nan), "x_test has NaN"),
        (lambda x, z: detect.mmd_test(x, z, permutations=0), "permutations must be"),
        (lambda x, z: detect.mmd_test(x, z, train_weights=np.full(50, -1)), "is negative"),
        (lambda x, z: detect.mmd_test(np.zeros((10**5, 3)), z, rank=10**6), "at most 100,000"),
        (lambda x, z: detect.classifier_test(x, z[:1]), "x_test has one row"),
        (lambda x, z: detect.feature_tests(x, z, correction="holms"), "Did you mean 'holm'"),
        (lambda x, z: detect.error_bound(0.1, 3.0, 0.0), "distance must be"),
        (lambda x, z: detect.reweighting_bound(x, z, -x[:, 0], kernel=np.dot), "^weights is neg"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(*small())
