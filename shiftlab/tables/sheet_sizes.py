"""Measuring a workbook's sheets before they are loaded.

A sheet is loaded as the rectangle around its filled cells, however few those are.
"""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.parsers import expat

from shiftlab.tables import limits

Shape = tuple[int, int]

_XLSB_ROW_RECORD = 0
_XLSB_CELL_RECORDS = range(2, 12)
_ODS_TABLE = "urn:oasis:names:tc:opendocument:xmlns:table:1.0"
_ODS_VALUE_TYPE = "urn:oasis:names:tc:opendocument:xmlns:office:1.0 value-type"


def require_small_sheets(path: Path, source: str) -> None:
    """Check the unpacked size and each sheet's shape against the limits."""
    if not zipfile.is_zipfile(path):
        return  # an xls file is not compressed, and a sheet has at most 65,536 rows of 256 columns
    with zipfile.ZipFile(path) as archive:
        limits.require_bytes(source, sum(member.file_size for member in archive.infolist()))
        for shape in _measure_sheets(archive):
            limits.require_shape(f"A sheet of {source}", *shape)


def _measure_sheets(archive: zipfile.ZipFile) -> Iterator[Shape]:
    for name in archive.namelist():
        with archive.open(name) as member:
            if name == "content.xml":
                yield from _OdsScanner().measure_sheets(member)
            elif "worksheets/" in name and name.endswith(".xml"):
                yield _measure_xlsx_sheet(member)
            elif "worksheets/" in name and name.endswith(".bin") and "binaryIndex" not in name:
                yield _measure_xlsb_sheet(member)


def _measure_xlsx_sheet(sheet: IO[bytes]) -> Shape:
    row_count = 0
    letters = set()
    while text := sheet.read(2**22) + sheet.readline(2**10):
        for column, row in re.findall(rb' r="([A-Z]+)(\d+)"[^>/]*>', text):
            row_count = max(row_count, int(row))
            letters.add(column)
    last = max(letters, key=lambda word: (len(word), word), default=b"")
    return row_count, sum((letter - 64) * 26**power for power, letter in enumerate(last[::-1]))


def _measure_xlsb_sheet(sheet: IO[bytes]) -> Shape:
    """Each record is a type, a size and a payload. That of a row or cell starts with its index."""
    row_index = row_count = column_count = 0
    while (record_type := _read_varint(sheet)) is not None:
        index = int.from_bytes(sheet.read(_read_varint(sheet) or 0)[:4], "little")
        if record_type == _XLSB_ROW_RECORD:
            row_index = index
        elif record_type in _XLSB_CELL_RECORDS:
            row_count = max(row_count, row_index + 1)
            column_count = max(column_count, index + 1)
    return row_count, column_count


def _read_varint(file: IO[bytes]) -> int | None:
    """An integer of up to four bytes, with seven bits in each; None at the end of the file."""
    value = 0
    for shift in range(0, 28, 7):
        if not (byte := file.read(1)):
            return None
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            break
    return value


class _OdsScanner:
    """Follows the repeat counts by which one element stands for many rows or cells."""

    def __init__(self) -> None:
        self._shapes: list[Shape] = [(0, 0)]
        self._row_count = 0
        self._column_count = 0

    def measure_sheets(self, content: IO[bytes]) -> list[Shape]:
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler = self._visit_element
        parser.ParseFile(content)
        return self._shapes

    def _visit_element(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.removeprefix(f"{_ODS_TABLE} ")
        if tag == "table":
            self._shapes.append((0, 0))
            self._row_count = 0
        elif tag == "table-row":
            self._row_count += int(attributes.get(f"{_ODS_TABLE} number-rows-repeated", 1))
            self._column_count = 0
        elif tag in ("table-cell", "covered-table-cell"):
            self._column_count += int(attributes.get(f"{_ODS_TABLE} number-columns-repeated", 1))
            if _ODS_VALUE_TYPE in attributes:
                self._shapes[-1] = (self._row_count, max(self._shapes[-1][1], self._column_count))
