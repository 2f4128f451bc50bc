"""Finding the table in a grid of cells, as a text file or a sheet holds it."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from shiftlab.errors import InputError, quote
from shiftlab.tables import headers
from shiftlab.tables.headers import Grid
from shiftlab.tables.notes import listing
from shiftlab.tables.table import Table

SEPARATORS = "\t;|,"
"""In order of preference: a comma may be a decimal mark."""

TOTALS = re.compile(r"(?:grand |sub)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)
MAX_FOOTNOTE_ROWS = 10


def table(
    grid: Grid, source: str, stored: pd.DataFrame | None = None, notes: Iterable[str] = ()
) -> Table:
    """The table within `grid`, without its title, its footnotes and its empty rows and columns.

    Cells that are `stored` as numbers keep those values.
    """
    notes = list(notes)
    grid = [_trim_cells(column) for column in grid]
    filled = find_filled_cells(grid)
    rows, places, empty = _extent(filled, headers.find_header(grid, filled))
    if len(rows) < 2:
        raise InputError(f"{source} has no rows under a header.")
    if empty and (footnotes := _find_footnotes(grid, filled, rows)):
        notes.append(f"{source} ends in footnotes, which are skipped: {listing(footnotes, 2)}.")
        rows = rows[: -len(footnotes)]
        empty = int(rows[-1] - rows[0]) + 1 - len(rows)
    if empty:
        notes.append(f"{source} has empty rows among its data, which are skipped: {empty}.")
    grid = [grid[place] for place in places]
    if empty:
        grid = [column.take(rows) for column in grid]
    elif len(rows) < filled.shape[1]:
        grid = [column.slice(rows[0], len(rows)) for column in grid]
    header = [column[0].as_py() for column in grid]
    _require_header(grid, header, source, notes)
    body = [column.slice(1) for column in grid]
    _require_only_data(body, source)
    columns: list = list(body)
    if stored is not None:
        for number, place in enumerate(places):
            values = stored.iloc[rows[1:], place].where(filled[place, rows[1:]])
            stored_type = pd.api.types.infer_dtype(values)
            if stored_type in ("floating", "integer", "mixed-integer-float"):
                columns[number] = values.astype(float)
            elif stored_type in ("mixed", "mixed-integer"):
                columns[number] = values
    return Table(zip(header, columns, strict=True), len(rows) - 1, source, notes)


def find_filled_cells(grid: Grid) -> np.ndarray:
    """Which cells are not empty, as (columns, rows)."""
    chunks = [chunk for column in grid for chunk in column.chunks]
    if not chunks:
        return np.zeros((1, 0), bool)
    is_filled = compute.not_equal(pyarrow.chunked_array(chunks), "")
    return is_filled.to_numpy().reshape(len(grid), -1)


def _trim_cells(column: pyarrow.ChunkedArray) -> pyarrow.ChunkedArray:
    """Scanning the bytes for whitespace is faster than trimming each cell, and usually enough."""
    for chunk in column.chunks:
        data = np.frombuffer(chunk.buffers()[2] or b"", np.int8)  # non-ASCII bytes are negative
        if len(data) and data.min() <= ord(" "):
            return compute.utf8_trim_whitespace(column)
    return column


def _extent(filled: np.ndarray, header_row: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The table's rows and columns, and how many empty rows lie among them."""
    places = np.flatnonzero(filled[:, header_row:].any(axis=1))
    rows = header_row + np.flatnonzero(filled[:, header_row:].any(axis=0))
    if not len(rows):
        return rows, places, 0
    if len(places) == 1:  # an empty row is a blank cell
        end = filled.shape[1] if len(filled) == 1 else rows[-1] + 1
        return np.arange(header_row, end), places, 0
    return rows, places, int(rows[-1] - rows[0]) + 1 - len(rows)


def _find_footnotes(grid: Grid, filled: np.ndarray, rows: np.ndarray) -> list[str]:
    """The last rows, if an empty row precedes them and each is one cell of several words."""
    footnotes: list[str] = []
    count = 0
    for index in range(len(rows) - 1, max(1, len(rows) - 1 - MAX_FOOTNOTE_ROWS), -1):
        row = int(rows[index])
        first, *others = np.flatnonzero(filled[:, row])
        text = grid[first][row].as_py()
        if others or not re.search(r"[^\W\d_]\W* \S", text):
            break
        footnotes.insert(0, text)
        if rows[index - 1] < row - 1:
            count = len(footnotes)
    return footnotes[len(footnotes) - count :]


def _require_header(grid: Grid, header: list[str], source: str, notes: list[str]) -> None:
    if not headers.resembles_data(grid, 0):
        return
    if headers.is_data_row(grid, 0):
        raise InputError(
            f"{source} has no header: its first row ({listing(header)}) resembles the rows under "
            "it. Add a header row that names the columns in words."
        )
    notes.append(f"The first row of {source} is read as its header: {listing(header)}.")


def _starts_with_dashes(body: Grid) -> bool:
    if any(column[0].as_py().strip("-=_: ") for column in body):
        return False
    return any(column[0].as_py() for column in body)


def _require_only_data(body: Grid, source: str) -> None:
    """Refuse the rows that people add to a table and that would pass for data."""
    if len(body) > 1 and _starts_with_dashes(body):
        raise InputError(f"{source} has a row of dashes under its header. Delete that row.")
    for column in body:
        cell = column[-1].as_py()
        if TOTALS.fullmatch(cell) and column.to_pylist().count(cell) == 1:
            raise InputError(
                f"{source} ends in a row of totals, marked {quote(cell)}. Delete that row."
            )
