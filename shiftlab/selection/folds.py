"""Assigning a sample's observations to the folds of a cross-validation."""

from typing import Any

import numpy as np
from jaxtyping import Array, ArrayLike, Float

from shiftlab import checks, draws
from shiftlab.backend import by_group, namespace
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.selection.observations import detect_counts, find_distinct_values
from shiftlab.tracing import frozen, is_traced

NEGLIGIBLE_WEIGHT = 2e-3
"""A row below this fraction of the mean weight moves no other row to another fold."""

MAX_MEAN_COPIES = 8
"""Values that occur more often than this on average are discrete, and not oversampled."""


def held_folds(mass: Numbers, folds: Any, key: Array | None) -> Numbers:
    """The rows that each fold holds out, given a count of folds or each row's fold number."""
    if np.ndim(folds) == 0:
        count = checks.count(folds, "folds", 2)
        _require_observations(len(mass) if is_traced(mass) else int((mass != 0).sum()), count)
        return draws.folds(checks.seed(key), draws.positions(mass > 0), count)
    if is_traced(folds):
        raise InputError("folds is traced, but it fixes the number of fits. Pass a NumPy array.")
    number = checks.one_per_row(np.asarray(folds), "folds", len(mass))
    if number.dtype.kind == "f":
        checks.numeric(number, "folds")
    if len(names := np.unique(number)) < 2:
        raise InputError("folds puts every row in one fold, which leaves none to fit on.")
    return number[None] == names[:, None]


def split_observations(
    x: Float[Array, "n d"],
    y: ArrayLike,
    weights: Float[Array, " n"],
    weight_type: draws.WeightType,
    fold_count: int,
    key: Array | None,
    *,
    merge_discrete_rows: bool,
) -> Float[Array, "folds n"]:
    """The fraction of each row that each fold holds out.

    Equal rows with a continuous column are copies of one observation, and share a fold. Discrete
    ones are separate observations, as are those of a count, and are spread over the folds. With
    `merge_discrete_rows`, equal discrete rows get the same fractions, those of their total count.
    """
    xp = namespace(x, y, weights)
    dtype = weights.dtype
    weights = xp.asarray(frozen(weights))
    are_counts = detect_counts(weights, weight_type, x)
    is_live = weights > NEGLIGIBLE_WEIGHT * xp.where(are_counts, 1, _compute_live_mean(weights))
    counts = xp.where(are_counts, weights.round(), is_live).astype(dtype)
    values = find_distinct_values(_append_targets(x, y), is_live)
    is_rare = MAX_MEAN_COPIES * values.column_counts > counts.sum()
    are_copies = (values.is_continuous & is_rare).any() & (weight_type != "counts")

    index = xp.arange(len(weights))
    group = xp.where(are_copies | merge_discrete_rows, values.first_index, index)
    is_first = is_live & (group == index)
    group_counts = xp.where(are_copies, is_first, by_group("add", counts, group, len(group), 0))
    if not is_traced(group_counts):
        _require_observations(int(group_counts.sum()), fold_count)
    position = draws.positions(is_first)[group]
    group_counts = xp.maximum(group_counts[group], 1).astype(dtype)
    return draws.split_counts(checks.seed(key), position, group_counts, fold_count)


def _compute_live_mean(weights: Array) -> Array:
    return weights.sum() / (weights > 1e-6 * weights.max()).sum()


def _append_targets(x: Array, y: ArrayLike) -> Float[Array, "n columns"]:
    """`x` beside `y`, with labels that are not numbers replaced by their indices."""
    xp = namespace(x, y)
    targets: Numbers = y if is_traced(y) else np.asarray(y)
    if np.shape(targets)[:1] != x.shape[:1]:
        return x * 1.0  # the learner reports the mismatch, if it uses y
    if not is_traced(y) and targets.dtype.kind not in "biuf":
        targets = np.unique(np.asarray(targets, str), return_inverse=True)[1]
    return xp.column_stack([x * 1.0, xp.reshape(targets, (len(x), -1)) * 1.0])


def _require_observations(count: int, fold_count: int) -> None:
    if count < fold_count:
        raise InputError(f"x has too few rows to cross-validate: {count}, for {fold_count} folds.")
