"""The null distribution for weighted rows, which are not exchangeable: a multiplier bootstrap."""

from collections.abc import Callable
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int

from shiftlab import draws
from shiftlab.backend import namespace
from shiftlab.detect.pool import Rows
from shiftlab.detect.resampling import Relabelling, block_sum, uniforms
from shiftlab.tracing import frozen


def compute_null_variances(rows: Rows) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
    """The pooled distribution π, and the v for which a gap in means has the variance Σ v·(f − πf)².

    With equal weights this is the variance under permutation. An observation that outweighs the
    rest of its sample adds its excess, and a small sample adds about four observations' worth.
    """
    xp = namespace(rows.mass)
    train_size, test_size = rows.effective_sizes
    size = xp.where(rows.is_test, test_size, train_size)
    pooled = rows.shares * size / (train_size + test_size)
    excess = xp.maximum(rows.unit_shares - xp.maximum(1 - 4 / size, 0) / size, 0)
    return pooled, pooled * (1 / train_size + 1 / test_size) + rows.shares * excess


class Multipliers(eqx.Module):
    """Row weights for a gap in means: as observed in lane 0, and Gaussian in the others.

    It has the interface of `Relabelling`.

    Attributes:
        observed: Each row's weight in (test mean − training mean).
        pooled, variances: From `compute_null_variances`.
        own_variances: Each row's contribution to the variance of its own sample's mean.
    """

    observed: Float[Array, " n"]
    pooled: Float[Array, " n"]
    variances: Float[Array, " n"]
    own_variances: Float[Array, " n"]
    positions: Int[Array, " n"]
    seed: draws.Seed
    lanes: int

    @staticmethod
    def from_rows(rows: Rows, lanes: int) -> "Multipliers":
        rows = frozen(rows)
        observed = jnp.where(rows.is_test, rows.shares, -rows.shares)
        pooled, variances = compute_null_variances(rows)
        own_variances = rows.shares * rows.unit_shares
        positions = draws.positions(rows.live)
        return Multipliers(observed, pooled, variances, own_variances, positions, rows.seed, lanes)

    def weights(self) -> Float[Array, "n lanes"]:
        """Each row's weight in each lane. Those of a lane sum to 0."""
        weights = self._draw_weights(self.observed, self.variances, self.positions)
        return weights - self.pooled[:, None] * weights.sum(axis=0, keepdims=True)

    def gaps(self, features: Callable[[Array], Array], x: Array) -> Float[Array, "rank lanes"]:
        """features(x) @ weights, without holding either."""

        def sum_block(state: None, block: tuple) -> tuple[None, tuple[Array, Array, Array]]:
            rows, pooled, *moments = block
            values = features(rows)
            weights = self._draw_weights(*moments)
            return state, (values @ weights, values @ pooled, weights.sum(axis=0))

        arrays = (x, self.pooled, self.observed, self.variances, self.positions)
        sums, mean, total = block_sum(sum_block, None, arrays)
        return sums - jnp.outer(mean, total)

    def compute_center_gaps(
        self, features: Callable[[Array], Array], x: Array, index: Array
    ) -> Float[Array, "rank lanes"]:
        """`gaps`, for features that are larger at the rows `index` than at any others."""
        variances = self.variances.at[index].max(self.own_variances[index])
        return replace(self, variances=variances).gaps(features, x)

    def _draw_weights(self, observed: Array, variances: Array, positions: Array) -> Array:
        normal = ndtri(uniforms(self.seed, positions, self.lanes) + 2**-24)
        is_observed = jnp.arange(self.lanes)[None] == 0
        return jnp.where(is_observed, observed[:, None], jnp.sqrt(variances)[:, None] * normal)


def resample(
    rows: Rows, lanes: int, compute: Callable[[Relabelling | Multipliers], Array]
) -> Array:
    """`compute` of permutations if the rows are exchangeable, and otherwise of multipliers."""

    def permute() -> Array:
        return compute(Relabelling.of(rows, lanes))

    def multiply() -> Array:
        return compute(Multipliers.from_rows(rows, lanes))

    if rows.counts is None:
        return permute()
    return jax.lax.cond(rows.is_exchangeable, permute, multiply) if rows.may_be_mask else multiply()
