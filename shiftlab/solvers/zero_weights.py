"""Derivatives in a row weight that is exactly 0: the one-sided derivative, or NaN."""

import math

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Bool, Float

from shiftlab.tracing import frozen, with_derivative_of

Weights = Float[Array, " n"]

RELATIVE_ROOT_FLOOR = 2.0**-40
"""Its square is far below the rounding of any sum, and is still a normal float32."""


@jax.custom_jvp
def make_nan_tangent(weights: Weights, mask: Bool[ArrayLike, "..."]) -> Weights:
    """Zeros whose derivative in `weights` is NaN where `mask` is True.

    Add them to a value whose computed derivative in those weights would be wrong. A tangent or
    cotangent of exactly 0 stays 0, so derivatives in other directions are unaffected.
    """
    return jnp.where(mask, weights, 0) * 0  # under vmap, it must be batched as its tangent is


@make_nan_tangent.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    weights, mask = primals
    mask = jnp.broadcast_to(mask, weights.shape)
    huge = jnp.where(mask, jnp.finfo(weights.dtype).max, 1).astype(weights.dtype)
    # Linear, so reverse mode can transpose it. Either way, a nonzero overflows before it meets 0.
    tangent = jnp.where(mask, tangents[0], 0) * huge * huge * 0 * huge * huge
    return make_nan_tangent(weights, mask), jnp.where(mask, tangent, 0)


@jax.custom_jvp
def compute_weight_roots(weights: Weights) -> Weights:
    """√weights, for a formula such as √W·K·√W in which every root meets itself again.

    Such a formula has a one-sided derivative at a weight of 0, but its root does not. So under
    differentiation the root is raised to a negligible floor, at which the chain rule holds.
    A second derivative in such a weight is NaN.
    """
    return jnp.sqrt(weights)


@compute_weight_roots.defjvp
def _(primals: tuple[Weights], tangents: tuple[Weights]) -> tuple[Weights, Weights]:
    (weights,) = primals
    is_zero = weights == 0
    largest = frozen(weights).max()
    floor = RELATIVE_ROOT_FLOOR * jnp.sqrt(jnp.where(largest > 0, largest, 1))
    roots = jnp.where(is_zero, floor, jnp.sqrt(jnp.where(is_zero, 1, weights)))
    roots = roots + make_nan_tangent(weights, is_zero)
    return roots, tangents[0] / (2 * roots)


def get_exponent_limit(dtype: DTypeLike) -> float:
    """A magnitude of scores at which the product of two exponentials is far from overflow."""
    return math.log(jnp.finfo(dtype).max) / 3


def limit_masked_scores(
    scores: Float[Array, "n ..."], weights: Weights, limit: float
) -> tuple[Float[Array, "n ..."], Weights]:
    """`scores`, with 0 for those beyond ±`limit` in rows of weight 0, so padding cannot overflow.

    Also returns `weights`, with a NaN derivative at those rows.
    """
    is_masked = (weights == 0).reshape(-1, *[1] * (scores.ndim - 1))
    is_excessive = is_masked & (jnp.abs(scores) > limit)
    is_changed = is_excessive.reshape(len(weights), -1).any(axis=1)
    limited_scores = with_derivative_of(jnp.where(is_excessive, 0, scores), scores)
    return limited_scores, weights + make_nan_tangent(weights, is_changed)
