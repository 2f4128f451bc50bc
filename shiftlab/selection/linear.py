"""Weighted least squares in any basis, and AIWLS (7.15)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, draws
from shiftlab.features import Expansion
from shiftlab.intake import Intake, take
from shiftlab.losses import require_number
from shiftlab.models import Regression
from shiftlab.models.targets import center_targets
from shiftlab.selection.basis import (
    COLLINEAR,
    Basis,
    Columns,
    Square,
    expand,
    inverse,
    leverage,
    moments,
    times,
)
from shiftlab.selection.observations import flatten_importance
from shiftlab.tracing import compiled, require_converged


class Solved(NamedTuple):
    """A least-squares fit: α, (XᵀWX)⁻¹ and each row's residual."""

    coef: Float[Array, " t"]
    inverted: Square
    residual: Float[Array, " n"]


def solve(columns: Columns, y: Array, weights: Array) -> Solved:
    """α = (XᵀWX)⁻¹XᵀWy. A second pass over the residuals restores what the inverse rounds off."""
    inverted, coef, residual = inverse(moments(columns, weights)), jnp.zeros_like(columns[:, 0]), y
    for _ in range(2):
        step = times(inverted, moments(columns, weights, residual[None]))
        coef, residual = coef + step[:, 0], residual - times(step.T, columns)[0]
    return Solved(coef, inverted, residual)


class LeastSquares(Regression):
    """f(x) = basis(x) @ coef. With no basis, f is linear in x and has an `intercept`."""

    basis: Basis | None

    def decision(self, x: Any) -> Array:
        if self.basis is None:
            return super().decision(x)
        message = "A prediction is NaN: basis is undefined or overflows at a row of x."
        return require_number(_evaluate(self, self.intake(x)), message)

    @property
    def intercept(self) -> Array:
        return super().intercept if self.basis is None else self.function.intercept

    def influence(self, x: Any, y: Any, *, weights: Any = None) -> Float[Array, " n"]:
        """residual²·φᵀĤ⁻¹φ at each row (6.14), where Ĥ is the weighted mean of φφᵀ."""
        rows = self.intake(x)
        weights = checks.row_weights(weights, "weights", len(rows), rows.dtype)
        return require_number(_influence(self.basis, rows, weights, self.losses(x, y)), COLLINEAR)


@compiled
def _evaluate(model: LeastSquares, x: Array) -> Array:
    return times(model.coef[None], expand(model.basis, x))[0]


@compiled
def _influence(basis: Basis | None, x: Array, weights: Array, squares: Array) -> Array:
    columns = expand(basis, x)
    return squares * leverage(columns, inverse(moments(columns, weights / jnp.sum(weights))))


def least_squares(
    x: Any, y: Any, *, basis: Basis | None = None, weights: Any = None
) -> LeastSquares:
    """Minimise Σ weight·(y − basis(x) @ coef)², in closed form.

    Args:
        basis: A JAX function from rows (n, d) to features (n, t), such as `Powers(2)`. The
            default is a constant and each column.

    >>> from shiftlab.selection import Powers
    >>> model = least_squares([-1.0, 0.0, 1.0, 2.0], [1.0, 0.0, 1.0, 4.0], basis=Powers(2))
    >>> round(float(model.predict([3.0])[0]), 3)
    9.0
    """
    intake, (x,), weights = take({"x": x}, center=basis is None, weights=weights)
    return _model(intake, basis, x, y, weights)


def _model(intake: Intake, basis: Basis | None, x: Array, y: Any, weights: Array) -> LeastSquares:
    y, origin = center_targets(y, "y", weights, x.dtype, center=basis is None)
    function, converged = _fit(basis, x, y, weights)
    model = LeastSquares(function, intake, converged, basis)
    if basis is None:
        model = origin.add_to_model(model)
    return require_converged(model, "Least squares", COLLINEAR)


@compiled
def _fit(basis: Basis | None, x: Array, y: Array, weights: Array) -> tuple[Expansion, Array]:
    coef = solve(expand(basis, x), y, weights).coef
    slopes, constant = (coef[1:], coef[0]) if basis is None else (coef, jnp.zeros_like(coef[0]))
    return Expansion(slopes, constant, None, None), jnp.isfinite(coef).all()


def aiwls(
    x: Any,
    y: Any,
    importance: Any,
    *,
    flattening: ArrayLike = 1.0,
    basis: Basis | None = None,
    train_weights: Any = None,
) -> LeastSquares:
    """Least squares with the weights importance ** flattening (7.15).

    A flattening of 0 is ordinary least squares, and 1 is IWLS (7.47). `train_weights` are counts,
    survey weights or a mask, and are not flattened.
    """
    train_weights, _ = draws.unwrap_weights(train_weights)
    intake, (x,), mass = take(
        {"x": x}, center=basis is None, weights=train_weights, weights_name="train_weights"
    )
    importance = checks.row_weights(importance, "importance", len(x), x.dtype)
    return _model(intake, basis, x, y, mass * flatten_importance(importance, flattening, mass))
