"""Reading delimited text, Parquet or a workbook as a table."""

import os
from pathlib import Path

from shiftlab.errors import InputError
from shiftlab.tables import compression, delimited, grid, limits
from shiftlab.tables.table import Table, as_table

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNSUPPORTED_SUFFIXES = (".numbers", ".tar", ".tgz", ".7z", ".rar")


def read(path: str | os.PathLike, *, sheet: str | None = None) -> Table:
    """The table in a file, of the kind that its name gives; delimited text by default.

    The separator, the quoting, a title above the header and a workbook's sheet are detected.

    Args:
        path: A CSV, TSV, Parquet, Excel or ods file, which may be compressed; or a directory of
            Parquet files.
        sheet: The workbook's sheet, where several hold a table.
    """
    path = Path(path)
    source = str(path)
    if path.is_dir():
        return _read_parquet(path, source)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    limits.require_bytes(source, path.stat().st_size)
    if path.name.lower().endswith(".parquet.gzip"):  # pandas' name for compressed pages
        return _read_parquet(path, source)
    if path.suffix.lower() in compression.SUFFIXES:
        with compression.unpack(path, source) as unpacked:
            return _read_file(unpacked, source, sheet)
    return _read_file(path, source, sheet)


def _read_file(path: Path, source: str, sheet: str | None) -> Table:
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        return _read_parquet(path, source)
    if suffix in WORKBOOK_SUFFIXES:
        from shiftlab.tables import workbook

        return workbook.read(path, source, sheet)
    if suffix in (*UNSUPPORTED_SUFFIXES, *compression.SUFFIXES):
        raise InputError(f"{source} holds a {suffix} file. Save it as CSV, Parquet or xlsx.")
    notes: list[str] = []
    cells = delimited.cells(path, source, notes)
    return grid.table(cells, source, notes=notes)


def _read_parquet(path: Path, source: str) -> Table:
    from shiftlab.tables import parquet

    return as_table(parquet.read_frame(path, source), source)
