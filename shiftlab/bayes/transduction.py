"""The predictor with the least expected squared error, from samples of a posterior."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from shiftlab import checks
from shiftlab.errors import InputError
from shiftlab.intake import take
from shiftlab.losses import require_number, widen_integers
from shiftlab.operators import in_blocks
from shiftlab.tracing import compiled, frozen, is_traced

OfRow = Callable[[Any, Array], Array]

MAX_LOG_RATIO = 80.0
"""Keeps the density ratio of a sample of weight 0 finite in float32."""


class Transduction(eqx.Module):
    """Predictions, each from its own weighting of the samples.

    Attributes:
        mean: The prediction for each row.
        effective_size: How many samples each prediction rests on. If it is small, draw more.
    """

    mean: Float[Array, "n ..."]
    effective_size: Float[Array, " n"]


def transduce(
    mean: OfRow,
    log_density: OfRow | None,
    samples: Any,
    x: Any,
    *,
    unlabelled: Any = None,
    weights: Any = None,
) -> Transduction:
    """(4.5): f(x) = Σₛ p(x | θₛ) E[y | x, θₛ] / Σₛ p(x | θₛ), over samples θₛ of p(θ | data).

    The row that is to be predicted is itself evidence about θ, so each has its own posterior.

    Args:
        mean: mean(θ, row) = E[y | row, θ], for one sample and one row. It may be an array.
        log_density: log_density(θ, row) = log p(row | θ). None gives the plain average (4.7).
        samples: An array, or a pytree of them, with one sample at each place of the first axis.
        x: The rows to predict. In a 1-D array, each row is a number.
        unlabelled: Further rows from the test distribution, which the samples have not seen (4.8).
        weights: One for each sample, if they come from importance sampling or a grid.

    >>> centers = np.array([-1.0, 1.0])
    >>> found = transduce(lambda c, x: c, lambda c, x: -((x - c) ** 2) / 2, centers, [0.5])
    >>> round(float(found.mean[0]), 4)  # tanh 0.5
    0.4621
    """
    samples = jax.tree.map(lambda leaf: widen_integers(checks.numeric(leaf, "samples")), samples)
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(samples)}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise InputError(
            "samples must be arrays with one length of first axis, a place for each sample, but "
            f"their shapes are {jax.tree.map(np.shape, samples)}."
        )
    x = widen_integers(checks.numeric(x, "x"))
    rows, dtype = checks.matrix(x, "x"), checks.float_type(x, *jax.tree.leaves(samples))
    if rows.dtype.kind == "f":  # refuse a column whose variation rounding would erase
        rows = take({"x": rows}, center=False)[1][0]
    if unlabelled is not None:
        unlabelled = widen_integers(checks.matrix(unlabelled, "unlabelled"))
        if log_density is None or unlabelled.shape[1] != rows.shape[1]:
            raise InputError("unlabelled needs a log_density, and rows with the columns of x.")
    weights = checks.row_weights(weights, "weights", lengths.pop()[0], dtype)
    found = _transduce(mean, log_density, samples, rows, x.shape[1:], unlabelled, weights)
    if not is_traced(found) and jnp.isnan(found.effective_size).any():
        raise InputError(
            f"No sample gives row {jnp.isnan(found.effective_size).argmax()} of x a finite log "
            "density, or one gives NaN. Check log_density, or draw more samples."
        )
    require_number(found.mean, "mean returns NaN or infinity for a sample and a row of x.")
    return found


@compiled
def _transduce(
    mean: OfRow,
    log_density: OfRow | None,
    samples: Any,
    x: Array,
    shape: tuple[int, ...],
    unlabelled: Array | None,
    weights: Array,
) -> Transduction:
    def table(function: OfRow, rows: Array) -> Array:
        by_sample = jax.vmap(function, (0, None))
        return jax.vmap(lambda row: by_sample(samples, row.reshape(shape)))(rows)

    def log_densities(rows: Array) -> Array:
        if log_density is None:
            return jnp.zeros((len(rows), len(weights)), weights.dtype)
        values = table(log_density, rows)
        if math.prod(values.shape[2:]) != 1:
            raise InputError(
                f"log_density must return one number for a row, not the shape {values.shape[2:]}. "
                "Sum it over the columns."
            )
        return values.reshape(len(rows), -1)

    # Through log 0, the derivative in a weight of 0 would be lost, so it is a separate factor.
    is_zero = weights == 0
    logits = jnp.log(jnp.where(is_zero, 1, weights))
    factors = jnp.where(is_zero, weights, 1)
    if unlabelled is not None:
        logits += _total(log_densities, unlabelled, len(weights))

    def block(rows: Array) -> Array:
        scores = logits[None] + log_densities(rows)
        scores -= frozen(
            jnp.max(scores, axis=1, keepdims=True, where=~is_zero[None], initial=-jnp.inf)
        )
        shares = factors[None] * jnp.exp(jnp.minimum(scores, MAX_LOG_RATIO))
        shares /= jnp.sum(shares, axis=1, keepdims=True)
        values = table(mean, rows).reshape(*shares.shape, -1)
        average = jnp.sum(shares[:, :, None] * values, axis=1)
        return jnp.column_stack([1 / jnp.sum(shares**2, axis=1), average])

    found = in_blocks(block, x, len(weights))
    outputs = jax.eval_shape(lambda rows: table(mean, rows), x[:1]).shape[2:]
    return Transduction(found[:, 1:].reshape(len(x), *outputs), found[:, 0])


def _total(log_densities: Callable[[Array], Array], rows: Array, samples: int) -> Array:
    """Each sample's log-likelihood of all `rows`, up to a constant, a block at a time."""

    def relative(rows: Array) -> Array:
        values = log_densities(rows)
        return jnp.sum(values - jnp.max(values, axis=1, keepdims=True), axis=0)

    size = min(len(rows), max(2**19 // samples, 16))
    whole = len(rows) // size * size
    blocks = rows[:whole].reshape(-1, size, rows.shape[1])
    add = jax.checkpoint(lambda total, block: (total + relative(block), None))
    return jax.lax.scan(add, relative(rows[whole:]), blocks)[0]
