"""Bayesian transduction, and the priors of §4.6."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import finite_difference
from scipy import integrate, stats

from shiftlab import bayes, runner
from shiftlab.errors import InputError


def samples(seed=0):
    rng = np.random.default_rng(seed)
    old, new = rng.normal(1.5, 3, 30), rng.normal(3, 1, 8)
    return [
        part for x in (old, new) for part in (x, np.sinc(x / np.pi) + rng.normal(0, 0.3, len(x)))
    ]


def in_function_space(x_old, y_old, x, y, at, drift):
    """The predictive mean and variance, from the targets' covariance and adaptive quadrature."""
    old, new, wanted = (np.column_stack([a, np.ones_like(a)]) for a in (x_old, x, [at]))
    centre = np.linalg.lstsq(old, y_old)[0] * drift

    def moments(alpha):
        prior = np.eye(2) / alpha + drift * 0.09 * np.linalg.inv(old.T @ old)
        covariance, across = new @ prior @ new.T + 0.09 * np.eye(len(y)), new @ prior @ wanted[0]
        gain = np.linalg.solve(covariance, across)
        mean = wanted[0] @ centre + gain @ (y - new @ centre)
        square = wanted[0] @ prior @ wanted[0] - gain @ across + mean**2
        return stats.multivariate_normal(new @ centre, covariance).pdf(y) * np.array(
            [1, mean, square]
        )

    total, first, second = integrate.quad_vec(moments, 1e-3, 100, epsrel=1e-9)[0]
    return first / total, second / total - (first / total) ** 2


@pytest.mark.parametrize("seed", range(2))
def test_both_priors_match_quadrature(seed):
    data, settings = samples(seed), {"noise": 0.3, "standardize": False}
    for drift, fit in enumerate(
        (bayes.weight_decay(*data[2:], **settings), bayes.drift(*data, **settings))
    ):
        found = fit.predict([4.0])[0], fit.variance([4.0])[0]
        np.testing.assert_allclose(
            found, in_function_space(*data, 4.0, drift), rtol=1e-3, atol=1e-5
        )


def test_by_default_units_do_not_matter_and_the_noise_is_estimated():
    x_old, y_old, x, y = samples()
    plain = bayes.drift(x_old, y_old, x, y)
    other = bayes.drift(1e3 * x_old + 1.7e9, 1e6 * y_old + 5, 1e3 * x + 1.7e9, 1e6 * y + 5)
    np.testing.assert_allclose(
        (other.predict(1e3 * x + 1.7e9) - 5) / 1e6, plain.predict(x), atol=1e-5
    )
    np.testing.assert_allclose(other.variance(1e3 * x + 1.7e9) / 1e12, plain.variance(x), rtol=1e-3)
    squares = np.polyfit(x_old, y_old, 1, full=True)[1] + np.polyfit(x, y, 1, full=True)[1]
    assert plain.noise == pytest.approx(np.sqrt(squares[0] / 34), rel=1e-4)
    exact = bayes.drift(x_old, 2 * x_old, x, 3 * x + 1)
    np.testing.assert_allclose(exact.predict(x), 3 * x + 1, rtol=1e-4)


def test_one_precision_is_ridge_regression_with_a_derivative(x64):
    x, y = samples()[2:]
    design = np.column_stack([x, np.ones_like(x)])

    def ridge(alpha):
        return np.linalg.solve(design.T @ design + alpha * 0.09 * np.eye(2), y @ design)[0]

    def ours(alpha):
        return bayes.weight_decay(x, y, noise=0.3, precision=alpha, standardize=False).coef[0]

    found = jax.jit(jax.value_and_grad(ours))(5.0)
    np.testing.assert_allclose(found, (ridge(5.0), finite_difference(ridge, 5.0, 1.0)), rtol=1e-6)


def identity(centre, x):
    return centre


def around(centre, x):
    return -((x - centre) ** 2) / 2


def test_transduction_matches_the_conjugate_posterior():
    """θ ~ N(0, 1) and x, y ~ N(θ, 1): after k inputs, E[y] is their sum over k + 1."""
    grid, x = np.linspace(-8, 8, 801), np.array([-2.0, 0.5, 3.0])
    prior = stats.norm.pdf(grid)
    found = bayes.transduce(identity, around, grid, x, weights=prior)
    np.testing.assert_allclose(found.mean, x / 2, atol=1e-5)
    mass = prior * np.exp(around(grid, x[0]))
    assert found.effective_size[0] == pytest.approx(mass.sum() ** 2 / (mass**2).sum(), rel=1e-4)
    seen = np.random.default_rng(0).normal(1, 1, 1500)
    found = bayes.transduce(identity, around, grid, x, weights=prior, unlabelled=seen)
    np.testing.assert_allclose(found.mean, (seen.sum() + x) / 1502, atol=1e-4)


def test_without_an_input_model_it_is_the_plain_average():
    rng = np.random.default_rng(0)
    draws, x = {"matrix": rng.normal(size=(50, 2, 3))}, rng.normal(size=(4, 3))
    found = bayes.transduce(lambda own, row: own["matrix"] @ row, None, draws, x)
    np.testing.assert_allclose(found.mean, x @ draws["matrix"].mean(0).T, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bayes.weight_decay([1, 2], [1, 2]), "too few to estimate the noise"),
        (lambda: bayes.drift(*samples()[:3], [1.0]), "y_test must have one value"),
        (lambda: bayes.drift(*samples(), precision=(0, 1)), "precision must be above 0"),
        (lambda: bayes.transduce(identity, around, (np.ones(2), np.ones(3)), [0]), "first axis"),
        (lambda: bayes.transduce(identity, around, np.ones(2), np.ones((1, 2))), "one number"),
        (lambda: bayes.transduce(identity, lambda c, x: -c * jnp.inf, np.ones(2), [0]), "row 0"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_figure_4_1(tmp_path):
    results = runner.run("figure-4.1", tmp_path, overrides=["trials=30", "n_test=500"])
    assert [verdict.holds for verdict in results.verdicts] == [True, False, True]


@pytest.mark.parametrize("rows", [2, 60])
def test_a_traced_fit_equals_a_concrete_one(rows):
    """One runs in XLA and the other in NumPy. Two new rows cannot fix four coefficients."""
    rng = np.random.default_rng(rows)
    x_old, x, at = (rng.normal(size=(count, 3)) for count in (40, rows, 5))
    data = x_old, x_old[:, 0] + rng.normal(size=40), x, x[:, 1] + rng.normal(size=rows)

    def moments(*data):
        fits = bayes.drift(*data), bayes.weight_decay(*data[2:], noise=1.0)
        return [[fit.predict(at), fit.variance(at)] for fit in fits]

    np.testing.assert_allclose(jax.jit(moments)(*data), moments(*data), rtol=2e-3, atol=2e-4)
