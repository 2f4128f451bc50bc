"""How each column becomes features. An encoding is plain data, so it can be hashed and saved."""

import dataclasses
from typing import Any

import numpy as np

from shiftlab.tables import dates, limits, numbers
from shiftlab.tables.categories import Category
from shiftlab.tables.marks import Notation
from shiftlab.tables.table import Table, as_table


@dataclasses.dataclass(frozen=True)
class Number:
    """A column of numbers, of durations in days, or of dates as days since 1970.

    The fields hold one reading of the column, inferred from both tables, for any later rows.

    Attributes:
        fill: What stands in for a blank.
        blanks: Whether a second feature marks the blanks.
        date: Whether the values are dates or times of day.
        day_first: Whether 01/02/2024 is in February; None if the tables do not show one order.
        duration: Whether the values are durations.
        decimal_marks, thousands_marks: The characters that the tables use as each.
        units: Those that a cell may have, with "" for none. None accepts any one unit.
        origin: Subtracted from integers beyond 2^53 before they are rounded to float64.
    """

    name: str
    fill: float = 0.0
    blanks: bool = False
    date: bool = False
    day_first: bool | None = None
    duration: bool = False
    decimal_marks: str = ""
    thousands_marks: str = ""
    units: tuple[str, ...] | None = None
    origin: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, f"{self.name} is blank")[: 1 + self.blanks]

    def read(self, table: Table) -> np.ndarray:
        """The column's values, with NaN for blanks."""
        column = table[self.name]
        if self.date or self.duration:
            return dates.days(column, self.day_first, self.units[0] if self.units else None)
        notation = Notation(self.decimal_marks, self.thousands_marks)
        return numbers.read_numbers(column, table, notation, self.units, self.origin)

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        """Put the features of `values` in `out`."""
        blank = np.isnan(values)
        out[:, 0], out[:, 1:] = values, blank[:, None]
        out[blank, 0] = self.fill


@dataclasses.dataclass(frozen=True)
class Encoding:
    """Turns any frame with these columns into a float64 array. Its other columns are ignored."""

    columns: tuple[Number | Category, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """Of the features."""
        return tuple(name for column in self.columns for name in column.names)

    def __call__(self, frame: Any, name: str = "x_new") -> np.ndarray:
        table = as_table(frame, name)
        return self.write([column.read(table) for column in self.columns], table.source)

    def write(self, values: list[np.ndarray], source: str) -> np.ndarray:
        """The features of what each column's `read` gave."""
        rows, start = len(values[0]), 0
        if len(self.names) > len(self.columns):
            widest = max(self.columns, key=lambda column: len(column.names)).name
            limits.require_features(source, rows, len(self.names), widest)
        out = np.empty((rows, len(self.names)), order="F")
        for column, own in zip(self.columns, values, strict=True):
            column.write(own, out[:, start : (start := start + len(column.names))])
        return out
