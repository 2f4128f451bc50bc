"""Both samples as a classifier's rows, in blocks, so that one program serves many row counts."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from shiftlab import draws
from shiftlab.backend import namespace, top
from shiftlab.tracing import is_traced
from shiftlab.weights.samples import Sample, Samples

BLOCK = 512
SEARCH_ROWS = 16_384
"""Models are chosen on at most this many distinct rows of each sample."""

FOLDS = 5


class Rows(eqx.Module):
    """Rows to classify, along the last axis of each array.

    Attributes:
        label: +1 for a test row and −1 for a training row.
        mass: Both samples get the same total: the harmonic mean of their effective sizes. So the
            log odds are the log ratio, and the summed loss has the scale of a log likelihood.
        count: The number of independent draws in each row of `some`. The variance of a sum over
            rows has mass² / count where single draws have mass².
    """

    x: Float[Array, "... d n"]
    label: Float[Array, "... n"]
    mass: Float[Array, "... n"]
    fold: Int[Array, "... n"]
    count: Float[Array, "... n"] | None = None

    @staticmethod
    def every(samples: Samples) -> "Rows":
        """All rows."""
        sides = [
            _Side(side.x, side.share, _assign_folds(side), side.size)
            for side in (samples.train, samples.test)
        ]
        return _join_sides(*sides)

    @staticmethod
    def some(samples: Samples) -> "Rows":
        """Up to `SEARCH_ROWS` random distinct rows of each sample, for cross-validation.

        A value that was drawn several times appears once for each fold that holds some of them.
        """
        train, train_count = _split_into_folds(samples.train)
        test, test_count = _split_into_folds(samples.test)
        count = namespace(train_count, test_count).concatenate([train_count, test_count])
        return dataclasses.replace(_join_sides(train, test), count=count)


class _Side(NamedTuple):
    x: Float[Array, "n d"]
    share: Float[Array, " n"]
    fold: Int[Array, " n"]
    size: Float[Array, ""]


def _assign_folds(sample: Sample) -> Int[Array, " n"]:
    return draws.folds(sample.seed, sample.position, FOLDS).argmax(axis=0)


def _split_into_folds(sample: Sample) -> tuple[_Side, Array]:
    """One row for each pair of a chosen value and a fold that holds it, and its number of draws."""
    index, share, count = sample.choose_with_counts(SEARCH_ROWS)
    xp = namespace(share, count)
    fractions = draws.split_counts(sample.seed, sample.value_position[index], count, FOLDS)
    is_held = ((fractions > 0) & (share > 0)[None]).T.ravel()
    if xp is np:
        pairs = np.flatnonzero(is_held)
    else:
        max_pairs = len(is_held) if sample.has_traced_counts else len(sample.x)
        pairs = top(is_held.astype(np.float32), min(max_pairs, len(is_held)))
    value, fold = xp.divmod(pairs, FOLDS)
    fraction = fractions[fold, value]
    size = share.sum() ** 2 / (share**2 / count).sum()
    side = _Side(sample.x[index[value]], share[value] * fraction / share.sum(), fold, size)
    return side, xp.where(fraction > 0, count[value] * fraction, 1)


def _join_sides(train: _Side, test: _Side) -> Rows:
    xp = namespace(*train, *test)
    dtype = train.x.dtype
    harmonic_mean = 2 * train.size * test.size / (train.size + test.size)
    return Rows(
        xp.concatenate([train.x, test.x]).T,
        xp.asarray(np.repeat([-1, 1], [len(train.x), len(test.x)]), dtype),
        (xp.concatenate([train.share, test.share]) * harmonic_mean).astype(dtype),
        xp.concatenate([train.fold, test.fold]).astype(np.int32),
    )


class Blocks(eqx.Module):
    """Rows in blocks, of which the first `count` matter.

    Concrete rows are padded to a power of 2, and to at least twice `SEARCH_ROWS`. Their count is an
    array, so the padding costs no time and a new count does not compile. Traced rows have a static
    count, which derivatives need.
    """

    rows: Rows
    count: Int[Array, ""] | int

    @staticmethod
    def of(rows: Rows) -> "Blocks":
        """`rows`, with zeros after them."""
        if traced := is_traced(rows):
            size = min(BLOCK, len(rows.mass))
        else:  # sorted by fold, so that most blocks are wholly held out or wholly kept
            size, order = BLOCK, np.argsort(rows.fold.astype(np.int8), kind="stable")
            order = order[rows.mass[order] > 0]
            rows = jax.tree.map(lambda a: a.T[order].T, rows)
        count = -(-len(rows.mass) // size)
        room = count if traced else max(2 ** (count - 1).bit_length(), 2 * SEARCH_ROWS // BLOCK)

        xp: Any = jnp if traced else np

        def split(a: Array) -> Array:
            a = xp.pad(a, [*[(0, 0)] * (a.ndim - 1), (0, room * size - a.shape[-1])])
            return xp.moveaxis(a.reshape(*a.shape[:-1], room, size), -2, 0)

        return Blocks(jax.tree.map(split, rows), count if traced else xp.array(count, np.int32))

    def sum[T](self, function: Callable[[Rows], T], wanted: Callable | None = None) -> T:
        """The sum of a pytree of arrays over the blocks. Any with no `wanted` row is skipped."""

        def block(i: Array) -> Rows:
            return jax.tree.map(lambda a: a[i], self.rows)

        term, count, order = jax.checkpoint(lambda i: function(block(i))), self.count, None
        if wanted is not None:
            needed = (wanted(self.rows) & (self.rows.mass > 0)).any(axis=1)
            count, order = needed.sum(dtype=jnp.int32), jnp.argsort(~needed)

        def add(i: Array, total: T) -> T:
            return jax.tree.map(jnp.add, total, term(i if order is None else order[i]))

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, 0))
        return jax.lax.fori_loop(0, count, add, zeros)
