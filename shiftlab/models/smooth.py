"""Weighted ridge, logistic and Poisson regression (§8.2.2)."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from shiftlab import checks, factorize, glm, losses, operators
from shiftlab.errors import InputError
from shiftlab.features import Expansion
from shiftlab.kernels import Kernel, KernelLike
from shiftlab.models import large
from shiftlab.models.design import Design, design
from shiftlab.models.fitted import LogisticClassifier, PoissonRegression, Regression
from shiftlab.models.targets import center_targets
from shiftlab.operators import Blockwise, Scaled
from shiftlab.solvers.implicit import with_nan_derivative_unless
from shiftlab.solvers.zero_weights import compute_weight_roots, make_nan_tangent
from shiftlab.tracing import compiled, divide, is_traced, nan_unless, require_converged

REMEDY = "Raise the penalty or use float64, and check that the kernel is positive definite."

MAX_RELATIVE_RESIDUAL = 0.02
"""Kernel ridge fails if rounding leaves a residual above this fraction of its right-hand side."""


def ridge(
    x: Any,
    y: Any,
    *,
    kernel: KernelLike | None = None,
    penalty: ArrayLike = 1.0,
    intercept: bool = True,
    rank: int | None = None,
    weights: Any = None,
    key: Array | None = None,
) -> Regression:
    """Minimise Σ weight·(y − f(x))² + penalty·‖f‖², which is (8.9).

    Args:
        x: Rows of features, of shape (n, d).
        y: One target for each row.
        weights: One for each row. A weight of 2 is a repeated row.
        kernel: With none, f is linear in the raw features.
        intercept: Whether f has a constant term. It is not penalised.
        rank: Approximate the kernel with this many rows, drawn by `key`. By default the solve is
            exact if the kernel matrix fits in memory, and otherwise shiftlab chooses a rank.

    >>> model = ridge([0.0, 1.0, 2.0], [1.0, 3.0, 5.0], penalty=0.0)
    >>> round(float(model.predict([3.0])[0]), 3)
    7.0
    """
    intake, rows = design(x, weights, kernel, rank, key, intercept)
    if rank is not None:
        rows.require_factorizable()
    y, origin = center_targets(y, "y", rows.weights, rows.x.dtype, center=bool(intercept))
    penalty = checks.setting(penalty, "penalty", rows.x.dtype, least=0)
    if rows.kernel is not None and not operators.fits(rows.x):
        function, converged = large.ridge(rows.kernel, rows, y, penalty, intercept)
    elif rows.kernel is None or rank is not None:
        function, converged = _minimize(losses.squared, rows, y, 2 * penalty, (), intercept)
    else:
        function, converged = _kernel_ridge(rows.kernel, rows, y, penalty, intercept)
    model = origin.add_to_model(Regression(function, intake, converged))
    return require_converged(model, "Ridge regression", REMEDY)


def logistic(
    x: Any,
    y: Any,
    *,
    kernel: KernelLike | None = None,
    penalty: ArrayLike = 1.0,
    classes: Sequence[Any] | None = None,
    intercept: bool = True,
    rank: int | None = None,
    weights: Any = None,
    key: Array | None = None,
) -> LogisticClassifier:
    """Minimise −Σ weight·log p(y | x) + ½·penalty·‖f‖², which is (8.6).

    Labels may be of any type, and more than two classes give a softmax (8.7). Where `y` is traced,
    list its `classes`. The other arguments are those of `ridge`.
    """
    intake, rows = design(x, weights, kernel, rank, key, intercept)
    rows.require_factorizable()
    found, index, rows = rows.labelled(y, classes)
    penalty = checks.setting(penalty, "penalty", rows.x.dtype, least=0)
    if len(found) == 2:
        function, converged = _minimize(
            losses.logistic, rows, 2 * index - 1, penalty, (), intercept
        )
    else:
        outputs = (len(found),)
        function, converged = _minimize(
            losses.multinomial, rows, index, penalty, outputs, intercept
        )
    model = LogisticClassifier(function, intake, converged, found)
    hint = f"With penalty=0, separable classes have no finite optimum. {REMEDY}"
    return require_converged(model, "Logistic regression", hint)


def poisson(
    x: Any,
    y: Any,
    *,
    kernel: KernelLike | None = None,
    penalty: ArrayLike = 1.0,
    intercept: bool = True,
    rank: int | None = None,
    weights: Any = None,
    key: Array | None = None,
) -> PoissonRegression:
    """Minimise Σ weight·(exp f(x) − y·f(x)) + penalty·‖f‖² for counts y, which is (8.11).

    The arguments are those of `ridge`.
    """
    intake, rows = design(x, weights, kernel, rank, key, intercept)
    rows.require_factorizable()
    y = checks.vector(y, "y", len(rows.x), rows.x.dtype)
    if is_traced(y):
        y = nan_unless(y >= 0, y)
    elif (y < 0).any():
        raise InputError(f"y is negative at row {(y < 0).argmax()}. Counts must be ≥ 0.")
    penalty = checks.setting(penalty, "penalty", rows.x.dtype, least=0)
    function, converged = _minimize(losses.poisson, rows, y, 2 * penalty, (), intercept)
    model = PoissonRegression(function, intake, converged)
    return require_converged(model, "Poisson regression", REMEDY)


@compiled
def _minimize(
    loss: losses.Loss, rows: Design, y: Array, penalty: Array, outputs: tuple, intercept: bool
) -> tuple[Expansion, Array]:
    features, expanded = rows.expanded()
    coef, constant, found = glm.fit(
        loss,
        expanded,
        y,
        rows.weights,
        penalty,
        outputs=outputs,
        intercept=intercept,
        rescale=rows.kernel is None,
    )
    converged = found.converged
    if loss in (losses.logistic, losses.multinomial):
        is_correct = loss(expanded.T @ coef + constant[None], y) < math.log(1.5)
        converged &= (penalty > 0) | jnp.any(~is_correct & (rows.weights > 0))
        coef, constant = with_nan_derivative_unless(converged, (coef, constant))
    return features.combine(coef, constant), converged


@compiled
def _kernel_ridge(
    kernel: Kernel, rows: Design, y: Array, penalty: Array, intercept: bool
) -> tuple[Expansion, Array]:
    """α = (penalty / weights + K)⁻¹(y − b), in a symmetric form that allows weights of 0."""
    # With no penalty the fit interpolates, so it jumps as a weight leaves 0.
    is_singular = (rows.weights == 0) & (penalty == 0)
    root = compute_weight_roots(rows.weights + make_nan_tangent(rows.weights, is_singular))
    gram = Scaled(Blockwise(kernel, rows.x), root)
    diagonal = jnp.where(is_singular, 1, penalty)
    system = root[:, None] * kernel.gram(rows.x, rows.x) * root[None] + jnp.diag(diagonal)
    sides = root[:, None] * jnp.stack([y, jnp.ones_like(y)], axis=1)
    solved = factorize.solve(system, sides, lambda z: gram @ z + diagonal[:, None] * z)
    of_y, of_one = root[None] * solved.T
    constant = divide(jnp.sum(of_y), jnp.sum(of_one)) * intercept
    residuals = jnp.abs(system @ solved - sides).sum(axis=0)
    converged = jnp.all(residuals <= MAX_RELATIVE_RESIDUAL * jnp.abs(sides).sum(axis=0))
    coef, constant = with_nan_derivative_unless(converged, (of_y - constant * of_one, constant))
    return Expansion(coef, constant, kernel, rows.x), converged
