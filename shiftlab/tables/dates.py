"""Columns of dates, times and durations as days, without guessing."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shiftlab.tables import durations
from shiftlab.tables.number_text import sample
from shiftlab.tables.table import Column, matching

_TIME = r"(?:[01]?\d|2[0-3]):\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
_THEN = rf"(?:(?:T|,? +){_TIME} ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
YEAR_FIRST = rf"\d{{4}}[-/.](?:0?[1-9]|1[0-2])[-/.]\d\d?{_THEN}|\d{{4}}-(?:0[1-9]|1[0-2])"
YEAR_LAST = rf"(?:\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d){_THEN}"
IN_WORDS = rf"(?:\d\d?[- ]{_MONTH}[-, ]+(?:\d\d){{1,2}}|{_MONTH}[- ](?:\d\d?,? )?\d{{4}}){_THEN}"
_DATE = f"(?:{YEAR_FIRST}|{YEAR_LAST}|{IN_WORDS})"
ANY = f"(?:{_DATE}|{_TIME})"
_REMEDY = "Write every cell like 2024-01-31"

DATE_UNIT = "date"
DURATION_UNIT = "duration"
"""Also the unit of a time of day, which is the duration since midnight."""

_UNIT_NAMES = {DATE_UNIT: "date", DURATION_UNIT: "time or duration"}


def holds_dates(column: Column) -> bool:
    """Whether the column is meant as dates, times of day or durations."""
    if column.dtype.kind in "Mm" or column.plain is not None:
        return column.plain is None
    return column.plain_dates is not None or (column.has_digits and _mostly_dates(column))


def _mostly_dates(column: Column) -> bool:
    cells = sample(column.filled)
    return 2 * matching(cells, ANY).sum() > len(cells) or durations.are_durations(cells)


def holds_durations(column: Column) -> bool:
    """Whether a column for which `holds_dates` is true has durations, not dates or clock times."""
    if column.dtype.kind in "Mm" or column.plain_dates is not None:
        return column.dtype.kind == "m"
    cells = sample(column.filled)
    return not matching(cells, _TIME).all() and durations.are_durations(cells)


def infer_unit(column: Column) -> str:
    """`DATE_UNIT` or `DURATION_UNIT`, for a column for which `holds_dates` is true."""
    if column.dtype.kind in "Mm" or column.plain_dates is not None:
        return DURATION_UNIT if column.dtype.kind == "m" else DATE_UNIT
    cells = sample(column.filled)
    is_date = matching(cells, _DATE)
    return DATE_UNIT if 2 * is_date.sum() >= len(cells) else DURATION_UNIT


def infer_day_first(columns: Sequence[Column]) -> bool | None:
    """The order of day and month in `columns`; None if none shows one, or if they differ."""
    orders = set(map(day_comes_first, columns)) - {None}
    return orders.pop() if len(orders) == 1 else None


def day_comes_first(column: Column) -> bool | None:
    """Whether 01/02/2024 is in February, as the column's other cells show; None if they do not."""
    if column.dtype.kind != "O" or column.plain_dates is not None:
        return None
    if (parts := _parts(column.filled)).empty:
        return None
    days, months = (parts["first"] > 12).sum(), (parts["second"] > 12).sum()
    if days or months:
        return bool(days >= months)
    return True if (parts["mark"] == ".").all() else None


def days(column: Column, day_first: bool | None, unit: str | None) -> np.ndarray:
    """Durations in days, or dates as days since 1970 in UTC, with NaN for blanks.

    Args:
        day_first: The order of day and month in ambiguous cells.
        unit: `DATE_UNIT` or `DURATION_UNIT`, which every cell must have. If None, either is read,
            and an order that the column's own cells show overrides `day_first`.
    """
    if column.dtype.kind == "m":
        values = (column.values / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
        _require_unit(column, pd.Series(~np.isnan(values)), DURATION_UNIT, unit)
        return values
    if column.dtype.kind == "M" or column.plain_dates is not None:
        moments = column.plain_dates
        values = _since_1970(column.values, None) if moments is None else _days(moments)
        _require_unit(column, pd.Series(~np.isnan(values)), DATE_UNIT, unit)
        return values
    cells = column.filled
    is_date = matching(cells, _DATE)
    values = np.empty(len(cells))
    if not is_date.all():
        values[~is_date] = _parse_times(column, cells[~is_date], unit)
    if is_date.any():
        _require_unit(column, is_date, DATE_UNIT, unit)
        values[is_date] = _parse_dates(column, cells[is_date], day_first, unit is not None)
    return column.spread(values)


def _require_unit(column: Column, has_unit: pd.Series, unit: str, expected: str | None) -> None:
    if expected not in (None, unit):
        problem = f"is a {_UNIT_NAMES[unit]}, but other cells of that column hold a"
        hint = "Write the column in one way in all tables"
        column.refuse(has_unit, f"{problem} {_UNIT_NAMES[expected]}", hint)


def _parse_times(column: Column, cells: pd.Series, unit: str | None) -> np.ndarray:
    """Durations and times of day, in days."""
    is_duration = durations.find_durations(cells)
    is_time = is_duration | matching(cells, _TIME)
    if unit == DURATION_UNIT:
        column.refuse(~is_time, "is not a time or a duration", "Write every cell like 26:00:00")
    column.refuse(~is_time, "is not a date", _REMEDY)
    _require_unit(column, is_time, DURATION_UNIT, unit)
    values = np.empty(len(cells))
    values[is_duration] = durations.parse_durations(column, cells[is_duration])
    if not is_duration.all():
        values[~is_duration] = _parse_iso_dates(column, "1970-01-01 " + cells[~is_duration])
    return values


def _parse_dates(
    column: Column, cells: pd.Series, day_first: bool | None, is_order_binding: bool
) -> np.ndarray:
    if len(parts := _parts(cells)):
        shown_order = day_comes_first(column)
        is_conflict = is_order_binding and {day_first, shown_order} == {True, False}
        day_first = day_first if shown_order is None else shown_order
        if day_first is None or is_conflict:
            is_ambiguous = (parts["first"] != parts["second"]) & (
                parts[["first", "second"]].max(axis=1) <= 12
            )
            column.refuse(is_ambiguous, "could have the day or the month first", _REMEDY)
        day, month = (parts[name] for name in ("first", "second")[:: 1 if day_first else -1])
        column.refuse(month > 12, "has day and month in another order than the rest", _REMEDY)
        year = parts["year"] + np.select([parts["year"] < 69, parts["year"] < 100], [2000, 1900])
        ordered = year.astype(str) + "-" + month.astype(str) + "-" + day.astype(str)
        cells = cells.copy()
        cells.loc[parts.index] = ordered + parts["time"].str.lstrip(",")
    return _parse_iso_dates(column, cells)


def _parse_iso_dates(column: Column, cells: pd.Series) -> np.ndarray:
    """Cells in which the year comes first, or the month is a word."""
    values = _since_1970(cells, "ISO8601")
    rest = np.isnan(values)
    values[rest] = _since_1970(cells[rest], "mixed")  # slow, and by now there is no order to guess
    column.refuse(pd.Series(np.isnan(values), cells.index), "is not a date", _REMEDY)
    return values


def _parts(cells: pd.Series) -> pd.DataFrame:
    """The fields of the dates that end in their year."""
    fields = r"(?P<first>\d+)(?P<mark>.)(?P<second>\d+).(?P<year>\d+)(?P<time>.*)"
    parts = cells[matching(cells, YEAR_LAST)].str.extract(fields)
    return parts.astype({"first": int, "second": int, "year": int})


def _since_1970(values: pd.Series, layout: str | None) -> np.ndarray:
    moments = pd.DatetimeIndex(pd.to_datetime(values, format=layout, utc=True, errors="coerce"))
    return _days(moments.tz_localize(None).to_numpy())


def _days(moments: np.ndarray) -> np.ndarray:
    return (moments - np.datetime64(0, "s")) / np.timedelta64(1, "D")
