"""Sensitivity to a shift that is confined to the tail of a column.

The MMD and the Kolmogorov–Smirnov distance are dominated by the sampling noise of the bulk, and
uniformly drawn centres can miss a rare cluster. Nothing here depends on a row's sample.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy.special import rel_entr

from shiftlab.backend import namespace
from shiftlab.tracing import frozen

TAIL_THRESHOLD = 5.0
"""A standardised value of larger magnitude is in the tail."""

TAIL_SCALE = 10.0
"""The excess over `TAIL_THRESHOLD` at which compression halves a difference."""

TAIL_CENTER_FRACTION = 0.25
"""The expected fraction of centres that are rows with a value in the tail, if there are enough."""

MIN_TAIL_ROWS = 8

WITNESS_TOLERANCE = 1e-2
"""A difference between values of `compute_max_witness` that counts as a tie."""


def compress_tails(x: Float[Array, "n d"]) -> Float[Array, "n d"]:
    """Standardised values, which grow logarithmically beyond `TAIL_THRESHOLD`.

    A heavy tail stays within a kernel's range, and float32 distances keep their precision.
    """
    xp = namespace(x)
    bulk = xp.clip(x, -TAIL_THRESHOLD, TAIL_THRESHOLD)
    excess = xp.minimum(abs(x - bulk), 1e9)
    return bulk + TAIL_SCALE * xp.sign(x) * xp.log1p(excess / TAIL_SCALE)


def compute_center_weights(
    x: Float[Array, "n d"], counts: Float[Array, " n"]
) -> Float[Array, " n"]:
    """Sampling weights for centres: `counts`, raised for rows with a value in the tail."""
    xp = namespace(x, counts)
    in_tail = (abs(x) > TAIL_THRESHOLD).any(axis=1)
    tail_count = (counts * in_tail).sum()
    odds = TAIL_CENTER_FRACTION / (1 - TAIL_CENTER_FRACTION)
    factor = odds * (counts.sum() - tail_count) / xp.maximum(tail_count, 1)
    return xp.where(in_tail, counts * xp.maximum(factor, 1), counts)


def compute_max_witness(
    witness: Float[Array, "centers lanes"], smaller_size: Array
) -> Float[Array, " lanes"]:
    """The largest squared z-score of the witness function, mean k(c, test) − mean k(c, train).

    The variance is that over the lanes plus that of four rows, so one row alone is no evidence.
    """
    squares = frozen(witness) ** 2
    variance = squares.mean(axis=1, keepdims=True) + (2 / frozen(smaller_size)) ** 2
    return jnp.max(squares / variance, axis=0)


def bound_tail_p_value(pooled_cdf: Int[np.ndarray, " k"], test_cdf: Int[np.ndarray, " k"]) -> float:
    """A valid p-value for the number of test rows among a column's most extreme rows.

    The arguments are cumulative counts at the column's distinct values. The tails hold up to 1/8
    of the rows, in steps of √2. Each has a Chernoff bound, and Bonferroni's inequality joins them.
    """
    total, test_count = pooled_cdf[-1], test_cdf[-1]
    step_count = int(2 * np.log2(total / 8 / MIN_TAIL_ROWS) + 1)
    if step_count < 1:
        return 1.0
    limits = MIN_TAIL_ROWS * 2 ** (np.arange(step_count) / 2)
    lower = pooled_cdf.searchsorted(limits)
    upper = np.maximum(pooled_cdf.searchsorted(total - limits, side="right") - 1, 0)
    sizes = np.r_[pooled_cdf[lower], total - pooled_cdf[upper]]
    observed = np.r_[test_cdf[lower], test_count - test_cdf[upper]]
    expected = sizes * (test_count / total)
    deviance = rel_entr(observed, expected) + rel_entr(sizes - observed, sizes - expected)
    return float(min(2 * len(sizes) * np.exp(-deviance.max()), 1))
