"""Finding a data file: in SHIFTLAB_DATA, then in the user's cache, then at its source."""

import gzip
import hashlib
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import pooch

from shiftlab import files
from shiftlab.errors import DataError

RETRY_COUNT = 2
"""How many more times pooch tries an address after a failure."""

_READ_ERRORS = (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Source:
    """A published file, which may be stored gzipped.

    `name` is its path within a data folder. `url` serves the file, a gzip of it, or a zip
    archive that holds it. `mirrors` are further addresses, tried in order. `sha256` is the file's
    checksum and `archive_sha256` the zip archive's. A file with neither is never downloaded: only a
    user can supply it.
    """

    name: str
    url: str
    sha256: str | None
    mirrors: tuple[str, ...] = ()
    archive_sha256: str | None = None

    def find(self) -> Path | None:
        """Where the file is on this machine."""
        paths = (folder / f"{self.name}{end}" for folder in _folders() for end in ("", ".gz"))
        return next(filter(Path.is_file, paths), None)

    def read(self) -> bytes:
        """The file's verified content."""
        path = self.find() or self._download()
        try:
            content = path.read_bytes()
            return self._verified(content if path.match(self.name) else gzip.decompress(content))
        except _READ_ERRORS as error:
            raise DataError(f"{path} is damaged ({error}). Replace it from {self.url}.") from None

    def _download(self) -> Path:
        """Save the file in the user's cache, from the first address that serves it intact."""
        target = files.cache("data") / self.name
        failures = []
        if not (self.sha256 or self.archive_sha256):
            failures.append("no checksum is known for it")
        elif os.environ.get("SHIFTLAB_OFFLINE"):
            failures.append("SHIFTLAB_OFFLINE is set")
        else:
            for url in (self.url, *self.mirrors):
                try:
                    content = self._fetch_content(url)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    files.write(target, content)
                except _READ_ERRORS as error:
                    failures.append(f"{url}: {error}")
                else:
                    return target
        raise DataError(
            f"{self.name} is not on this machine, and downloading it failed "
            f"({'; '.join(failures)}).\nGet {target.name} from {self.url} and save it as "
            f"{_folders()[0] / self.name}, or set SHIFTLAB_DATA to a folder that holds {self.name}."
        )

    def _fetch_content(self, url: str) -> bytes:
        """The verified file from `url`. An intact archive is kept, for its other members."""
        is_archive = url.endswith(".zip")
        is_gzipped = url.endswith(".gz") and not self.name.endswith(".gz")
        if is_archive:
            checksum = self.archive_sha256
        elif self.sha256 is None:
            raise ValueError("only a zip archive of it has a checksum")
        else:
            checksum = None if is_gzipped else self.sha256
        path = _fetch(url, checksum)
        try:
            content = _read_member(path, Path(self.name).name) if is_archive else path.read_bytes()
            content = self._verified(gzip.decompress(content) if is_gzipped else content)
        except _READ_ERRORS:
            path.unlink(missing_ok=True)
            raise
        if not is_archive:
            path.unlink(missing_ok=True)
        return content

    def _verified(self, content: bytes) -> bytes:
        if self.sha256 not in (None, hashlib.sha256(content).hexdigest()):
            raise ValueError("it does not match its checksum")
        return content


def _fetch(url: str, checksum: str | None) -> Path:
    file_name = f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{url.rpartition('/')[2]}"
    downloads = pooch.create(
        files.cache("downloads"),
        base_url="",
        registry={file_name: checksum},
        urls={file_name: url},
        retry_if_failed=RETRY_COUNT,
    )
    return Path(downloads.fetch(file_name))


def _read_member(archive_path: Path, file_name: str) -> bytes:
    with zipfile.ZipFile(archive_path) as archive:
        members = (member for member in archive.namelist() if Path(member).name == file_name)
        return archive.read(next(members, file_name))


def _folders() -> list[Path]:
    own = os.environ.get("SHIFTLAB_DATA")
    return [*([Path(own)] if own else []), files.cache("data")]
