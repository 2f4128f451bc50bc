"""Confidence intervals for weighted means of losses."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, draws
from shiftlab.checks import Numbers
from shiftlab.losses import require_number
from shiftlab.selection.observations import detect_counts
from shiftlab.tracing import compiled, divide, frozen, is_traced, square_root


class Interval(eqx.Module):
    """An estimate, its standard error, and a confidence interval that need not be symmetric."""

    value: Float[Array, ""]
    low: Float[Array, ""]
    high: Float[Array, ""]
    standard_error: Float[Array, ""]

    def __str__(self) -> str:
        if is_traced(self) or self.value.ndim:
            return repr(self)
        return f"{self.value:.4g} ({self.low:.4g} to {self.high:.4g})"


def average(losses: Any, weights: Any = None, *, level: ArrayLike = 0.95) -> Interval:
    """Σ weight·loss / Σ weight, with an interval that takes the weights as known.

    For weights that were estimated, use `estimate`, which allows for their error. Each row is one
    observation, unless `weights` are `Counts`, or whole numbers beside a list of distinct losses.

    >>> print(average([0, 0, 0, 1] * 25))
    0.25 (0.1729 to 0.3468)
    """
    array = checks.matrix(losses, "losses")
    rows, dtype = len(array), checks.float_type(array)
    losses = checks.vector(array, "losses", rows, dtype)
    weights, weight_type = draws.unwrap_weights(weights)
    weights = checks.row_weights(weights, "weights", rows, dtype)
    are_counts = detect_counts(weights, weight_type, losses[:, None], allow_small_counts=False)
    result = _average(losses, weights, are_counts, confidence(level, dtype))
    require_number(result.low, "The interval is NaN: a sum overflowed. Rescale losses or weights.")
    return result


def confidence(level: ArrayLike, dtype: Any) -> Numbers:
    """A checked confidence level."""
    return checks.setting(level, "level", dtype, above=0, most=0.9999)


@compiled
def _average(losses: Array, weights: Array, are_counts: ArrayLike, level: Array) -> Interval:
    share = weights / jnp.sum(weights)
    counts = jnp.where(are_counts & (weights >= 0.5), weights, 1)
    unit_share = share / counts
    losses = jnp.where((weights == 0) & ~jnp.isfinite(losses), 0, losses)
    value = jnp.sum(share * losses)
    errors = Errors(unit_share * (losses - value), counts)
    return interval(value, errors, jnp.where(weights == 0, 0, losses), share @ unit_share, level)


class Errors(NamedTuple):
    """The independent errors in an estimate: each of `values` occurs `counts` times."""

    values: Float[Array, " n"]
    counts: Float[Array, " n"]


def interval(
    value: Array, errors: Errors, losses: Array, inverse_size: Array, level: Array
) -> Interval:
    """The interval for a `value` whose error is about the sum of the independent `errors`.

    Weighted losses are skewed, and a few rows can carry most of their variance. So this is a score
    interval, in which the variance grows with the mean as the third moment says, with Student's
    quantile at Satterthwaite's degrees of freedom. Losses of 0 and 1 get at least Wilson's
    interval at the effective size 1 / `inverse_size`, since a sample with no mistakes has no
    variance. Below an effective size of 2 there is no telling, and the interval is unbounded.
    """
    unit = frozen(jnp.max(jnp.abs(errors.values)))  # so that no power overflows
    scaled = divide(errors.values, unit)
    second, third, fourth = (jnp.sum(errors.counts * scaled**power) for power in (2, 3, 4))
    normal = ndtri((1 + level) / 2)
    freedom = 1 - jnp.minimum(inverse_size, 0.5)
    spread = jnp.maximum(divide(fourth, second**2) - inverse_size, 0) / 2
    quantile = _student(normal, jnp.maximum(spread, inverse_size / freedom))
    variance = second / freedom
    tilt = quantile**2 * divide(third, second) / 2
    reach = square_root(tilt**2 + quantile**2 * variance)
    low = jnp.where(inverse_size > 0.5, -jnp.inf, value + unit * (tilt - reach))
    high = jnp.where(inverse_size > 0.5, jnp.inf, value + unit * (tilt + reach))

    floor, ceiling = get_loss_range(losses)
    binary = ceiling == 1
    value = jnp.where((value < floor) | (value > ceiling), jnp.clip(value, floor, ceiling), value)
    lowest, highest = _wilson(jnp.clip(value, 0, 1), normal**2 * inverse_size)
    low = jnp.where(binary, jnp.minimum(low, lowest), low)
    high = jnp.where(binary, jnp.maximum(high, highest), high)
    low, high = jnp.clip(low, floor, value), jnp.clip(high, value, ceiling)
    return Interval(value, low, high, unit * square_root(variance))


def get_loss_range(losses: Array) -> tuple[Array, Array]:
    """The bounds on a mean loss: 0 below if no loss is negative, and 1 above if each is 0 or 1."""
    is_binary = jnp.all((losses == 0) | (losses == 1))
    return jnp.where(jnp.all(losses >= 0), 0, -jnp.inf), jnp.where(is_binary, 1, jnp.inf)


def _student(z: Array, inverse: Array) -> Array:
    """Student's quantile from the normal one, by Fisher's series in 1 / degrees of freedom."""
    first, second = (z**2 + 1) / 4, (5 * z**4 + 16 * z**2 + 3) / 96
    third = (3 * z**6 + 19 * z**4 + 17 * z**2 - 15) / 384
    return z * (1 + inverse * (first + inverse * (second + inverse * third)))


def _wilson(rate: Array, pull: Array) -> tuple[Array, Array]:
    """The roots p of (p − rate)² = pull·p·(1 − p)."""
    middle, reach = rate + pull / 2, square_root(pull * rate * (1 - rate) + pull**2 / 4)
    return (middle - reach) / (1 + pull), (middle + reach) / (1 + pull)
