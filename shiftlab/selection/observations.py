"""Counts and survey weights for a function of one sample.

`draws.count_observations` tells a frequency table by comparing two samples. With one sample, the
evidence is the sample's own grid of values.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from shiftlab import draws
from shiftlab.backend import by_group, namespace
from shiftlab.checks import Numbers
from shiftlab.light import hosted
from shiftlab.tracing import frozen
from shiftlab.weights import flatten

RowWeights = ArrayLike | draws.Counts | draws.SurveyWeights | None


class DistinctValues(NamedTuple):
    """What the rows of non-zero weight hold.

    Attributes:
        first_index: The index of the first equal row.
        row_count: The number of distinct rows.
        column_counts: The number of distinct values in each column.
        is_continuous: Whether a column has fractions, and a new value in over half of those rows.
    """

    first_index: Int[Array, " n"]
    row_count: Int[Array, ""]
    column_counts: Int[Array, " d"]
    is_continuous: Bool[Array, " d"]


def find_distinct_values(x: Float[Array, "n d"], is_live: Bool[Array, " n"]) -> DistinctValues:
    """Group the equal rows of `x`, and count the values of each column."""
    xp = namespace(x, is_live)
    x = xp.asarray(frozen(x))
    first_index = draws.first_equal(x, is_live)
    row_count = (is_live & (first_index == xp.arange(len(x)))).sum()
    ordered = xp.sort(xp.where(is_live[:, None], x, x[is_live.argmax()][None]), axis=0)
    column_counts = 1 + (ordered[1:] != ordered[:-1]).sum(axis=0)
    is_continuous = (ordered != ordered.round()).any(axis=0) & (2 * column_counts > row_count)
    return DistinctValues(first_index, row_count, column_counts, is_continuous)


def detect_counts(
    weights: Float[Array, " n"],
    weight_type: draws.WeightType,
    x: Float[Array, "n d"] | None,
    *,
    allow_small_counts: bool = True,
) -> Bool[Array, ""] | np.bool_:
    """Whether `weights` are counts: declared so, or whole numbers that fit one of two patterns.

    Either at least 2% of them are 1, or the rows of `x` are a frequency table.
    """
    if weight_type != "auto":
        return np.bool_(weight_type == "counts")
    return _detect_counts(*frozen((weights, x)), allow_small_counts)


@hosted
def _detect_counts(weights: Array, x: Array | None, allow_small_counts: bool) -> Array | np.bool_:
    rounded = weights.round()
    is_live = rounded > 0
    # The tolerance keeps the result constant under a small change to a count.
    are_whole = (abs(weights - rounded) <= 0.01).all() & is_live.any()
    are_small = allow_small_counts & (50 * (rounded == 1).sum() >= is_live.sum())
    is_decided = namespace(weights) is np and (are_small or not are_whole)
    if x is None or is_decided:
        return are_whole & are_small
    return are_whole & (are_small | _is_frequency_table(x, is_live))


def _is_frequency_table(x: Array, is_live: Array) -> Bool[Array, ""]:
    """Whether the rows fill a quarter of a discrete grid, and list each cell equally often."""
    xp = namespace(x, is_live)
    values = find_distinct_values(x, is_live)
    fills_grid = xp.log(values.column_counts).sum() <= xp.log(4 * values.row_count)
    listings = by_group("add", is_live.astype(np.float32), values.first_index, len(x), 0)
    mean = listings.sum() / values.row_count
    variance = (listings**2).sum() / values.row_count - mean**2
    return ~values.is_continuous.any() & fills_grid & (variance <= 0.25) & (mean <= 12)


def compute_unit_weights(
    weights: Float[Array, " n"], weight_type: draws.WeightType, x: Float[Array, "n d"] | None
) -> Numbers:
    """The weight of one observation in each row: 1 for a count, and a survey weight itself."""
    if weight_type == "survey":
        return weights
    are_counts = detect_counts(weights, weight_type, x)
    return namespace(weights, are_counts).where(are_counts & (weights >= 0.5), 1, weights)


def flatten_importance(importance: Array, power: ArrayLike, weights: Array) -> Float[Array, " n"]:
    """`flatten`, with a `weights`-weighted mean of 1.

    Rows of weight 0 keep their value, which the derivative in their weight needs.
    """
    flattened = flatten(importance, power)
    return flattened / ((weights / weights.sum()) * flattened).sum()
