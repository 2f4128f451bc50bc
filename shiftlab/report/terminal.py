"""The summary, as plain text."""

import textwrap
from typing import TYPE_CHECKING

from shiftlab.errors import quote

if TYPE_CHECKING:
    from shiftlab.diagnosis import Diagnosis

WIDTH = 88
COLUMNS = 5
NOTES = 6


def summary(found: "Diagnosis") -> str:
    """The answers, the columns that differ most, and the first notes."""
    sizes = (
        f"{name} ({rows:,} rows)" for name, rows in zip(found.sources, found.rows, strict=True)
    )
    lines = [" against ".join(sizes), ""]
    for answer in found.answers:
        lines += _wrap(f"{answer.question} {answer.answer}", "", "  ") + _wrap(answer.detail, "  ")

    shown = found.columns[:COLUMNS]
    names = [quote(column.name[:40])[1:-1] for column in shown]  # escapes control characters
    width = max(map(len, [*names, "Largest gaps, points"]))
    lines += ["", f"{'Largest gaps, points':{width}}  before  after"]
    for name, column in zip(names, shown, strict=True):
        after = "-" if column.weighted_gap is None else f"{100 * column.weighted_gap:.1f}"
        mark = "  shifted" * column.shifted
        lines.append(f"{name:{width}}  {100 * column.gap:6.1f}  {after:>5}{mark}")

    notes = list(found.notes[:NOTES])
    if len(found.notes) > NOTES:
        notes.append(f"The page and the JSON have all {len(found.notes)} notes.")
    lines += [""] * bool(notes) + [line for note in notes for line in _wrap(note, "- ", "  ")]
    return "\n".join(lines)


def _wrap(text: str, first: str, rest: str | None = None) -> list[str]:
    return textwrap.wrap(
        text, WIDTH, initial_indent=first, subsequent_indent=rest or first, break_on_hyphens=False
    )
