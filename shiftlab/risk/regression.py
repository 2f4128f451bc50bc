"""The cross-fitted model of the expected loss at a row, for the doubly robust estimate."""

import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from shiftlab import draws, factorize
from shiftlab.features import Features
from shiftlab.kernels import Gaussian
from shiftlab.operators import in_blocks
from shiftlab.tracing import frozen
from shiftlab.weights import Samples

CENTERS = 96
MOST_COLUMNS = 4000
SQUARED_COLUMNS = 250
"""Beyond this many columns, their squares are left out."""

STRENGTHS = (0.03, 1.5, 100.0)
"""The penalties to try on each group of features, in rows."""


class LossFeatures(eqx.Module):
    """A constant, the standardised columns, their squares, and a Gaussian kernel's features.

    Columns are cut off at twice the training rows' range, so a test outlier has little leverage.
    """

    kernel: Features
    least: Float[Array, " d"]
    most: Float[Array, " d"]

    @staticmethod
    def of(samples: Samples, centers: Array, used: Array) -> "LossFeatures":
        x, live = samples.train.x, samples.train.mass[:, None] > 0
        least, most = x.min(0, where=live, initial=jnp.inf), x.max(0, where=live, initial=-jnp.inf)
        kernel, margin = Features.of(Gaussian(samples.width), centers, used), (most - least) / 2
        return LossFeatures(kernel, least - margin, most + margin)

    def groups(self, x: Float[Array, "n d"]) -> list[Array]:
        x = jnp.clip(x, self.least[None], self.most[None])
        squares = [x**2 / 2] if x.shape[1] <= SQUARED_COLUMNS else []
        return [jnp.ones_like(x[:, :1]), x, *squares, 5 * self.kernel(x).T]

    def __call__(self, x: Float[Array, "n d"]) -> Float[Array, "n p"]:
        return jnp.concatenate(self.groups(x), axis=1)

    def times(self, x: Float[Array, "n d"], coef: Float[Array, "p k"]) -> Float[Array, "n k"]:
        """self(x) @ coef, without holding the features."""
        return in_blocks(lambda rows: self(rows) @ coef, x, len(coef))


def fitted_rows(samples: Samples, weights: Array) -> tuple[Int[Array, " r"], Float[Array, " r"]]:
    """The training rows to fit on, and their shares: all, or a sample of bounded cost.

    Rows count by the mean of the two distributions, which is steadier than the test's alone.
    """
    train = samples.train
    size = min(max(2 * 10**9 // (2 * train.x.shape[1] + CENTERS) ** 2, 8192), 32768)
    mass = train.share * (1 + weights) / 2
    return draws.subset(train.seed, draws.positions(train.mass > 0), mass, size)


def cross_fitted(
    features: LossFeatures,
    x: Float[Array, "r d"],
    losses: Float[Array, " r"],
    share: Float[Array, " r"],
    held: Float[Array, "folds r"],
    size: Array,
) -> Float[Array, "p folds"]:
    """Each fold's ridge coefficients, from the other folds, at the best held-out penalties.

    `share` sums to 1, and `size` is the number of independent rows.
    """
    design, sizes = features(x), [group.shape[1] for group in features.groups(x[:1])]
    constant = jnp.arange(design.shape[1]) == 0
    mean = jnp.where(constant, 0, share @ design)
    design, own = design - mean[None], held * share[None]
    unit = frozen(jnp.max(jnp.abs(losses)))  # so that no square overflows
    unit += unit == 0
    grams = jax.lax.map(lambda own: design.T @ (own[:, None] * design), own)
    sides = (own * losses[None] / unit) @ design
    grid = itertools.product([0.0], *[STRENGTHS] * (len(sizes) - 1))
    penalties = jnp.asarray(np.repeat(list(grid), sizes, axis=1), x.dtype)
    total = grams.sum(0)
    jitter = 32 * jnp.finfo(x.dtype).eps * jnp.diagonal(total)

    def solve(penalty: Array) -> Array:
        system = total + jnp.diag(penalty / size + jitter)
        return jax.vmap(factorize.solve)(system[None] - grams, sides.sum(0)[None] - sides)

    def score(penalty: Array) -> Array:
        coef = solve(penalty)
        return jnp.sum(coef * (jnp.einsum("kpq,kq->kp", grams, coef) - 2 * sides))

    # A penalty too small to factorise scores NaN, and is passed over.
    coef = unit * solve(penalties[jnp.nanargmin(frozen(jax.lax.map(score, penalties)))]).T
    return coef - constant[:, None] * (mean @ coef)[None]
