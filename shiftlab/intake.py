"""How rows reach a fitted object: with the right columns, in the right dtype, and centred."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from shiftlab import checks, rounding
from shiftlab.checks import Numbers
from shiftlab.errors import InputError
from shiftlab.tracing import frozen, is_traced


class Intake(eqx.Module):
    """Remembers the first table's columns and origin, and brings later tables into line.

    With x64 off, JAX would round a column of timestamps to float32 and lose their differences, so
    concrete rows are centred on the host in float64 first. The origin is held as a sum of two
    floats, so it keeps its digits when the fitted object passes through `jit`.

    Attributes:
        needs_host_centering: Whether rounding before centring would erase a column's variation.
            Traced floats are already rounded, so they then become NaN.
    """

    high: Numbers
    low: Numbers
    names: tuple[str, ...] | None = eqx.field(static=True)
    needs_host_centering: bool = eqx.field(static=True, default=False)

    def __call__(self, table: Any, name: str = "x") -> Numbers:
        """`table`, checked, with its columns in order, minus the origin."""
        return _shift(self, checks.matrix(table, name), _column_names(table), name)

    def require_width(self, x: Any, name: str) -> None:
        """Refuse a matrix with another number of columns."""
        _require_width(x, name, self.high.shape[-1])


def _require_width(x: Any, name: str, width: int) -> None:
    if x.shape[1] != width:
        raise InputError(
            f"{name} has {x.shape[1]} columns, but the training rows have {width}. Give the same "
            "features, as (rows, columns)."
        )


def _shift(intake: Intake, x: Numbers, names: tuple[str, ...] | None, name: str) -> Numbers:
    high, low, wanted = intake.high, intake.low, intake.names
    if names and wanted and names != wanted:
        if sorted(names) != sorted(wanted) or len(set(names)) < len(names):
            raise InputError(
                f"{name} must have the columns {list(wanted)}, each once, but it has "
                f"{list(names)}. Select the same columns from both tables."
            )
        x = x[:, [names.index(column) for column in wanted]]
    _require_width(x, name, high.shape[-1])
    if is_traced(x, high, low):
        return _subtract_traced_origin(intake, x)
    origin = np.asarray(high, np.float64) + np.asarray(low, np.float64)
    return checks.cast(x, high.dtype, name, minus=origin if origin.any() else None)


def _subtract_traced_origin(intake: Intake, x: Numbers) -> Numbers:
    high, low = intake.high[None], intake.low[None]
    is_rounded = is_traced(x) and jnp.issubdtype(x.dtype, jnp.floating)
    if is_rounded:
        centered = (jnp.asarray(x, high.dtype) - high) - low
        return centered * np.nan if intake.needs_host_centering else centered
    leading, remainder = rounding.split_digits(x, high.dtype)
    return (leading - high) + (remainder - low)


def take(
    tables: dict[str, Any], *, center: bool, weights: Any = None, weights_name: str = "weights"
) -> tuple[Intake, list[Numbers], Numbers]:
    """Check `tables`, given by name, and bring them to the origin and columns of the first.

    Returns the intake, the tables as arrays, and the first table's checked row weights. Pass
    `center=False` where moving the origin would change the result.
    """
    arrays = {name: checks.matrix(table, name) for name, table in tables.items()}
    first, dtype = next(iter(arrays.values())), checks.float_type(*arrays.values())
    weights = checks.row_weights(weights, weights_name, len(first), dtype)
    first_name = next(iter(tables))
    names = _column_names(tables[first_name])
    if is_traced(first):
        intake = _fit_traced_intake(first, weights, names, center)
    else:
        intake = _fit_concrete_intake(first, weights, names, center, first_name)
    shifted = [_shift(intake, x, _column_names(tables[name]), name) for name, x in arrays.items()]
    return intake, shifted, weights


def _fit_traced_intake(
    x: Numbers, weights: Numbers, names: tuple[str, ...] | None, center: bool
) -> Intake:
    """An intake whose origin is NaN in each column whose variation was lost before the trace."""
    origin, is_erased = rounding.locate_columns(*frozen((x, weights)))
    high = origin if center else jnp.zeros_like(origin)
    return Intake(jnp.where(is_erased, jnp.nan, high), np.zeros(len(high), high.dtype), names)


def _fit_concrete_intake(
    x: Numbers, weights: Numbers, names: tuple[str, ...] | None, center: bool, table_name: str
) -> Intake:
    """An intake whose origin is the median of a subsample, or 0 if `center` is False."""
    dtype = weights.dtype
    rows = x if is_traced(weights) or weights.all() else x[weights > 0]
    erased_columns = rounding.find_erased_columns(rows, dtype)
    if not center:
        if erased_columns:
            raise InputError(
                f"Column {erased_columns[0]} of {table_name} varies too little around "
                f"{rows[0, erased_columns[0]]:.3g} for {dtype} to resolve, and this kernel or "
                "method does not centre it. Subtract the same offset from it in every table."
            )
        zeros = np.zeros(x.shape[1], dtype)
        return Intake(zeros, zeros, names)
    subsample = rows[:: len(rows) // 256 + 1]
    median = np.sort(subsample, axis=0)[len(subsample) // 2].astype(np.float64)
    high = checks.cast(median, dtype, table_name)
    return Intake(high, (median - high).astype(dtype), names, bool(erased_columns))


def take_samples(
    x_train: Any, x_test: Any, train_weights: Any, test_weights: Any, *, center: bool
) -> tuple[Intake, Numbers, Numbers, Numbers, Numbers]:
    """`take` for the two samples: the intake, both tables, and then both sets of row weights."""
    tables = {"x_train": x_train, "x_test": x_test}
    intake, (x, y), p = take(
        tables, center=center, weights=train_weights, weights_name="train_weights"
    )
    return intake, x, y, p, checks.row_weights(test_weights, "test_weights", len(y), y.dtype)


def column_key(name: object) -> str:
    """What two names of one column share: neither letter case nor surrounding spaces count."""
    return str(name).strip().casefold()


def _column_names(table: Any) -> tuple[str, ...] | None:
    columns = getattr(table, "columns", None)
    return None if columns is None else tuple(map(column_key, columns))
