"""The verdict on a table or figure. docs/results.md states the rule."""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

from shiftlab.book.comparison import Comparison
from shiftlab.runner import Results
from shiftlab.runner.config import Published, label, matches

LEVEL = 0.05
"""The most chance that a faithful table is found to differ, however many values it has."""


class Word(enum.StrEnum):
    REPRODUCED = "reproduced"
    DIFFERS = "differs"
    STAND_IN = "stand-in data"
    MISSING = "data missing"
    UNJUDGED = "not judged"
    FAILED = "failed"
    WAITING = "not run yet"


class Cell(NamedTuple):
    """A printed value, and the word for it alone."""

    comparison: Comparison
    word: Word


class Finding(NamedTuple):
    """The verdict is the first of `words`. Any others apply to a part of the table or figure."""

    words: tuple[Word, ...]
    reason: str
    cells: tuple[Cell, ...] = ()


def judge(results: Results, printed: Sequence[Published]) -> Finding:
    """By the printed values if there are any, and otherwise by the claims."""
    config, cells = results.config, _cells(results, printed)
    found = {cell.word for cell in cells}
    reason = _by_values(cells)
    if results.summary["mean"].isna().all():
        return Finding((Word.FAILED,), "Every trial failed.", cells)
    if config.stand_in and not config.stand_in_at:
        found, reason = {Word.STAND_IN}, "Not compared with the book's data."
    elif not cells:
        word, reason = _by_claims(results)
        found = {word}
    if config.stand_in_at and any(matches(point, config.stand_in_at) for point in config.points):
        found.add(Word.STAND_IN)
    if failed := len(results.trials.query("value.isna()").drop_duplicates(["setting", "trial"])):
        reason += f" Something failed in {_count(failed, 'trial')}."
    order = [Word.FAILED, Word.DIFFERS, Word.MISSING, Word.STAND_IN, Word.UNJUDGED, Word.REPRODUCED]
    words = [word for word in order if word in found]
    return Finding(tuple(w for w in words if w != Word.REPRODUCED) or tuple(words), reason, cells)


def _cells(results: Results, printed: Sequence[Published]) -> tuple[Cell, ...]:
    """Each printed value of the grid. Bonferroni's rule shares `LEVEL` among those compared."""
    config, cells = results.config, []
    rows = {(row.setting, row.method, row.metric): row for row in results.summary.itertuples()}
    for own in printed:
        if own.setting not in config.points:
            continue
        if (row := rows.get((label(own.setting), own.method, own.metric))) is None:
            cells.append(Cell(Comparison(own), Word.MISSING))
            continue
        comparison = Comparison(own, row.mean, row.sd, row.trials - row.failed)
        other_data = config.stand_in and matches(own.setting, config.stand_in_at)
        if not comparison.trials:
            word = Word.FAILED
        elif other_data:
            word = Word.STAND_IN
        elif not comparison.is_finite or math.isnan(comparison.p_value):
            word = Word.UNJUDGED
        else:
            word = Word.REPRODUCED
        cells.append(Cell(comparison, word))
    level = LEVEL / max(sum(cell.word == Word.REPRODUCED for cell in cells), 1)
    return tuple(
        Cell(own, Word.DIFFERS if word == Word.REPRODUCED and own.p_value < level else word)
        for own, word in cells
    )


def _by_values(cells: Sequence[Cell]) -> str:
    def sizes(word: Word) -> list[float]:
        return [abs(cell.comparison.errors) for cell in cells if cell.word == word]

    agree, differ, sentences = sizes(Word.REPRODUCED), sizes(Word.DIFFERS), []
    compared = _count(len(agree) + len(differ), "printed value")
    if differ:
        span = " to ".join(dict.fromkeys(f"{size:.1f}" for size in (min(differ), max(differ))))
        sentences.append(f"Off by {span} standard errors in {len(differ)} of {compared}.")
    elif agree:
        sentences.append(f"Within {max(agree):.1f} standard errors of {compared}.")
    causes = {
        Word.MISSING: "No data",
        Word.FAILED: "Every trial failed",
        Word.UNJUDGED: "No finite test statistic",
    }
    for word, cause in causes.items():
        if count := sum(cell.word == word for cell in cells):
            sentences.append(f"{cause} for {_count(count, 'printed value')}.")
    return " ".join(sentences) or "Not compared with the book's data."


def _by_claims(results: Results) -> tuple[Word, str]:
    holds = [verdict.holds for verdict in results.verdicts]
    if not holds:
        return Word.UNJUDGED, "No printed values and no claims."
    if False in holds:
        return Word.DIFFERS, "By its claims."
    if None in holds:
        return Word.UNJUDGED, "A claim lacks its results."
    return Word.REPRODUCED, "By its claims."


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"
