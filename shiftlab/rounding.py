"""Detecting and avoiding the loss of a column's variation to floating-point rounding."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Real

from shiftlab.checks import Numbers
from shiftlab.tracing import is_traced

MIN_ROUNDING_UNITS = 16
"""A column is resolved if its range spans at least this many rounding units."""

NEGLIGIBLE_ROUNDING_UNIT = 1e-3
"""A range of a few rounding units below this is noise on a constant, as in a saturated tanh."""


def find_erased_columns(x: np.ndarray, dtype: DTypeLike) -> list[int]:
    """The indices of the columns of `x` that vary, but by less than `dtype` resolves."""
    unit = np.finfo(np.dtype(dtype)).eps * np.abs(x[0].astype(np.float64))
    candidates = np.flatnonzero(unit > NEGLIGIBLE_ROUNDING_UNIT)
    if not len(candidates):
        return []
    ranges = np.ptp(x[:, candidates].astype(np.float64), axis=0)
    is_erased = (ranges > 0) & (ranges < MIN_ROUNDING_UNITS * unit[candidates])
    return candidates[is_erased].tolist()


@jax.jit
def locate_columns(
    x: Real[Array, "n d"], weights: Float[Array, " n"]
) -> tuple[Float[Array, " d"], Bool[Array, " d"]]:
    """For each column, a typical value, and whether rounding has erased its variation.

    The typical value is the one nearest the weighted mean. Unlike the mean, it stays among the
    other values when one is an outlier.

    A constant column cannot be told from an erased one. It counts as erased if its rounding unit
    is above 1, or if every column is constant and its rounding unit is not negligible.
    """
    values = x.astype(weights.dtype)
    mask = (weights > 0)[:, None]
    mean = jnp.sum((weights / jnp.sum(weights))[:, None] * values, axis=0)
    nearest = jnp.argmin(jnp.where(mask, jnp.abs(values - mean[None]), jnp.inf), axis=0)
    origin = jnp.take_along_axis(values, nearest[None], axis=0)[0]
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return origin, jnp.zeros(len(origin), bool)

    offsets = jnp.where(mask, values - origin[None], 0)
    ranges = offsets.max(axis=0) - offsets.min(axis=0)
    unit = jnp.finfo(x.dtype).eps * jnp.abs(origin)
    is_unresolved = ranges < MIN_ROUNDING_UNITS * unit
    is_lone_constant = (ranges == 0) & ~is_unresolved.all()
    max_unit = jnp.where(is_lone_constant, 1, NEGLIGIBLE_ROUNDING_UNIT)
    return origin, is_unresolved & (unit > max_unit) & (mask.sum() > 1)


def split_digits(x: Numbers, dtype: DTypeLike) -> tuple[Numbers, Numbers]:
    """Two arrays of `dtype` whose sum is `x`, which is concrete or holds traced integers."""
    if not is_traced(x):
        leading = np.asarray(x, dtype)
        return leading, (np.asarray(x, np.float64) - leading).astype(dtype)
    if x.dtype.itemsize < 4:
        return x.astype(dtype), np.zeros((1, 1), dtype)
    low_bits = x & 0xFFF
    return (x - low_bits).astype(dtype), low_bits.astype(dtype)
