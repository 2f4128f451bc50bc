"""Centring under a trace, variation lost to rounding, and kernels that are not valid."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import mean_shift

from shiftlab import definiteness, intake, kernels, models
from shiftlab.errors import InputError

X = mean_shift()[0]
Y = X @ [1.0, -2.0, 0.5]


@jax.jit
def center_rows(x):
    return intake.take({"x": x}, center=True)[1][0]


def replace_column(values):
    return np.column_stack([X[:, :2], np.broadcast_to(values, len(X))])


@pytest.mark.parametrize(
    "x", [X + 1e8, X + 1e7, X * 1e-3 + 1e5, replace_column(X[:, 2] + 1e8), -X - 1e12]
)
def test_erased_variation_becomes_nan_under_a_trace(x):
    assert np.isnan(center_rows(x)).any()


@pytest.mark.parametrize(
    "x",
    [
        X + 1e4,
        X * 1e7 + 1.7e9,
        replace_column(2024.0),
        replace_column(1e6),
        replace_column(np.tanh(X[:, 2] + 10)),
        replace_column(np.r_[1e12, X[1:, 2]]),
        (X * 10 + 2e9).astype(np.int32),
        (X * 10 + 100).astype(np.uint8),
    ],
)
def test_traced_centering_keeps_every_difference_that_the_input_holds(x):
    exact = np.asarray(jnp.asarray(x), np.float64)
    centered = np.asarray(center_rows(x), np.float64)
    scale = np.median(np.abs(exact - exact[-1]), axis=0)
    np.testing.assert_allclose(
        (centered - centered[-1]) / (scale + 1), (exact - exact[-1]) / (scale + 1), 1e-5, 1e-5
    )


def test_ridge_reports_erased_variation_and_fits_a_moderate_offset():
    fit_ridge = jax.jit(lambda x: models.ridge(x, Y))
    assert not fit_ridge(X + 1e8).converged
    model = fit_ridge(X + 1e4)
    assert model.converged
    np.testing.assert_allclose(model.coef, models.ridge(X, Y).coef, atol=1e-3)


def test_fit_on_a_large_offset_predicts_nan_only_for_rows_that_were_rounded():
    x = X + 1e8
    model = models.ridge(x, Y)
    assert np.isnan(jax.jit(lambda rows: model.predict(rows))(x)).all()
    predictions = jax.jit(lambda traced_model: traced_model.predict(x))(model)
    np.testing.assert_allclose(predictions, model.predict(x), atol=1e-4)


def test_uncentered_input_with_erased_variation_is_rejected():
    with pytest.raises(InputError, match="Column 2 of x varies too little"):
        kernels.Linear()(replace_column(X[:, 2] + 1e8))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda a, b: jnp.sum((a - b) ** 2), "has an eigenvalue of -"),
        (lambda a, b: jnp.exp(a[0] - b[0]), "is not symmetric"),
        (lambda a, b: jnp.log(a @ b), "has NaN"),
    ],
)
def test_invalid_kernel_is_rejected(function, cause):
    with pytest.raises(InputError, match=f"not positive semi-definite.*{cause}"):
        definiteness.require_positive_semidefinite(kernels.Custom(function), X.astype(np.float32))


def test_traced_kernel_check_marks_only_the_invalid_batch_element():
    def check_kernel(sign):
        kernel = kernels.Gaussian() + kernels.Custom(lambda a, b: sign * (a @ b))
        return definiteness.require_positive_semidefinite(kernel, X.astype(np.float32))

    valid, invalid = jax.jit(jax.vmap(check_kernel))(jnp.array([1.0, -1.0]))
    np.testing.assert_array_equal(valid, X.astype(np.float32))
    assert np.isnan(invalid).all()
