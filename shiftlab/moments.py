"""Weighted means and deviations of columns."""

from jaxtyping import Array, Float

from shiftlab.backend import namespace
from shiftlab.tracing import frozen, square_root


def spread(values: Float[Array, "n ..."], weights: Float[Array, " n"]) -> tuple[Array, Array]:
    """The mean and deviation of a vector, or of each column. A constant gets a deviation of 1."""
    xp = namespace(values, weights)
    share, anchor = weights / weights.sum(), frozen(xp.asarray(values)[weights.argmax()])
    values = values - anchor[None]  # so that a constant is exactly 0
    live = (weights != 0).reshape(-1, *[1] * (values.ndim - 1))
    unit = frozen(xp.where(live, abs(values), 0).max(axis=0))  # so that no square overflows
    unit = xp.where(unit > 0, unit, 1)
    values = values / unit[None]
    mean = share @ values
    deviation = unit * square_root(share @ (values - mean[None]) ** 2)
    return anchor + unit * mean, xp.where(deviation == 0, 1, deviation)
