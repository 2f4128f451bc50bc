"""Writing files whole, into folders that one process holds, and where caches live."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import platformdirs

from shiftlab.errors import InputError

PARTIAL, LOCK = ".partial", ".lock"


def write(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step, so that a crash leaves the old file or the new one.

    The new file is as private as the old one. A link is followed. A pipe or a device, which cannot
    be replaced, is written to.
    """
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        with draft.open("xb") as stream:
            with contextlib.suppress(OSError):  # no old file, or a file system without modes
                draft.chmod(path.stat().st_mode & 0o777)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def require_distinct(output_paths: Iterable[Path], input_paths: Iterable[str | Path]) -> None:
    """Raise if an output is one of the inputs, under any name or link."""
    inputs = {_get_file_id(path): path for path in input_paths if os.path.isfile(path)}
    for path in output_paths:
        if path.is_file() and (input_path := inputs.get(_get_file_id(path))):
            raise InputError(
                f"The output {path} would replace {input_path}, which is one of the input files. "
                "Choose another --out, or move that file."
            )


def _get_file_id(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Make `folder`, and keep other runs out of it. A killed process lets go of it."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {folder}. Choose another --out.") from None
    with held:
        yield


def is_unused(folder: Path) -> bool:
    """Whether `folder` is missing, or holds nothing but a lock and a stopped run's drafts."""
    return not folder.exists() or (
        folder.is_dir() and all(own.name == LOCK or _is_draft(own) for own in folder.iterdir())
    )


def drop_drafts(folder: Path) -> None:
    """Delete what a killed process was writing in `folder`, which the caller holds."""
    for draft in filter(_is_draft, folder.iterdir()):
        draft.unlink()


def _is_draft(path: Path) -> bool:
    return path.name.startswith(".") and path.suffix == PARTIAL


def cache(name: str) -> Path:
    """A folder in this user's cache."""
    return platformdirs.user_cache_path("shiftlab") / name
