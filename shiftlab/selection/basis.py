"""Linear models in a fixed basis (7.1), and the small matrices that describe their fits."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from shiftlab import checks
from shiftlab.errors import InputError
from shiftlab.tracing import epsilon, nan_unless

Basis = Callable[[Float[Array, "n d"]], Any]
"""Maps rows to the values of t functions, of shape (n, t). None is `Powers(1)`."""

Columns = Float[Array, "t n"]
Square = Float[Array, "t t"]

FEW = 3
"""Up to this many functions, arithmetic is written out entry by entry. Under `vmap`, XLA's matrix
products and reductions take several times as long on such small matrices."""

COLLINEAR = (
    "The basis functions are collinear on the rows that carry weight, or nearly so. Give more "
    "rows or fewer functions, flatten the weights, centre x, or use float64."
)


class Powers(eqx.Module):
    """The basis 1, x, …, x^degree, with the powers of each column and no products of two.

    >>> Powers(2)(jnp.array([[3.0]])).tolist()
    [[1.0, 3.0, 9.0]]
    """

    degree: int = eqx.field(static=True)

    def __init__(self, degree: int) -> None:
        self.degree = checks.count(degree, "degree", 0)

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n t"]:
        x = x.astype(checks.float_type(x)) if x.dtype.kind in "biu" else x
        powers = [x**power for power in range(1, self.degree + 1)]
        return jnp.concatenate([jnp.ones_like(x[:, :1]), *powers], axis=1)


def expand(basis: Basis | None, x: Float[Array, "n d"]) -> Columns:
    """The basis at each row, with a column for each row of `x`."""
    values = jnp.asarray((Powers(1) if basis is None else basis)(x), x.dtype)
    if values.ndim != 2 or len(values) != len(x):
        raise InputError(
            f"basis must map rows of shape {x.shape} to ({len(x)}, functions), not {values.shape}."
        )
    return values.T


def times(matrix: Array, other: Array) -> Array:
    """matrix @ other, for a matrix with a column for each basis function."""
    if len(other) > FEW:
        return matrix @ other
    return functools.reduce(
        jnp.add, (matrix[:, k, None] * row[None] for k, row in enumerate(other))
    )


def _total(array: Array) -> Array:
    """The sum over the first axis, which has an entry for each basis function."""
    return jnp.sum(array, axis=0) if len(array) > FEW else functools.reduce(jnp.add, array)


def moments(columns: Columns, weights: Float[Array, " n"], other: Columns | None = None) -> Square:
    """Σ weight·φφᵀ, or Σ weight·φψᵀ with the functions ψ of another basis."""
    if len(columns) > FEW:
        return (columns * weights[None]) @ (columns if other is None else other).T
    rows, ones = columns.T, jnp.ones_like(weights)
    others = rows if other is None else other.T

    def entry(i: int, j: int) -> Array:
        i, j = sorted((i, j)) if other is None else (i, j)
        return (rows[:, i] * others[:, j] * weights) @ ones

    return jnp.array([[entry(i, j) for j in range(others.shape[1])] for i in range(len(columns))])


@jax.custom_jvp
def inverse(matrix: Square) -> Square:
    """The inverse of such moments, by Gauss-Jordan steps, or NaN where rounding would ruin it."""
    index = jnp.arange(len(matrix))

    def sweep(k: Array, a: Square) -> Square:
        pivot = nan_unless(a[k, k] > 100 * epsilon(a) * matrix[k, k], a[k, k])
        own = index == k
        row = jnp.where(own, -1, a[k])
        return jnp.where(own[:, None] | own[None], 0, a) - row[:, None] * row[None] / pivot

    return -jax.lax.fori_loop(0, len(matrix), sweep, matrix)


@inverse.defjvp
def _(primals: tuple[Square], tangents: tuple[Square]) -> tuple[Square, Square]:
    found = inverse(*primals)
    return found, -times(found, times(tangents[0], found))


def leverage(columns: Columns, inverted: Square) -> Float[Array, " n"]:
    """φᵀ·inverted·φ at each row."""
    if len(columns) > FEW:
        return jnp.einsum("tn,tn->n", columns, inverted @ columns)
    return _total(columns * times(inverted, columns))


def covariance(test: Square, first: Square, cross: Square, second: Square) -> Float[Array, ""]:
    """tr(U L₁ L₂ᵀ), where Lᵢ = (XᵀWᵢX)⁻¹XᵀWᵢ, from U, the two inverses, and XᵀW₁W₂X."""
    return _total(_total(times(test, first) * times(second, cross)))
