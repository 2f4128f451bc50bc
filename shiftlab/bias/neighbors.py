"""Exact nearest neighbours."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.distances import squared_distances
from shiftlab.operators import in_blocks
from shiftlab.tracing import compiled, frozen, is_traced

TREE_COLUMNS = 6
"""Beyond this, comparing all pairs is faster than a k-d tree."""


def nearest(x: Numbers, among: Numbers, count: int) -> Numbers:
    """For each row of `x`, the `count` nearest rows of `among`, the nearest first."""
    # Ties go by a shuffled order, or a table sorted by label would favour its first class.
    order: Numbers = np.random.default_rng(0).permutation(len(among)).astype(np.int32)
    if is_traced(x, among) or x.shape[1] > TREE_COLUMNS:
        return _compare_all(frozen(x), frozen(among), order, count)
    found = _tree(np.asarray(among)[order]).query(x, count, workers=-1 if len(x) > 5000 else 1)
    return order[found[1].reshape(len(x), count)]


def others(x: Numbers, count: int) -> Numbers:
    """For each row, the `count` nearest other rows, the nearest first."""
    found = on_host(nearest(x, x, count + 1))
    past_itself = (found == np.arange(len(x))[:, None]).cumsum(axis=1, dtype=np.int32) > 0
    return namespace(found).where(past_itself[:, :-1], found[:, 1:], found[:, :-1])


def spatial_order(x: Numbers) -> np.ndarray:
    """An order in which near rows are near in memory; the given order under a trace."""
    return np.arange(len(x)) if is_traced(x) or x.shape[1] > TREE_COLUMNS else _tree(x).indices


def on_host(tree: Any) -> Any:
    """Concrete results as NumPy arrays, which need no compile to be cut at a new length."""
    return tree if is_traced(tree) else jax.device_get(tree)


def _tree(x: np.ndarray) -> Any:
    from scipy.spatial import KDTree  # slow to import, and Heckman's model has no use for it

    return KDTree(x)


@compiled
def _compare_all(
    x: Float[Array, "n d"], among: Float[Array, "m d"], order: Int[Array, " m"], count: int
) -> Array:
    """Selection is slow, so it sees only each group's minimum, and then the best groups in full."""
    size = min(math.isqrt(len(among) // count), 32)
    groups = -(-len(among) // size)
    padding = jnp.where(jnp.arange(size * groups) < len(among), 0, np.float32(np.inf))
    among = among[jnp.resize(order, (size * groups,))]

    def block(rows: Array) -> Array:
        squares = squared_distances(rows, among).astype(np.float32) + padding[None]
        least = functools.reduce(jnp.minimum, jnp.split(squares, size, axis=1))
        best = jax.lax.top_k(-least, count)[1]
        members = jnp.concatenate([best + groups * member for member in range(size)], axis=1)
        chosen = jax.lax.top_k(-jnp.take_along_axis(squares, members, axis=1), count)[1]
        return jnp.take_along_axis(members, chosen, axis=1)

    return order[in_blocks(block, x, len(among) // 8 + 1)]
