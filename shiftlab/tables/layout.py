"""Inferring the separator, the title and the header of delimited text from its first lines."""

import contextlib
import csv
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow

from shiftlab.errors import InputError, quote
from shiftlab.tables import dates, durations, headers, number_text
from shiftlab.tables.grid import SEPARATORS, find_filled_cells
from shiftlab.tables.headers import Grid
from shiftlab.tables.table import Column, matching

NO_SEPARATOR = "\x1f"
"""For a single column whose cells contain commas or spaces."""


class Layout(NamedTuple):
    """How to split a file's lines into cells.

    Attributes:
        header_index: Of the header's first line.
        header: That line, with as many cells as the rows.
        has_row_names: Whether the rows start with a cell that the header lacks, as in R's files.
    """

    separator: str
    quote_character: str
    width: int
    header_index: int
    header: str
    has_row_names: bool = False


class _Record(NamedTuple):
    line_index: int
    cells: list[str]


class RaggedRowError(InputError):
    def __init__(self, source: str, line: str) -> None:
        super().__init__(
            f"{source} cannot be read as a table: its rows must all have the same number of cells."
            + (f" See the line {quote(line[:200])}." if line else "")
        )


def infer_layout(lines: list[str], source: str) -> Layout:
    """The layout under which `lines`, of which one at least is not blank, are a table."""
    lines = _clear_comments(lines)
    first_line = next(filter(str.strip, lines))
    quote_character = "'" if re.fullmatch("'.*'", first_line) else '"'  # not for a cell like '90s
    if (layout := _fit_formatted_column(lines, quote_character)) is not None:
        return layout
    has_quotes_and_spaces = any(re.match(r'"[^"]*" +[^ ,;|\t]', line) for line in lines)
    separators = " " * has_quotes_and_spaces + SEPARATORS
    fits = [_fit_layout(lines, separator, quote_character) for separator in separators]
    tables = [(layout, line) for layout, line in fits if layout.width > 1]
    if layouts := [layout for layout, ragged_line in tables if ragged_line is None]:
        return min(layouts, key=lambda layout: (layout.header_index, layout.has_row_names))
    spaced, ragged_line = _fit_layout(lines, " ", quote_character)
    if spaced.width > 1 and ragged_line is None and _has_numeric_field(lines, spaced):
        return spaced
    if tables:
        _, ragged_line = max(tables, key=lambda fit: fit[0].width)
        raise RaggedRowError(source, ragged_line or "")
    single_column, ragged_line = fits[-1]
    if ragged_line is not None or count_cells(single_column.header) > 1:
        raise RaggedRowError(source, ragged_line or single_column.header)
    return single_column


def count_cells(line: str) -> int:
    """Under the separator that gives the most."""
    unquoted = re.sub('"[^"]*"', "", line)
    return max(map(unquoted.count, SEPARATORS)) + 1


def _clear_comments(lines: list[str]) -> list[str]:
    """`lines` with leading comments blank. The last stays if numbers follow: it is the header."""
    count = next((index for index, line in enumerate(lines) if not line.startswith("# ")), 0)
    if not count or not any(map(str.strip, lines[count:])):
        return lines
    if any(re.fullmatch(r"[-+]?\d[-+\d.e]*", cell) for cell in re.split(r"[,;|\s]", lines[count])):
        count -= 1
    return [""] * count + lines[count:]


def _fit_formatted_column(lines: list[str], quote_character: str) -> Layout | None:
    """A single column of numbers or dates, such as 1,5 or 31 Jan 2024; None for other files."""
    grid = _build_grid([[line] for line in lines])
    header_index = headers.find_header(grid, find_filled_cells(grid))
    if count_cells(lines[header_index]) > 1:
        return None
    column = Column("", grid[0][header_index + 1 :], "")
    is_date = matching(column.filled, dates.ANY) | durations.find_durations(column.filled)
    if is_date.all() or (
        number_text.holds_numbers(column) and number_text.split_column(column).is_number.all()
    ):
        return Layout(NO_SEPARATOR, quote_character, 1, header_index, lines[header_index])
    return None


def _fit_layout(
    lines: list[str], separator: str, quote_character: str
) -> tuple[Layout, str | None]:
    """The layout under `separator`, and the first line that does not fit it, if any."""
    records = _split_records(lines, separator, quote_character)
    widths = Counter(len(record.cells) for record in records if record.cells)
    width = max(widths, key=lambda width: width * widths[width], default=1)
    if not widths:
        return Layout(separator, quote_character, width, 0, lines[0]), None
    grid = _build_grid([record.cells for record in records])
    row = headers.find_header(grid, find_filled_cells(grid))
    is_full = [len(record.cells) == width for record in records]
    first_full_row = next((index for index in range(row, len(records)) if is_full[index]), row)
    has_short_header = (
        first_full_row - row <= 1
        and first_full_row > 0
        and len(records[first_full_row - 1].cells) == width - 1 > 0
        and (
            records[first_full_row].cells[:1] == ["1"] or headers.is_data_row(grid, first_full_row)
        )
    )
    if has_short_header:
        row = first_full_row - 1
    header_index, header_cells = records[row]
    body = [record for record in records[row + 1 :] if record.cells]
    layout = Layout(separator, quote_character, width, header_index, lines[header_index])
    if len(header_cells) == width + 1 and not header_cells[-1]:
        layout = layout._replace(header=layout.header.rstrip(" ").removesuffix(separator))
    elif len(header_cells) == width - 1 and not any(record.cells[-1] for record in body):
        layout = layout._replace(header=layout.header + separator)
    elif has_short_header and _starts_with_row_name(lines[body[0].line_index], separator):
        header = 2 * quote_character + separator + layout.header
        layout = layout._replace(header=header, has_row_names=True)
    elif len(header_cells) != width:
        return layout, layout.header
    ragged_lines = (lines[record.line_index] for record in body if len(record.cells) != width)
    return layout, next(ragged_lines, None)


def _starts_with_row_name(line: str, separator: str) -> bool:
    """False for 31,1,5 under a header of two names: that extra comma is a decimal mark."""
    return separator != "," or line.startswith("1,") or not line[0].isdigit()


def _split_records(lines: list[str], separator: str, quote_character: str) -> list[_Record]:
    """A blank line has no cells. A quoted cell may span lines."""
    texts = (line.strip() if separator == " " or line.isspace() else line for line in lines)
    reader = csv.reader(
        texts,
        delimiter=separator,
        quotechar=quote_character,
        escapechar="\\" if _escapes_quotes(lines, separator) else None,
        skipinitialspace=True,
    )
    records = []
    line_index = 0
    with contextlib.suppress(csv.Error):  # a very long cell ends the sample
        for cells in reader:
            records.append(_Record(line_index, cells))
            line_index = reader.line_num
    may_be_truncated = len(lines) >= headers.CONTEXT_ROWS and len(records) > 1
    return records[:-1] if may_be_truncated else records


def _escapes_quotes(lines: list[str], separator: str) -> bool:
    """Whether quotes in a cell follow a backslash, as R writes them, and are not doubled."""
    text = "\n".join(lines)
    return bool(re.search(rf'\\"[^{separator}\n]', text)) and not re.search(r'[\w{]""', text)


def _build_grid(rows: list[list[str]]) -> Grid:
    width = max(map(len, rows))
    padded = ([cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows)
    return [pyarrow.chunked_array([column]) for column in zip(*padded, strict=True)]


def _has_numeric_field(lines: list[str], layout: Layout) -> bool:
    """Whether spaces separate cells, not the words of a single column."""
    records = _split_records(lines[layout.header_index + 1 :], " ", layout.quote_character)
    rows = [record.cells for record in records if record.cells]
    columns = (Column("", cells, "") for cells in _build_grid(rows or [[""]]))
    return any(column.plain is not None and not np.isnan(column.plain).all() for column in columns)
