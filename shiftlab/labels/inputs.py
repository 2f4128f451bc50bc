"""Checks of class probabilities, priors and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.typing import DTypeLike

from shiftlab import checks
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.labels.observations import RowWeights, WeightsLike, check_weights
from shiftlab.models import classes as labels
from shiftlab.tracing import frozen, is_traced, nan_unless


def probabilities(
    value: Any,
    name: str,
    weights: WeightsLike = None,
    weights_name: str = "weights",
    columns: int | None = None,
) -> tuple[Numbers, RowWeights]:
    """Rows of class probabilities, and their weights. One column is that of the second class.

    Rows of weight 0 may hold any numbers, and come back uniform unless those are probabilities.
    Concrete float64 stays float64.
    """
    array = checks.matrix(value, name)
    dtype = checks.float_type(array)
    array = array if array.dtype == np.float64 else checks.cast(array, dtype, name)
    row_weights = check_weights(weights, weights_name, len(array), dtype)
    xp = namespace(array, row_weights.values)
    if array.shape[1] == 1:
        array = xp.hstack([1 - array, array])
    count = array.shape[1]
    if columns not in (None, count):
        raise InputError(f"{name} has {count} columns, but there are {columns} classes.")
    slack = min(0.0051 * count, 0.1)  # probabilities that were saved with two decimals pass
    if xp is not np or (weights is not None and not row_weights.values.all()):
        is_valid = (abs(array.sum(axis=1) - 1) <= slack) & (array >= 0).all(axis=1)
        is_padding = ~is_valid & (row_weights.values == 0)
        array = xp.where(is_padding[:, None], 1 / count, array)
        if xp is not np:
            return nan_unless((is_valid | is_padding)[:, None], array), row_weights
    sums = np.einsum("ij->i", array)
    if array.min() < 0 or sums.min() < 1 - slack or sums.max() > 1 + slack:
        row = np.argmax((abs(sums - 1) > slack) | (array < 0).any(axis=1))
        raise InputError(
            f"{name} must hold class probabilities, which are ≥ 0 and sum to 1, but row {row} does "
            "not. Pass the result of predict_proba or of a softmax, not scores."
        )
    return array, row_weights


def prior(value: Any, name: str, classes: int, dtype: DTypeLike, *, positive: bool) -> Numbers:
    """Class shares or counts, scaled to sum to 1. One number is the second class's share."""
    array = checks.setting(value, name, dtype, least=0, ndim=1)
    if array.size == 1 and classes == 2:
        share = checks.setting(array.reshape(()), name, dtype, most=1)
        array = namespace(share).stack([1 - share, share])
    if array.shape != (classes,):
        raise InputError(f"{name} has {array.size} values, but there are {classes} classes.")
    valid = (array > 0).all() if positive else (array > 0).any()
    if not is_traced(array) and not valid:
        raise InputError(
            f"{name} is 0 for class {np.argmin(array)}, so nothing is known of that class. Leave "
            "out its column."
            if positive
            else f"{name} is 0 for every class."
        )
    array = array / frozen(array).max()  # so that the sum cannot overflow
    return nan_unless(valid, array / array.sum()) if is_traced(array) else array / array.sum()


def unlabelled(
    value: Any, weights: WeightsLike, train_prior: Any
) -> tuple[Numbers, RowWeights, Numbers]:
    """The test rows' probabilities and weights, and the prior under which they hold."""
    array, row_weights = probabilities(value, "test_probabilities", weights, "test_weights")
    old = prior(train_prior, "train_prior", array.shape[1], row_weights.values.dtype, positive=True)
    return array, row_weights, old


def targets(
    y: Any, given: Sequence[Any] | None, weights: Numbers, columns: int | None = None
) -> tuple[tuple[Any, ...], Numbers, Numbers]:
    """The classes, each row's class index, and the weights. Every class must have a row."""
    if given is None and columns is not None and is_traced(y):
        given = range(columns)
    classes, index, weights = labels.targets(y, given, weights)
    if columns not in (None, len(classes)):
        raise InputError(
            f"The probabilities have {columns} columns, but there are {len(classes)} classes: "
            f"{classes}. Give one column, and some labelled rows, for each class."
        )
    if not is_traced(index, weights):
        mass = np.bincount(index, weights, len(classes))
        if not mass.all():
            raise InputError(f"y has no row of the class {classes[np.argmin(mass)]!r}. Give some.")
    return classes, index, weights
