"""Reading a sheet of an Excel or OpenDocument workbook."""

import datetime
import functools
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.parsers.expat import ExpatError

import pandas as pd
import pyarrow
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from shiftlab.errors import InputError, quote, suggestion
from shiftlab.tables import grid
from shiftlab.tables.notes import listing
from shiftlab.tables.sheet_sizes import require_small_sheets
from shiftlab.tables.table import Table, spell

_SERIAL_ZERO = datetime.datetime(1899, 12, 31)


def read(path: Path, source: str, sheet: str | None) -> Table:
    """The table on `sheet`, or on the one visible sheet that has one."""
    try:
        require_small_sheets(path, source)
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                hint = suggestion(sheet, book.sheet_names)
                raise InputError(f"{source} has no sheet {quote(sheet)}. {hint}")
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            load = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
            found = _only_table(map(load, shown if sheet is None else [sheet]), source)
            rows = found.to_python()
    except (CalamineError, ExpatError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{source} cannot be read as a workbook ({error}). Save it as xlsx, with no password."
        ) from None
    columns = [_restore_durations(values) for values in zip(*rows, strict=True)]
    cells = [pyarrow.chunked_array([list(map(spell, values))]) for values in columns]
    return grid.table(cells, source, pd.DataFrame(dict(enumerate(columns)), dtype=object))


def _restore_durations(values: Sequence[object]) -> list[object]:
    """Under a format such as h:mm, a duration of a day or more is loaded as a date in 1900."""
    if datetime.time not in map(type, values):
        return list(values)
    return [
        _convert_to_duration(value) if isinstance(value, datetime.date) else value
        for value in values
    ]


def _convert_to_duration(date: datetime.date) -> datetime.date | datetime.timedelta:
    if date.year != 1900:
        return date
    duration = datetime.datetime.fromisoformat(date.isoformat()) - _SERIAL_ZERO
    has_leap_day = duration.days > 59  # Excel counts one in 1900
    return duration + datetime.timedelta(days=has_leap_day)


def _only_table(sheets: Iterable[CalamineSheet], source: str) -> CalamineSheet:
    """The sheet with the data. One of a few lines, or of a single column, is taken for notes."""
    best, rank = None, (False, -1)
    for sheet in sheets:
        own = (sheet.height > 10 and sheet.width > 1, sheet.height * sheet.width)
        if best is not None and own[0] and rank[0]:
            raise InputError(
                f"{source} has tables on the sheets {listing([best.name, sheet.name])}. Name the "
                "one to read, with --sheet."
            )
        if own > rank:
            best, rank = sheet, own
    if best is None:
        raise InputError(f"{source} has no visible sheet. Name the one to read, with --sheet.")
    return best
