"""The book's report as one HTML file, and its verdicts as a Markdown table."""

import base64
import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

import shiftlab
from shiftlab import files
from shiftlab.book.items import Item, chapter
from shiftlab.book.verdicts import Cell, Word
from shiftlab.runner import render
from shiftlab.runner.config import label

REPORT, VERDICTS = "index.html", "verdicts.md"

QUICK = (
    "This is a quick run, with fewer trials than the book. It misses small differences, so a value "
    "may pass as reproduced, and a true claim may fail."
)


def write(items: Sequence[Item], out: Path, quick: bool) -> None:
    """Replace the two files in `out`."""
    chapters: dict[str, list[Item]] = {}
    for item in items:
        chapters.setdefault(chapter(item.name), []).append(item)
    html = _template().render(
        chapters=chapters,
        totals=totals(items),
        quick=QUICK if quick else "",
        picture=lambda item: _picture(out / item.name / "figure.png"),
        exists=lambda item, name: (out / item.name / name).is_file(),
    )
    files.write(out / REPORT, html.encode(errors="replace"))
    files.write(out / VERDICTS, _markdown(items, quick).encode(errors="replace"))


def totals(items: Sequence[Item]) -> dict[Word, int]:
    """How many items have each verdict."""
    counts = Counter(item.word for item in items)
    return {word: counts[word] for word in Word if counts[word]}


def verdict(item: Item) -> str:
    first, *parts = item.finding.words
    return first + (f"; in part, {' and '.join(parts)}" if parts else "")


def _markdown(items: Sequence[Item], quick: bool) -> str:
    rows = [("Config", "Verdict", "Basis", "Claims that hold"), ("---",) * 4]
    rows += [(item.name, verdict(item), item.finding.reason, item.claims) for item in items]
    lines = [f"| {' | '.join(map(render.markdown_text, row))} |\n" for row in rows]
    return (f"{QUICK}\n\n" if quick else "") + "".join(lines)


class Shown(NamedTuple):
    """A cell as text."""

    ours: str
    printed: str
    gap: str
    word: Word


class Sheet(NamedTuple):
    """One metric's printed values, by setting and by method."""

    metric: str
    spread: str
    methods: list[str]
    rows: dict[str, dict[str, Shown]]


def _sheets(cells: Sequence[Cell]) -> Iterator[Sheet]:
    for metric in dict.fromkeys(cell.comparison.printed.metric for cell in cells):
        own = [cell for cell in cells if cell.comparison.printed.metric == metric]
        printed = [cell.comparison.printed for cell in own]
        as_error, rows = any(entry.se is not None for entry in printed), dict[str, dict]()
        for entry, cell in zip(printed, own, strict=True):
            rows.setdefault(label(entry.setting), {})[entry.method] = _shown(cell, as_error)
        methods = list(dict.fromkeys(entry.method for entry in printed))
        yield Sheet(metric, "standard error" if as_error else "standard deviation", methods, rows)


def _shown(cell: Cell, as_error: bool) -> Shown:
    own, printed = cell.comparison, cell.comparison.printed

    def text(mean: float, spread: float | None, decimals: int) -> str:
        numbers = (n for n in (mean, spread) if n is not None and not math.isnan(n))
        return " ± ".join(f"{number:.{max(decimals, 0)}f}" for number in numbers)

    spread = own.sd / math.sqrt(own.trials) if as_error and own.trials else own.sd
    compared = cell.word in (Word.REPRODUCED, Word.DIFFERS)
    return Shown(
        text(own.mean, spread, own.decimals + 1),
        text(printed.mean, printed.se if as_error else printed.sd, own.decimals),
        f"{own.errors:+.1f}".replace("-", "−") if compared else cell.word,
        cell.word,
    )


def _picture(path: Path) -> str:
    """The figure as an address that holds it, so that the page can be sent on its own."""
    if not path.is_file():
        return ""
    return "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()


@functools.cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shared = {"sheets": _sheets, "render": render, "label": label, "version": shiftlab.__version__}
    templates.globals |= shared
    return templates.get_template("book.html")
