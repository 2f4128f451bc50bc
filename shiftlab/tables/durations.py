"""Durations written as text, as days."""

import numpy as np
import pandas as pd
from pyarrow import compute

from shiftlab.tables.table import Column, floats, matching, to_arrow, to_series

_DECIMAL = r"\d+(?:\.\d+)?"
_DAYS = rf"(?P<days>-?{_DECIMAL}) days?"
_CLOCK = r"(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
_LETTERED = (
    rf"(?:(?P<days>{_DECIMAL}) ?d)? ?(?:(?P<hours>{_DECIMAL}) ?h)? ?"
    rf"(?:(?P<minutes>{_DECIMAL}) ?m(?:in)?)? ?(?:(?P<seconds>{_DECIMAL}) ?s)?"
)
_ISO_8601 = (
    rf"P(?:(?P<days>{_DECIMAL})D)?(?:T(?:(?P<hours>{_DECIMAL})H)?"
    rf"(?:(?P<minutes>{_DECIMAL})M)?(?:(?P<seconds>{_DECIMAL})S)?)?"
)
_FORMATS = (
    rf"{_DAYS}(?:,? \+?{_CLOCK})?",  # pandas and datetime: the sign applies to the days alone
    rf"(?P<sign>-?){_CLOCK}",
    rf"(?P<sign>-?){_ISO_8601}",
    rf"(?P<sign>-?){_LETTERED}",
)
_SECONDS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}


def find_durations(cells: pd.Series) -> pd.Series:
    """Which cells are durations: 1 days 02:00:00, 26:00:00, P1DT2H or 1d 2h."""
    return matching(cells, "|".join(_FORMATS)) & cells.str.contains(r"\d").astype(bool)


def are_durations(cells: pd.Series) -> bool:
    """Whether most cells are durations, and not merely numbers with a unit, such as 5 m."""
    is_duration = find_durations(cells)
    if 2 * is_duration.sum() <= len(cells):
        return False
    has_one_unit = matching(cells, rf"-?{_DECIMAL} ?[a-z]+")
    return bool((is_duration & ~has_one_unit).any() or matching(cells, _DAYS).all())


def parse_durations(column: Column, cells: pd.Series) -> np.ndarray:
    """The length in days of each of `cells`, which are durations in `column`."""
    if matching(cells, r"-?\d+:\d\d:.*").any():
        is_ambiguous = matching(cells, r"-?(?:2[4-9]|[3-5]\d):\d\d")
        column.refuse(is_ambiguous, "could be hours or minutes", "Write every cell like 26:00:00")
    seconds = np.zeros(len(cells))
    for pattern in _FORMATS:
        is_match = matching(cells, pattern).to_numpy()
        if is_match.any():
            seconds[is_match] = _parse_seconds(cells[is_match], pattern)
    return seconds / _SECONDS["days"]


def _parse_seconds(cells: pd.Series, pattern: str) -> np.ndarray:
    parts = compute.extract_regex(to_arrow(cells), f"^(?:{pattern})$")
    names = [field.name for field in parts.type]
    fields = dict(zip(names, map(to_series, parts.flatten()), strict=True))
    seconds = np.zeros(len(cells))
    for name in _SECONDS:
        if name in fields:
            seconds += _SECONDS[name] * floats(fields[name].replace("", "0"))
    return np.where(fields["sign"] == "-", -seconds, seconds) if "sign" in fields else seconds
