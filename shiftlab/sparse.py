"""SciPy sparse matrices as lists of entries, which JAX can multiply and differentiate."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from shiftlab import checks, intake
from shiftlab.checks import Numbers
from shiftlab.errors import InputError

STREAMS = 4
"""Entries from this many rows take turns, so that no addition waits for the one before."""

_TRUSTED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class SparseDesign(eqx.Module):
    """A sparse design of shape (features, rows). `coef @ design` is linear in its nonzeros."""

    features: Int[Array, " entries"]
    rows: Int[Array, " entries"]
    values: Float[Array, " entries"]
    shape: tuple[int, int] = eqx.field(static=True)

    @staticmethod
    def of(matrix: Any, dtype: DTypeLike, constant: bool = False) -> "SparseDesign":
        """The rows of a CSR array, each followed by a feature of 1 if `constant`."""
        (count, width), ones = matrix.shape, matrix.shape[0] * constant
        index = np.arange(count, dtype=np.int32)
        size = matrix.nnz + ones
        spare = np.arange(STREAMS * rounded_up(-(-size // STREAMS), 16) - size)
        features = matrix.indices, np.full(ones, width), spare % width
        rows = np.repeat(index, np.diff(matrix.indptr)), index[:ones], spare % count
        values = checks.cast(matrix.data, dtype, "A sparse matrix"), np.ones(ones), 0 * spare

        def dealt(parts: tuple, dtype: DTypeLike) -> Numbers:
            return np.column_stack(np.split(np.concatenate(parts, dtype=dtype), STREAMS)).ravel()

        lists = dealt(features, np.int32), dealt(rows, np.int32), dealt(values, dtype)
        return SparseDesign(*lists, (width + constant, count))

    def __len__(self) -> int:
        return self.shape[0]

    def __rmatmul__(self, coef: Array) -> Array:
        if coef.ndim > 1:
            return jnp.stack([own @ self for own in coef])
        terms = self._stored(coef).at[self.features].get(**_TRUSTED) * self.values
        sums = jnp.zeros(self.shape[1], terms.dtype).at[self.rows].add(terms, **_TRUSTED)
        return self._stored(sums)  # for the transposed product

    def _stored(self, vector: Array) -> Array:
        """`vector`, behind a branch. XLA would else recompute it for each entry that reads it."""
        return jax.lax.cond(self.rows[0] >= 0, lambda own: own, jnp.zeros_like, vector)

    def squares(self, weights: Float[Array, " rows"]) -> Float[Array, " features"]:
        """Σ weight·x² for each feature."""
        return weights @ SparseDesign(self.rows, self.features, self.values**2, self.shape[::-1])


def side_by_side(left: Any, right: Any) -> Any:
    """One design with the rows of two, which are both sparse or both dense."""
    if not isinstance(left, SparseDesign):
        return jnp.hstack([left, right])
    width, count = left.shape
    return SparseDesign(
        jnp.append(left.features, right.features),
        jnp.append(left.rows, right.rows + count),
        jnp.append(left.values, right.values),
        (width, count + right.shape[1]),
    )


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def checked(matrix: Any, name: str) -> Any:
    """A SciPy matrix, or a dense one, as a CSR array of finite numbers."""
    import scipy.sparse

    if not is_sparse(matrix):
        matrix = checks.matrix(matrix, name)
    elif matrix.dtype.kind in "iu" and not getattr(matrix, "has_canonical_format", True):
        matrix = matrix.copy()  # `astype` would first sum duplicate entries, as narrow integers
        matrix.data = matrix.data.astype(np.float64)
    rows = scipy.sparse.csr_array(matrix)
    if rows.ndim != 2 or 0 in rows.shape:
        raise InputError(f"{name} must have rows and columns, but its shape is {rows.shape}.")
    if not np.isfinite(rows.data).all():
        raise InputError(f"{name} has NaN or infinity. Fill in or remove such values first.")
    return rows


def take(
    tables: dict[str, Any], *, weights: Any = None, weights_name: str = "weights"
) -> tuple[intake.Intake, list[Any], Numbers]:
    """`intake.take` with no centring. If any table is sparse, all come back as CSR arrays."""
    if not any(map(is_sparse, tables.values())):
        return intake.take(tables, center=False, weights=weights, weights_name=weights_name)
    matrices = [checked(table, name) for name, table in tables.items()]
    count, width = matrices[0].shape
    origin = np.zeros(width, checks.float_type(*matrices))
    later = intake.Intake(origin, origin, None)
    for name, matrix in zip(tables, matrices, strict=True):
        later.require_width(matrix, name)
    return later, matrices, checks.row_weights(weights, weights_name, count, origin.dtype)


def rounded_up(size: int, steps: int = 2) -> int:
    """`size` plus at most 1 / `steps` of it, so that similar data share a compiled program.

    >>> [rounded_up(size) for size in (0, 9, 190, 256, 257)]
    [8, 12, 192, 256, 384]
    """
    unit = 2 ** max((int(size) // steps).bit_length() - 1, 0)
    return max(-(-int(size) // unit) * unit, 8)
