"""Refusing an output that cannot be written, or that would replace a file that a command reads."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from shiftlab.errors import InputError


def require_writable(out: Path | None, inputs: list[Path]) -> None:
    """Refuse an `out` or a standard output that is in `inputs`, which may hold directories."""
    require_not_read(out, _list_files(inputs), "one of the input files")
    if out is None:
        return
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"--out {out} must be a file in a directory that exists.")
    for path in inputs:
        if path.is_dir() and out.resolve().is_relative_to(path.resolve()):
            raise InputError(
                f"--out {out} is inside the input directory {path}. Choose another directory."
            )


def require_not_read(out: Path | None, paths: Iterable[str | Path], description: str) -> None:
    """Refuse an `out` or a standard output that is, or links to, one of `paths`."""
    outputs = {}
    with contextlib.suppress(OSError):  # a stream with no file behind it
        outputs["Standard output"] = os.fstat(sys.stdout.fileno())
    if out is not None and out.exists():
        outputs[f"--out {out}"] = out.stat()
    for path in filter(os.path.isfile, paths):
        for name, status in outputs.items():
            if os.path.samestat(status, os.stat(path)):
                raise InputError(f"{name} is {description}: {path}. Choose another output file.")


def _list_files(inputs: list[Path]) -> Iterator[Path]:
    for path in inputs:
        yield path
        for directory, _, names in path.walk(follow_symlinks=True):
            yield from (directory / name for name in names)
