"""How large a table may be. Each limit is checked before the memory is taken."""

from shiftlab.errors import InputError, quote

BYTES = 1_000_000_000
"""Of a file, and of its content once unpacked."""

LINE = 2_000_000
"""Characters in a line of text."""

COLUMNS = 5_000
CELLS = 50_000_000
FEATURE_CELLS = 100_000_000
"""Rows times features of one table, where categories and blanks add features."""

_REMEDY = "Give a random sample of the rows, or fewer columns."


def require_bytes(source: object, size: int) -> None:
    if size > BYTES:
        raise InputError(
            f"{source} holds {size / 1e6:,.0f} MB, and the limit is {BYTES / 1e6:,.0f} MB. "
            f"{_REMEDY}"
        )


def require_unpacked_bytes(source: object, size_so_far: int) -> None:
    if size_so_far > BYTES:
        raise InputError(
            f"{source} unpacks to over {BYTES / 1e6:,.0f} MB, which is the limit. {_REMEDY}"
        )


def require_line(source: object, length: int) -> None:
    if length > LINE:
        raise InputError(f"{source} has a line of over {LINE:,} characters, which is the limit.")


def require_shape(source: object, rows: int, columns: int) -> None:
    if columns > COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns, and the limit is {COLUMNS:,}. Give fewer columns."
        )
    if rows * columns > CELLS:
        raise InputError(
            f"{source} has {rows:,} rows of {columns:,} columns, and the limit is {CELLS:,} cells. "
            f"{_REMEDY}"
        )


def require_features(source: object, rows: int, features: int, widest: str) -> None:
    if rows * features > FEATURE_CELLS:
        raise InputError(
            f"{source} would become {rows:,} rows of {features:,} features, and the limit is "
            f"{FEATURE_CELLS:,} values. Column {quote(widest)} gives the most. {_REMEDY}"
        )
