"""The errors that shiftlab raises. Each message names the cause and the remedy."""

import difflib
import re
from collections.abc import Iterable

__all__ = ["ConvergenceError", "DataError", "InputError", "OverlapError", "ShiftlabError"]

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff]")


class ShiftlabError(Exception):
    """Base of every error that a user can put right."""


class InputError(ShiftlabError, ValueError):
    """An argument, a table or a config cannot be used as given."""


class OverlapError(InputError):
    """The test rows lie where the training sample has none, so no weights can help.

    Its arguments are the finding and the remedy, so that each interface can word its own remedy.
    """

    def __str__(self) -> str:
        return " ".join(self.args)


class ConvergenceError(ShiftlabError, RuntimeError):
    """A solver stopped before it met its tolerance."""


class DataError(ShiftlabError, OSError):
    """A data set is missing or damaged."""


def quote(value: object) -> str:
    r"""`value` in quotes, as typed. Unlike `repr`, it escapes only control characters.

    >>> print(quote(r"in\out"), quote("it's"), quote("two\nlines"))
    'in\out' "it's" 'two\nlines'
    """
    text = _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], str(value))
    return f'"{text}"' if "'" in text and '"' not in text else f"'{text}'"


def suggestion(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the closest of `choices`, or lists them if none is close."""
    names = [str(choice) for choice in choices]
    if close := difflib.get_close_matches(str(word), names, n=1):
        return f"Did you mean {quote(close[0])}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
