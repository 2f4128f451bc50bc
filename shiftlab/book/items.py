"""What the report knows about one config, and its place in the book."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from shiftlab.book.ledger import Entry
from shiftlab.book.verdicts import Finding, Word, judge
from shiftlab.errors import ShiftlabError
from shiftlab.runner import Config, Results
from shiftlab.runner.config import validate
from shiftlab.runner.document import Document
from shiftlab.runner.results import describe_changes
from shiftlab.runner.store import Store

CHAPTERS = {
    1: "Kinds of shift",
    3: "Selection bias",
    4: "Bayesian transduction",
    6: "Weighted likelihood",
    7: "Model selection and active learning",
    8: "Kernel mean matching",
    9: "The integrated classifier",
    10: "Feature deletion",
}

_UNFINISHED = {"waiting": Word.WAITING, "missing": Word.MISSING, "failed": Word.FAILED}


@dataclass(frozen=True)
class Item:
    """`config` is the file's, if that can be read. `results` are there once the run is done.

    `changes` are the reasons why those results are out of date, if they are.
    """

    name: str
    entry: Entry
    config: Config | None
    finding: Finding
    results: Results | None = None
    changes: tuple[str, ...] = ()

    @staticmethod
    def of(name: str, entry: Entry, run: Path, library_versions: Mapping[str, str]) -> "Item":
        config = None
        with contextlib.suppress(ShiftlabError, OSError):  # running it reports the fault
            config = validate(Document(entry.file))
        if entry.state != "done":
            return Item(name, entry, config, Finding((_UNFINISHED[entry.state],), entry.cause))
        try:
            results, printed = Store(run).results(), Store(run).config().published
            changes = () if entry.execution else Store(run).find_changes_on_disk(library_versions)
        except (ShiftlabError, OSError) as error:
            return Item(name, entry, config, Finding((Word.FAILED,), str(error)))
        finding = judge(results, printed)
        if changes:
            warning = f"Out of date ({describe_changes(changes)}): run {name} again."
            finding = finding._replace(reason=f"{warning} {finding.reason}")
        return Item(name, entry, config, finding, results, tuple(changes))

    @property
    def word(self) -> Word:
        return self.finding.words[0]

    @property
    def title(self) -> str:
        config = self.results.config if self.results else self.config
        return config.title if config and config.title else self.name

    @property
    def claims(self) -> str:
        """How many of the claims hold, such as "2 of 3"."""
        holds = [verdict.holds for verdict in self.results.verdicts] if self.results else []
        unjudged = f", {holds.count(None)} not judged" if None in holds else ""
        return f"{holds.count(True)} of {len(holds)}{unjudged}" if holds else ""


def place(name: str) -> tuple[float, str, int, str]:
    """A key that sorts names as the book does: by chapter, figures first, and then all others."""
    if match := re.fullmatch(r"(figure|table)-(\d+)\.(\d+)", name):
        return int(match[2]), match[1], int(match[3]), name
    return float("inf"), "", 0, name


def chapter(name: str) -> str:
    number = place(name)[0]
    return f"{number}. {CHAPTERS[int(number)]}" if number in CHAPTERS else "Other experiments"
