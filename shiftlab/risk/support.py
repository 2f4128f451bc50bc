"""The allowance for test rows that lie beyond the support of the training rows."""

import dataclasses

import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float

from shiftlab.risk.intervals import Interval, get_loss_range
from shiftlab.tracing import divide, frozen, square_root
from shiftlab.weights import Sample, Samples


def measure_unsupported_fraction(samples: Samples) -> Float[Array, ""]:
    """The largest fraction of test rows beyond all training rows on one score, less chance.

    The scores are each standardised column, the distance from the centre, and the projection on
    the difference between the means, to which a row's own observation does not contribute.
    """
    train, test = frozen((samples.train, samples.test))
    direction = test.share @ test.x - train.share @ train.x

    def compute_scores(sample: Sample, sign: int) -> Float[Array, "n 2"]:
        squared_norms = jnp.sum(sample.x**2, axis=1)
        projections = sample.x @ direction - sign * sample.draw_share * squared_norms
        return jnp.column_stack([squared_norms, projections])

    def measure_outside(train_scores: Array, test_scores: Array) -> Float[Array, ""]:
        mask = train.share[:, None] > 0
        lowest = train_scores.min(axis=0, keepdims=True, where=mask, initial=jnp.inf)
        highest = train_scores.max(axis=0, keepdims=True, where=mask, initial=-jnp.inf)
        is_outside = (test_scores < lowest) | (test_scores > highest)
        return jnp.max(test.share @ is_outside.astype(test.share.dtype))

    by_column = measure_outside(train.x, test.x)
    jointly = measure_outside(compute_scores(train, -1), compute_scores(test, 1))
    # Without a shift, the fraction beyond each extreme is exponential with a mean of 1 / size.
    expected = (1 + jnp.log(2.0 * train.x.shape[1] + 4)) / train.size
    return jnp.maximum(jnp.maximum(by_column, jointly) - expected, 0)


def widen_for_extrapolation(
    interval: Interval, fraction: Array, losses: Array, share: Array, level: Array
) -> Interval:
    """Let the mean loss of this `fraction` of the test rows differ from its estimate.

    No training row shows that mean, so it is as uncertain as a single loss: it may be off by the
    normal quantile of `level` times the standard deviation of the `losses` under `share`.
    """
    residuals = losses - jnp.sum(share * losses)
    scale = frozen(jnp.max(jnp.abs(residuals)))  # so that no square overflows
    std = scale * square_root(jnp.sum(share * divide(residuals, scale) ** 2))
    margin = ndtri((1 + level) / 2) * std
    floor, ceiling = get_loss_range(losses)
    low = interval.low - fraction * jnp.minimum(margin, interval.value - floor)
    high = interval.high + fraction * jnp.minimum(margin, ceiling - interval.value)
    return dataclasses.replace(
        interval, low=jnp.maximum(low, floor), high=jnp.minimum(high, ceiling)
    )
