"""Kernel matrices as solvers see them: stored, recomputed in blocks, or of low rank."""

import abc
from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from shiftlab import devices, factorize
from shiftlab.errors import InputError
from shiftlab.kernels import Kernel
from shiftlab.tracing import epsilon, frozen, matmul, with_derivative_of

__all__ = ["Blockwise", "Dense", "LowRank", "Operator", "Scaled", "gram", "kernel_sum"]


DENSE_BYTES = 2**31
"""The largest kernel matrix that is stored on a CPU. A GPU gives it a quarter of its memory."""

EXACT_ROWS = 100_000
"""The most rows of an exact solve, each step of which takes time quadratic in them."""

LEADING_RANK = 64

MAX_JITTER_SCALE = 4**6


class Operator(eqx.Module):
    """A symmetric positive semidefinite matrix K."""

    @abc.abstractmethod
    def __matmul__(self, vector: Array) -> Array:
        """K @ vector, for a vector or a matrix."""

    @abc.abstractmethod
    def row(self, index: Array) -> Float[Array, " n"]:
        """K[index]."""

    @abc.abstractmethod
    def diagonal(self) -> Float[Array, " n"]:
        """K's diagonal."""

    def leading(self) -> Float[Array, "rank n"]:
        """A factor U such that UᵀU holds K's large eigenvalues and K − UᵀU is semidefinite."""
        size = len(self.diagonal())
        index = jnp.arange(0, size, -(-size // LEADING_RANK))
        rows = frozen(jax.vmap(self.row)(index))
        return whitening(rows[:, index]) @ rows

    def remainder(self, leading: Array, vector: Array) -> Array:
        """(K − UᵀU) @ vector, for the U from `leading`."""
        return self @ vector - (leading @ vector) @ leading


class Dense(Operator):
    """A stored matrix."""

    matrix: Float[Array, "n n"]

    def __matmul__(self, vector: Array) -> Array:
        return matmul(self.matrix, vector)

    def row(self, index: Array) -> Array:
        return self.matrix[index]

    def diagonal(self) -> Array:
        return jnp.diagonal(self.matrix)


class Blockwise(Operator):
    """k(x, x), recomputed a block of rows at a time, in memory linear in the rows."""

    kernel: Kernel
    x: Float[Array, "n d"]

    def __matmul__(self, vector: Array) -> Array:
        return kernel_sum(self.kernel, self.x, self.x, vector)

    def row(self, index: Array) -> Array:
        return self.kernel.gram(self.x[index][None], self.x)[0]

    def diagonal(self) -> Array:
        return self.kernel.diagonal(self.x)


class LowRank(Operator):
    """factorᵀ @ factor."""

    factor: Float[Array, "rank n"]

    def __matmul__(self, vector: Array) -> Array:
        image = matmul(self.factor, vector)
        return matmul(self.factor.T, image)

    def row(self, index: Array) -> Array:
        return matmul(self.factor[:, index], self.factor)

    def diagonal(self) -> Array:
        return jnp.sum(self.factor**2, axis=0)

    def leading(self) -> Array:
        return self.factor

    def remainder(self, leading: Array, vector: Array) -> Array:
        return jnp.zeros_like(vector)


class Scaled(Operator):
    """diag(scale) @ K @ diag(scale)."""

    operator: Operator
    scale: Float[Array, " n"]

    def __matmul__(self, vector: Array) -> Array:
        scale = self.scale.reshape(-1, *[1] * (vector.ndim - 1))
        return scale * (self.operator @ (scale * vector))

    def row(self, index: Array) -> Array:
        return self.scale[index] * self.operator.row(index) * self.scale

    def diagonal(self) -> Array:
        return self.scale**2 * self.operator.diagonal()

    def leading(self) -> Array:
        return self.operator.leading() * self.scale[None]


def gram(kernel: Kernel, x: Float[Array, "n d"]) -> Operator:
    """k(x, x): stored if it `fits`, and otherwise blockwise."""
    require_exact(len(x))
    return Dense(kernel.gram(x, x)) if fits(x) else Blockwise(kernel, x)


def fits(x: Array | np.ndarray) -> bool:
    """Whether k(x, x) may be stored."""
    return len(x) ** 2 * x.dtype.itemsize <= _dense_bytes()


def _dense_bytes() -> int:
    return devices.budget(1 / 4, cpu=DENSE_BYTES)


def require_exact(rows: int) -> None:
    """Refuse at once an exact solve on too many rows."""
    if rows > EXACT_ROWS:
        raise InputError(
            f"An exact solve takes at most {EXACT_ROWS:,} rows, not {rows:,}, whose kernel matrix "
            f"has {rows**2:.1e} entries. Pass rank=500, say, to approximate the kernel."
        )


def require_dense(x: Array | np.ndarray) -> None:
    """Refuse at once a method that must factorise k(x, x), if that matrix is too large."""
    if not fits(x):
        size = len(x) ** 2 * x.dtype.itemsize
        raise InputError(
            f"The kernel matrix of {len(x):,} rows would take {size / 2**30:.1f} GiB, and the "
            f"limit is {_dense_bytes() / 2**30:.3g} GiB. Pass rank=1000, say, to approximate it."
        )


def block_rows(width: int) -> int:
    """How many rows of `width` numbers to work on at once. A CPU's block stays in its cache."""
    return max(devices.budget(1 / 128, cpu=2**21) // 4 // width, 16)


def in_blocks(function: Callable[[Array], Array], x: Array, width: int) -> Array:
    """function(x), for a function that treats rows alone and holds `width` numbers for each."""
    count = -(-len(x) // block_rows(width))
    if count == 1:
        return function(x)
    rows = -(-len(x) // count)
    padded = jnp.pad(x, ((0, count * rows - len(x)), (0, 0)), mode="edge")
    blocks = jax.lax.map(jax.checkpoint(lambda x: function(x)), padded.reshape(count, rows, -1))
    return blocks.reshape(count * rows, *blocks.shape[2:])[: len(x)]


def sum_blocks[T](function: Callable[..., T], x: Array, masses: Sequence[Array], width: int) -> T:
    """function(x, *masses), for one that sums over rows, and to which masses of 0 add nothing.

    The sum is compensated, so its rounding error does not grow with the number of blocks.
    """
    count = -(-len(x) // max(block_rows(width), 2 * width))
    if count == 1:
        return function(x, *masses)
    rows = -(-len(x) // count)

    @jax.checkpoint
    def term(block: Array) -> T:
        start = jnp.minimum(block * rows, len(x) - rows)  # the last block overlaps the one before
        new = start + jnp.arange(rows, dtype=block.dtype) >= block * rows
        own, *others = (jax.lax.dynamic_slice_in_dim(a, start, rows) for a in (x, *masses))
        return function(own, *(jnp.where(new, mass, 0) for mass in others))

    def add(state: tuple[T, T], block: Array) -> tuple[tuple[T, T], None]:
        before, step = state[0], jax.tree.map(jnp.add, term(block), state[1])
        after = jax.tree.map(jnp.add, before, step)
        return (after, jax.tree.map(lambda a, b, s: s - (a - b), after, before, step)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, jnp.int32(0)))
    return jax.lax.scan(add, (zeros, zeros), jnp.arange(count, dtype=jnp.int32))[0][0]


def kernel_sum(kernel: Kernel, x: Array, centers: Array, coef: Array) -> Array:
    """k(x, centers) @ coef, without holding the whole matrix."""

    def block(rows: Array) -> Array:
        return matmul(kernel.gram(rows, centers), coef)

    return in_blocks(block, x, len(centers))


def whitening(among: Float[Array, "m m"], used: Bool[Array, " m"] | None = None) -> Array:
    """The W for which W @ k(centers, x) are Nyström features, given k(centers, centers).

    W is the inverse Cholesky factor, after a jitter that outweighs rounding. Centres that are not
    `used` get a row and a column of zeros.
    """
    mask, jitter = _get_base_jitter(among, used)
    among = jnp.where(mask, among, 0)
    jitter *= _find_jitter_scale(*frozen((among, jitter)))
    return jnp.where(mask, factorize.inverse_factor(among + jnp.diag(jitter)), 0)


def whitened(among: Float[Array, "m m"], mixing: Float[Array, "m m"]) -> Array:
    """mixing @ among, for mixing = whitening(among): the features of the centres themselves.

    With among + jitter = LLᵀ and W = L⁻¹, that is Lᵀ − W·jitter. It takes no matrix product,
    unless `whitening` had to increase the jitter.
    """
    mask, jitter = _get_base_jitter(among, None)
    factor = factorize.cholesky(jnp.where(mask, among, 0) + jnp.diag(jitter))
    direct = jnp.where(mask, factor.T - mixing * jitter[None], 0)
    is_inverse = abs(factor.diagonal() * mixing.diagonal() - 1) < 1e-4
    has_base_jitter = jnp.all(is_inverse, where=mask.diagonal())
    operands = frozen((direct, mixing, among))
    features = jax.lax.cond(has_base_jitter, lambda d, w, k: d, lambda d, w, k: w @ k, *operands)
    return with_derivative_of(features, mixing @ among)


def _get_base_jitter(among: Array, used: Array | None) -> tuple[Array, Array]:
    """The mask of entries that count, and the jitter for entries that are correctly rounded."""
    diagonal = jnp.diagonal(among)
    used = diagonal != 0 if used is None else used & (diagonal != 0)
    jitter = jnp.where(used, (len(among) + 32) * epsilon(among) * diagonal, 1)
    return used[:, None] & used[None, :], jitter


def _find_jitter_scale(among: Array, jitter: Array) -> Array:
    """The least power of 4 at which half of the scaled `jitter` makes `among` positive definite.

    Distances between rows far from the origin lose digits to cancellation, so the rounding error
    of a kernel matrix can be thousands of times the rounding unit.
    """

    def is_too_small(scale: Array) -> Array:
        factor = factorize.cholesky(among + jnp.diag(scale / 2 * jitter))
        return ~jnp.isfinite(factor.diagonal()).all() & (scale < MAX_JITTER_SCALE)

    return jax.lax.while_loop(is_too_small, lambda scale: 4 * scale, jnp.ones((), among.dtype))
