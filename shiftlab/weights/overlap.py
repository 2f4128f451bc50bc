"""Whether the training rows reach where the test rows are."""

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftlab.backend import namespace, repeat
from shiftlab.distances import squared_distances
from shiftlab.solvers.linear import conjugate_step
from shiftlab.tracing import divide
from shiftlab.weights.samples import Samples

ROWS = 200
LIMIT = 0.9


class Overlap(eqx.Module):
    """The outcome of `overlap`.

    Attributes:
        uncovered: The share of test rows that lie beyond every training row.
        column: The column that shows this by itself, or −1 if none does.
        disjoint: Whether `uncovered` is above `LIMIT`, by more than chance.
    """

    uncovered: Float[Array, ""]
    column: Int[Array, ""]
    disjoint: Bool[Array, ""]


def overlap(samples: Samples) -> Overlap:
    """Look for a score on which nearly all test rows lie beyond all training rows.

    The scores are each column, in both directions; a linear discriminant; and the distance to the
    nearest training row. The last two use a subset, and no row helps to compute its own score.
    """
    train, test, xp = samples.train, samples.test, namespace(samples.train.x)
    live = train.share[:, None] > 0
    above = test.x > xp.where(live, train.x, -np.inf).max(axis=0)[None]
    below = test.x < xp.where(live, train.x, np.inf).min(axis=0)[None]
    by_column = test.share @ (above | below).astype(test.x.dtype)

    (x, p), (y, q) = train.subset(ROWS), test.subset(ROWS)
    rows, share = xp.concatenate([x, y]), xp.concatenate([p / p.sum(), q / q.sum()])
    place = np.r_[: len(x), : len(y)]
    is_test = np.arange(len(rows)) >= len(x)
    other = (p > 0)[None] & (xp.arange(len(rows))[:, None] != xp.arange(len(x))[None])
    nearest = xp.where(other, squared_distances(rows, x), np.inf).min(axis=1)
    scores = xp.stack([nearest, _discriminant(rows, is_test, share, place % 2 == 1)])
    reach = xp.where((~is_test & (share > 0))[None], scores, -np.inf).max(axis=1)
    jointly = xp.where(scores > reach[:, None], share[None], 0).sum(axis=1).max()

    uncovered = xp.minimum(xp.maximum(by_column.max(), jointly), 1)
    n, m = xp.minimum(train.size, ROWS), xp.minimum(test.size, ROWS)
    chance = 2 * (x.shape[1] + 1) * (m / (n + m)) ** (uncovered * m) * (1 + uncovered * m)
    column = xp.where(by_column.max() > LIMIT, by_column.argmax(), -1)
    return Overlap(uncovered, column, (uncovered > LIMIT) & (chance < 1e-3))


def _discriminant(rows: Array, is_test: np.ndarray, share: Array, second: np.ndarray) -> Array:
    """Each half's scores under the least-squares discriminant of the other half."""
    xp, held = namespace(rows), np.stack([second, ~second], axis=1)
    fitted = xp.where(held, 0, share[:, None])
    target = xp.where(is_test[:, None], fitted, -fitted)

    def product(coef: Array) -> Array:
        return rows.T @ (fitted * (rows @ coef)) + 1e-6 * coef

    gap = rows.T @ target
    start = (xp.zeros_like(gap), gap, gap)
    scores = rows @ repeat(12, lambda state: conjugate_step(product, state)[0], start, rows)[0]
    return xp.where(held, divide(scores, (target * scores).sum(axis=0)[None]), 0).sum(axis=1)
