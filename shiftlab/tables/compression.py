"""Unpacking a compressed file, within the size limit."""

import contextlib
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO

import pyarrow

from shiftlab.errors import InputError
from shiftlab.tables import limits
from shiftlab.tables.notes import listing

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
SUFFIXES = (*_ARROW_CODECS, ".xz", ".zip")
CHUNK_BYTES = 2**20


@contextlib.contextmanager
def unpack(path: Path, source: str) -> Iterator[Path]:
    """A temporary file with the content of `path`, and with the suffix of that content."""
    with tempfile.TemporaryDirectory() as directory:
        try:
            with _open_content(path, source) as (name, content):
                unpacked = Path(directory, "table" + PurePath(name).suffix)
                _copy_within_limit(content, unpacked, source)
        except (
            OSError,
            EOFError,
            RuntimeError,
            lzma.LZMAError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(f"{source} cannot be read as a {path.suffix} file: {error}") from None
        yield unpacked


@contextlib.contextmanager
def _open_content(path: Path, source: str) -> Iterator[tuple[str, IO[bytes]]]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            name = _get_only_member(archive, source)
            with archive.open(name) as content:
                yield name, content
    elif suffix == ".xz":
        with lzma.open(path) as content:
            yield path.stem, content
    else:
        with pyarrow.input_stream(path, compression=_ARROW_CODECS[suffix]) as content:
            yield path.stem, content


def _get_only_member(archive: zipfile.ZipFile, source: str) -> str:
    """Hidden files, such as those that macOS adds, do not count."""
    files = [member.filename for member in archive.infolist() if not member.is_dir()]
    names = [name for name in files if not PurePath(name).name.startswith(".")]
    if len(names) != 1:
        raise InputError(
            f"{source} must hold one file, but holds {listing(names) or 'none'}. Unpack it."
        )
    return names[0]


def _copy_within_limit(content: IO[bytes], destination: Path, source: str) -> None:
    with destination.open("wb") as file:
        while chunk := content.read(CHUNK_BYTES):
            limits.require_unpacked_bytes(source, file.tell() + len(chunk))
            file.write(chunk)
