"""The features of several kernels side by side, in which a sample is its mean (§8.3.1)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from shiftlab.detect.pool import Pool, Rows
from shiftlab.kernels import Gaussian, Kernel, pick
from shiftlab.operators import whitening
from shiftlab.tracing import epsilon

MULTIPLES = (1.0, 0.5, 0.25, 0.125)
"""The default widths, in units of the median distance."""


def candidates(given: tuple[Kernel, ...], pool: Pool) -> tuple[Kernel, ...]:
    """The kernels that the user gave, or else Gaussians."""
    return given or tuple(Gaussian(multiple * pool.width) for multiple in MULTIPLES)


def usable(kernels: tuple[Kernel, ...], rows: Rows) -> Bool[Array, ""]:
    """Whether traced input has no fault. A fused kernel sum can lose a NaN."""
    settings = jax.tree.leaves(eqx.filter(kernels, eqx.is_inexact_array))
    return jnp.stack([rows.valid, *(~jnp.isnan(value).any() for value in settings)]).all()


def rounding(kernels: tuple[Kernel, ...], pool: Pool, variance: Array) -> Float[Array, " kernels"]:
    """How far rounding can move a squared gap between means, whose weights have this Σw²."""
    largest = jnp.stack([jnp.max(kernel.diagonal(pool.centers)) for kernel in kernels])
    return 10 * epsilon(pool.x) * largest * variance


class Embedding(eqx.Module):
    """Nyström features, in two steps, so that the costly one is applied to sums and not to rows."""

    kernels: tuple[Kernel, ...]
    centers: Float[Array, "rank d"]
    offset: Float[Array, "kernels rank 1"]
    mixing: Float[Array, "kernels rank rank"]

    @staticmethod
    def of(kernels: tuple[Kernel, ...], pool: Pool) -> "Embedding":
        among = _grams(kernels, pool.centers, pool.centers)
        offset = jnp.mean(among, axis=2, keepdims=True, where=pool.used[None, None])
        among *= 1 + 1e-3 * jnp.eye(len(pool.centers), dtype=among.dtype)[None]  # tames rounding
        mixing = jax.lax.map(lambda gram: whitening(gram, pool.used), among)
        return Embedding(kernels, pool.centers, offset, mixing)

    def raw(self, x: Float[Array, "n d"]) -> Float[Array, "kernels*rank n"]:
        """The kernels' values at the centres, less a constant that keeps long sums small."""
        return (_grams(self.kernels, self.centers, x) - self.offset).reshape(-1, len(x))

    def mix(self, sums: Float[Array, "kernels*rank m"]) -> Float[Array, "kernels rank m"]:
        """Sums of features, from the same sums of `raw`."""
        return self.mixing @ sums.reshape(*self.mixing.shape[:2], -1)


def _grams(kernels: tuple[Kernel, ...], x: Array, y: Array) -> Float[Array, "kernels n m"]:
    return jax.vmap(lambda index: pick(kernels, index).gram(x, y))(jnp.arange(len(kernels)))
