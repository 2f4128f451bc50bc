"""Piecewise-linear features between a column's quantiles, and those of its two tails."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftlab.backend import namespace
from shiftlab.tracing import divide, frozen

RAMPS = 14
MIN_TAIL_ROWS = 4.3
"""The rows beyond a tail's last knot. A fraction never ties with a cumulative row count."""


def compute_ramps(
    x: Float[Array, "d n"], knots: Float[Array, "d knots"], slopes: Float[Array, "d ramps"]
) -> Float[Array, "d ramps n"]:
    """For each column, the functions that rise from 0 at one knot to 1 at the next."""
    return namespace(x).clip((x[:, None] - knots[:, :-1, None]) * slopes[..., None], 0, 1)


def select_quantiles(
    x: Float[Array, "d n"],
    order: Int[Array, "d n"],
    weights: Float[Array, " n"],
    levels: Float[Array, " levels"],
) -> Float[Array, "d levels"]:
    """Each column's first values, in `order`, at which the cumulative weight reaches `levels`."""
    xp = namespace(x, order, weights)
    ranks = (weights[order].cumsum(axis=1)[:, None] < levels[None, :, None]).sum(axis=2)
    return xp.take_along_axis(x, xp.take_along_axis(order, ranks, axis=1), axis=1)


class Tails(eqx.Module):
    """Ramps between quantiles that lie geometrically further out in each tail of each column.

    They resolve a tail however far it lies from the median. Several rows lie beyond the last knot,
    so a single outlier has no feature of its own.

    Attributes:
        knots: Those of each column's lower tail, then those of each upper tail, from the inside.
        slopes: 1 over the signed gaps between the knots, or 0 where they coincide.
    """

    knots: Float[Array, "tails knots"]
    slopes: Float[Array, "tails ramps"]

    @staticmethod
    def from_rows(
        x: Float[Array, "d n"],
        weights: Float[Array, " n"],
        row_weight: Float[Array, ""],
    ) -> "Tails":
        """From rows whose `weights` sum to 1, of which one observation has `row_weight`."""
        xp = namespace(x, weights)
        first_level = 1 / RAMPS + 3e-5
        last_level = xp.minimum(MIN_TAIL_ROWS * frozen(row_weight), first_level)
        exponents = np.linspace(0, 1, RAMPS + 1, dtype=x.dtype)
        levels = first_level * (last_level / first_level) ** exponents
        order = xp.argsort(x, axis=1)
        lower = select_quantiles(x, order, weights, levels)
        upper = select_quantiles(x, order[:, ::-1], weights, levels)
        knots = xp.concatenate([lower, upper])
        gaps = xp.diff(knots, axis=1)
        # Knots move inwards, so that no row sits on one, where its features have no derivative.
        first_gaps = xp.take_along_axis(gaps, (gaps != 0).argmax(axis=1)[:, None], axis=1)
        return Tails(knots - 1e-4 * first_gaps, divide(1, gaps))

    def compute_bins(self, x: Float[Array, "d n"]) -> Bool[Array, "tails bins n"]:
        """Whether each row lies beyond each knot of a tail, but not beyond the next."""
        lower_knots, upper_knots = jnp.split(self.knots[..., None], 2)
        is_beyond = jnp.concatenate([x[:, None] < lower_knots, x[:, None] > upper_knots])
        return is_beyond & ~jnp.pad(is_beyond[:, 1:], [(0, 0), (0, 1), (0, 0)])
