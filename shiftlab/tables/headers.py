"""Telling a header row from a title above it, and from a row of data."""

import enum
import re
from collections.abc import Iterator

import numpy as np
import pyarrow

from shiftlab.errors import InputError
from shiftlab.tables.number_text import TRUTH
from shiftlab.tables.table import BLANKS, Table

MAX_TITLE_ROWS = 50
CONTEXT_ROWS = 100
"""How many of the following rows a row is compared with."""

Grid = list[pyarrow.ChunkedArray]
"""Columns of text, of one length and with no nulls."""

_DIGIT = re.compile(r"\d")
_NUMBER_CHARACTERS = re.compile(r"^[-+−(]|\)$|(?<=\d)[eE][-+]?(?=\d)|[\d.,'\s]")


class _CellKind(enum.Enum):
    """How a cell compares with the cells under it."""

    NAME = enum.auto()  # text above numbers, dates or booleans
    VALUE = enum.auto()  # a number or a date, formatted like them
    LEVEL = enum.auto()  # text that occurs among them
    UNKNOWN = enum.auto()


def find_header(grid: Grid, is_filled: np.ndarray) -> int:
    """The index of the header row. `is_filled` marks the non-empty cells, as (columns, rows)."""
    counts = is_filled.sum(axis=0)
    # A title is a sparse row, but so is the header of one column beside a nameless index.
    max_count = counts.max(initial=0)
    reaches_last_column = is_filled[is_filled.any(axis=1)][-1:].any(axis=0)
    is_dense = (2 * counts > max_count) | (reaches_last_column & (max_count == 2))
    if not is_dense.any():
        return 0
    first_dense_row = int(is_dense.argmax())
    later_rows = range(first_dense_row + 1, min(first_dense_row + MAX_TITLE_ROWS, len(counts) - 1))
    headers = (row for row in later_rows if _follows_title(grid, counts, row))
    return max(headers, default=first_dense_row)


def is_data_row(grid: Grid, row: int) -> bool:
    """Whether `row` resembles the rows under it, so that it cannot be a header."""
    return resembles_data(grid, row) and not _has_numeric_labels(grid, row)


def resembles_data(grid: Grid, row: int) -> bool:
    """Whether `row` is formatted like the rows under it, as a header of years also is."""
    kinds = []
    for kind in _classify_cells(grid, row):
        if kind is _CellKind.NAME:
            return False
        kinds.append(kind)
    return _CellKind.VALUE in kinds or 2 * kinds.count(_CellKind.LEVEL) > len(kinds)


def require_matching_headers(train: Table, test: Table) -> None:
    """Refuse names that are all numbers, unless they count up or the other table shares them."""
    train_names, test_names = train.columns.keys(), test.columns.keys()
    if train_names <= test_names or test_names <= train_names:
        return
    for table in (train, test):
        numbers = [_parse_float(name) for name in table.columns]
        if not np.isnan(numbers).any() and not _counts_up(numbers):
            raise InputError(
                f"{table.source} has numbers for column names, unlike those of the other table. "
                "Give it a header row that names the columns."
            )


def _follows_title(grid: Grid, counts: np.ndarray, row: int) -> bool:
    """Whether `row` is a header, although a dense row precedes it."""
    follows_empty_row = counts[row - 1] == 0
    is_widest = counts[row] > counts[:row].max()
    is_dense = 2 * counts[row] > counts[row + 1 : row + CONTEXT_ROWS].max() > 0
    if not is_dense or not (follows_empty_row or is_widest):
        return False
    if follows_empty_row and is_widest:
        return not is_data_row(grid, row)
    has_name = False
    for kind in _classify_cells(grid, row):
        if kind in (_CellKind.VALUE, _CellKind.LEVEL):
            return False
        has_name |= kind is _CellKind.NAME
    equally_wide_rows = np.flatnonzero(counts[:row] >= counts[row]).tolist()
    return has_name and not any(resembles_data(grid, index) for index in equally_wide_rows)


def _has_numeric_labels(grid: Grid, row: int) -> bool:
    """Whether the numbers in `row` are names: 0, 1, 2, or years, or wavelengths."""
    if _CellKind.LEVEL in _classify_cells(grid, row):
        return False
    columns = [(_parse_float(cell), context) for cell, context in _iterate_cells(grid, row)]
    columns = [(label, context) for label, context in columns if not np.isnan(label)]
    labels = [label for label, _ in columns]
    is_long_monotone = len(labels) >= 8 and abs(np.sign(np.diff(labels)).sum()) == len(labels) - 1
    if is_long_monotone or _counts_up(labels):
        return True
    return bool(columns) and all(_is_atypical(label, context) for label, context in columns)


def _counts_up(labels: list[float]) -> bool:
    """Whether `labels` run 0, 1, ..., or 1, 2, 3, 4, ..."""
    if len(labels) < 2 or not np.all(np.diff(labels) == 1):
        return False
    return labels[0] == 0 or (labels[0] == 1 and len(labels) >= 4)


def _is_atypical(label: float, context: list[str]) -> bool:
    """Whether `label` is far from the numbers in `context`, or is whole although they are not."""
    values = np.array(list(map(_parse_float, context)))
    values = values[np.isfinite(values)]
    if not len(values):
        return True
    distance = max(values.min() - label, label - values.max())
    is_whole_among_fractions = label.is_integer() and np.mean(values % 1 != 0) > 0.9
    return bool(distance > np.ptp(values) or is_whole_among_fractions)


def _iterate_cells(grid: Grid, row: int) -> Iterator[tuple[str, list[str]]]:
    """Each cell of `row` that is not blank, with the filled cells under it."""
    for column in grid:
        cell, *context = column.slice(row, CONTEXT_ROWS + 1).to_pylist()
        if cell.lower() not in BLANKS:
            yield cell, [text for text in context if text.lower() not in BLANKS]


def _classify_cells(grid: Grid, row: int) -> Iterator[_CellKind]:
    return (_classify_cell(cell, context) for cell, context in _iterate_cells(grid, row))


def _classify_cell(cell: str, context: list[str]) -> _CellKind:
    if context and all(text.lower() in TRUTH for text in context):
        return _CellKind.LEVEL if cell.lower() in TRUTH else _CellKind.NAME
    as_text = _CellKind.LEVEL if cell in context else _CellKind.UNKNOWN
    with_digits = list(filter(_DIGIT.search, context))
    if 2 * len(with_digits) <= len(context):
        return as_text
    if not _DIGIT.search(cell):
        return _CellKind.NAME
    formats = {_NUMBER_CHARACTERS.sub("", text) for text in with_digits}
    if _NUMBER_CHARACTERS.sub("", cell) not in formats:
        return _CellKind.NAME if formats == {""} else as_text
    if re.fullmatch(r"\d\d?\.\d\d?\.\d{4}", cell) and not np.isnan(_parse_float(with_digits[0])):
        return _CellKind.NAME  # a date above numbers
    return as_text if cell[0].isalpha() else _CellKind.VALUE


def _parse_float(text: str) -> float:
    """NaN unless `text` is a plain number, with either decimal mark."""
    try:
        return float(text.replace(",", ".")) if _DIGIT.search(text) else np.nan
    except ValueError:
        return np.nan
