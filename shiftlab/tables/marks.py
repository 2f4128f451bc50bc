"""Inferring whether the point in 1.500, or the comma in 1,500, is a decimal mark.

The evidence, strongest first: the column's own cells, the same column in the other table, and the
table's other columns. Evidence that conflicts gives an error, not a guess.
"""

import functools
import re
import weakref
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow
from pyarrow import compute

from shiftlab.tables import units
from shiftlab.tables.number_text import OTHER_MARK, holds_numbers, split_column
from shiftlab.tables.table import Column, Table, matching

NUMBER_HINT = "Write every cell like 1234.5"

_AMBIGUOUS_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_PLAIN_SAMPLE_SIZE = 100


class Notation(NamedTuple):
    """The characters that a column uses as decimal marks, and as thousands separators.

    One that is in both has no single meaning in that column.
    """

    decimal_marks: str = ""
    thousands_marks: str = ""

    @functools.cache  # noqa: B019 (there are only 16 notations)
    def add_usage(self, decimal_mark: str, used_marks: str) -> "Notation":
        """With the usage of cells that contain `used_marks` and have this decimal mark."""
        decimal_marks = {*self.decimal_marks, decimal_mark}
        thousands_marks = {*self.thousands_marks, *used_marks.replace(decimal_mark, "")}
        return Notation("".join(sorted(decimal_marks)), "".join(sorted(thousands_marks)))

    def get_candidates(self, ambiguous_marks: str) -> set[str]:
        """The decimal marks that this notation implies for cells with `ambiguous_marks`."""
        as_decimal = {mark for mark in ambiguous_marks if mark in self.decimal_marks}
        as_thousands = {mark for mark in ambiguous_marks if mark in self.thousands_marks}
        return as_decimal | {OTHER_MARK[mark] for mark in as_thousands}


class _Evidence(NamedTuple):
    """What the cells of one column in one table show.

    Attributes:
        decimal_mark: The one that more cells fit; None if equally many fit each.
        is_decisive: Whether those cells are enough to settle the ambiguous ones.
        used_marks: The marks in any cell.
        ambiguous_marks: The marks that a cell may use either way, as in 1,500.
    """

    decimal_mark: str | None = None
    is_decisive: bool = False
    used_marks: str = ""
    ambiguous_marks: str = ""
    has_currency: bool = False


_NO_EVIDENCE = _Evidence()
_DECIMAL_POINT = _Evidence(".", is_decisive=True, used_marks=".", ambiguous_marks=".")
_EVIDENCE: weakref.WeakKeyDictionary[Column, _Evidence] = weakref.WeakKeyDictionary()
_TABLE_MARKS: weakref.WeakKeyDictionary[Table, set[str]] = weakref.WeakKeyDictionary()


def infer_notation(name: str, tables: Sequence[Table]) -> Notation:
    """One notation for column `name` of all `tables`."""
    notation = Notation()
    undecided = []
    for table in tables:
        evidence = _get_evidence(table[name])
        if evidence.decimal_mark and evidence.is_decisive:
            notation = notation.add_usage(evidence.decimal_mark, evidence.used_marks)
        elif evidence.ambiguous_marks:
            undecided.append((table, evidence))
    if not undecided:
        return notation
    from_cells = notation
    for table, evidence in undecided:
        candidates = _find_candidates(evidence, table, from_cells)
        if len(candidates) == 1:
            notation = notation.add_usage(candidates.pop(), evidence.used_marks)
    if any(_relies_on_default(evidence, table, notation) for table, evidence in undecided):
        is_grouped = any(_suggests_thousands(table[name]) for table in tables)
        notation = notation.add_usage(".", "")
        if is_grouped:
            notation = notation.add_usage(",", ".")
    return notation


def resolve_decimal_mark(column: Column, table: Table, notation: Notation) -> str:
    """The decimal mark to read `column` with. Raises `CellError` for an ambiguous cell."""
    evidence = _get_evidence(column)
    if evidence is _DECIMAL_POINT and not notation.thousands_marks:
        return "."
    if evidence.ambiguous_marks:
        if _relies_on_default(evidence, table, notation) and not _suggests_thousands(column):
            return "."
        candidates = _find_candidates(evidence, table, notation)
        if len(candidates) == 1:
            return candidates.pop()
        for mark in evidence.ambiguous_marks:
            is_ambiguous = split_column(column).find_ambiguous(mark)
            column.refuse(is_ambiguous, "could be thousands or a fraction", NUMBER_HINT)
    return evidence.decimal_mark or "."


def _find_candidates(evidence: _Evidence, table: Table, notation: Notation) -> set[str]:
    """The decimal marks with evidence: none, one, or both if the evidence conflicts."""
    candidates = notation.get_candidates(evidence.ambiguous_marks)
    if evidence.decimal_mark:
        is_confirmed = candidates == {evidence.decimal_mark}
        is_uncontested = not candidates or evidence.decimal_mark in candidates
        if is_confirmed or (evidence.is_decisive and is_uncontested):
            return {evidence.decimal_mark}
        return set(OTHER_MARK)
    table_marks = _get_table_marks(table)
    if not candidates and table_marks == {","} and "," not in notation.decimal_marks:
        is_plain = evidence.ambiguous_marks == "." and not evidence.has_currency
        if is_plain:  # programs write 1.500 in any locale
            return set(OTHER_MARK)
    return candidates | table_marks


def _relies_on_default(evidence: _Evidence, table: Table, notation: Notation) -> bool:
    """Whether the cells are written like 1.500, and nothing shows a decimal mark."""
    return (
        evidence.decimal_mark is None
        and evidence.ambiguous_marks == "."
        and not evidence.has_currency
        and not notation.decimal_marks
        and not _find_candidates(evidence, table, notation)
    )


def _suggests_thousands(column: Column) -> bool:
    """Whether a cell such as 950 is there. Beside a decimal 1.500 it would be 950.000."""
    if column.plain is None:
        return bool(matching(split_column(column).digits, r"[1-9]\d*").any())
    is_whole = column.plain == np.rint(column.plain)
    if column.is_typed:
        return bool(column.plain[is_whole].any() and np.isnan(column.plain[~is_whole]).all())
    rows = np.flatnonzero(is_whole & (column.plain != 0))[:_PLAIN_SAMPLE_SIZE]
    return any("." not in column.plain_text[row].as_py() for row in rows.tolist())


def _get_table_marks(table: Table) -> set[str]:
    """The decimal mark on which the table's columns of text agree, if there is one."""
    if table not in _TABLE_MARKS:
        columns = [column for column in table.columns.values() if column.dtype.kind == "O"]
        shown = (_get_evidence(column).decimal_mark for column in filter(holds_numbers, columns))
        marks = {mark for mark in shown if mark}
        _TABLE_MARKS[table] = marks if len(marks) == 1 else set()
    return _TABLE_MARKS[table]


def _get_evidence(column: Column) -> _Evidence:
    if column.is_typed or column.dtype.kind in "Mm":
        return _NO_EVIDENCE
    if (evidence := _EVIDENCE.get(column)) is None:
        if column.plain is not None and not column.is_mixed:
            evidence = _inspect_plain_column(column)
        else:
            evidence = _inspect_column(column) if column.has_digits else _NO_EVIDENCE
        _EVIDENCE[column] = evidence
    return evidence


def _inspect_plain_column(column: Column) -> _Evidence:
    """The fast path, for cells written like 1234.5. The first that have a point decide."""
    cells = column.plain_text
    assert column.plain is not None
    first_value = abs(float(column.plain[0]))
    if 0 < first_value < 1 or abs(round(first_value, 3) - first_value) > 0:
        return _DECIMAL_POINT
    if not any(map(_may_contain_point, cells.chunks)):
        return _NO_EVIDENCE
    if _shows_decimal_point(cells[0].as_py() or ""):
        return _DECIMAL_POINT
    dotted_cells = _select_dotted_cells(cells[:_PLAIN_SAMPLE_SIZE]) or _select_dotted_cells(cells)
    if any(map(_shows_decimal_point, dotted_cells)):
        return _DECIMAL_POINT
    return _Evidence(used_marks=".", ambiguous_marks=".") if dotted_cells else _NO_EVIDENCE


def _shows_decimal_point(cell: str) -> bool:
    return "." in cell and not _AMBIGUOUS_POINT.fullmatch(cell)


def _select_dotted_cells(cells: pyarrow.ChunkedArray) -> list[str]:
    return cells.filter(compute.match_substring(cells, "."))[:_PLAIN_SAMPLE_SIZE].to_pylist()


def _may_contain_point(chunk: pyarrow.Array) -> bool:
    """Search the bytes of all cells at once, which is far faster than a match on each."""
    data = chunk.buffers()[2]
    return data is not None and b"." in data.to_pybytes()


def _inspect_column(column: Column) -> _Evidence:
    text = split_column(column)
    ambiguous_counts = {mark: text.find_ambiguous(mark).sum() for mark in OTHER_MARK}
    evidence = _Evidence(
        used_marks="".join(mark for mark in OTHER_MARK if text.contains_mark(mark).any()),
        ambiguous_marks="".join(mark for mark, count in ambiguous_counts.items() if count),
        has_currency=any(units.is_currency(affix.unit) for affix in text.affixes),
    )
    is_clear = text.fits["."] != text.fits[","]
    if not is_clear.any():
        return evidence
    decimal_mark = "," if text.fits[","].sum() > text.fits["."].sum() else "."
    thousands_mark = OTHER_MARK[decimal_mark]
    is_decisive = (  # one stray 2,5 must not make thousands of a column like 1.250
        is_clear.sum() >= ambiguous_counts[thousands_mark]
        or (is_clear & text.contains_mark(thousands_mark)).any()
    )
    return evidence._replace(decimal_mark=decimal_mark, is_decisive=bool(is_decisive))
