"""The features behind `estimate`. All are bounded, so that no outlier can take all the weight."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftlab.backend import namespace
from shiftlab.distances import squared_distances
from shiftlab.tracing import divide, square_root
from shiftlab.weights.blocks import SEARCH_ROWS, Blocks, Rows
from shiftlab.weights.ramps import RAMPS, Tails, compute_ramps, select_quantiles
from shiftlab.weights.samples import Samples

CURVES, PAIRS = 5, 6
MAX_TAILS = 3
BUMPS, WIDTHS = 72, (1.2, 0.6, 0.3)


class Columns(eqx.Module):
    """Each column's quantiles, from which it is clipped, scaled and ranked.

    Attributes:
        knots: Evenly spaced quantiles. The outer two are fences, to which values are clipped.
        slopes: 1 over the gaps between the knots, or 0 where they coincide.
        rises, lowest: The steps between the knots' normal scores, and the first of those scores.
        mean, inverse_scale: Of the clipped values.
    """

    knots: Float[Array, "d knots"]
    slopes: Float[Array, "d ramps"]
    rises: Float[Array, "d ramps"]
    lowest: Float[Array, " d"]
    mean: Float[Array, " d"]
    inverse_scale: Float[Array, " d"]

    @staticmethod
    def of(x: Float[Array, "d n"], share: Float[Array, " n"]) -> "Columns":
        """From rows whose shares sum to 1."""
        xp = namespace(x, share)
        levels = np.arange(1, RAMPS, dtype=x.dtype) / RAMPS + 3e-5  # no tie
        inner = select_quantiles(x, xp.argsort(x, axis=1), share, levels)

        # The fences of a normal column lie at 4 deviations. One value may fill half of a column.
        first, median, last = inner[:, 0], inner[:, RAMPS // 2 - 1], inner[:, -1]
        low = xp.where(first < median, first - 1.7 * (median - first), -np.inf)
        high = xp.where(last > median, last + 1.7 * (last - median), np.inf)
        x = xp.clip(x, low[:, None], high[:, None])
        mean = x @ share
        scale = square_root((x - mean[:, None]) ** 2 @ share)
        x = xp.clip(x, (mean - 6 * scale)[:, None], (mean + 6 * scale)[:, None])
        low, high = x.min(axis=1, keepdims=True), x.max(axis=1, keepdims=True)
        knots = xp.concatenate([low, xp.clip(inner, low, high), high], axis=1)

        rank = xp.clip((1 + xp.sign(knots[..., None] - x[:, None])) @ share / 2, 0.01, 0.99)
        scores = 4.91 * (rank**0.14 - (1 - rank) ** 0.14)  # Tukey's approximation of Φ⁻¹
        slopes, rises = divide(1, xp.diff(knots, axis=1)), xp.diff(scores, axis=1)
        knots += 1e-4 * scale[:, None]  # so that no row sits on a kink, where it has no derivative
        lowest = -(rises * (compute_ramps(x, knots, slopes) @ share)).sum(axis=1)
        return Columns(knots, slopes, rises, lowest, mean, divide(slopes.any(axis=1), scale))

    @property
    def varied(self) -> Bool[Array, " d"]:
        return self.inverse_scale > 0

    @property
    def curved(self) -> Bool[Array, " d"]:
        """Whether a column has over two values, so that a function of it need not be linear."""
        return (self.slopes > 0).sum(axis=1) > 1

    def standard(self, x: Float[Array, "d n"]) -> Float[Array, "d n"]:
        """The clipped values, with a mean of 0 and a variance of 1."""
        clipped = namespace(x).clip(x, self.knots[:, :1], self.knots[:, -1:])
        return (clipped - self.mean[:, None]) * self.inverse_scale[:, None]

    def scores(self, x: Float[Array, "d n"]) -> Float[Array, "d n"]:
        """The normal scores of the ranks, with a mean of 0."""
        steps = self.rises[..., None] * compute_ramps(x, self.knots, self.slopes)
        return self.lowest[:, None] + steps.sum(axis=1)


class Focus(eqx.Module):
    """Where the samples differ most, and so where the costly features go.

    Attributes:
        curves: The columns that get ramps. With d columns, d + i stands for tail i.
        left, right: The pairs of columns that get products.
        metric: Each column's part in the distance to a bump's centre.
    """

    curves: Int[Array, " curves"]
    left: Int[Array, " pairs"]
    right: Int[Array, " pairs"]
    metric: Float[Array, " d"]

    @staticmethod
    def of(basis: "Basis", blocks: Blocks, held: Array) -> "Focus":
        """By score tests of each column, pair and tail, on the rows outside the fold `held`."""
        columns, tails = basis.columns, basis.tails
        assert tails is not None

        def sums(rows: Rows) -> tuple[Array, Array, Array]:
            u, mass = columns.scores(rows.x), jnp.where(rows.fold == held, 0, rows.mass)
            shapes = jnp.stack([u, u**2 - 1, jnp.sin(2.5 * u), jnp.cos(2.5 * u)])
            own, signed = jnp.stack([shapes, shapes**2]), jnp.stack([mass * rows.label, mass])
            return (
                jnp.einsum("ksdn,kn->ksd", own, signed),
                jnp.einsum("kin,kjn->kij", own[:, 0] * signed[:, None], own[:, 0]),
                tails.compute_bins(rows.x).astype(mass.dtype) @ signed.T,
            )

        *moments, bin_totals = blocks.sum(sums)
        single, pair = (gap**2 / (variance + 1) for gap, variance in moments)
        curved, index = columns.curved, jnp.arange(len(pair))
        single = single[0] + curved * (single[1] + (single[2] + single[3]) / 2)
        pair *= (curved[:, None] | curved[None]) & (index[:, None] != index[None])
        chance = 2 * jnp.log(columns.varied.sum(dtype=pair.dtype) + 0.5)
        excess = jnp.maximum(single + jnp.maximum(pair.max(axis=1) - chance, 0) - chance - 3, 0)
        relevance = jnp.round(8 * excess / (excess + 10)) + 1e-3 * columns.varied.astype(pair.dtype)
        upper = jnp.where(index[:, None] < index[None], pair, -1).ravel()
        left, right = jnp.divmod(jax.lax.top_k(upper, PAIRS)[1], len(pair))
        curves = jax.lax.top_k(single * curved, CURVES)[1]
        curves = _insert_tails(curves, bin_totals, chance)
        return Focus(curves, left, right, jnp.sqrt(divide(relevance, relevance.sum())))


def _insert_tails(
    curves: Int[Array, " curves"], bin_totals: Float[Array, "tails bins 2"], threshold: Array
) -> Int[Array, " curves"]:
    """Replace the weakest `curves` by the tails within which the ratio varies significantly.

    `bin_totals` holds each bin's test weight minus its training weight, and their sum. The
    statistic is Pearson's χ² for a constant ratio across a tail's bins.
    """
    gaps, totals = bin_totals[..., 0], bin_totals[..., 1]
    mean_gap = divide(gaps.sum(axis=1), totals.sum(axis=1))[:, None]
    statistics = ((gaps - mean_gap * totals) ** 2 / (totals + 1)).sum(axis=1)
    statistics, indices = jax.lax.top_k(statistics, MAX_TAILS)
    is_significant = statistics > threshold + 2 * RAMPS
    column_count = len(bin_totals) // 2
    replaced = jnp.where(is_significant[::-1], column_count + indices[::-1], curves[-MAX_TAILS:])
    return jnp.concatenate([curves[:-MAX_TAILS], replaced])


class Basis(eqx.Module):
    """The features of a row, by kind.

    | Kind | Features |
    |---|---|
    | `linear`, `square` | Each clipped, standardised column, and its square |
    | `rank` | Each column's normal score |
    | `ramp` | `RAMPS` soft thresholds of each of `CURVES` columns or tails |
    | `product` | For `PAIRS` pairs of columns, their product, and one that levels off |
    | `bump` | Gaussian kernels of three widths, centred on random rows |
    | `constant` | 1 |

    A saved fit may have no `tails`.
    """

    columns: Columns
    centers: Float[Array, "bumps d"]
    used: Bool[Array, " bumps"]
    tails: Tails | None = None

    @staticmethod
    def of(samples: Samples) -> "Basis":
        """From up to 1,024 distinct rows of each sample, and `SEARCH_ROWS` for the tails.

        It does not look at which sample a row is from.
        """
        xp, half = namespace(samples.train.x), BUMPS // 2
        sides = [side.subset(1024) for side in (samples.train, samples.test)]
        columns = Columns.of(*_pool_rows(sides))
        tail_sides = [side.subset(SEARCH_ROWS) for side in (samples.train, samples.test)]
        min_size = xp.minimum(xp.minimum(samples.train.size, samples.test.size), SEARCH_ROWS)
        tails = Tails.from_rows(*_pool_rows(tail_sides), 0.5 / min_size)
        place = np.arange(half)
        centers = xp.concatenate([x[place % len(x)] for x, _ in sides])
        used = xp.concatenate([(s[place % len(s)] > 0) & (place < len(s)) for _, s in sides])
        return Basis(columns, columns.standard(centers.T).T, used, tails)

    @property
    def layout(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's kind, and the name of its group: a kind, one curve or one width."""
        d = len(self.columns.mean)
        sizes = {"linear": d, "rank": d, "square": d, "ramp": CURVES * RAMPS}
        sizes |= {"product": 2 * PAIRS, "bump": BUMPS, "constant": 1}
        parts = {"ramp": np.arange(CURVES).repeat(RAMPS), "bump": np.arange(BUMPS) % len(WIDTHS)}
        groups = [f"{kind} {i}" for kind, n in sizes.items() for i in parts.get(kind, [0] * n)]
        return np.repeat(list(sizes), list(sizes.values())), np.array(groups)

    def __call__(self, focus: Focus, x: Float[Array, "d n"]) -> Float[Array, "features n"]:
        columns, curved = self.columns, self.columns.curved[:, None]
        z, u, metric = columns.standard(x), columns.scores(x), focus.metric.astype(x.dtype)
        ramps = self._compute_curve_ramps(focus.curves, x)
        apart = squared_distances(self.centers * metric[None], (z * metric[:, None]).T)
        widths = np.resize(np.array(WIDTHS, x.dtype), BUMPS)[:, None]
        return jnp.concatenate(
            [
                z,
                u,
                curved * z**2 / 2**0.5,
                ramps.reshape(-1, x.shape[1]),
                z[focus.left] * z[focus.right],
                jnp.tanh(2 * u[focus.left] * u[focus.right]),
                self.used[:, None] * jnp.exp(apart * (-0.5 / widths**2)),
                jnp.ones_like(x[:1]),
            ]
        )

    def _compute_curve_ramps(self, curves: Int[Array, " curves"], x: Float[Array, "d n"]) -> Array:
        knots = self.columns.knots
        slopes = self.columns.slopes * self.columns.curved[:, None]
        if self.tails is not None:
            knots = jnp.concatenate([knots, self.tails.knots])
            slopes = jnp.concatenate([slopes, self.tails.slopes])
        return compute_ramps(x[curves % len(x)], knots[curves], slopes[curves])


def _pool_rows(sides: list[tuple[Array, Array]]) -> tuple[Float[Array, "d n"], Float[Array, " n"]]:
    """Both samples' rows along the last axis, and weights that give each sample a half."""
    xp = namespace(sides[0][0])
    x = xp.concatenate([rows for rows, _ in sides]).T
    return x, xp.concatenate([weights / weights.sum() / 2 for _, weights in sides])
