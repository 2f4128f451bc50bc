"""Heckman's designs with orthonormal columns, so that no unit or correlation costs precision."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Bool, Float

from shiftlab import factorize
from shiftlab.bias.likelihood import Sample, gram
from shiftlab.bias.selected_rows import Rows
from shiftlab.errors import InputError
from shiftlab.solvers.zero_weights import make_nan_tangent
from shiftlab.tracing import compiled, epsilon, frozen, is_traced

Table = tuple[str, tuple[str, ...] | None]
"""An argument's name, and those of its columns."""

MAX_MASKED_RATIO = 1e3
"""A row of weight 0 is padding if an entry exceeds its column's largest by this factor."""


class Whitening(eqx.Module):
    """The triangular maps from [1, z] and from [1, x, y], both centred, to the white columns.

    The last white column is the residual of least squares, over its standard deviation.
    """

    of_z: Float[Array, "q q"]
    of_xy: Float[Array, "r r"]
    z_dependent: Bool[Array, " q"]
    xy_dependent: Bool[Array, " r"]
    z_origin: Array
    x_origin: Array
    y_origin: Array
    log_jacobian: Float[Array, ""]

    @property
    def independent(self) -> Bool[Array, ""]:
        return ~(self.z_dependent.any() | self.xy_dependent.any())

    def require_independent(self, z: Table, x: Table) -> None:
        """Name the first column that adds nothing to those before it."""
        if is_traced(self.z_dependent, self.xy_dependent):
            return
        in_z, in_xy = np.asarray(self.z_dependent)[1:], np.asarray(self.xy_dependent)[1:]
        cases = (z, in_z, ""), (x, in_xy[:-1], " in the selected rows")
        for (table, names), dependent, among in cases:
            if dependent.any():
                column = repr(names[dependent.argmax()]) if names else dependent.argmax()
                raise InputError(
                    f"Column {column} of {table} is constant{among}, or follows from the columns "
                    "before it, to within rounding. Remove it; the model adds its own intercept."
                )
        if in_xy[-1]:
            raise InputError(
                "In the selected rows y follows from x, to within rounding: it has no noise."
            )

    def undo(self, white: Array) -> tuple[Array, Array, Array]:
        """The estimates for the centred rows, those for the given rows, and their Jacobian."""
        sd, corner = 1 / self.of_xy[-1, -1], len(self.of_z)
        link = block_diag(self.of_z.T, sd * self.of_xy[:-1, :-1].T, sd, sd, jnp.ones_like(sd))
        least_squares = (-sd * self.of_xy[-1, :-1]).at[:1].add(self.y_origin)
        centered = link @ white + jnp.pad(least_squares, (corner, 3))
        move = jnp.eye(len(white), dtype=white.dtype).at[0, 1:corner].set(-self.z_origin)
        move = move.at[corner, corner + 1 : -3].set(-self.x_origin)
        return centered, move @ centered, move @ link


@compiled
def whiten(rows: Rows) -> tuple[Sample, Whitening]:
    """The white rows, and the way back."""
    outcomes = jnp.column_stack([rows.x, rows.y])
    is_padding = _find_padding(rows.z, rows.weights)
    is_padding |= _find_padding(outcomes, rows.weights * rows.selected) & rows.selected
    weights = rows.weights + make_nan_tangent(rows.weights, is_padding)
    seen = weights * rows.selected
    of_z, z, z_dependent = _orthonormal(rows.z, weights, ~is_padding)
    of_xy, xy, xy_dependent = _orthonormal(outcomes, seen, rows.selected & ~is_padding)
    origins = rows.z_origin, rows.x_origin, rows.y_origin
    log_jacobian = jnp.sum(seen) * jnp.log(of_xy[-1, -1])
    whitening = Whitening(of_z, of_xy, z_dependent, xy_dependent, *origins, log_jacobian)
    return Sample(z, xy, rows.selected, weights), whitening


def _find_padding(table: Array, weights: Array) -> Bool[Array, " n"]:
    """The rows of weight 0 that lie so far out that they could overflow."""
    magnitudes = jnp.abs(frozen(table))
    largest = jnp.where((weights == 0)[:, None], 0, magnitudes).max(axis=0)
    return (weights == 0) & ~(magnitudes <= MAX_MASKED_RATIO * largest[None]).all(axis=1)


def _orthonormal(table: Array, weights: Array, mask: Array) -> tuple[Array, Array, Array]:
    """The map from [1, table] to white columns, those columns, and which are dependent.

    Rows outside `mask` become 0. The map has no derivative, as no estimate depends on it.
    """
    design = jnp.where(mask[None], jnp.pad(table.T, ((1, 0), (0, 0)), constant_values=1), 0)
    fixed, share = frozen((design, weights / jnp.sum(weights)))
    scale = 1 / jnp.maximum(jnp.maximum(fixed.max(axis=1), -fixed.min(axis=1)), 1e-30)
    moments = gram(share, fixed, join=lambda block: block * scale[:, None])
    jitter = jnp.where(jnp.diagonal(moments) > 0, 100 * epsilon(table) * jnp.diagonal(moments), 1)
    mixing = factorize.inverse_factor(moments + jnp.diag(jitter)) * scale[None]
    white = mixing @ design
    # Only the jitter keeps a dependent column from vanishing, so it comes out far too short.
    return mixing, white, ~(jnp.diagonal(gram(share, white)) > 0.1)
