"""Turning arguments into arrays, with a plain error for each way that they can be wrong.

Shapes are always checked. Values are checked where they are concrete; under a trace, bad values
end in `converged=False` instead.
"""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from shiftlab.errors import InputError
from shiftlab.tracing import is_traced, nan_unless

Numbers = Any
"""A NumPy or JAX array. Concrete input stays on the host until a compiled function takes it."""


def numeric(value: Any, name: str) -> Numbers:
    """`value` as an array of finite real numbers."""
    if is_traced(value):
        return jnp.asarray(value)
    if hasattr(value, "toarray"):
        raise InputError(f"{name} is a sparse matrix, and this needs a dense one: use .toarray().")
    try:
        array = np.asarray(
            np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else value
        )
        if array.dtype.kind in "OV":
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be a rectangular array of numbers ({error}). Encode text and fill "
            "blanks first."
        ) from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype} values. Encode them as real numbers first.")
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]
        where = ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), place, strict=False))
        what = "NaN" if np.isnan(np.atleast_1d(array)[tuple(place)]) else "infinity"
        raise InputError(f"{name} has {what} at {where}. Fill in or remove such values first.")
    return array


def float_type(*arrays: Numbers) -> np.dtype:
    """The dtype to compute in: the widest float given, or JAX's default if there is none."""
    floats = [array.dtype for array in arrays if jnp.issubdtype(array.dtype, jnp.floating)]
    wide = not floats or any(dtype.itemsize > 4 for dtype in floats)
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64 if wide else np.float32))


def cast(array: Numbers, dtype: DTypeLike, name: str, minus: np.ndarray | None = None) -> Numbers:
    """`array` in `dtype`, unless it would overflow. From a concrete one, `minus` goes first."""
    if is_traced(array):
        return array.astype(dtype)
    try:
        with np.errstate(over="raise"):
            if minus is None:
                return np.asarray(array, dtype)
            return np.subtract(array, minus, out=np.empty(array.shape, dtype))
    except FloatingPointError:
        raise InputError(f"{name} is too large for {np.dtype(dtype)}. Rescale it.") from None


def matrix(value: Any, name: str) -> Numbers:
    """Rows of features. A 1-D array is one feature."""
    array = numeric(value, name)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have the shape (rows, columns), not {array.shape}.")
    if array.size == 0:
        raise InputError(f"{name} has no {'columns' if len(array) else 'rows'}.")
    return array.reshape(len(array), -1)


def one_per_row(array: Numbers, name: str, rows: int) -> Numbers:
    """`array` with the shape (rows,). A column is flattened, so it can never broadcast."""
    if array.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"{name} must have one value for each of the {rows} rows, but its shape is "
            f"{array.shape}."
        )
    return array.reshape(rows)


def vector(value: Any, name: str, rows: int, dtype: DTypeLike) -> Numbers:
    """One number for each row."""
    return cast(one_per_row(numeric(value, name), name, rows), dtype, name)


def row_weights(value: Any, name: str, rows: int, dtype: DTypeLike) -> Numbers:
    """Non-negative weights, one for each row; all ones if `value` is None."""
    if value is None:
        return np.ones(rows, dtype)
    weights = vector(value, name, rows, dtype)
    if is_traced(weights):
        return nan_unless(weights >= 0, weights)
    if (weights < 0).any():
        raise InputError(
            f"{name} is negative at row {np.argmax(weights < 0)}. Weights must be ≥ 0."
        )
    if not weights.any():
        raise InputError(f"{name} is zero in every row, which leaves no data.")
    return weights


def setting(
    value: Any,
    name: str,
    dtype: DTypeLike | None = None,
    *,
    above: float = -np.inf,
    least: float = -np.inf,
    most: float = np.inf,
    ndim: int = 0,
) -> Numbers:
    """A hyperparameter, as an array, so that it has a gradient and a new value never retraces.

    A traced value out of range becomes NaN.
    """
    array = numeric(value, name)
    if array.ndim > ndim or array.size == 0:
        kind = "a number or a list of numbers" if ndim else "one number"
        raise InputError(f"{name} must be {kind}, but its shape is {array.shape}.")
    valid = (array > above) & (array >= least) & (array <= most)
    if is_traced(array):
        return nan_unless(valid, array.astype(dtype or float_type(array)))
    if not valid.all():
        limits = {"above": above, "at least": least, "at most": most}
        wanted = " and ".join(f"{k} {v:g}" for k, v in limits.items() if np.isfinite(v))
        raise InputError(f"{name} must be {wanted}, not {value}.")
    return cast(array, dtype or np.float64, name)


def count(value: Any, name: str, least: int = 1) -> int:
    """A whole number that fixes an array's shape, so cannot be traced."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise InputError(f"{name} must be a Python integer of at least {least}, not {value!r}.")
    return int(value)


def seed(key: Any) -> Numbers:
    """The words of a JAX random key; those of `jax.random.key(0)` if it is None."""
    if key is None:
        return np.zeros(2, np.uint32)
    try:
        words = jax.random.key_data(key)
    except TypeError:
        raise InputError(f"key must come from jax.random.key(seed), not be {key!r}.") from None
    return (words if is_traced(words) else np.asarray(words)).reshape(-1, 2)[-1]
