"""Dense factorisations, with derivatives that are cheaper or more stable than JAX's own."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jaxtyping import Array, Float

from shiftlab.tracing import epsilon, frozen, get_full_precision, matmul

Square = Float[Array, "m m"]


def cholesky(matrix: Square) -> Square:
    """The lower triangular L with LLᵀ = matrix, with no derivative."""
    return jax.lax.linalg.cholesky(frozen(matrix), symmetrize_input=False)


def solve(matrix: Square, sides: Array, product: Callable[[Array], Array] | None = None) -> Array:
    """matrix⁻¹ @ sides, for a symmetric positive definite matrix; NaN for any other.

    Derivatives go through `product`, if given: the same map, with a cheaper derivative.
    """
    factor = cholesky(matrix)

    def substitute(_: Callable, sides: Array) -> Array:
        return jax.scipy.linalg.cho_solve((factor, True), sides)

    return jax.lax.custom_linear_solve(
        product or (lambda x: matrix @ x), sides, substitute, symmetric=True
    )


def eigh(matrix: Square) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of a symmetric matrix, with no derivative."""
    values, vectors = jnp.linalg.eigh(frozen(matrix), symmetrize_input=False)
    return values, vectors


@jax.custom_jvp
def inverse_factor(matrix: Square) -> Square:
    """L⁻¹, where LLᵀ = matrix and L is lower triangular."""
    factor = cholesky(matrix)
    size = len(factor)
    step = max(-(-size // 6), 512)  # panels of columns skip the zeros above the diagonal
    panels = []
    for start in range(0, size, step):
        units = jnp.eye(size - start, min(step, size - start), dtype=factor.dtype)
        panel = jax.scipy.linalg.solve_triangular(factor[start:, start:], units, lower=True)
        panels.append(jnp.pad(panel, [(start, 0), (0, 0)]))
    return jnp.hstack(panels)


@inverse_factor.defjvp
def _(primals: tuple[Square], tangents: tuple[Square]) -> tuple[Square, Square]:
    inverse = inverse_factor(*primals)
    with jax.default_matmul_precision(get_full_precision()):
        inner = inverse @ tangents[0] @ inverse.T
        return inverse, -(jnp.tril(inner) + jnp.tril(inner, -1)) / 2 @ inverse


def small_inverse_factor(matrix: Square) -> Square:
    """`inverse_factor` by plain elimination, which is faster for a large batch of tiny matrices."""
    index = jnp.arange(len(matrix))

    def eliminate(k: Array, both: Array) -> Array:
        row = both[k] * jax.lax.rsqrt(both[k, k])
        below = jnp.where(index > k, row[: len(matrix)], 0)
        return jnp.where((index == k)[:, None], row[None], both - jnp.outer(below, row))

    both = jnp.hstack([matrix, jnp.eye(len(matrix), dtype=matrix.dtype)])
    return jax.lax.fori_loop(0, len(matrix), eliminate, both)[:, len(matrix) :]


def _svd(matrix: Square) -> tuple[Array, ...]:
    """Divide and conquer is fast, but only QR iteration keeps a graded matrix's small values."""
    matrix = frozen(matrix)
    fast = tuple(jax.lax.linalg.svd(matrix))
    if jax.default_backend() != "cpu":
        return fast
    # Under `vmap`, a `cond` would run both algorithms on every matrix.
    return jax.custom_batching.sequential_vmap(_refine_svd)(matrix, fast)


def _refine_svd(matrix: Square, fast: tuple[Array, ...]) -> tuple[Array, ...]:
    return jax.lax.cond(
        fast[1][-1] < epsilon(matrix) ** 0.5 * fast[1][0],
        lambda: tuple(jax.lax.linalg.svd(matrix, algorithm=jax.lax.linalg.SvdAlgorithm.QR)),
        lambda: fast,
    )


@jax.custom_jvp
def polar(matrix: Square) -> Square:
    """The orthogonal Q for which Qᵀ @ matrix is symmetric and positive semidefinite.

    Unlike that of singular vectors, its derivative is finite where singular values coincide.
    """
    left, _, right = _svd(matrix)
    return matmul(left, right)


@polar.defjvp
def _(primals: tuple[Square], tangents: tuple[Square]) -> tuple[Square, Square]:
    rotation, (_, values, right) = polar(*primals), _svd(*primals)

    def solve(_: Callable, sides: Square) -> Square:
        return right.T @ (right @ sides @ right.T / (values[:, None] + values[None])) @ right

    with jax.default_matmul_precision(get_full_precision()):
        stretch, moved = rotation.T @ primals[0], rotation.T @ tangents[0]
        turn = jax.lax.custom_linear_solve(
            lambda turn: stretch @ turn + turn @ stretch, moved - moved.T, solve, symmetric=True
        )
        return rotation, rotation @ turn
