"""Marking derivatives that do not exist, so that none is a plausible wrong number."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from shiftlab.tracing import is_traced, nan_unless, with_derivative_of


def differentiate_if(is_valid: ArrayLike, value: Array) -> Array:
    """`value`, whose derivative is NaN unless `is_valid`."""
    if not is_traced(value):
        return value
    return with_derivative_of(value, value * nan_unless(is_valid, jnp.ones((), value.dtype)))
