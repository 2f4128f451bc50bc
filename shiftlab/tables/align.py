"""Matching the columns of a training table and a test table, and choosing how to encode them."""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shiftlab.errors import InputError, quote, suggestion
from shiftlab.tables import dates, marks, numbers
from shiftlab.tables.categories import Category, fit_category
from shiftlab.tables.encoding import Encoding, Number
from shiftlab.tables.headers import require_matching_headers
from shiftlab.tables.notes import Note, NoteKind, listing
from shiftlab.tables.number_text import holds_numbers
from shiftlab.tables.table import Table, as_table, key

Pair = tuple[Table, Table]


class Found(NamedTuple):
    """One column of both tables.

    Attributes:
        train, test: What `column.read` gives.
        beyond: The share of test rows outside the training range, or with a new value.
    """

    column: Number | Category
    train: np.ndarray
    test: np.ndarray
    beyond: float


@dataclasses.dataclass(frozen=True)
class Encoded:
    """Two tables as float64 arrays with the same features, and a row for each of their rows.

    Attributes:
        train, test: The features, as (rows, features).
        encoding: Gives the same features for later rows.
        note_records: What was left out, and how blanks and text were read.
        columns: The columns behind the features, in the training table's order.
    """

    train: np.ndarray
    test: np.ndarray
    note_records: tuple[Note, ...]
    encoding: Encoding = dataclasses.field(repr=False)
    columns: tuple[Found, ...] = dataclasses.field(repr=False)

    @property
    def notes(self) -> tuple[str, ...]:
        """The text of each of `note_records`."""
        return tuple(note.text for note in self.note_records)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the features."""
        return self.encoding.names

    @property
    def separating(self) -> list[str]:
        """The columns that tell the tables apart by themselves, as an id or a time does."""
        return [found.column.name for found in self.columns if found.beyond > 0.9]


def encode(
    train: Any,
    test: Any,
    *,
    target: Hashable | None = None,
    ignore: Iterable[Hashable] = (),
    categorical: Iterable[Hashable] = (),
) -> Encoded:
    """Features from the columns that two data frames share, matched by name.

    Args:
        train, test: pandas or Polars frames, or what `read` gives.
        target, ignore: Columns that are not features.
        categorical: Columns to read as categories although they hold numbers or dates.

    >>> import pandas as pd
    >>> train = pd.DataFrame({"age": [30, None, 50], "city": ["Oslo", "Rome", "Oslo"]})
    >>> found = encode(train, pd.DataFrame({"City": ["Rome", "Oslo"], "Age": ["41", "38,5"]}))
    >>> found.names
    ('age', 'age is blank', 'city = Rome')
    >>> found.test.tolist()
    [[41.0, 0.0, 1.0], [38.5, 0.0, 0.0]]
    """
    pair = as_table(train, "x_train"), as_table(test, "x_test")
    require_matching_headers(*pair)
    notes = [Note(text) for table in pair for text in table.notes]
    unused = _keys(ignore, pair) | _keys([] if target is None else [target], pair)
    as_text, shared = _keys(categorical, pair), []
    for own, column in (pair[0].columns | pair[1].columns).items():
        if own in unused:
            continue
        if all(own in table for table in pair):
            shared.append(pair[0][own].name)
        else:
            notes.append(
                Note(
                    f"Column {quote(column.name)} is left out: only {column.source} has it.",
                    NoteKind.UNMATCHED_COLUMN,
                )
            )

    # Casting all columns in a pass of its own halves the time for a wide table.
    row_numbers = [{name for name in shared if _counts_rows(table, name)} for table in pair]
    columns = []
    for name in shared:
        if len(shared) > 1 and all(name in names for names in row_numbers):
            notes.append(
                Note(f"Column {quote(name)} is left out: it numbers the rows of each table.")
            )
            continue
        kind = None if key(name) in as_text else number_kind(name, pair)
        if kind is None:
            if fitted := fit_category(name, pair, notes):
                columns.append(Found(*fitted))
        elif aligned := _number(kind, pair, notes):
            columns.append(aligned)
    if not columns:
        raise InputError("\n".join([_nothing_shared(pair), *(note.text for note in notes[:10])]))
    encoding = Encoding(tuple(found.column for found in columns))
    if texts := [column.name for column in encoding.columns if isinstance(column, Category)]:
        notes.append(Note(f"Read as categories: {listing(texts, 20)}."))
    x_train = encoding.write([found.train for found in columns], pair[0].source)
    x_test = encoding.write([found.test for found in columns], pair[1].source)
    return Encoded(x_train, x_test, tuple(notes), encoding, tuple(columns))


def number_kind(name: str, tables: Sequence[Table]) -> Number | None:
    """How to read a column that any of `tables` means as numbers or dates; None if it is text."""
    columns = [table[name] for table in tables]
    if any(isinstance(column.dtype, pd.CategoricalDtype) for column in columns):
        return None
    if date_columns := list(filter(dates.holds_dates, columns)):
        unit = dates.infer_unit(date_columns[0])
        is_duration = unit == dates.DURATION_UNIT and any(map(dates.holds_durations, date_columns))
        return Number(
            name,
            date=not is_duration,
            day_first=dates.infer_day_first(columns),
            duration=is_duration,
            units=(unit,),
        )
    if not any(map(holds_numbers, columns)):
        return None
    notation = marks.infer_notation(name, tables)
    return Number(
        name,
        decimal_marks=notation.decimal_marks,
        thousands_marks=notation.thousands_marks,
        units=numbers.infer_units(columns),
    )


def _number(column: Number, pair: Pair, notes: list[Note]) -> Found | None:
    train, test = (column.read(table) for table in pair)
    blank = np.isnan(train), np.isnan(test)
    blanks = bool(np.count_nonzero(blank[0]) or np.count_nonzero(blank[1]))
    seen, tested = (train[~blank[0]], test[~blank[1]]) if blanks else (train, test)
    if not len(known := np.concatenate([seen, tested])):
        notes.append(Note(f"Column {quote(column.name)} is left out: it is blank."))
        return None
    known.partition(middle := (len(known) - 1) // 2)
    fill = float(known[middle])
    origin = numbers.choose_origin((table[column.name] for table in pair), known, fill)
    if origin and not column.origin:
        text = (
            f"Column {quote(column.name)} is read as offsets from {origin}, to keep all its digits."
        )
        notes.append(Note(text))
        return _number(dataclasses.replace(column, origin=origin), pair, notes)
    if blanks:
        notes.append(
            Note(
                f"Column {quote(column.name)} is blank in {blank[0].sum():,} of the training "
                f"rows and {blank[1].sum():,} of the test rows. A blank counts as a value of its "
                "own."
            )
        )
    outside = (test < seen.min(initial=np.inf)) | (test > seen.max(initial=-np.inf))
    beyond = np.count_nonzero(outside if len(seen) < len(train) else outside | blank[1]) / len(test)
    return Found(dataclasses.replace(column, fill=fill, blanks=blanks), train, test, beyond)


def _counts_rows(table: Table, name: str) -> bool:
    """Whether the column runs 0, 1, 2, ... or 1, 2, 3, ... It would show the sizes as a shift."""
    values = table[name].plain
    if values is None or table.rows < 10 or values[0] not in (0, 1):
        return False
    return np.array_equal(values, np.arange(table.rows) + (values[0] == 1))


def _keys(names: Iterable[Hashable], pair: Pair) -> set[str]:
    names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    for name in names:
        if not any(name in table for table in pair):
            known = [column.name for column in (pair[1].columns | pair[0].columns).values()]
            raise InputError(f"Neither table has a column {quote(name)}. {suggestion(name, known)}")
    return set(map(key, names))


def _nothing_shared(pair: Pair) -> str:
    return (
        f"{pair[0].source} and {pair[1].source} share no column that can be a feature. Each needs "
        "one header row, with the same names."
    )
