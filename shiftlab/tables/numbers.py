"""Columns as numbers, with one unit and one notation."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from shiftlab.tables import units
from shiftlab.tables.marks import NUMBER_HINT, Notation, resolve_decimal_mark
from shiftlab.tables.number_text import TRUTH, holds_booleans, split_column
from shiftlab.tables.table import Column, Table, floats, matching

MAX_EXACT_INTEGER = 2**53
"""Of float64."""

MIN_RELATIVE_DEVIATION = 2**-24
"""Larger integers that vary by less than this fraction are read as offsets from their median."""


def read_numbers(
    column: Column,
    table: Table,
    notation: Notation,
    expected_units: tuple[str, ...] | None,
    origin: int = 0,
) -> np.ndarray:
    """The column's values minus `origin`, with NaN for blanks.

    Raises `CellError` for a cell that is no finite number, is ambiguous, or has a unit other than
    `expected_units`. If that is None, the column's own cells set the unit.
    """
    values = column.plain
    if values is None and holds_booleans(column):
        values = column.spread(column.filled.str.lower() == TRUTH[1])
    elif values is None:
        column.refuse(~split_column(column).is_number, "is not a number", NUMBER_HINT)
    expected_units = expected_units or infer_units([column])
    _require_units(column, expected_units)
    decimal_mark = resolve_decimal_mark(column, table, notation)
    if values is None or decimal_mark != "." or (origin and column.dtype.kind != "f"):
        values = column.spread(_parse_cells(column, decimal_mark, origin))
        if expected_units[0] == units.PERCENT:
            values /= 100
    elif origin:
        values = values - float(origin)
    if np.count_nonzero(infinite := np.isinf(values)):
        column.refuse(pd.Series(infinite), "is infinite", "Make it a number or a blank")
    return values


def infer_units(columns: Sequence[Column]) -> tuple[str, ...]:
    """The units that a cell may have: the first that occurs in most cells of a table.

    A currency may be omitted if one table omits it in some cells only, as ledgers do.
    """
    if all(column.plain is not None for column in columns):
        return (units.NO_UNIT,)
    unit_counts = [counts for counts in map(_count_units, columns) if counts]
    if not unit_counts:
        return (units.NO_UNIT,)
    first_counts = unit_counts[0]
    currencies = list(filter(units.is_currency, first_counts))
    unit = max(currencies or first_counts, key=first_counts.__getitem__)
    if currencies and any(units.NO_UNIT in counts and len(counts) > 1 for counts in unit_counts):
        return (unit, units.NO_UNIT)
    return (unit,)


def choose_origin(columns: Iterable[Column], values: np.ndarray, median: float) -> int:
    """What to subtract so that float64 keeps the variation of integers beyond 2^53; usually 0."""
    if abs(median) < MAX_EXACT_INTEGER or all(column.dtype.kind == "f" for column in columns):
        return 0
    if np.median(np.abs(values - median)) > MIN_RELATIVE_DEVIATION * abs(median):
        return 0
    return int(median)


def _count_units(column: Column) -> dict[str, int]:
    """How many cells have each unit. A bare zero fits any unit, and is not counted."""
    if column.plain is not None:
        nonzero_count = np.count_nonzero(np.abs(column.plain) > 0)
        return {units.NO_UNIT: int(nonzero_count)} if nonzero_count else {}
    if not column.has_digits:
        return {units.NO_UNIT: len(column.filled)}
    text = split_column(column)
    is_counted = (text.is_number & ~_find_bare_zeros(column)).to_numpy()
    cell_units = text.map_affixes(lambda affix: affix.unit)[is_counted]
    names, counts = np.unique(cell_units, return_counts=True)
    return dict(zip(names.tolist(), counts.tolist(), strict=True))


def _find_bare_zeros(column: Column) -> pd.Series:
    return matching(column.filled, r"[-+]?0+(?:[.,]0*)?")


def _require_units(column: Column, expected_units: tuple[str, ...]) -> None:
    if units.NO_UNIT in expected_units and (column.plain is not None or not column.has_digits):
        return
    expected_keys = set(map(units.normalize_unit, expected_units))
    text = split_column(column)
    is_expected = text.map_affixes(lambda affix: units.normalize_unit(affix.unit) in expected_keys)
    if is_expected.all():
        return
    is_wrong = ~(_find_bare_zeros(column) | is_expected)
    unit = text.affixes[text.affix_indices[is_wrong.argmax()]].unit
    column.refuse(
        is_wrong,
        f"has {units.describe_unit(unit)}, but other cells of that column have "
        f"{units.describe_unit(expected_units[0])}",
        "Write the column with one unit in all tables",
    )


def _parse_cells(column: Column, decimal_mark: str, origin: int) -> np.ndarray:
    """The value of each filled cell, minus `origin`, which is subtracted before rounding."""
    text = split_column(column)
    problem = "has another decimal mark than the rest of its column"
    column.refuse(~text.fits[decimal_mark], problem, NUMBER_HINT)
    digits = text.normalize_digits(decimal_mark)
    signs = text.map_affixes(lambda affix: affix.sign)
    if not origin:
        return signs * floats(digits)
    cells = zip(signs.tolist(), map(Decimal, digits.tolist()), strict=True)
    return np.array([float(value.fma(sign, -origin)) for sign, value in cells])
