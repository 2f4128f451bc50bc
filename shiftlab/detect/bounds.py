"""Bounds on a model's test error, from quantities that need no test labels."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, operators
from shiftlab.backend import namespace
from shiftlab.definiteness import require_positive_semidefinite
from shiftlab.detect.embedding import usable
from shiftlab.detect.pool import Rows, gather
from shiftlab.errors import InputError
from shiftlab.kernels import Kernel, KernelLike, as_kernel
from shiftlab.losses import require_number
from shiftlab.tracing import compiled, nan_unless, square_root

Scalar = Float[Array, ""]


def error_bound(train_error: ArrayLike, distance: ArrayLike, joint_error: ArrayLike) -> Scalar:
    """Theorem 5.10: test error ≤ train_error + joint_error + distance / 2.

    Args:
        train_error: A binary classifier's error on the training distribution.
        distance: The A-distance over the sets where two classifiers of its class can disagree.
        joint_error: λ, the least training error plus test error in that class (Definition 5.9).
            It cannot be measured without test labels, so it is your assumption.

    >>> round(float(error_bound(0.1, 0.4, 0.05)), 3)
    0.35
    """
    return (
        checks.setting(train_error, "train_error", least=0, most=1)
        + checks.setting(joint_error, "joint_error", least=0, most=2)
        + checks.setting(distance, "distance", least=0, most=2) / 2
    )


def sample_error_bound(
    train_error: ArrayLike,
    distance: ArrayLike,
    joint_error: ArrayLike,
    *,
    vc_dimension: ArrayLike,
    unlabelled_rows: ArrayLike,
    labelled_rows: ArrayLike | None = None,
    level: ArrayLike = 0.95,
) -> Scalar:
    """Corollary 5.11: `error_bound` from samples, with a probability of at least `level` = 1 − δ.

    The distance is measured on m′ `unlabelled_rows` of each distribution, which adds
    4·√((d·log 2m′ + log(4/δ)) / m′). If the training error is measured too, on m `labelled_rows`,
    that adds √(4·(d·log(2em/d) + log(4/δ)) / m). A bound above 1 says nothing.
    """
    bound = error_bound(train_error, distance, joint_error)
    d, delta = checks.setting(vc_dimension, "vc_dimension", least=1), _failure(level)
    rows = checks.setting(unlabelled_rows, "unlabelled_rows", least=1)
    m = None if labelled_rows is None else checks.setting(labelled_rows, "labelled_rows", least=1)
    xp = namespace(d, delta, rows, m)
    bound += 4 * xp.sqrt((d * xp.log(2 * rows) + xp.log(4 / delta)) / rows)
    if m is None:
        return bound
    d = xp.minimum(d, 2 * m)  # 2m rows cannot show a larger dimension
    return bound + xp.sqrt(4 * (d * (1 + xp.log(2 * m / d)) + xp.log(4 / delta)) / m)


def matching_bound(
    bound: ArrayLike,
    train_rows: ArrayLike,
    test_rows: ArrayLike | None = None,
    *,
    radius: ArrayLike = 1.0,
    level: ArrayLike = 0.95,
) -> Scalar:
    """(8.16): how far apart the true weights leave the two kernel means, by chance alone.

    With a probability of at least `level` = 1 − δ, the distance is at most
    (1 + √(2·log(2/δ)))·R·√(B²/n_train + 1/n_test).

    Args:
        bound: B, the largest true weight.
        train_rows, test_rows: With no `test_rows`, it is (8.21), against the test distribution.
        radius: R, a bound on the norm of the features; 1 for a Gaussian kernel.

    >>> round(float(matching_bound(2.0, 400)), 3)
    0.372
    """
    squares = checks.setting(bound, "bound", least=1) ** 2
    squares /= checks.setting(train_rows, "train_rows", least=1)
    if test_rows is not None:
        squares += 1 / checks.setting(test_rows, "test_rows", least=1)
    delta, radius = _failure(level), checks.setting(radius, "radius", least=0)
    return (1 + (2 * namespace(delta).log(2 / delta)) ** 0.5) * radius * squares**0.5


def reweighting_bound(
    x_train: Any,
    x_test: Any,
    weights: Any,
    *,
    kernel: KernelLike,
    norm: ArrayLike = 1.0,
    radius: ArrayLike = 1.0,
    level: ArrayLike = 0.95,
) -> Scalar:
    """Corollary 8.9: how far mean(weights·loss) can be from the expected loss at the test rows.

    Under covariate shift, with a probability of at least `level` = 1 − δ, it is at most
    (2 + √(2·log(2/δ)))·C·R / √M + C·ε. Here M = n² / ‖weights‖², and ε is the distance between the
    weighted training mean and the test mean under `kernel`.

    Args:
        norm: C, a bound on the norm of the loss and of its expectation, each in its feature space.
        radius: R, a bound on the norm of the features of (x, y); 1 for a Gaussian kernel.
    """
    chosen = as_kernel(kernel)
    checks.row_weights(weights, "weights", len(checks.matrix(x_train, "x_train")), float)
    _, rows = gather(x_train, x_test, weights, None, None, center=chosen.stationary)
    if len(rows.x) > operators.EXACT_ROWS:
        raise InputError(
            f"This bound takes time quadratic in the rows, and at most {operators.EXACT_ROWS:,} "
            f"in all, not {len(rows.x):,}. Give fewer."
        )
    rows = replace(rows, x=require_positive_semidefinite(chosen, rows.x))
    norm = checks.setting(norm, "norm", rows.x.dtype, least=0)
    radius = checks.setting(radius, "radius", rows.x.dtype, least=0)
    bound = _reweighting_bound(rows, chosen, norm, radius, _failure(level).astype(rows.x.dtype))
    return require_number(bound, "The bound is NaN: a kernel value overflowed. Rescale x_train.")


@compiled
def _reweighting_bound(
    rows: Rows, kernel: Kernel, norm: Array, radius: Array, delta: Array
) -> Array:
    signed = rows.mass / jnp.where(rows.is_test, rows.split - len(rows.x), rows.split)
    gap = square_root(jnp.maximum(signed @ (operators.Blockwise(kernel, rows.x) @ signed), 0))
    noise = jnp.sqrt(jnp.sum(signed[: rows.split] ** 2))  # 1 / √M
    bound = norm * ((2 + jnp.sqrt(2 * jnp.log(2 / delta))) * radius * noise + gap)
    return nan_unless(usable((kernel,), rows), bound)


def _failure(level: ArrayLike) -> Array:
    """δ, the chance that a bound fails."""
    return 1 - checks.setting(level, "level", above=0, most=0.999999)
