"""Checking a table in which only the selected rows show their target."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from shiftlab import checks
from shiftlab.backend import namespace
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.intake import Intake, column_key, take
from shiftlab.solvers.zero_weights import make_nan_tangent
from shiftlab.tracing import is_traced, nan_unless


class Rows(eqx.Module):
    """Centred rows, and their origins. `x` and `y` mean nothing outside the `selected` rows."""

    z: Float[Array, "n q"]
    x: Float[Array, "n p"]
    y: Float[Array, " n"]
    selected: Bool[Array, " n"]
    weights: Float[Array, " n"]
    z_origin: Float[Array, " q"]
    x_origin: Float[Array, " p"]
    y_origin: Float[Array, " 1"]


def selected_rows(
    x: Any, y: Any, selected: Any, selection_features: Any, weights: Any
) -> tuple[Intake, Intake, Rows]:
    """The intakes of the selection features and of x, and the checked rows."""
    tables = {"x": x} if selection_features is None else {"selection_features": selection_features}
    z_intake, (z,), weights = take(tables, center=True, weights=weights)
    flags = checks.vector(selected, "selected", len(z), z.dtype)
    valid = (flags == 0) | (flags == 1)
    if is_traced(flags):
        weights = nan_unless(valid, weights)
    elif not valid.all():
        raise InputError(f"selected must be true or false, but is {flags[~valid][0]:g} in a row.")
    seen = (flags == 1) & (weights > 0)
    if not is_traced(seen) and seen.sum() in (0, np.count_nonzero(weights)):
        raise InputError(
            f"{'Every' if seen.any() else 'No'} row is selected. The model needs the features of "
            "both the selected rows and the others."
        )
    if is_traced(weights):
        seen = flags == 1  # the derivative in a weight of 0 needs that row
    x_intake, x, weights = _seen_only(x, "x", seen, weights)
    y_intake, y, weights = _seen_only(y, "y", seen, weights)
    if not is_traced(weights, seen) and (count := weights @ seen) < x.shape[1] + 3:
        raise InputError(
            f"x has {x.shape[1]} columns, so at least {x.shape[1] + 3} rows must be selected, not "
            f"{count:g}. A row counts as often as its weight says."
        )
    dtype = checks.float_type(z, x)
    origins = [(own.high + own.low).astype(dtype) for own in (z_intake, x_intake, y_intake)]
    z, x, weights = (array.astype(dtype) for array in (z, x, weights))
    return (
        z_intake,
        x_intake,
        Rows(z, x, checks.vector(y, "y", len(z), dtype), seen, weights, *origins),
    )


def _seen_only(
    table: Any, name: str, seen: Numbers, weights: Numbers
) -> tuple[Intake, Numbers, Numbers]:
    """`table`, checked and centred, after whatever its unseen rows hold has given way to 0.

    Also returns `weights`. Traced ones are NaN at a seen row with a missing value, or have a NaN
    derivative if they are 0 there.
    """
    try:
        array = np.ma.filled(table.astype(float), np.nan) if np.ma.isMA(table) else table
        array = jnp.asarray(array) if is_traced(array) else np.asarray(array)
    except ValueError:
        array = np.zeros(())
    if array.ndim == 0:
        checks.matrix(table, name)  # raises, and names the cause
    if len(array) != len(seen):
        raise InputError(
            f"{name} must have all {len(seen)} rows, selected or not, but it has {len(array)}. "
            "The rows that were not selected may hold NaN."
        )
    mask = seen
    if is_traced(weights):
        if array.dtype.kind == "O":
            array = array.astype(float)
        is_finite = namespace(array).isfinite(array).reshape(len(array), -1).all(axis=1)
        is_missing = seen & ~is_finite
        weights = nan_unless(~is_missing | (weights == 0), weights)
        weights = weights + make_nan_tangent(weights, is_missing)
        seen = seen & is_finite
        mask = seen & (weights > 0) if is_traced(array) else seen
    where = (jnp if is_traced(array, seen) else np).where
    array = where(seen.reshape(-1, *[1] * (array.ndim - 1)), array, np.zeros((), array.dtype))
    intake, (rows,), _ = take({name: array}, center=True, weights=mask)
    columns = getattr(table, "columns", None)
    names = None if columns is None else tuple(map(column_key, columns))
    return dataclasses.replace(intake, names=names), rows, weights
