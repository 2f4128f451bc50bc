"""Between users' labels and class indices."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from shiftlab import checks
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.solvers.zero_weights import make_nan_tangent
from shiftlab.tracing import is_traced, nan_unless


def _labels(y: Any, rows: int) -> Numbers:
    return checks.one_per_row(jnp.asarray(y) if is_traced(y) else np.asarray(y), "y", rows)


def _distinct(y: np.ndarray) -> np.ndarray:
    """`np.unique`, which small whole numbers do not need a sort for."""
    if y.dtype.kind not in "bi" or max(-int(y.min()), int(y.max())) > 4096:
        return np.unique(y)
    least = int(y.min())
    return (np.flatnonzero(np.bincount(np.subtract(y, least, dtype=np.intp))) + least).astype(
        y.dtype
    )


def find(y: Any, given: Sequence[Any] | None, weights: Numbers) -> tuple[Any, ...]:
    """The `given` classes, or else the sorted labels of the rows that have weight."""
    if given is not None:
        classes = tuple(np.asarray(given).tolist())
        if len(set(classes)) != len(classes) or len(classes) < 2:
            raise InputError(f"classes must list at least two different labels, not {given}.")
        return classes
    if is_traced(y):
        raise InputError("y is traced, so its classes cannot be found. Pass classes=(0, 1), say.")
    y = _labels(y, len(weights))
    try:
        classes = tuple(
            _distinct(y if is_traced(weights) or weights.all() else y[weights > 0]).tolist()
        )
        missing = any(label is None or label != label for label in classes)
    except TypeError:
        missing = True
    if missing:
        raise InputError("y has missing labels, or mixes text with numbers. Give each row a label.")
    if len(classes) < 2:
        raise InputError(f"y has only the class {classes[0]!r}. A classifier needs two or more.")
    if len(classes) > 2 and any(isinstance(c, float) and not c.is_integer() for c in classes):
        raise InputError("y holds fractions, not labels. Use a regression, or pass classes=.")
    return classes


def encode(y: Any, classes: tuple[Any, ...], rows: int) -> Numbers:
    """Each label's index in `classes`; −1 for one that is not there."""
    y = _labels(y, rows)
    index: Numbers = np.full(rows, -1, np.int32)
    for place, label in enumerate(classes):
        if not is_traced(y) or _is_representable(label, y.dtype):
            index = index + (y == label) * np.int32(place + 1)
    return index


def _is_representable(label: object, dtype: np.dtype) -> bool:
    """False for an integer that JAX would wrap round to fit `dtype`."""
    if dtype.kind not in "iu" or not isinstance(label, int):
        return True
    return np.iinfo(dtype).min <= label <= np.iinfo(dtype).max


def targets(
    y: Any, given: Sequence[Any] | None, weights: Numbers
) -> tuple[tuple[Any, ...], Numbers, Numbers]:
    """The classes, each row's class index, and the weights, which an unknown label makes NaN."""
    classes = find(y, given, weights)
    index = encode(y, classes, len(weights))
    if not is_traced(index) and (index >= 0).all():
        return classes, index, weights
    unknown = (index < 0) & (weights > 0)
    if is_traced(unknown):
        weights = nan_unless(~unknown, weights)
        return classes, jnp.maximum(index, 0), weights + make_nan_tangent(weights, index < 0)
    if unknown.any():
        raise InputError(f"y has a label at row {np.argmax(unknown)} that is not in {classes}.")
    return classes, np.maximum(index, 0), weights


def decode(index: Numbers, classes: tuple[Any, ...], scores: Numbers = None) -> Numbers:
    """The labels with these indices.

    Under a trace, a row with NaN in `scores` gets JAX's fill value for an invalid index: NaN for
    float labels, and the most negative integer for integer labels.
    """
    table = np.asarray(classes)
    if not is_traced(index):
        return table.take(np.asarray(index))
    if table.dtype.kind not in "biuf":
        raise InputError("Text labels cannot be predicted under a trace. Use .decision(x).")
    labels = jnp.asarray(table)
    if table.dtype.kind in "iu" and not all(_is_representable(c, labels.dtype) for c in classes):
        raise InputError(
            f"The labels {classes} do not fit {labels.dtype}, so they cannot be predicted under a "
            "trace. Use .decision(x), or enable jax_enable_x64."
        )
    if scores is not None:
        is_nan = jnp.isnan(scores).reshape(len(scores), -1).any(axis=1)
        index = jnp.where(is_nan, len(classes), index)
    return labels.at[index].get(mode="fill")
