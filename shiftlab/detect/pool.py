"""Both samples as one, scaled without looking at which row came from which.

A permutation test stays exact only if all that is chosen from the data is chosen in this way.
"""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftlab import checks, draws
from shiftlab.backend import namespace
from shiftlab.detect.tails import compress_tails, compute_center_weights
from shiftlab.distances import median_distance
from shiftlab.intake import Intake, take_samples
from shiftlab.tracing import compiled, divide, is_traced, square_root

SCALING_ROWS = 128
"""How many rows the medians come from."""


class Rows(eqx.Module):
    """The training rows, then the test rows, with their weights.

    Attributes:
        counts: How many independent observations each row stands for. With None, each row of
            non-zero `mass` is one.
        may_be_mask: Whether `is_exchangeable` is unknown until the traced program runs.
    """

    x: Float[Array, "n d"]
    mass: Float[Array, " n"]
    split: int = eqx.field(static=True)
    seed: draws.Seed
    counts: Float[Array, " n"] | None = eqx.field(default=None, kw_only=True)
    may_be_mask: bool = eqx.field(default=False, static=True, kw_only=True)

    @property
    def is_test(self) -> Bool[Array, " n"]:
        return namespace(self.mass).arange(len(self.x)) >= self.split

    @property
    def live(self) -> Bool[Array, " n"]:
        return self.mass != 0

    @property
    def sizes(self) -> tuple[Array, Array]:
        """The total weight of each sample."""
        return self.mass[: self.split].sum(), self.mass[self.split :].sum()

    @property
    def observation_counts(self) -> Float[Array, " n"]:
        return self.live.astype(self.mass.dtype) if self.counts is None else self.counts

    @property
    def is_exchangeable(self) -> Bool[Array, ""]:
        """Whether each row that counts is one observation of weight 1."""
        return ((self.mass == self.live) & (self.observation_counts == self.live)).all()

    @property
    def shares(self) -> Float[Array, " n"]:
        """The weights, scaled to sum to 1 in each sample."""
        train_total, test_total = self.sizes
        return self.mass / namespace(self.mass).where(self.is_test, test_total, train_total)

    @property
    def unit_shares(self) -> Float[Array, " n"]:
        """The share of one observation in each row."""
        return divide(self.shares, self.observation_counts)

    @property
    def effective_sizes(self) -> tuple[Array, Array]:
        """Kish's effective number of observations in each sample."""
        variances = self.shares * self.unit_shares
        return 1 / variances[: self.split].sum(), 1 / variances[self.split :].sum()

    @property
    def valid(self) -> Bool[Array, ""]:
        """Whether the rows would have passed the checks on concrete input."""
        return ((self.x * 0).sum() == 0) & (self.sizes[0] > 0) & (self.sizes[1] > 0)


class Pool(Rows):
    """Rows ready for a kernel, a random few of them as `centers`, and their median distance."""

    index: Int[Array, " rank"]
    width: Float[Array, ""]

    @property
    def centers(self) -> Float[Array, "rank d"]:
        return self.x[self.index]

    @property
    def used(self) -> Bool[Array, " rank"]:
        """Which centres count. Others are padding, where there are fewer rows than centres."""
        return self.live[self.index]


def gather(
    x_train: Any,
    x_test: Any,
    train_weights: Any,
    test_weights: Any,
    key: Array | None,
    *,
    center: bool = True,
) -> tuple[Intake, Rows]:
    """Check the arguments that all tests share."""
    intake, x, y, p, q = take_samples(x_train, x_test, train_weights, test_weights, center=center)
    both, mass = namespace(x, y).concatenate([x, y]), namespace(p, q).concatenate([p, q])
    return intake, Rows(both, mass, len(x), checks.seed(key))


def default_rank(rows: Rows) -> int:
    """Four centres for each column, from 128 to 512."""
    return min(max(4 * rows.x.shape[1], 128), 512)


def pool(rows: Rows, rank: int, standardize: bool) -> Pool:
    """Draw `rank` centres, and scale the columns if asked. Concrete rows need no compile."""
    with np.errstate(all="ignore"):
        return (_compiled_pool if is_traced(rows) else _pool)(rows, rank, standardize)


def _pool(rows: Rows, rank: int, standardize: bool) -> Pool:
    xp, live = namespace(*jax.tree.leaves(rows)), rows.live
    count = rows.observation_counts
    position = draws.positions(live)
    index, index_weights = draws.subset(rows.seed, position, count, max(rank, SCALING_ROWS))
    x, few = xp.where(live[:, None], rows.x, rows.x[index[:1]]), index[:SCALING_ROWS]
    width = xp.ones((), x.dtype)
    if standardize:
        x = _standardize(x, count / count.sum(), x[few], live[few, None])
        width = median_distance(x[few], index_weights[:SCALING_ROWS])
        index, _ = draws.subset(rows.seed, position, compute_center_weights(x, count), rank)
    x = xp.where(rows.valid, x, np.nan)
    return Pool(
        x,
        rows.mass,
        rows.split,
        rows.seed,
        index[:rank],
        width,
        counts=rows.counts,
        may_be_mask=rows.may_be_mask,
    )


_compiled_pool = compiled(_pool)


def _standardize(x: Array, share: Array, few: Array, counted: Array) -> Array:
    """Divide each column by its deviation, in which a wild value counts as 10 typical ones."""
    xp, center = namespace(x), _median(few, counted)
    x, distance = x - center, abs(few - center)
    reach = 10 * _median(distance, counted & (distance > 0))
    tame = xp.clip(x, -reach, reach)
    unit = abs(tame).max(axis=0, keepdims=True)  # so that no square overflows
    tame = divide(tame, unit)
    deviation = unit * square_root(share @ (tame - (share @ tame)[None]) ** 2)[None]
    return compress_tails(divide(x, deviation))


def _median(values: Array, counted: Array) -> Float[Array, "1 d"]:
    """Of the counted values in each column; infinity where there are none."""
    xp, counted = namespace(values), counted & (values == values)
    ordered = xp.sort(xp.where(counted, values, np.inf), axis=0)
    return xp.take_along_axis(ordered, counted.sum(axis=0, keepdims=True) // 2, axis=0)
