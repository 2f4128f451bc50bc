"""A table's columns by name, whichever library or file they came from."""

import functools
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from shiftlab.errors import InputError, quote
from shiftlab.intake import column_key
from shiftlab.tables import frames, is_frame

TEXT = pd.StringDtype("pyarrow")
SPACES = "[\\x00-\\x20\u00a0\u2009\u200b\u202f]+"
PLAIN = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans("−’", "-'")
"""Full-width and typographic characters, and their ASCII forms."""

BLANKS = {
    *("", "-", "--", ".", "?", "<na>", "n/a", "na", "nan", "nat", "none", "null"),
    *("#div/0!", "#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!"),
}
"""What people, programs and spreadsheets write for a missing value, in lower case."""

_BLANKS = pyarrow.array(list(BLANKS), pyarrow.large_string())
_NUMERIC_OBJECTS = ("decimal", "floating", "integer", "integer-na", "mixed-integer-float")


class CellError(InputError):
    """A cell cannot be read. Its arguments are the message and the column's name."""

    def __str__(self) -> str:
        return self.args[0]


class Column:
    """One column, with the name of its table for messages. A file's cells come as Arrow text.

    Attributes:
        is_real: Whether the dtype is one of real numbers.
        is_typed: Whether every value is stored as a number: of such a dtype, or a Python object.
        is_mixed: Whether numbers may be stored among text.
    """

    def __init__(self, name: str, given: pd.Series | pyarrow.ChunkedArray, source: str) -> None:
        if isinstance(given, pd.Series):
            given = frames.convert_arrow_series(given)
        self.name, self.source, self._given = name, source, given
        self.dtype = given.dtype if isinstance(given, pd.Series) else TEXT
        is_object = isinstance(self.dtype, np.dtypes.ObjectDType)
        object_type = pd.api.types.infer_dtype(given) if is_object else None
        self.is_real = self.dtype.kind in "biuf"
        self.is_typed = self.is_real or object_type in _NUMERIC_OBJECTS
        self.is_mixed = object_type in ("mixed", "mixed-integer")

    def find_typed_numbers(self, rows: pd.Index) -> np.ndarray:
        """Which of `rows` hold a number that is stored as one, and may have a fraction."""
        if not self.is_mixed:
            return np.full(len(rows), self.is_typed)
        values = self.values.to_numpy()[rows]
        return np.array(
            [isinstance(value, float | np.floating | Decimal) for value in values], bool
        )

    @functools.cached_property
    def values(self) -> pd.Series:
        """The values as they are stored, indexed by row."""
        if isinstance(self._given, pd.Series):
            return self._given.reset_index(drop=True)
        return to_series(self._given)

    @functools.cached_property
    def plain(self) -> np.ndarray | None:
        """The values, with NaN for blanks, if they are real or all written like 1234.5."""
        if self.is_real:
            return self._given.to_numpy(float, na_value=np.nan)
        if self._untidied_floats is not None:
            return self._untidied_floats
        return None if self.dtype.kind in "Mm" else _cast(self._filled, pyarrow.float64())

    @functools.cached_property
    def _untidied_floats(self) -> np.ndarray | None:
        """The values if, as in most columns of a file, no cell needs tidying."""
        from_file = isinstance(self._given, pyarrow.ChunkedArray)
        return _cast(self._given, pyarrow.float64()) if from_file else None

    @property
    def plain_text(self) -> pyarrow.ChunkedArray:
        """The text behind `plain`, with null for blanks."""
        return self._filled if self._untidied_floats is None else self._given

    @functools.cached_property
    def plain_dates(self) -> np.ndarray | None:
        """The text as moments, with NaT for blanks, if it is all written like 2024-01-31 09:00."""
        return _cast(self._filled, pyarrow.timestamp("us")) if self.dtype.kind == "O" else None

    @functools.cached_property
    def has_digits(self) -> bool:
        return anywhere(compute.match_substring_regex(self._text, "[0-9]"))

    @functools.cached_property
    def text(self) -> pd.Series:
        """Every cell as stripped text, in plain characters. A missing value is empty."""
        return to_series(self._text)

    @functools.cached_property
    def filled(self) -> pd.Series:
        """The text of the cells that hold a value, indexed by row."""
        return to_series(self._filled).dropna()

    @functools.cached_property
    def distinct(self) -> tuple[list[str], np.ndarray]:
        """The different texts in their order of appearance, and which of them each row has."""
        coded = self._text.combine_chunks().dictionary_encode()
        return coded.dictionary.to_pylist(), np.asarray(coded.indices)

    @functools.cached_property
    def _text(self) -> pyarrow.ChunkedArray:
        cells = self._given
        if isinstance(cells, pd.Series):
            if not isinstance(self.dtype, pd.StringDtype):
                cells = cells.astype(object).map(spell, na_action="ignore").astype(TEXT)
            cells = to_arrow(cells).fill_null("")
        if anywhere(compute.invert(compute.ascii_is_printable(cells))) or anywhere(
            compute.match_substring(cells, "  ")
        ):
            odd = to_series(cells).str.normalize("NFC").str.translate(PLAIN)
            cells = to_arrow(odd.str.replace(SPACES, " ", regex=True))
        return compute.utf8_trim_whitespace(cells)

    @functools.cached_property
    def _filled(self) -> pyarrow.ChunkedArray:
        blank = compute.is_in(compute.ascii_lower(self._text), _BLANKS)
        return compute.if_else(blank, None, self._text) if anywhere(blank) else self._text

    def spread(self, values: Any) -> np.ndarray:
        """One number for each filled cell, as one for each row, with NaN for the blanks."""
        result = np.full(len(self.values), np.nan)
        result[self.filled.index] = values
        return result

    def refuse(self, wrong: pd.Series, problem: str, remedy: str) -> None:
        """Raise for the first row at which `wrong` holds, if there is one."""
        if wrong.any():
            row = wrong.idxmax()
            raise CellError(
                f"{self.source}, column {quote(self.name)}, row {row + 1} under the header: "
                f"{quote(self.text[row][:60])} {problem}. {remedy}, or leave the column out.",
                self.name,
            )


class Table:
    """Named columns of one length.

    Attributes:
        source: The file or the argument that it came from.
        columns: By `key`. One with no name is not among them.
        notes: What was passed over in reading it.
    """

    def __init__(
        self, columns: Iterable[tuple[Any, Any]], rows: int, source: str, notes: Iterable[str] = ()
    ) -> None:
        self.source, self.rows, self.notes = source, rows, list(notes)
        self.columns: dict[str, Column] = {}
        if not self.rows:
            raise InputError(f"{source} has no rows.")
        for label, values in columns:
            name = str(label).strip()
            if key(name) in self.columns:
                raise InputError(
                    f"{source} has two columns called {quote(name)}. Rename one, or add a header."
                )
            if name:
                self.columns[key(name)] = Column(name, values, source)
            else:
                self.notes.append(f"A column of {source} is left out: it has no name.")

    def __getitem__(self, name: object) -> Column:
        if (column := self.columns.get(key(name))) is None:
            raise InputError(f"{self.source} has no column {quote(name)}. Give the same columns.")
        return column

    def __contains__(self, name: object) -> bool:
        return key(name) in self.columns


def as_table(frame: Any, source: str) -> Table:
    """A pandas or Polars frame as a `Table`. A pandas index is not a column."""
    if isinstance(frame, Table):
        return frame
    if not is_frame(frame):
        raise InputError(
            f"{source} must be a pandas or Polars DataFrame, not {type(frame).__name__}. Give "
            "both samples as data frames."
        )
    frame = frame if isinstance(frame, pd.DataFrame) else frames.convert_polars_frame(frame, source)
    return Table(frame.items(), len(frame), source)


def floats(cells: pd.Series) -> np.ndarray:
    """Text as the nearest floats. Each cell must be a plain number."""
    return np.asarray(to_arrow(cells).cast(pyarrow.float64()))


def matching(cells: pd.Series, pattern: str) -> pd.Series:
    """`cells.str.fullmatch(pattern)`, which takes milliseconds to look a long pattern over."""
    found = compute.match_substring_regex(to_arrow(cells), f"^(?:{pattern})$")
    return pd.Series(found.to_numpy(), cells.index, bool)


def anywhere(flags: pyarrow.ChunkedArray) -> bool:
    return bool(compute.any(flags).as_py())


def _cast(cells: pyarrow.ChunkedArray, kind: pyarrow.DataType) -> np.ndarray | None:
    """The values, or None unless every cell is one."""
    options = _get_cast_options(kind)
    try:
        if len(cells) > 1000:  # a cast that fails still goes through every cell, and slowly
            compute.call_function("cast", [cells[:100]], options)
        values = compute.call_function("cast", [cells], options)
    except pyarrow.ArrowInvalid:
        return None
    if values.num_chunks == 1:  # several times faster for a short column
        return values.chunk(0).to_numpy(zero_copy_only=False)
    return values.to_numpy()


@functools.cache
def _get_cast_options(kind: pyarrow.DataType) -> compute.CastOptions:
    """Building these takes as long as casting a short column."""
    return compute.CastOptions.safe(kind)


def to_series(cells: pyarrow.ChunkedArray) -> pd.Series:
    return pd.Series(pd.arrays.ArrowStringArray(cells.cast(pyarrow.large_string())))


def to_arrow(cells: pd.Series) -> pyarrow.ChunkedArray:
    return pyarrow.table([cells], ["cells"])[0].cast(pyarrow.large_string())


def key(name: object) -> str:
    """What the names of one column share, however their accents are stored."""
    return _normalize_name(str(name))


@functools.lru_cache(maxsize=2**14)
def _normalize_name(name: str) -> str:
    return column_key(unicodedata.normalize("NFC", name))


def spell(value: object) -> str:
    """A value as a CSV file would hold it. A whole number has no point, whatever its type."""
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)
