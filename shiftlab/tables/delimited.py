"""Delimited text as a grid of cells."""

import re
from pathlib import Path

import pyarrow
from pyarrow import compute, csv

from shiftlab.tables import limits
from shiftlab.tables.grid import SEPARATORS
from shiftlab.tables.headers import Grid
from shiftlab.tables.table import anywhere

TITLE_BYTES = 4096
"""A blank line among this many first bytes may end a title."""


def cells(path: Path, source: str, notes: list[str]) -> Grid:
    """The cells from the header on. Only a file that leaves room for doubt needs the sniffer."""
    if (grid := _regular(path, source)) is None:
        from shiftlab.tables import sniffed

        grid = sniffed.cells(path, source, notes)
    return grid


def _regular(path: Path, source: str) -> Grid | None:
    """None, unless the first line has one kind of separator, and each line as many of those.

    Quotes may stand only around a whole cell, so that no line or cell can swallow the next.
    """
    content = path.read_bytes()
    first = re.split(b"[\r\n]", content[: limits.LINE], maxsplit=1)[0].decode("utf-8-sig", "ignore")
    marks = [mark for mark in SEPARATORS if mark in first]
    if len(marks) != 1 or first.startswith(("'", "# ")):
        return None
    if re.search(rb"\n\r?\n|\r\r", content[:TITLE_BYTES].rstrip()):
        return None
    names = [str(place) for place in range(first.count(marks[0]) + 1)]
    if len(names) > limits.COLUMNS or (
        len(content) > limits.CELLS and content.count(marks[0].encode()) > limits.CELLS / 2
    ):
        return None
    try:
        grid = csv.read_csv(
            pyarrow.BufferReader(content),
            csv.ReadOptions(column_names=names, block_size=limits.LINE // 2),
            csv.ParseOptions(delimiter=marks[0], quote_char=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
        ).columns
    except pyarrow.ArrowInvalid:
        return None
    limits.require_shape(source, len(grid[0]), len(grid))
    return _unquoted(grid) if b'"' in content else grid


def _unquoted(grid: Grid) -> Grid | None:
    for column in grid:
        if anywhere(compute.match_substring(column, '"')):
            fits = compute.match_substring_regex(column, '^("[^"]*"|[^"]*)$')
            if anywhere(compute.invert(fits)):
                return None
    return [compute.ascii_trim(column, '"') for column in grid]
