"""Alignment of two measurements."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import finite_difference, gaussian
from scipy.linalg import inv, sqrtm
from scipy.optimize import minimize_scalar

from shiftlab import align, factorize
from shiftlab.errors import ConvergenceError, InputError
from shiftlab.kernels import Gaussian


def correlated(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(200, 4)) @ (np.eye(4) + rng.normal(size=(4, 4)) / 3) + rng.normal(
        size=4
    )


@pytest.mark.parametrize("seed", range(3))
def test_closed_forms(seed):
    x, y = correlated(seed), correlated(seed + 10)
    a, b = sqrtm(np.cov(y.T)), np.cov(x.T)
    formulas = {align.coral: inv(a) @ sqrtm(b), align.transport: inv(a) @ sqrtm(a @ b @ a) @ inv(a)}
    for method, matrix in formulas.items():
        fit = method(x, y)
        np.testing.assert_allclose(fit.matrix, matrix, atol=2e-3)
        moved = fit.to_train(y)
        np.testing.assert_allclose(moved, y @ np.asarray(fit.matrix) + fit.offset, atol=1e-4)
        np.testing.assert_allclose(np.cov(moved.T), b, atol=2e-3)
        np.testing.assert_allclose(moved.mean(0), x.mean(0), atol=1e-5)
        np.testing.assert_allclose(fit.to_test(moved), y, atol=1e-4)


def test_transport_undoes_units_and_origins_of_any_size():
    z = correlated(0)
    scale, offset = np.array([1e-6, 1e6, 1, 30]), np.array([0, 0, 1.7e9, 5])
    y = z * [1e-3, 2, 1e3, 1e-5] + [1e3, 0, 0, 0]
    moved = align.transport(z * scale + offset, y).to_train(y)
    np.testing.assert_allclose((moved - offset) / scale, z, atol=1e-3)


def test_constant_and_repeated_columns():
    x = correlated(0)
    x[:, 2], x[:, 3] = 7, x[:, 0]
    y = 2 * x + 1
    for method in (align.coral, align.transport):
        np.testing.assert_allclose(method(x, y).to_train(y), x, atol=5e-3)


def test_weights_repeat_rows_and_shrinkage_parts_columns():
    x, y = correlated(0), correlated(1)
    weighted = align.coral(x, y, train_weights=np.repeat([2, 0], 100))
    repeated = align.coral(np.tile(x[:100], (2, 1)), y)
    np.testing.assert_allclose(weighted.matrix, repeated.matrix, atol=1e-4)
    apart = align.coral(x, y, shrinkage=1.0).matrix
    np.testing.assert_allclose(apart, np.diag(x.std(0) / y.std(0)), atol=1e-5)


def test_frames_pair_columns_by_name():
    x, y = (pd.DataFrame(correlated(seed), columns=list("abcd")) for seed in (0, 1))
    turned = y[list("dbac")]
    np.testing.assert_allclose(
        align.coral(x, turned).to_train(turned), align.coral(x, y).to_train(y)
    )
    with pytest.raises(InputError, match="must have the columns"):
        align.coral(x, y.rename(columns={"a": "e"}))


def test_polar_derivatives_where_singular_values_coincide(x64):
    direction = np.random.default_rng(0).normal(size=(3, 3))
    slope = jax.jit(jax.grad(lambda a: jnp.sum(factorize.polar(a) * direction)))
    np.testing.assert_allclose(slope(np.eye(3)), (direction - direction.T) / 2, atol=1e-12)


def test_gamma_of_two_unregistered_photographs():
    rng = np.random.default_rng(0)
    first, second = (rng.beta(2, 3, size) for size in ((200, 150), (100, 100, 3)))
    for power in (2.2, 0.3):
        dark = np.round(255 * second**power).astype(np.uint8)
        dark[0, 0] = 0
        fit = align.gamma(np.round(255 * first), dark, white=255)
        assert fit.exponent == pytest.approx(1 / power, rel=0.03)
        assert np.abs(fit.to_train(dark) - 255 * second).mean() < 4
        np.testing.assert_allclose(fit.to_test(fit.to_train(dark)), dark, atol=0.01)


def combine(parameters, x):
    """From three columns to two."""
    scaled = x[:, :2] * parameters["scale"][None] + parameters["offset"][None]
    return scaled.at[:, 0].add(parameters["leak"] * x[:, 2])


@pytest.mark.parametrize("scale", [(300.0, 0.1), (0.002, 40.0)])
def test_a_pytree_from_a_distant_start_between_different_columns(scale):
    y = np.random.default_rng(0).gamma(2, size=(300, 3)) * [1, 1, 0]
    x = y[:, :2] * scale + [2, -50]
    start = {"scale": np.ones(2), "offset": np.zeros(2), "leak": 0}
    fit = align.mmd(x, y, combine, start)
    np.testing.assert_allclose(fit.parameters["scale"], scale, rtol=0.01)
    assert (np.abs(fit.to_train(y) - x) < 0.05 * x.std(0)).all() and fit.discrepancy < 1e-5
    with pytest.raises(ConvergenceError):
        align.mmd(x, y, combine, start, max_steps=1)


def test_exact_mmd_and_its_derivative_match_a_scalar_search(x64):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 1)), rng.normal(size=(30, 1)) / 2

    def oracle(width):
        def loss(a):
            return gaussian(a * y, a * y, width).mean() - 2 * gaussian(a * y, x, width).mean()

        return minimize_scalar(loss, (1, 3), tol=1e-12).x

    def ours(width):
        return align.mmd(x, y, jnp.multiply, 1.0, kernel=Gaussian(width), rank=None).parameters

    value, slope = jax.jit(jax.value_and_grad(ours))(0.8)
    assert value == pytest.approx(oracle(0.8), rel=1e-6)
    assert slope == pytest.approx(finite_difference(oracle, 0.8, 1.0, 1e-2), rel=2e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: align.coral(x[:3], x), "x_train has 3 rows, too few"),
        (lambda x: align.coral(x, x[:1]), "x_test has one row"),
        (lambda x: align.transport(x, x[:, :2]), "x_test has 2 columns"),
        (lambda x: align.transport(x, x, shrinkage=2), "shrinkage"),
        (lambda x: align.mmd(x, x, lambda a, x: a * x[:, 0], 1.0), "training columns"),
        (lambda x: align.mmd(x, x, jnp.multiply, {}), "at least one number"),
        (lambda x: align.mmd(np.ones(30_000), x, jnp.multiply, 1.0, rank=None), "at most 20,000"),
        (lambda x: align.gamma(x**2, x**2), "white=255"),
        (lambda x: align.gamma([0.2, 0.4], [0, 1]), "all black or white"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call(correlated(0))
