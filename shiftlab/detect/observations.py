"""The independent observations behind weighted or repeated rows, as a test needs them."""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from shiftlab import draws
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.detect.pool import Rows, gather
from shiftlab.intake import Intake
from shiftlab.light import hosted
from shiftlab.tracing import divide, frozen, is_traced, nan_unless, with_derivative_of

MAX_EXPANDED_ROWS = 100_000
MAX_EXPANDED_CELLS = 10**7


def gather_observations(
    x_train: Any,
    x_test: Any,
    train_weights: Any,
    test_weights: Any,
    key: Array | None,
    *,
    center: bool = True,
) -> tuple[Intake, Rows]:
    """`gather`, with each row's number of observations. Copies are merged into their first row.

    The weights choose between null distributions, so any derivative in them is NaN.
    """
    train_weights, train_type = draws.unwrap_weights(train_weights)
    test_weights, test_type = draws.unwrap_weights(test_weights)
    intake, rows = gather(x_train, x_test, train_weights, test_weights, key, center=center)
    if not is_traced(rows) and _is_mask(rows.mass) and _has_distinct_prefixes(rows.x[rows.live]):
        return intake, rows
    mass, counts = _count_observations(frozen(rows), (train_type, test_type))
    counted = replace(rows, mass=mass, counts=counts)
    if is_traced(rows):
        mass = with_derivative_of(nan_unless(rows.valid, mass), rows.mass * np.nan)
        return intake, replace(counted, mass=mass, may_be_mask=True)
    return intake, replace(counted, counts=None) if counted.is_exchangeable else counted


def expand_counts(rows: Rows) -> Rows:
    """Repeat the rows of a small, concrete frequency table, so that permutations are exact."""
    if rows.counts is None or is_traced(rows):
        return rows
    max_rows = min(MAX_EXPANDED_ROWS, MAX_EXPANDED_CELLS // rows.x.shape[1])
    if rows.counts.sum() > max_rows or not np.array_equal(rows.mass, rows.counts.round()):
        return rows
    repeats = rows.mass.astype(int)
    x: Numbers = np.repeat(rows.x, repeats, axis=0)
    mask: Numbers = np.ones(len(x), x.dtype)
    return Rows(x, mask, int(repeats[: rows.split].sum()), rows.seed)


def _is_mask(weights: Numbers) -> bool:
    return bool(((weights == 0) | (weights == 1)).all())


def _has_distinct_prefixes(x: Numbers) -> bool:
    """Whether the first two columns alone show that no two rows are equal. This takes one sort."""
    if x.shape[1] < 2:
        return False
    prefixes = np.ascontiguousarray(x[:, :2] + 0.0, np.float32)  # adding 0 turns −0 into 0
    keys = np.sort(prefixes.view(np.uint64).ravel())
    return bool((keys[1:] != keys[:-1]).all())


@hosted
def _count_observations(
    rows: Rows, weight_types: tuple[draws.WeightType, draws.WeightType]
) -> tuple[Array, Array]:
    """`Rows.mass` and `Rows.counts`."""
    xp = namespace(rows.x, rows.mass)
    x_train, x_test = xp.split(rows.x, [rows.split])
    p, q = xp.split(rows.mass, [rows.split])
    # A test must not assume more observations than a table of proportions proves.
    samples = draws.count_observations(x_train, x_test, p, q, weight_types, min_table_size=1)
    counts = xp.concatenate([_merge_copies(sample) for sample in samples])
    unit_weights = xp.concatenate([_scale_unit_weights(sample) for sample in samples])
    return counts * unit_weights, counts


def _merge_copies(sample: draws.Observations) -> Float[Array, " n"]:
    """Each row's count, where copies of an observation have 1 on the first and 0 on the others."""
    xp = namespace(*sample)
    is_first = (sample.first_index == xp.arange(len(sample.count))) & (sample.count > 0)
    return _snap_to_one(xp.where(sample.is_independent, sample.count, is_first))


def _scale_unit_weights(sample: draws.Observations) -> Float[Array, " n"]:
    """The weight of one observation in each row, relative to the largest."""
    unit_weight = namespace(*sample).where(sample.count > 0, sample.unit_weight, 0)
    return _snap_to_one(divide(unit_weight, unit_weight.max()))


def _snap_to_one(values: Array) -> Array:
    """Undo the rounding error of a quotient of equal numbers."""
    return namespace(values).where(abs(values - 1) < 1e-6, 1, values)
