"""Splitting the cells of a text column into digits, sign and unit."""

import dataclasses
import weakref
from collections.abc import Callable

import numpy as np
import pandas as pd
from pyarrow import compute

from shiftlab.tables import units
from shiftlab.tables.table import BLANKS, Column, matching, to_arrow, to_series

TRUTH = ("false", "true")
SAMPLE = 2000
"""How many of a column's cells, evenly spread, settle what it is meant to hold."""

MIN_KNOWN_UNIT_FRACTION = 0.9
"""Of the cells, for a column with units in letters. Bins such as "10+ years" stay categories."""

OTHER_MARK = {".": ",", ",": "."}
"""The thousands separator that goes with each decimal mark."""

# The point of "Rs.500" belongs to the prefix, and "10.-" is a price without cents.
_PARTS = (
    r"^(?P<prefix>(?:[A-Za-z]\.|[^\d.,])*)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:[.,]?[eE][-+]?\d+)?)(?:[.,](?:--?|–)?)?"
    r"(?P<suffix>.*)$"
)


def _build_pattern(decimal_mark: str) -> str:
    """The digits of an unsigned number with this decimal mark."""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{OTHER_MARK[decimal_mark]}' ]\d{{3}})+"
    if decimal_mark == ".":
        whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # lakhs and crores
    return rf"(?:(?:{whole})(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)(?:[eE][+-]?\d+)?"


_DIGIT_PATTERNS = {mark: _build_pattern(mark) for mark in OTHER_MARK}


@dataclasses.dataclass(frozen=True)
class NumberText:
    """Filled cells, split into their parts. Each series is indexed by row.

    Attributes:
        digits: With their marks and exponent. Empty if the cell has none.
        affixes, affix_indices: The distinct affixes, and which of them each cell has.
        fits: For each decimal mark, whether the cell is a number under it.
        is_typed: Whether the cell is stored as a number, so that no mark applies to it.
    """

    digits: pd.Series
    affixes: list[units.Affix]
    affix_indices: np.ndarray
    fits: dict[str, pd.Series]
    is_typed: np.ndarray

    @property
    def is_number(self) -> pd.Series:
        return self.fits["."] | self.fits[","]

    def map_affixes(self, function: Callable[[units.Affix], object]) -> np.ndarray:
        """`function` of each cell's affix, called once for each distinct one."""
        return np.array([function(affix) for affix in self.affixes] or [False])[self.affix_indices]

    def contains_mark(self, mark: str) -> pd.Series:
        return self.digits.str.contains(mark, regex=False).astype(bool) & ~self.is_typed

    def find_ambiguous(self, mark: str) -> pd.Series:
        """The cells in which `mark` could be either separator, as in 1,500."""
        return self.fits["."] & self.fits[","] & self.contains_mark(mark)

    def normalize_digits(self, decimal_mark: str) -> pd.Series:
        """The digits written like 1234.5, without the sign."""
        digits = self.digits
        for separator in (OTHER_MARK[decimal_mark], "'", " "):
            digits = digits.str.replace(separator, "", regex=False)
        digits = digits.str.replace(",", ".", regex=False)
        return digits.mask(self.is_typed, self.digits) if self.is_typed.any() else digits


_SPLIT_COLUMNS: weakref.WeakKeyDictionary[Column, NumberText] = weakref.WeakKeyDictionary()


def split_column(column: Column) -> NumberText:
    """All filled cells of `column`, split once."""
    if column not in _SPLIT_COLUMNS:
        _SPLIT_COLUMNS[column] = _split_cells(column, column.filled)
    return _SPLIT_COLUMNS[column]


def split_sample(column: Column) -> NumberText:
    """At most `SAMPLE` filled cells of `column`."""
    if len(column.filled) < SAMPLE:
        return split_column(column)
    return _split_cells(column, sample(column.filled))


def sample(cells: pd.Series) -> pd.Series:
    """At most `SAMPLE` cells, from all parts of a column."""
    return cells.iloc[:: len(cells) // SAMPLE + 1]


def holds_numbers(column: Column) -> bool:
    """Whether the column is meant as numbers.

    It is if most filled cells are numbers that are bare or have a symbol, nearly all have a known
    unit, or all have the same unit.
    """
    if column.plain is not None:
        return not np.isnan(column.plain).all()
    if column.plain_dates is not None:
        return False
    if not column.has_digits:
        return holds_booleans(column)
    text = split_sample(column)
    is_number = text.is_number.to_numpy()
    if 2 * is_number.sum() <= len(is_number):
        return False
    if not any(text.contains_mark(mark).any() for mark in OTHER_MARK):
        is_number = is_number & ~text.map_affixes(lambda affix: affix.is_code_like)
    has_symbol = text.map_affixes(
        lambda affix: (
            affix.unit in (units.NO_UNIT, units.PERCENT) or units.is_currency_symbol(affix.unit)
        )
    )
    has_known_unit = has_symbol | text.map_affixes(lambda affix: units.is_known_unit(affix.unit))
    return bool(
        np.mean(is_number & has_symbol) > 0.5
        or np.mean(is_number & has_known_unit) >= MIN_KNOWN_UNIT_FRACTION
        or (is_number.all() and len({affix.unit for affix in text.affixes}) == 1)
    )


def holds_booleans(column: Column) -> bool:
    """Whether every filled cell is "true" or "false", in any letter case."""
    if column.has_digits:
        return False
    return {text.lower() for text in column.distinct[0]} <= {*TRUTH, *BLANKS}


def _split_cells(column: Column, cells: pd.Series) -> NumberText:
    parts = compute.extract_regex(to_arrow(cells), _PARTS)
    prefixes, digit_text, suffixes = (field.fill_null("") for field in parts.flatten())
    templates = to_series(prefixes) + "#" + to_series(suffixes)
    affix_indices, distinct_templates = templates.factorize()
    affixes = [units.parse_affix(template) for template in distinct_templates.tolist()]
    has_valid_affix = np.array([affix.sign != 0 for affix in affixes], bool)[affix_indices]
    digits = to_series(digit_text).set_axis(cells.index)
    is_typed = column.find_typed_numbers(cells.index)
    fits = {
        mark: (matching(digits, pattern) | is_typed) & has_valid_affix
        for mark, pattern in _DIGIT_PATTERNS.items()
    }
    return NumberText(digits, affixes, affix_indices, fits, is_typed)
