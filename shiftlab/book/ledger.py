"""A book's folder: a run folder for each config, and `book.json`, which says how each ended."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from shiftlab import files
from shiftlab.errors import InputError
from shiftlab.runner import Config, sources
from shiftlab.runner.results import Execution

LEDGER = "book.json"


class Entry(BaseModel):
    """One config's last attempt. `digest` is that of its folder when it was done."""

    file: Path
    state: Literal["waiting", "done", "missing", "failed"] = "waiting"
    cause: str = ""
    digest: str = ""
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    execution: Execution | None = Field(default=None, exclude=True)  # of this process's attempt


class Ledger(BaseModel):
    format: Literal[1] = 1
    quick: bool
    entries: dict[str, Entry] = {}

    def save(self, folder: Path) -> None:
        files.write(folder / LEDGER, self.model_dump_json(indent=2) + "\n")


@contextlib.contextmanager
def hold(folder: Path, quick: bool) -> Iterator[Ledger]:
    """The ledger of `folder`, which no other book may write to meanwhile."""
    _read(folder, quick)  # refuse before anything is written
    with files.hold(folder):
        files.drop_drafts(folder)
        yield _read(folder, quick)


def _read(folder: Path, quick: bool) -> Ledger:
    path = folder / LEDGER
    if not path.exists():
        if not files.is_unused(folder):
            raise InputError(
                f"{folder} is neither a book's folder nor an empty one. Choose another --out."
            )
        return Ledger(quick=quick)
    try:
        ledger = Ledger.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(
            f"{path} is damaged, or was not written by this version of shiftlab. Choose another "
            "--out. `shiftlab run` can still finish the runs in that folder."
        ) from None
    if ledger.quick != quick:
        kind, remedy = ("quick", "Add") if ledger.quick else ("full", "Leave out")
        raise InputError(
            f"{folder} holds {kind} results, and the two kinds never mix. {remedy} --quick, or "
            "choose another --out."
        )
    return ledger


def code_folders(file: Path, config: Config) -> set[Path]:
    """Where the Python files are that a config names."""
    named = [config.trial, config.data, config.figure, *(claim.check for claim in config.claims)]
    return {(file.parent / sources.split(own)[0]).parent.resolve() for own in named if own}


def hash_listing(run: Path) -> str:
    """A digest of the names and sizes of a run's files. It shows that one was deleted or cut."""
    paths = [*run.glob("[!.]*"), *run.glob("*/[!.]*")]
    sizes = sorted((path.name, path.stat().st_size) for path in paths if path.is_file())
    return hashlib.sha256(repr(sizes).encode()).hexdigest()
