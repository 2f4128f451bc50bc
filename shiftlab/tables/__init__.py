"""Tables in, arrays out: reading files, matching columns and encoding them.

The table libraries load on first use, so the numerical core can ask `is_frame` for nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shiftlab.tables.align import Encoded, encode
    from shiftlab.tables.categories import Category
    from shiftlab.tables.encoding import Encoding, Number
    from shiftlab.tables.files import read
    from shiftlab.tables.row_counts import encode_weighted as encode_weighted
    from shiftlab.tables.table import CellError, Table

__all__ = [
    "Category",
    "CellError",
    "Encoded",
    "Encoding",
    "Number",
    "Table",
    "encode",
    "is_frame",
    "read",
]
_HOMES = {
    "align": ("Encoded", "encode"),
    "categories": ("Category",),
    "encoding": ("Encoding", "Number"),
    "files": ("read",),
    "row_counts": ("encode_weighted",),
    "table": ("CellError", "Table"),
}


def is_frame(x: Any) -> bool:
    """Whether `x` is a pandas or Polars data frame, or a file's table from `read`."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(x).__mro__}
    return bool(kinds & {("pandas", "DataFrame"), ("polars", "DataFrame"), ("shiftlab", "Table")})


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
