"""What a choice of inputs adds to the test error (§6.4 to §6.6, §7.4). Lower is better."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import checks, draws
from shiftlab.errors import InputError
from shiftlab.intake import take, take_samples
from shiftlab.light import hosted
from shiftlab.losses import average, require_number
from shiftlab.selection.basis import (
    COLLINEAR,
    Basis,
    Columns,
    Square,
    covariance,
    expand,
    inverse,
    moments,
)
from shiftlab.selection.observations import compute_unit_weights
from shiftlab.tracing import compiled, is_traced, square_root

Scalar = Float[Array, ""]


class Evidence(NamedTuple):
    """XᵀWX and XᵀW²X: all that ALICE needs to know of some rows. Those of two samples add up."""

    first: Square
    second: Square

    @staticmethod
    def of(
        columns: Columns, weights: Array, mass: Any = 1.0, unit_weights: Any = 1.0
    ) -> "Evidence":
        first = moments(columns, mass * weights)
        return Evidence(first, moments(columns, mass * unit_weights * weights**2))

    def variance(self, test: Square) -> Scalar:
        """tr(U L Lᵀ)."""
        inverted = inverse(self.first)
        return covariance(test, inverted, self.second, inverted)


def alice(
    x_train: Any,
    importance: Any,
    x_test: Any,
    *,
    basis: Basis | None = None,
    train_weights: Any = None,
    test_weights: Any = None,
) -> Scalar:
    """tr(U L Lᵀ) (7.55): the variance of the weighted fit, over the noise's variance.

    It needs no labels. For AIWLS's learning matrix, pass the flattened importance.

    Args:
        importance: p_test / p_train at each training row.
        x_test, test_weights: The rows over which U (7.12) is the mean of φφᵀ, such as a density's
            `nodes()`.
        basis: That of `shiftlab.selection.least_squares`.
        train_weights: Counts, survey weights or a mask.
    """
    train_weights, weight_type = draws.unwrap_weights(train_weights)
    test_weights, _ = draws.unwrap_weights(test_weights)
    _, x, x_test, p, q = take_samples(
        x_train, x_test, train_weights, test_weights, center=basis is None
    )
    if importance is not None:
        importance = checks.row_weights(importance, "importance", len(x), x.dtype)
    unit_weights = compute_unit_weights(p, weight_type, x)
    return require_number(_alice(basis, x, importance, p, unit_weights, x_test, q), COLLINEAR)


@compiled
def _alice(
    basis: Basis | None,
    x: Array,
    w: Array | None,
    p: Array,
    unit_weights: Array,
    x_test: Array,
    q: Array,
) -> Array:
    importance = jnp.ones_like(p) if w is None else w / jnp.max(w, where=p > 0, initial=0)
    evidence = Evidence.of(expand(basis, x), importance, p / jnp.max(p), unit_weights / jnp.max(p))
    return evidence.variance(moments(expand(basis, x_test), q / jnp.sum(q)))


def vols(
    x_train: Any,
    x_test: Any,
    *,
    basis: Basis | None = None,
    train_weights: Any = None,
    test_weights: Any = None,
) -> Scalar:
    """`alice` for ordinary least squares (7.59). It is sound only if the model is correct.

    >>> round(float(vols([-1.0, 1.0], [-1.0, 0.0, 1.0])), 4)  # ½ + ½·⅔
    0.8333
    """
    return alice(
        x_train, None, x_test, basis=basis, train_weights=train_weights, test_weights=test_weights
    )


def fevo(
    x_test: Any,
    importance: Any,
    count: int,
    *,
    basis: Basis | None = None,
    test_weights: Any = None,
) -> Scalar:
    """tr(U⁻¹T) / count (7.65): what `alice` tends to for that many rows from a design.

    `importance` is p_test / p_design at the test rows.
    """
    test_weights, _ = draws.unwrap_weights(test_weights)
    _, (x,), share = take(
        {"x_test": x_test}, center=basis is None, weights=test_weights, weights_name="test_weights"
    )
    importance = checks.row_weights(importance, "importance", len(x), x.dtype)
    criterion = _fevo(basis, x, importance, share / checks.count(count, "count"), share)
    return require_number(criterion, COLLINEAR)


@compiled
def _fevo(basis: Basis | None, x: Array, importance: Array, each: Array, share: Array) -> Array:
    columns = expand(basis, x)
    return jnp.sum(inverse(moments(columns, share)) * moments(columns, each * importance))


def febv(influence: Any, importance: Any, count: int, *, weights: Any = None) -> Scalar:
    """tr(K H⁻¹) / count, from labelled rows of the test distribution: (7.74), and twice (6.10).

    Args:
        influence: A fitted model's `influence` at those rows.
        importance: p_test / p_design there.
        weights: The rows' own.
    """
    influence, importance = _paired(influence, importance)
    return average(influence * importance / checks.count(count, "count"), weights)


def gain(influence: Any, importance: Any, *, weights: Any = None) -> Scalar:
    """Δ of §6.6: tr(K H⁻¹) under the test density, less that under the design.

    With n labels, the design lowers the expected log loss by Δ / 2n. The arguments are `febv`'s.
    """
    influence, importance = _paired(influence, importance)
    return average(influence * (1 - importance), weights)


def optimal_density(influence: Any, *, weights: Any = None) -> Float[Array, " n"]:
    """r(x) / p_test(x) = √A(x) / E√A (6.12), at rows of the test distribution.

    `influence` is A(x), the mean influence at each row (6.11). With φᵀU⁻¹φ in its place, this is
    FEVO's optimum (7.70).

    >>> optimal_density([1.0, 9.0]).tolist()
    [0.5, 1.5]
    """
    density = _optimal(*_paired(influence, weights, "weights"))
    if not is_traced(density) and not np.isfinite(np.asarray(density)).all():
        raise InputError("influence is 0 at every row of non-zero weight, so it has no optimum.")
    return density


@hosted
def _optimal(influence: Array, weights: Array) -> Array:
    root = square_root(influence)
    return root * (weights.sum() / (weights * root).sum())


def _paired(influence: Any, other: Any, name: str = "importance") -> tuple[Array, Array]:
    array = checks.matrix(influence, "influence")
    rows, dtype = len(array), checks.float_type(array)
    return (
        checks.row_weights(array, "influence", rows, dtype),
        checks.row_weights(other, name, rows, dtype),
    )
