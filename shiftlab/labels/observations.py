"""How many independent observations weighted rows stand for, which sets every uncertainty here."""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from shiftlab import checks, draws
from shiftlab.backend import by_group, namespace
from shiftlab.detect.pool import Rows
from shiftlab.tracing import divide, frozen, is_traced, with_derivative_of

SMALL_COUNT = 5
MAX_TABLE_ROWS = 50

type WeightsLike = ArrayLike | draws.Counts | draws.SurveyWeights | None


class RowWeights(NamedTuple):
    """Each row's weight, and the weight of one of its observations: 1 for counts, else the same."""

    values: Float[Array, " n"]
    unit: Float[Array, " n"]

    @property
    def inverse_size(self) -> Float[Array, ""]:
        """1 / the effective number of observations."""
        total = self.values.sum()
        return (self.values / total) @ (self.unit / total)


def check_weights(weights: WeightsLike, name: str, row_count: int, dtype: DTypeLike) -> RowWeights:
    """Check the weights of one sample. Survey weights are scaled to a maximum of 1."""
    given, weight_type = draws.unwrap_weights(weights)
    values = checks.row_weights(given, name, row_count, dtype)
    if given is None:
        return RowWeights(values, values)
    xp = namespace(values)
    are_counts = _are_counts(frozen(values)) if weight_type == "auto" else weight_type == "counts"
    values = values / xp.where(are_counts, 1, frozen(values).max())
    return RowWeights(values, xp.where(are_counts, 1, values))


def _are_counts(values: Float[Array, " n"]) -> Bool[Array, ""]:
    """Whole numbers are counts if 2% of them are small, or if they are as few as in a table.

    The tolerance keeps the answer constant under a small change to a count.
    """
    rounded = namespace(values).round(values)
    row_count = (rounded > 0).sum()
    are_whole = (abs(values - rounded) <= 0.01).all() & (row_count > 0) & (rounded < 2.0**31).all()
    has_small_counts = 50 * ((rounded > 0) & (rounded <= SMALL_COUNT)).sum() >= row_count
    return are_whole & (has_small_counts | (row_count <= MAX_TABLE_ROWS))


def merge_equal_rows(
    rows: Rows, group: Int[Array, " n"], weight_types: tuple[draws.WeightType, draws.WeightType]
) -> Rows:
    """Move the weight of the equal rows of a `group` to the first, and count its observations.

    A table of counts and its repeated rows then are the same input.
    """
    xp = namespace(rows.x, rows.mass, group)
    x_train, x_test = rows.x[: rows.split], rows.x[rows.split :]
    weights = rows.mass[: rows.split], rows.mass[rows.split :]
    train, test = draws.count_observations(x_train, x_test, *weights, weight_types)
    scale = xp.concatenate([xp.full_like(part, frozen(part).max()) for part in weights])
    values = rows.mass / scale
    unit = xp.concatenate([train.unit_weight, test.unit_weight]) / scale
    keys = xp.stack([xp.concatenate([train.first_index, test.first_index]), group], axis=1)
    first_index = draws.first_equal(keys.astype(np.int32), rows.live)
    merged = by_group("add", values, first_index, len(values), 0)
    fraction = divide(values, merged[first_index])
    unit = by_group("add", fraction * unit, first_index, len(values), 0)
    x = rows.x
    if is_traced(x):  # each of the equal rows keeps its part of the derivative
        x = with_derivative_of(x, jnp.zeros_like(x).at[first_index].add(fraction[:, None] * x))
    counts = divide(merged, xp.where(unit < merged, unit, merged))
    return replace(rows, x=x, mass=merged, counts=counts)
