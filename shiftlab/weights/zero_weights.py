"""One-sided derivatives in a row weight that is exactly 0.

A row of weight 0 is padding: its features are replaced and its importance weight is 0. The limit
from above needs its real features and its density ratio, so both are restored while the row weights
are being differentiated.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab.solvers.zero_weights import make_nan_tangent
from shiftlab.tracing import frozen, is_traced

MAX_DISTANCE = 1000
"""A row of weight 0 further than this many column ranges from the others could overflow."""


@jax.custom_jvp
def _detect_tangent(weights: Array) -> Array:
    return jnp.zeros((), weights.dtype)


@_detect_tangent.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return jnp.ones((), primals[0].dtype), jnp.zeros((), primals[0].dtype)


def find_retained_rows(weights: Float[Array, " n"]) -> Bool[Array, " n"]:
    """The rows of non-zero weight, or every row while `weights` is being differentiated."""
    if not is_traced(weights):
        return weights != 0
    return (weights != 0) | (_detect_tangent(weights) > 0)


def restore_rows(
    x: Float[Array, "n d"], weights: Float[Array, " n"], live_rows: Float[Array, "m d"]
) -> tuple[Bool[Array, " n"], Float[Array, " n"]]:
    """Which rows of `x` to retain, and `weights` with a NaN derivative in the other rows.

    Args:
        live_rows: Both samples, without their rows of weight 0.
    """
    lowest = live_rows.min(axis=0, keepdims=True)
    highest = live_rows.max(axis=0, keepdims=True)
    margin = MAX_DISTANCE * (highest - lowest)
    is_near = ((x >= lowest - margin) & (x <= highest + margin)).all(axis=1)
    is_defined = (weights != 0) | is_near
    is_retained = find_retained_rows(weights) & is_defined
    return is_retained, weights + make_nan_tangent(weights, ~is_defined)


def log_sum_exp(logs: Float[Array, "... n"], weights: Float[Array, " n"]) -> Float[Array, "..."]:
    """log Σ weights·exp(logs) over the last axis.

    `jax.nn.logsumexp(logs, b=weights)` has the same value, but a derivative of 0 in a weight of 0.
    """
    is_live = jnp.broadcast_to(weights != 0, logs.shape)
    largest = jnp.max(jnp.where(is_live, frozen(logs), -jnp.inf), axis=-1, keepdims=True)
    largest = jnp.where(jnp.isfinite(largest), largest, 0)
    max_exponent = jnp.log(jnp.finfo(logs.dtype).max) / 2
    return largest[..., 0] + jnp.log(jnp.exp(jnp.minimum(logs - largest, max_exponent)) @ weights)
