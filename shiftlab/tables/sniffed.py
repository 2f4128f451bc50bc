"""Reading irregular delimited text with DuckDB, once `layout` has found its header."""

import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
from pyarrow import compute

from shiftlab.errors import InputError
from shiftlab.tables import headers, limits
from shiftlab.tables.headers import Grid
from shiftlab.tables.layout import Layout, RaggedRowError, count_cells, infer_layout

HEAD = headers.MAX_TITLE_ROWS + headers.CONTEXT_ROWS
MAX_PADDING_LINES = 2
"""Blank lines at the end of a single column that count as padding, if it has no others."""

_QUOTED_OR_SPACES = re.compile(r'("(?:\\.|[^"\\])*")| +')


def cells(path: Path, source: str, notes: list[str]) -> Grid:
    """The cells from the header on."""
    lines = itertools.dropwhile(lambda line: not line.strip(), _read_lines(path, source))
    head = list(itertools.islice(lines, HEAD))
    if not head:
        return []
    limits.require_shape(source, 1, max(map(count_cells, head)))
    layout = infer_layout(head, source)
    limits.require_shape(source, 1, layout.width)
    body: Iterable[str] = itertools.chain(head[layout.header_index + 1 :], lines)
    body = _keep_blank_cells(body, source, notes) if layout.width == 1 else filter(str.strip, body)
    table_lines: Iterable[str] = itertools.chain([layout.header], body)
    if layout.separator == " ":
        table_lines = map(_collapse_spaces, table_lines)
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, "table.csv")
        with copy.open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in table_lines)
        try:
            grid = _read_copy(copy, layout, layout.quote_character, source)
        except RaggedRowError:
            if f"\\{layout.quote_character}" not in copy.read_text(encoding="utf-8"):
                raise
            grid = _read_copy(copy, layout, "\\", source)  # as R's write.table escapes quotes
    if layout.has_row_names and compute.count_distinct(grid[0]).as_py() < len(grid[0]):
        raise RaggedRowError(source, head[layout.header_index])
    return grid


def _read_lines(path: Path, source: str) -> Iterator[str]:
    with path.open(encoding="utf-8-sig") as file:
        try:
            while line := file.readline(limits.LINE + 1):
                limits.require_line(source, len(line))
                yield line.rstrip("\n")
        except UnicodeDecodeError:
            raise InputError(f"{source} is not UTF-8 text. Save it as CSV in UTF-8.") from None


def _keep_blank_cells(lines: Iterable[str], source: str, notes: list[str]) -> Iterator[str]:
    """The rows of a single column, in which a blank line is a blank cell."""
    gap = 0
    gap_sizes = set()
    filled_count = 0
    for line in lines:
        if not line.strip():
            gap += 1
            continue
        yield from itertools.repeat("", gap)
        yield line
        gap_sizes.add(gap)
        filled_count += 1
        gap = 0
    if gap_sizes == {1} and filled_count > 2:
        raise InputError(
            f"{source} has one column and a blank line before every value. Delete those lines, or "
            "write NA in them if they are missing values."
        )
    if any(gap_sizes) or gap > MAX_PADDING_LINES:
        yield from itertools.repeat("", gap)
    elif gap:
        notes.append(
            f"{source} ends in blank lines, which are skipped: {gap}. If they are missing values, "
            "write NA in them."
        )


def _collapse_spaces(line: str) -> str:
    line = line.strip()
    return _QUOTED_OR_SPACES.sub(lambda match: match[1] or " ", line) if "  " in line else line


def _read_copy(copy: Path, layout: Layout, escape: str, source: str) -> Grid:
    """DuckDB's own detection is off, since it can drop or merge rows unnoticed."""
    with duckdb.connect() as connection:
        try:
            relation = connection.read_csv(
                str(copy),
                auto_detect=False,
                columns={str(index): "VARCHAR" for index in range(layout.width)},
                header=False,
                sep=layout.separator,
                quotechar=layout.quote_character,
                escapechar=escape,
                max_line_size=4 * limits.LINE,
            )
            limits.require_shape(source, *relation.shape)
            return [column.fill_null("") for column in relation.to_arrow_table().columns]
        except duckdb.Error as error:
            line = re.search(r"Original Line: (.*)", str(error))
            raise RaggedRowError(source, line[1] if line else "") from None
