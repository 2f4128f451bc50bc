"""Gaussian processes, and source component shift."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import finite_difference, gaussian
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from shiftlab import mixtures, runner
from shiftlab.errors import ConvergenceError, InputError, OverlapError
from shiftlab.kernels import Gaussian
from shiftlab.mixtures.gaussians import without_derivative
from shiftlab.models import gaussian_process

ROWS = 100
"""Tests in float64 with this many rows share their compiled programs with the demo."""


def wave(seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=ROWS)
    return x, np.sin(2 * x) + noise * rng.normal(size=ROWS)


@pytest.mark.parametrize("rank", [None, 60])
def test_fixed_settings_give_the_textbook_posterior(rank, x64):
    """A weight of 2 is a repeated row, and a vast constant kernel stands for the unknown mean."""
    (x, y), counts, at = wave(), np.arange(ROWS) % 3, np.linspace(-2, 2, 5)[:, None]
    settings = {"kernel": Gaussian(0.7), "noise": 0.3, "tune": False, "rank": rank}
    model = gaussian_process(x, y + 5, weights=counts, **settings)
    x, y = np.repeat(x, counts)[:, None], np.repeat(y + 5, counts)
    oracle = GaussianProcessRegressor(kernels.RBF(0.7) + 1e5, alpha=0.09, optimizer=None).fit(x, y)
    mean, deviation = oracle.predict(at, return_std=True)
    np.testing.assert_allclose(model.predict(at), mean, atol=1e-4)
    np.testing.assert_allclose(model.variance(at), deviation**2, rtol=1e-3)
    covariance = gaussian(x, x, 0.7) + 0.09 * np.eye(len(x))
    evidence = stats.multivariate_normal(cov=covariance).logpdf(y - float(model.intercept))
    assert model.log_evidence == pytest.approx(evidence, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_tuning_reaches_the_evidence_that_scikit_learn_does(seed, x64):
    x, y = wave(seed)
    model = gaussian_process(x, y)
    oracle = GaussianProcessRegressor(1.0 * kernels.RBF() + kernels.WhiteKernel())
    oracle.fit(x[:, None], y - float(model.intercept))
    assert model.log_evidence == pytest.approx(oracle.log_marginal_likelihood_value_, abs=0.02)
    np.testing.assert_allclose(
        model.predict(x) - model.intercept, oracle.predict(x[:, None]), atol=0.01
    )


def test_tuning_ignores_units_copies_and_the_scale_of_the_weights(x64):
    (x, y), first = wave(), np.arange(ROWS) < 50
    expected = gaussian_process(x, y, weights=first).predict(x)
    copied = gaussian_process(np.tile(x[:50], 2), np.tile(y[:50], 2))
    np.testing.assert_allclose(copied.predict(x), expected, atol=1e-4)
    scaled = gaussian_process(1e6 * x + 1.7e9, 1e-6 * y, weights=1000 * first)
    np.testing.assert_allclose(1e6 * scaled.predict(1e6 * x + 1.7e9), expected, atol=1e-4)


@pytest.mark.parametrize("is_discrete", [True, False])
def test_tuning_treats_counts_as_repeated_rows(is_discrete, x64):
    """Each x recurs. Equal rows are observations if y is discrete too, and otherwise copies."""
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=ROWS) * 1.0
    y = np.sin(x) + rng.normal(size=ROWS) / 2
    rows = np.column_stack([x, y.round()])
    if not is_discrete:
        rows = np.column_stack([x, y])[rng.integers(40, size=ROWS)]
    table, counts = np.unique(rows, axis=0, return_counts=True)
    padding = (0, ROWS - len(table))
    expected = gaussian_process(*rows.T)
    model = gaussian_process(*np.pad(table, (padding, (0, 0))).T, weights=np.pad(counts, padding))
    np.testing.assert_allclose(model.predict(x), expected.predict(x), atol=1e-3)
    np.testing.assert_allclose(model.log_evidence, expected.log_evidence, atol=1e-2)
    np.testing.assert_allclose(model.noise, 0.5, rtol=0.3)


def test_float32_tuning_on_awkward_targets():
    x, y = wave()
    noise, x = y - np.sin(2 * x), np.column_stack([x, wave(1)[0], np.ones(ROWS)])
    for truth, error in [
        (0 * y, 0),
        (0 * y, 1),
        (x[:, 0], 0),
        (x[:, 0], 0.1),
        (np.sin(8 * x[:, 0]), 1),
    ]:
        model = gaussian_process(x, truth + error * noise)
        assert np.std(model.predict(x) - truth) < 0.005 + 0.15 * error
    risks = [gaussian_process(x, y + offset).risk(x, y + offset) for offset in (0, 1e8)]
    np.testing.assert_allclose(*risks, rtol=1e-3)


def test_the_derivative_follows_the_tuned_settings(x64):
    x, y = wave()
    direction = y - np.sin(2 * x) + x**2 / 4

    def noise(y):
        return gaussian_process(x, y).noise

    slope = jax.grad(noise)(y) @ direction
    np.testing.assert_allclose(slope, finite_difference(noise, y, direction, 1e-3), rtol=1e-4)


def two_sources(first, second, share, seed=0):
    rng = np.random.default_rng(seed)
    own = rng.random(ROWS) < share
    x, x_test = rng.normal(size=ROWS) + 1.5 * ~own, rng.normal(size=ROWS)
    return x, np.where(own, first(x), second(x)) + 0.1 * rng.normal(size=ROWS), x_test, own


@pytest.mark.parametrize(
    ("first", "second", "share"),
    [(np.sin, lambda x: np.sin(x) + 2, 0.35), (lambda x: x, lambda x: 1 - x, 0.5)],
    ids=["minority", "crossing"],
)
def test_the_mixture_recovers_the_test_source(first, second, share, x64):
    x, y, x_test, own = two_sources(first, second, share)
    fit = mixtures.decontaminate(x, y, x_test)
    plain, ours = (
        np.mean((model.predict(x_test) - first(x_test)) ** 2)
        for model in (gaussian_process(x, y), fit)
    )
    assert ours < min(plain / 10, 0.02) and fit.components.tolist() == [1, 1]
    assert np.mean((fit.responsibility > 0.5) == own) > 0.9
    assert fit.proportion == pytest.approx(own.mean(), abs=0.05)
    assert np.std(fit.other.predict(x)[~own] - second(x[~own])) < 0.1


def test_without_contamination_it_is_the_plain_process(x64):
    x, y, x_test, _ = two_sources(np.sin, np.sin, 1.0)
    fit, plain = mixtures.decontaminate(x, y, x_test), gaussian_process(x, y)
    np.testing.assert_allclose(fit.predict(x), plain.predict(x), atol=0.01)
    both = np.concatenate([x, x_test])
    likelihood = plain.log_evidence + stats.norm(both.mean(), both.std()).logpdf(both).sum()
    assert fit.bic == pytest.approx(6 * np.log(2 * ROWS) - 2 * likelihood, abs=1)
    assert fit.components.tolist() == [1, 0]


def test_the_demo(tmp_path):
    overrides = ["trials=3", f"n_train={ROWS}", f"n_test={ROWS}", "share=[0.4]"]
    results = runner.run("mixture-shift-demo", tmp_path, overrides=overrides)
    errors = results.values("excess error").median()
    assert errors["mixture"] < errors["plain GP"] / 4 and not results.summary["failed"].any()


@pytest.mark.parametrize("seed", range(2))
def test_proportions_of_three_sources_with_redundant_columns(seed):
    rng = np.random.default_rng(seed)
    centres, shares = (
        np.array([[0, 0], [5, 1], [1, 6]]),
        np.array([[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]]),
    )
    sources = [rng.choice(3, 600, p=own) for own in shares]
    x, x_test = (centres[own] + rng.normal(size=(600, 2)) for own in sources)
    slopes = np.array([1.0, -1.0, 0.0])
    y = slopes[sources[0]] * x[:, 0] + 0.3 * rng.normal(size=600)

    def table(x):
        return np.column_stack([1e6 * x[:, 0], x[:, 1] + 1.7e9, x.sum(1), np.ones(len(x))])

    fit = mixtures.proportions(table(x), table(x_test), y_train=y)
    seen = [np.bincount(own) / 600 for own in sources]
    assert fit.components == 3 and np.argmin(fit.bic) == 2
    np.testing.assert_allclose([fit.train[:3], fit.test[:3]], seen, atol=0.015)
    np.testing.assert_allclose(fit.means[:3, 0] / 1e6, centres[:, 0], atol=0.25)
    assert np.mean(np.abs(fit.weights - (seen[1] / seen[0])[sources[0]])) < 0.05
    np.testing.assert_allclose(fit.ratio(table(centres)), seen[1] / seen[0], rtol=0.1)
    np.testing.assert_allclose(fit.responsibilities(table(centres))[:, :3], np.eye(3), atol=0.01)
    np.testing.assert_allclose(fit.predict(table(centres)), slopes * centres[:, 0], atol=0.15)
    np.testing.assert_allclose(fit.aggregate(table(centres)).covariance, 0.09, rtol=0.5)
    with pytest.raises(ConvergenceError):
        mixtures.proportions(table(x), table(x_test), y_train=y, max_steps=1)


def test_proportions_treat_counts_as_repeated_rows():
    """In the shapes of the test above, with zero weights as padding."""
    rng = np.random.default_rng(0)
    samples = [(rng.normal(size=600) * 2 + 12 * (rng.random(600) < p)).round() for p in (0.3, 0.7)]
    tables = [np.unique(sample, return_counts=True) for sample in samples]
    (x, p), (x_test, q) = ([np.pad(a, (0, 600 - len(a))) for a in table] for table in tables)

    def fit(x, x_test, **weights):
        columns = [np.pad(own[:, None], ((0, 0), (0, 3))) for own in (x, x_test)]
        return mixtures.proportions(*columns, y_train=np.sin(9 * x), **weights)

    expected, found = fit(*samples), fit(x, x_test, train_weights=p, test_weights=q)
    np.testing.assert_allclose(found.bic[0], expected.bic[0], rtol=1e-4)
    np.testing.assert_allclose(found.bic[1], expected.bic[1], rtol=1e-2)


def test_a_missing_derivative_is_nan():
    assert np.isnan(jax.grad(lambda x: without_derivative(jnp.ones(()), x))(1.0))


def test_strengths_of_categories_are_log_odds_ratios():
    counts = np.array([[50, 30, 20], [20, 20, 60]])
    train, test = (np.eye(3)[np.repeat(range(3), own)] for own in counts)
    fit = mixtures.strengths(train, test)  # the three columns sum to 1
    np.testing.assert_allclose(fit.ratio(np.eye(3)), counts[1] / counts[0], rtol=1e-4)
    train[:, 0] = test[:, 0] = 0
    fit, odds = mixtures.strengths(train, test), np.log(counts[:, 1:] / counts[:, :1])
    np.testing.assert_allclose(fit.change[1:], odds[1] - odds[0], atol=1e-4)
    woolf = np.sqrt((1 / counts[:, 1:] + 1 / counts[:, :1]).sum(0))
    np.testing.assert_allclose(fit.standard_error[1:], woolf, rtol=1e-3)
    for unseen in (test + [0, 2, 0], test + [1, 0, 0]):
        with pytest.raises(OverlapError):
            mixtures.strengths(train, unseen)


def test_a_factor_that_needs_the_target():
    """Tilting y ~ N(0, 1) by exp(0.7·y) moves its mean to 0.7, which shows in x = y + noise."""
    rng = np.random.default_rng(0)
    y, y_test = rng.normal(size=(2, 4000)) + [[0], [0.7]]
    x, x_test = (own + rng.normal(size=4000) for own in (y, y_test))
    fit = mixtures.strengths(x, x_test, factors=y)
    root = optimize.brentq(lambda a: np.average(x, weights=np.exp(a * y)) - x_test.mean(), 0, 2)
    assert fit.change[0] == pytest.approx(root, abs=1e-4)
    assert abs(root - 0.7) < 3 * fit.standard_error[0] < 0.15


def test_the_aggregate_of_several_targets():
    means, covariances = np.array([[[0, 0], [4, 8]]]), np.array([np.eye(2), [[2, 1], [1, 3]]])
    oracle = stats.multivariate_normal([3, 6], [[1.75, 0.75], [0.75, 2.5]])
    found = mixtures.aggregate([[1, 3]], means, covariances).log_density([[1.0, 2.0]])
    assert found[0] == pytest.approx(oracle.logpdf([1, 2]), rel=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: gaussian_process(x, y, tune=False), "both kernel and noise"),
        (lambda x, y: gaussian_process(*np.ones((2, 30_000))), "Pass rank"),
        (lambda x, y: mixtures.decontaminate(x, y[1:], x), "y_train must have one value"),
        (lambda x, y: mixtures.decontaminate(x, y, np.ones((9, 2))), "x_test has 2 columns"),
        (lambda x, y: mixtures.proportions(x, x, components=[]), "components is empty"),
        (lambda x, y: mixtures.strengths(x, x, factors=np.ones((ROWS, 2))), "at most its 1"),
        (lambda x, y: mixtures.aggregate([[1, -1]], [[0, 1]], [1, 1]), "responsibilities must"),
        (lambda x, y: mixtures.aggregate([[1, 1]], [[0, 1]], [1, 1, 1]), "covariances must"),
        (lambda x, y: mixtures.aggregate([[1]], [[0]], [0]).log_density([1]), "singular"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call(*wave())
