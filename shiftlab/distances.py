"""Distances between rows, and their median."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab.backend import namespace
from shiftlab.tracing import (
    divide,
    epsilon,
    frozen,
    get_full_precision,
    square_root,
    with_derivative_of,
)


def squared_distances(x: Float[Array, "n d"], y: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """|xᵢ − yⱼ|², and exactly 0 between equal rows.

    A few columns are subtracted directly, which is exact however close the rows lie. More go
    through a matrix product, which is faster, and accurate for rows centred near the origin.
    """
    if x.shape[1] <= 4:
        terms = [_difference(x[:, k, None], y[None, :, k]) ** 2 for k in range(x.shape[1])]
        return sum(terms[1:], terms[0])
    xp, across, down = namespace(x, y), (x**2).sum(axis=1)[:, None], (y**2).sum(axis=1)[:, None]
    with jax.default_matmul_precision(get_full_precision()):
        # NumPy's `@` would leave BLAS threads spinning.
        squares = across + down.T - 2 * xp.einsum("id,dj->ij", x, y.T.copy())
        squares = xp.where(squares < 4 * epsilon(x) * (across + down.T), 0, squares)
        if xp is np:
            return squares
        # As one product, the derivative is two more products and no pass over the matrix.
        left, right = (
            xp.hstack([-2 * x, across, xp.ones_like(across)]),
            xp.hstack([y, xp.ones_like(down), down]),
        )
        return with_derivative_of(squares, left @ right.T)


def _difference(a: Array, b: Array) -> Array:
    """a − b, kept at 0 for equal numbers where a fused multiply-add would round only one."""
    xp = namespace(a, b)
    return a - b if xp is np else with_derivative_of(xp.where(a == b, 0, a - b), a - b)


def _above_diagonal(matrix: Float[Array, "n n"]) -> Array:
    """Each entry above the diagonal once, and some zeros: the triangle, folded into a rectangle."""
    xp, size = namespace(matrix), len(matrix)
    half = (size + 1) // 2
    row, column = xp.arange(half)[:, None], xp.arange(size)[None]
    folded = xp.where((column < row) & (row < size // 2), matrix[::-1, ::-1][:half], 0)
    return xp.where(column > row, matrix[:half], folded).ravel()


def _reaching(keys: Array, weights: Array, goal: Array) -> Array:
    """The least of the non-negative `keys` up to which the weights sum to `goal`.

    XLA sorts slowly, so there it is found bit by bit.
    """
    if namespace(keys, weights) is np:
        if (each := weights.max()) > 0 and np.array_equal(weights > 0, live := weights == each):
            return np.partition(keys[live], place := math.ceil(goal / each) - 1)[place]
        order = keys.argsort()
        return keys[order[weights[order].cumsum(dtype=float).searchsorted(goal)]]

    def refine(place: Array, found: Array) -> Array:
        higher = found | (np.int32(1 << 30) >> place.astype(np.int32))
        return jnp.where((weights * (keys < higher)).sum() < goal, higher, found)

    return jax.lax.fori_loop(np.int32(0), np.int32(31), refine, np.int32(0))


def median_distance(x: Float[Array, "n d"], weights: Float[Array, " n"]) -> Float[Array, ""]:
    """The weighted median distance between unequal rows; 1 if all rows are equal."""
    return median_root(*unequal_pairs(x, weights))


def unequal_pairs(x: Float[Array, "n d"], weights: Float[Array, " n"]) -> tuple[Array, Array]:
    """Each pair's squared distance, and its weight, which is 0 for equal rows."""
    xp, squares = namespace(x, weights), _above_diagonal(squared_distances(x, x))
    weights = frozen(weights / weights.max()).astype(np.float32)
    return squares, xp.where(squares > 0, _above_diagonal(xp.outer(weights, weights)), 0)


def median_root(squares: Array, pairs: Array) -> Float[Array, ""]:
    """The root of the median of `squares` under the weights `pairs`; 1 if none has weight."""
    xp = namespace(squares, pairs)
    bits = frozen(squares).astype(np.float32).view(np.int32)  # these sort as the numbers do
    middle = _reaching(bits, pairs, pairs.sum() / 2 * (1 - 2**-20))
    chosen = (abs(bits - middle) <= 8) & (pairs > 0)  # XLA may recompute `bits`, and round anew
    median = divide(xp.where(chosen, squares, 0).sum(), chosen.sum(dtype=squares.dtype))
    return xp.where(median > 0, square_root(median), 1)
