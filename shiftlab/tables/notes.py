"""Typed records of how columns were read, and formatters for their text."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

from shiftlab.errors import quote


class NoteKind(enum.Enum):
    INFORMATION = enum.auto()
    UNMATCHED_COLUMN = enum.auto()
    UNSEEN_CATEGORY = enum.auto()


class Note(NamedTuple):
    """A message for the user. Code branches on `kind`, never on `text`."""

    text: str
    kind: NoteKind = NoteKind.INFORMATION

    @property
    def is_warning(self) -> bool:
        """Whether the note reports data that only one table has."""
        return self.kind is not NoteKind.INFORMATION


def listing(values: Iterable[object], most: int = 5) -> str:
    """The first few of `values`, quoted.

    >>> listing("abcd", 2)
    "'a', 'b' and 2 more"
    """
    texts = list(map(str, values))
    shown = ", ".join(quote(text[:60] + "..." * (len(text) > 60)) for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def percent(share: float) -> str:
    """A share in words. Only 0 and 1 come out as 0% and 100%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"
