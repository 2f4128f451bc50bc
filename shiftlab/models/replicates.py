"""Whether equal rows of a regression are independent observations, or copies of one."""

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from shiftlab import draws
from shiftlab.backend import by_group, namespace
from shiftlab.checks import Numbers
from shiftlab.tracing import frozen


def infer_unit_weights(
    x: Float[Array, "n d"], y: Float[Array, " n"], weights: Float[Array, " n"]
) -> Float[Array, " n"]:
    """For each row, the weight of one independent observation.

    Copies of a row, like a weight above 1, would look like proof that there is no noise, so they
    are one observation. Where x and y are both discrete, equal rows arise by chance. Each row is
    then an observation, or as many as its weight if the weights are counts.
    """
    xp = namespace(x, y, weights)
    mask = weights > 0
    all_rows: Numbers = np.ones(len(y), bool)
    pair_labels = draws.first_equal(namespace(x, y).column_stack([x, y]), all_rows)
    pair_count = _count_distinct(pair_labels, mask)
    x_count = _count_distinct(draws.first_equal(x, all_rows), mask)
    y_count = _count_distinct(draws.first_equal(y[:, None], all_rows), mask)
    is_discrete = 4 * xp.maximum(x_count, y_count) <= 3 * pair_count

    rounded = xp.round(frozen(weights))
    are_whole = (abs(frozen(weights) - rounded) <= 0.01).all() & (rounded > 0).any()
    is_table = pair_count == mask.sum()
    are_counts = are_whole & (is_table | (50 * (rounded == 1).sum() >= mask.sum()))
    pair_weights = by_group("add", weights, pair_labels, len(y), 0)[pair_labels]
    return xp.where(is_discrete, xp.where(are_counts, 1, weights), pair_weights)


def _count_distinct(labels: Int[Array, " n"], mask: Bool[Array, " n"]) -> Int[Array, ""]:
    """The number of different `labels`, each a row index, among the rows in `mask`."""
    return (by_group("add", mask.astype(labels.dtype), labels, len(labels), 0) > 0).sum()
