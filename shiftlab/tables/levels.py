"""Matching the values of a categorical column across two tables, and counting their rows."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from shiftlab.tables.row_counts import CountedTable
from shiftlab.tables.table import BLANKS, Column, Table

CodeMatching = Literal["text", "type", "value"]
"""How numeric codes match: "text" as written; "type" whatever type stored them, so that 3 is 3.0
and True is 1; "value" also ignoring padding zeros, so that 007 is 7 and 2.50 is 2.5."""

_BOOLEANS = {"false": "0", "true": "1"}
_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)[.,]00?")
_LARGE_FLOAT = re.compile(r"(-?[0-9])(?:\.([0-9]+))?e\+([0-9]{2})")
_DECIMAL = re.compile(r"(-?)([0-9]+)(?:\.([0-9]+))?")


class Levels(NamedTuple):
    """The distinct values of one column in both tables.

    Attributes:
        spellings: Each level's first spelling.
        train_indices, test_indices: Each row's index into `spellings`.
        train_counts, test_counts: Each level's number of rows.
        loose, codes: The arguments of `normalize_level` under which the values were matched.
    """

    spellings: list[str]
    train_indices: np.ndarray
    test_indices: np.ndarray
    train_counts: np.ndarray
    test_counts: np.ndarray
    loose: bool
    codes: CodeMatching

    @property
    def counts(self) -> np.ndarray:
        return self.train_counts + self.test_counts


def match_levels(name: str, train: Table, test: Table) -> Levels:
    """Match the values of column `name`, and count the rows of each.

    Letter case and padding zeros are each ignored, unless one table has two values that differ
    only in that respect.
    """
    train_texts, train_codes = train[name].distinct
    test_texts, test_codes = test[name].distinct
    texts = train_texts + test_texts
    split = len(train_texts)

    keys = [_strip_type(text) for text in texts]
    loose = _keeps_distinct(keys, lower_keys := [loosen(key) for key in keys], split)
    keys = lower_keys if loose else keys
    by_value = _keeps_distinct(keys, value_keys := [_strip_padding(key) for key in keys], split)
    keys = value_keys if by_value else keys

    text_levels = pd.factorize(np.array(keys, object))[0]
    spellings = [texts[index] for index in np.unique(text_levels, return_index=True)[1].tolist()]
    train_indices = text_levels[:split][train_codes]
    test_indices = text_levels[split:][test_codes]
    return Levels(
        spellings,
        train_indices,
        test_indices,
        _count_rows(train, train_indices, len(spellings)),
        _count_rows(test, test_indices, len(spellings)),
        loose,
        "value" if by_value else "type",
    )


def look_up_levels(
    column: Column, spellings: Sequence[str], loose: bool, codes: CodeMatching
) -> np.ndarray:
    """Each row's index into `spellings`, or `len(spellings)` if its value is none of them."""
    texts, text_indices = column.distinct
    indices = {normalize_level(text, loose, codes): index for index, text in enumerate(spellings)}
    keys = (normalize_level(text, loose, codes) for text in texts)
    return np.array([indices.get(key, len(spellings)) for key in keys])[text_indices]


def normalize_level(text: str, loose: bool, codes: CodeMatching) -> str:
    """The key that all spellings of one level share. No number is rounded.

    >>> [normalize_level(text, True, "value") for text in ("3.0", "TRUE", "007", "1e+16", "N/A")]
    ['3', '1', '7', '10000000000000000', '']
    """
    text = text if codes == "text" else _strip_type(text)
    text = loosen(text) if loose else text
    return _strip_padding(text) if codes == "value" else text


def loosen(text: str) -> str:
    """`text` in lower case, or empty if it is a way of writing a blank."""
    return "" if (lower := text.lower()) in BLANKS else lower


def _strip_type(text: str) -> str:
    """A boolean or a whole float as the equal integer; any other text unchanged."""
    if not text[-1:].isdigit():
        return _BOOLEANS.get(text.lower(), text)
    if match := _WHOLE_FLOAT.fullmatch(text):
        return match[1]
    if match := _LARGE_FLOAT.fullmatch(text):
        first_digit, fraction, exponent = match.groups("")
        if len(fraction) <= int(exponent):
            return first_digit + fraction.ljust(int(exponent), "0")
    return text


def _strip_padding(text: str) -> str:
    """A decimal number without its leading zeros, or the trailing zeros of its fraction."""
    if not (match := _DECIMAL.fullmatch(text)):
        return text
    sign, whole, fraction = match.groups("")
    return f"{sign}{whole.lstrip('0') or 0}.{fraction}".rstrip("0").rstrip(".")


def _keeps_distinct(keys: list[str], coarser_keys: list[str], split: int) -> bool:
    """Whether `coarser_keys` merges no two `keys` of one table. The tables meet at `split`."""
    return keys == coarser_keys or all(
        len(set(keys[part])) == len(set(coarser_keys[part])) for part in np.s_[:split, split:]
    )


def _count_rows(table: Table, indices: np.ndarray, level_count: int) -> np.ndarray:
    row_counts = table.row_counts if isinstance(table, CountedTable) else None
    return np.bincount(indices, row_counts, level_count).astype(np.int64)
