"""The k largest numbers of each row, for a k that may be traced."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from shiftlab.tracing import divide, frozen

SHORT = 16
"""In rows up to this long, comparing every pair takes a tenth of the time of a search."""


def largest(values: Float[Array, "n length"], k: ArrayLike, width: int) -> Float[Array, "n length"]:
    """The shares in [0, 1] that sum to k in each row and maximise Σ shares·values, as in (10.6).

    Each row stands for `width` numbers, of which those not given are 0. Ties share equally.

    >>> largest(jnp.array([[3.0, 1.0, 1.0], [-1.0, -2.0, 5.0]]), 2, width=4).tolist()
    [[1.0, 0.5, 0.5], [0.0, 0.0, 1.0]]
    """
    method = _by_pairs if values.shape[1] <= SHORT else _by_bisection
    k = jnp.asarray(k, values.dtype)
    return jax.lax.cond(
        k > 0,
        lambda values: method(values, k, width - values.shape[1]),
        lambda values: jnp.full_like(values, jnp.where(k == 0, 0, jnp.nan)),
        frozen(values),
    )


def _by_pairs(values: Array, k: Array, omitted: int) -> Array:
    """Count the numbers above each one, and those equal to it."""
    above, equal = (omitted * own.astype(values.dtype) for own in (values < 0, values == 0))
    for place in range(values.shape[1]):
        other = values[:, place, None]
        above, equal = above + (other > values), equal + (other == values)
    return jnp.clip((k - above) / equal, 0, 1)


def _by_bisection(values: Array, k: Array, omitted: int) -> Array:
    """Bisect for the k-th largest value on the numbers' bits, which is exact at any scale.

    On a CPU these passes together take a third of the time of `lax.top_k`.
    """
    keys = _ordered_bits(values)

    def count_above(threshold: Array) -> Array:
        given = jnp.sum((keys > threshold[:, None]).astype(jnp.float32), axis=1)
        return given.astype(values.dtype) + jnp.where(threshold < 0, omitted, 0)

    def halve(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = (low & high) + ((low ^ high) >> 1)  # their mean, without overflow
        excess = count_above(middle) - frozen(k)
        low = jnp.where(excess > 0, middle + 1, jnp.where(excess < 0, low, middle))
        return low, jnp.where(excess > 0, high, middle)

    limits = jnp.iinfo(keys.dtype)
    high = jnp.full(len(keys), limits.max, keys.dtype)
    last = jax.lax.while_loop(lambda ends: jnp.any(ends[0] < ends[1]), halve, (-high, high))[1]
    above = count_above(last)
    share = divide(k - above, count_above(last - 1) - above)
    return jnp.where(keys == last[:, None], share[:, None], keys > last[:, None])


def _ordered_bits(values: Array) -> Array:
    """Integers in the same order as `values`, and 0 for both of the zeros."""
    bits = jax.lax.bitcast_convert_type(jnp.abs(values), f"int{8 * values.dtype.itemsize}")
    return jnp.where(values < 0, -bits, bits)
