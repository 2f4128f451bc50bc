"""Each estimator against its definition, solved another way."""

import cvxpy as cp
import jax
import numpy as np
import pytest
from helpers import error, gaussian, mean_shift
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

import shiftlab as sl
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.kernels import Gaussian, Laplace, Linear

X, TEST, _ = mean_shift(n=120, m=80)


def kmm_program(width, bound, slack, ridge, test=TEST):
    gram, kappa = gaussian(X, X, width), 120 * gaussian(X, test, width).mean(axis=1)
    beta = cp.Variable(120)
    objective = cp.quad_form(beta, cp.psd_wrap(gram)) / 2 - kappa @ beta
    objective += ridge / 2 * cp.sum_squares(beta - 1)
    limits = [beta >= 0, beta <= bound, cp.abs(cp.sum(beta) / 120 - 1) <= slack]
    cp.Problem(cp.Minimize(objective), limits).solve(
        cp.CLARABEL, tol_gap_rel=1e-13, tol_gap_abs=1e-11
    )

    def gap(weights):
        d = np.asarray(weights, float) - beta.value
        return d @ (gram @ (beta.value + d / 2) - kappa)

    return beta.value, gap


@pytest.mark.parametrize("rank", [None, 240])
@pytest.mark.parametrize(
    ("bound", "slack", "ridge"), [(1000, 0, 0.5), (3, 0, 0.01), (1.5, 0.001, 0.1), (np.inf, 0.9, 1)]
)
def test_kmm_with_a_ridge(bound, slack, ridge, rank, x64):
    settings = {"bound": bound, "slack": slack, "ridge": ridge, "rank": rank}
    fit = sl.weights.kmm(X, TEST, kernel=Gaussian(1.5), **settings)
    np.testing.assert_allclose(
        fit.weights, kmm_program(1.5, min(bound, 1e3), slack, ridge)[0], atol=1e-4
    )
    np.testing.assert_allclose(fit.ratio(X), fit.weights, atol=1e-6)
    assert fit.weights.max() <= bound


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [0.1, 1.5, 10])
@pytest.mark.parametrize(("bound", "slack"), [(1000, 0.91), (3, 0)])
def test_the_books_kmm(width, bound, slack, dtype, x64):
    x, test = X.astype(dtype), TEST.astype(dtype)
    fit = sl.weights.kmm(x, test, kernel=Gaussian(width), bound=bound, slack=slack, ridge=0.0)
    gap = kmm_program(width, bound, slack, 0)[1]
    assert fit.weights.dtype == dtype and gap(fit.weights) <= 1e-4 * gap(np.ones(120))
    assert fit.weights.max() <= bound and abs(fit.weights.mean() - 1) <= slack + 1e-5
    with pytest.raises(InputError, match="ridge"):
        fit.ratio(X)


def test_kmm_in_blocks_and_of_low_rank_without_a_ridge(monkeypatch, x64):
    gap = kmm_program(1.5, 1000, 0, 0)[1]
    low = sl.weights.kmm(X, TEST, kernel=Gaussian(1.5), ridge=0.0, rank=240)
    monkeypatch.setattr(sl.operators, "DENSE_BYTES", 0)
    blocks = sl.weights.kmm(X, TEST, kernel=Gaussian(1.5), ridge=0.0, max_steps=19_999)
    assert max(gap(low.weights), gap(blocks.weights)) <= 1e-4 * gap(np.ones(120))


def test_kmm_edges():
    x, test, _ = mean_shift(shift=1.5)
    assert sl.weights.kmm(x, test, bound=3).weights.max() == 3
    np.testing.assert_allclose(sl.weights.kmm(x, test, bound=1).weights, 1, atol=1e-5)
    np.testing.assert_allclose(
        sl.weights.kmm(x, x, kernel=Gaussian(), ridge=0).weights, 1, atol=1e-2
    )
    assert sl.weights.kmm(x, test + 50, kernel=Gaussian(), ridge=0).converged
    with pytest.raises(ConvergenceError, match="did not converge"):
        sl.weights.kmm(x, test, kernel=Gaussian(), ridge=0, max_steps=1)
    with pytest.raises(InputError, match="bound must be at least 1"):
        sl.weights.kmm(x, test, bound=0.5)


def test_ridgeless_kmm_has_no_derivative():
    def first(width):
        return sl.weights.kmm(X, TEST, kernel=Gaussian(width), ridge=0.0).weights @ X[:, 0]

    assert np.isnan(jax.grad(first)(1.0))


@pytest.mark.parametrize("width", [0.02, 0.3, 1, 30])
def test_kliep_at_any_width(width):
    fit = sl.weights.kliep(X, TEST, kernel=Gaussian(width), centers=30)
    centers = np.asarray(fit.function.centers) + np.asarray(fit.intake.high)
    on_train, on_test = (-cdist(x, centers, "sqeuclidean") / (2 * width**2) for x in (X, TEST))
    logs = on_test - logsumexp(on_train, axis=0, b=1 / 120)
    basis, share = np.exp(logs - logs.max(axis=1, keepdims=True)), cp.Variable(30, nonneg=True)
    best = cp.Problem(cp.Maximize(cp.sum(cp.log(basis @ share)) / 80), [cp.sum(share) == 1]).solve()
    assert np.log(basis @ np.asarray(fit.function.proportions)).mean() == pytest.approx(
        best, abs=1e-4
    )
    assert np.isfinite(fit.weights).all() and fit.weights.mean() == pytest.approx(1, abs=1e-5)
    assert not np.isnan(fit.ratio(TEST)).any()
    if width >= 1:
        expected = best + logs.max(axis=1).mean()
        assert np.log(fit.ratio(TEST)).mean() == pytest.approx(expected, abs=1e-4)


def test_kliep_scores_estimate_the_likelihood_of_fresh_rows():
    x, test, _ = mean_shift(n=1000, m=6000)
    kernels = [Gaussian(0.2), Laplace(2.0), Gaussian(1.5), Gaussian(30.0)]
    fit = sl.weights.kliep(x, test[:1000], kernel=kernels, hold_out_training=False)
    fresh = [
        np.log(sl.weights.kliep(x, test[:1000], kernel=k).ratio(test[1000:]) + 1e-30).mean()
        for k in kernels[1:]
    ]
    np.testing.assert_allclose(-fit.scores[1:], fresh, atol=0.05)
    assert np.log(fit.ratio(test[1000:])).mean() == pytest.approx(max(fresh), abs=1e-3)


@pytest.mark.parametrize("relative", [0, 0.3])
def test_ulsif_and_its_leave_one_out(relative, x64):
    def coef(penalty, p, q):
        second = (1 - relative) * (a.T * p) @ a + relative * (b.T * q) @ b
        return np.linalg.solve(second + penalty * np.eye(80), q @ b)

    a, b, penalties = gaussian(X, TEST, 1.5), gaussian(TEST, TEST, 1.5), [1e-3, 0.1]
    p, q, scores = np.full(120, 1 / 120), np.full(80, 1 / 80), []
    for penalty in penalties:
        train = np.array([a[i] @ coef(penalty, p * (np.arange(120) != i), q) for i in range(120)])
        test = np.array([b[j] @ coef(penalty, p, q * (np.arange(80) != j)) for j in range(80)])
        train, test = train.clip(0), test.clip(0)
        scores.append(
            (1 - relative) * np.mean(train**2) / 2 + np.mean(relative * test**2 / 2 - test)
        )
    fit = sl.weights.ulsif(X, TEST, kernel=Gaussian(1.5), penalty=penalties, relative=relative)
    np.testing.assert_allclose(fit.scores[0], scores)
    expected = (a @ coef(penalties[np.argmin(scores)], p, q)).clip(0)
    np.testing.assert_allclose(fit.weights, expected / expected.mean(), atol=1e-8)


def test_ulsif_with_a_tiny_penalty_is_never_negative():
    fit = sl.weights.ulsif(X, TEST, penalty=1e-12)
    assert fit.weights.min() >= 0 and fit.ratio(3 * TEST).min() >= 0


@pytest.mark.parametrize("kernel", [Linear(), Gaussian(1.5)])
def test_logistic_matches_scikit_learn(kernel, x64):
    features = np.r_[X, TEST]
    if isinstance(kernel, Gaussian):
        values, vectors = np.linalg.eigh(gaussian(features, features, 1.5))
        features = vectors * np.sqrt(values.clip(0))
    classifier = LogisticRegression(alpha=0.5, solver="newton-cholesky", tol=1e-12)
    odds = np.exp(classifier.fit(features, np.arange(200) >= 120).decision_function(features[:120]))
    fit = sl.weights.logistic(X, TEST, kernel=kernel, penalty=0.5, centers=240)
    np.testing.assert_allclose(fit.weights, odds / odds.mean(), rtol=1e-6)


def test_kde_is_a_quotient_of_densities(x64):
    ratio = gaussian(X, TEST, 0.7).mean(axis=1) / gaussian(X, X, 0.7).mean(axis=1)
    fit = sl.weights.kde(X, TEST, kernel=Gaussian(0.7))
    np.testing.assert_allclose(fit.weights, ratio / ratio.mean())
    assert np.isfinite(fit.ratio(TEST + 40)).all()


def test_estimate_finds_a_change_of_spread():
    x, test, _ = mean_shift(shift=0)
    test[:, 0] /= 2
    truth = sl.weights.normalize(np.exp(-1.5 * x[:, 0] ** 2))
    assert error(sl.weights.estimate(x, test).weights, truth) < error(1, truth) / 3


@given(st.integers(0, 2**31), st.floats(1.5, 5))
def test_clip(seed, bound):
    weights = np.random.default_rng(seed).lognormal(0, 2, 50)
    factor = brentq(lambda c: np.minimum(c * weights, bound).mean() - 1, 0, 1e9, xtol=1e-14)
    clipped = sl.weights.clip(weights, bound)
    np.testing.assert_allclose(clipped, np.minimum(factor * weights, bound), rtol=1e-3)
    assert sl.weights.effective_size(clipped) >= sl.weights.effective_size(weights) - 1e-3


def test_flatten():
    assert sl.weights.flatten([0, 1, 3], 0).tolist() == [1, 1, 1]
    assert sl.weights.flatten([0, 1, 3], 0, train_weights=[0, 1, 1]).tolist() == [0, 1, 1]
    assert sl.weights.flatten([0, 1, 3], 1).tolist() == [0, 0.75, 2.25]
    assert np.isfinite(jax.grad(lambda power: sl.weights.flatten([0, 1, 3], power)[2])(0.5))
    with pytest.raises(InputError, match="Too many weights are 0"):
        sl.weights.clip([0, 0, 3], 2)


@given(st.integers(0, 2**31), st.integers(1, 300))
def test_resample_rounds_each_expected_count(seed, count):
    rng = np.random.default_rng(seed)
    weights = np.append(rng.lognormal(size=40) * (rng.random(40) < 0.8), [1, 0])
    taken = np.bincount(sl.weights.resample(weights, count=count), minlength=42)
    assert taken.sum() == count and not taken[weights == 0].any()
    assert np.abs(taken - count * weights / weights.sum()).max() < 1 + 1e-4


def test_resample_is_unbiased():
    keys = jax.random.split(jax.random.key(0), 4000)
    index = jax.vmap(lambda key: sl.weights.resample([0.2, 1.0, 1.8], key=key))(keys)
    np.testing.assert_allclose(np.bincount(index.ravel()) / 4000, [0.2, 1, 1.8], atol=0.025)
