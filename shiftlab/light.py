"""Closed forms, which cost less to compute than to compile or to hand to XLA.

Such a function is written once, against `backend.namespace` and the factorisations here. `hosted`
runs it in NumPy on concrete input, and compiles it under a trace.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shiftlab import factorize
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.tracing import compiled, epsilon


def hosted[T](function: Callable[..., T], most: float = np.inf) -> Callable[..., T]:
    """`function`, given NumPy arrays if none is traced or has over `most` entries.

    As in JAX, a fault is a silent NaN.
    """
    program, silent = compiled(function), np.errstate(all="ignore")(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> T:
        leaves, structure = jax.tree.flatten(arguments)
        for place, leaf in enumerate(leaves):
            if isinstance(leaf, jax.core.Tracer) or getattr(leaf, "size", 0) > most:
                return program(*arguments)
            if not isinstance(leaf, np.ndarray) and isinstance(leaf, jax.Array):
                leaves[place] = np.asarray(leaf)
        return silent(*jax.tree.unflatten(structure, leaves))

    return call


def hosted_if_small[T](function: Callable[..., T]) -> Callable[..., T]:
    """For a function with many passes over its rows, which XLA fuses and NumPy does not."""
    return hosted(function, 2**14)


def wide(array: Numbers) -> Numbers:
    """A NumPy array in float64, whatever JAX's settings; a JAX array as it is."""
    return array.astype(np.float64, copy=False) if namespace(array) is np else array


def inverse_factor(matrix: Numbers) -> Numbers:
    """`factorize.inverse_factor`, in the namespace of `matrix`."""
    if namespace(matrix) is jnp:
        return factorize.inverse_factor(matrix)
    try:  # an upper triangle needs no pivots, so its inverse is exactly triangular
        return np.linalg.inv(np.linalg.cholesky(matrix).T).T
    except np.linalg.LinAlgError:
        return matrix * np.nan


def polar(matrix: Numbers) -> Numbers:
    """`factorize.polar`, in the namespace of `matrix`."""
    if namespace(matrix) is jnp:
        return factorize.polar(matrix)
    if not np.isfinite(matrix).all():
        return matrix * np.nan
    left, values, right = np.linalg.svd(matrix)
    if values[-1] < epsilon(matrix) ** 0.5 * values[0]:  # only QR iteration keeps such values
        from scipy.linalg import svd  # slow to import

        left, _, right = svd(matrix, lapack_driver="gesvd")
    return left @ right


def ridges(
    matrix: Numbers, shifts: Numbers, side: Numbers
) -> tuple[Numbers, Numbers, Callable[[Numbers], Numbers]]:
    """For each shift c > 0, log det(matrix + c·I) and (matrix + c·I)⁻¹ side.

    The third result sums those inverses, given a weight for each. NumPy shares one
    eigendecomposition. That has no derivative where eigenvalues coincide, so JAX factorises each.
    """
    xp = namespace(matrix, shifts, side)
    identity = xp.eye(len(side), dtype=side.dtype)
    if xp is np:
        # Taken relative to a middle shift, small eigenvalues survive beside huge ones.
        middle = shifts[len(shifts) // 2]
        factor = inverse_factor(matrix + middle * identity)
        values, vectors = np.linalg.eigh(np.nan_to_num(factor @ factor.T))
        basis, scales = factor.T @ vectors, 1 / (1 + (shifts - middle)[:, None] * values)
        volumes = -np.log(scales).sum(axis=1) - 2 * np.log(factor.diagonal()).sum()
        return volumes, scales * (side @ basis) @ basis.T, lambda w: basis * (w @ scales) @ basis.T

    @jax.checkpoint
    def solve(shift: Numbers) -> tuple[Numbers, Numbers]:
        factor = inverse_factor(matrix + shift * identity)
        return -2 * jnp.log(factor.diagonal()).sum(), factor @ side @ factor

    @jax.checkpoint
    def add(total: Numbers, node: tuple) -> tuple[Numbers, None]:
        factor = inverse_factor(matrix + node[0] * identity)
        return total + node[1] * factor.T @ factor, None

    volumes, solutions = jax.lax.map(solve, shifts)
    return volumes, solutions, lambda w: jax.lax.scan(add, 0 * identity, (shifts, w))[0]
