"""Affine maps that match two samples' means and covariances, in closed form."""

from typing import Any, Literal

import equinox as eqx
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from shiftlab import checks, light
from shiftlab.align.samples import Sample, take_apart
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.intake import Intake
from shiftlab.models.outputs import require_no_nan
from shiftlab.moments import spread
from shiftlab.solvers.zero_weights import make_nan_tangent
from shiftlab.tracing import epsilon, is_traced, require_converged


class Affine(eqx.Module):
    """The map x_train = x_test @ matrix + offset, and its inverse.

    Concrete rows come back as a float64 NumPy array, so that a large offset costs no digits.
    """

    matrix: Float[Array, "d d"]
    inverse: Float[Array, "d d"]
    converged: Bool[Array, ""]
    means: Float[Array, "2 d"]  # from each intake's origin
    intakes: tuple[Intake, Intake]

    @property
    def offset(self) -> Numbers:
        """Where the test measurement's zero lies in the training one."""
        return self.to_train(np.zeros((1, len(self.matrix))))[0]

    def to_train(self, x: Any) -> Numbers:
        """Test rows in the training measurement."""
        return self._carry(x, self.matrix, 1, 0)

    def to_test(self, x: Any) -> Numbers:
        """Training rows in the test measurement."""
        return self._carry(x, self.inverse, 0, 1)

    def _carry(self, x: Any, matrix: Array, source: int, target: int) -> Numbers:
        moved = _apply(self.intakes[source](x), matrix, self.means, source, target)
        require_no_nan(moved, self.converged)
        high, low = self.intakes[target].high, self.intakes[target].low
        if is_traced(moved):
            return moved + low[None] + high[None]
        return np.asarray(moved) + (np.asarray(high, np.float64) + np.asarray(low))


@light.hosted_if_small
def _apply(x: Array, matrix: Array, means: Array, source: int, target: int) -> Array:
    return (x - means[source][None]) @ matrix + means[target][None]


def coral(
    x_train: Any,
    x_test: Any,
    *,
    shrinkage: ArrayLike = 0.0,
    train_weights: Any = None,
    test_weights: Any = None,
) -> Affine:
    """Correlation alignment: whiten the test rows, then colour them as the training rows are.

    With covariances A for test and B for training, matrix = A^−½ B^½. The arguments are those of
    `transport`.
    """
    return _align("coral", x_train, x_test, shrinkage, train_weights, test_weights)


def transport(
    x_train: Any,
    x_test: Any,
    *,
    shrinkage: ArrayLike = 0.0,
    train_weights: Any = None,
    test_weights: Any = None,
) -> Affine:
    """The optimal transport between Gaussians: of all matching maps, the one that moves least.

    With covariances A for test and B for training, matrix = A^−½ (A^½ B A^½)^½ A^−½. It undoes any
    change of units and origin. A column that is constant in either sample is only shifted.

    Args:
        shrinkage: How far to shrink each sample's correlations toward 0, from 0 to 1. At 1, each
            column is aligned by itself.
        train_weights, test_weights: One for each row. A weight of 2 is a repeated row.

    >>> fit = transport([0.0, 10.0, 20.0], [32.0, 50.0, 68.0])
    >>> round(float(fit.to_train([212.0])[0, 0]), 2)
    100.0
    """
    return _align("transport", x_train, x_test, shrinkage, train_weights, test_weights)


def _align(
    method: Literal["coral", "transport"],
    x_train: Any,
    x_test: Any,
    shrinkage: ArrayLike,
    train_weights: Any,
    test_weights: Any,
) -> Affine:
    train, test = take_apart(x_train, x_test, train_weights, test_weights, center=True)
    train.intake.require_width(test.x, "x_test")
    names, others = train.intake.names, test.intake.names
    if names and others and names != others:
        raise InputError(
            f"x_test must have the columns {list(names)}, but it has {list(others)}. Rename them, "
            "or pass arrays to pair the columns by position."
        )
    amount = checks.setting(shrinkage, "shrinkage", train.x.dtype, least=0, most=1)
    for name, (x, weights, _) in (("x_train", train), ("x_test", test)):
        rows = len(x) if is_traced(weights) else np.count_nonzero(weights)
        if rows <= x.shape[1] and not is_traced(amount) and amount == 0:
            raise InputError(
                f"{name} has {rows} rows, too few for the covariance of {x.shape[1]} columns. "
                "Pass shrinkage=0.5, say."
            )
    fit = _solve(method, train, test, amount)
    return require_converged(fit, "The alignment", "Rescale the largest columns, or use float64.")


@light.hosted_if_small
def _solve(method: str, train: Sample, test: Sample, shrinkage: Array) -> Affine:
    """Every matching map is F_test⁻ᵀ Q F_trainᵀ, where FFᵀ is a covariance and Q is orthogonal.

    Factors of the correlations, in order of the columns' scales, keep columns of very different
    scales apart, where the square root of a covariance would lose the small ones.
    """
    xp, dtype = namespace(train.x), train.x.dtype
    means, scales, correlations = map(xp.array, zip(_moments(train), _moments(test), strict=True))
    varies = (correlations.diagonal(axis1=1, axis2=2) > 0).all(axis=0)
    scales, size = xp.where(varies[None], scales, 1), len(varies)
    order = (-xp.log(scales).sum(axis=0)).argsort(stable=True)
    back, identity = order.argsort(), xp.eye(size, dtype=means.dtype)
    kept = xp.minimum(1 - shrinkage, 1 - (size + 32) * epsilon(train.x))
    between = (varies[:, None] & varies[None]) * (1 - identity)

    def factors(which: int) -> tuple[Array, Array]:
        shrunk = (kept * between * correlations[which] + identity)[order][:, order]
        inverse, scale = light.inverse_factor(shrunk), scales[which][order]
        return scale[:, None] * xp.tril(shrunk @ inverse.T), inverse / scale[None]

    (colour, whiten), (test_colour, test_whiten) = factors(0), factors(1)
    if method == "coral":
        rotation = light.polar(test_colour).T @ light.polar(colour)
    else:
        rotation = light.polar(test_colour.T @ colour)
    matrix = (test_whiten.T @ rotation @ colour.T)[back][:, back]
    inverse = (whiten.T @ rotation.T @ test_colour.T)[back][:, back]
    matrix, inverse, means = (own.astype(dtype) for own in (matrix, inverse, means))
    finite = xp.isfinite(matrix + inverse + means.sum()).all()
    return Affine(matrix, inverse, finite, means, (train.intake, test.intake))


def _find_rows_off_constant_columns(x: Array, weights: Array) -> Bool[Array, " n"]:
    """The rows of weight 0 at which any weight would make a constant column vary: a jump."""
    differs = x != x[weights.argmax()][None]
    is_constant = ~(differs & (weights > 0)[:, None]).any(axis=0)
    return (differs & is_constant[None]).any(axis=1)


def _moments(sample: Sample) -> tuple[Array, Array, Array]:
    x, weights = light.wide(sample.x), light.wide(sample.weights)
    if is_traced(weights):
        weights = weights + make_nan_tangent(weights, _find_rows_off_constant_columns(x, weights))
    mean, scale = spread(x, weights)
    scores = (x - mean[None]) / scale[None]
    return mean, scale, (scores.T * (weights / weights.sum())[None]) @ scores
