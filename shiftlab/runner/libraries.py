"""The installed libraries: which files belong to them, and their versions."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import shiftlab
from shiftlab.errors import ShiftlabError

PACKAGE_DIRECTORY = Path(shiftlab.__file__).parent
SITE_DIRECTORY_NAMES = ("site-packages", "dist-packages")

_STANDARD_LIBRARY = (
    os.path.join(os.path.dirname(os.__file__), ""),
    os.path.join(sys.base_prefix, "DLLs", ""),
)

_imported_versions: dict[str, str] = {}


class Distribution(NamedTuple):
    """An installed distribution. `paths` are its top-level files and directories."""

    name: str
    version: str
    paths: tuple[Path, ...]


class Libraries:
    """Python, shiftlab and the distributions on `sys.path`. An editable install is no library."""

    def __init__(self, distributions: Iterable[Distribution], source_digest: str) -> None:
        self.versions = {"python": platform.python_version(), "shiftlab": source_digest}
        self._module_names: dict[str, set[str]] = {"python": {"sys"}, "shiftlab": {"shiftlab"}}
        self._paths: set[Path] = set()
        self._ownership: dict[str, bool] = {}
        for name, version, paths in distributions:
            if name != "shiftlab":
                self.versions.setdefault(name, version)
                module_names = self._module_names.setdefault(name, set())
                module_names.update(path.name.partition(".")[0] for path in paths)
                self._paths.update(paths)
        self._prefixes = tuple(os.path.join(path, "") for path in self._paths)

    def owns(self, path: str) -> bool:
        """Whether the absolute `path` is in the standard library or in a distribution."""
        if path not in self._ownership:
            is_standard = path.startswith(_STANDARD_LIBRARY) and not any(
                name in path for name in SITE_DIRECTORY_NAMES
            )
            self._ownership[path] = is_standard or f"{path}{os.sep}".startswith(self._prefixes)
        return self._ownership[path]

    def get_imported_versions(self) -> dict[str, str]:
        """The versions of the libraries that this process has imported."""
        return {
            name: version
            for name, version in self.versions.items()
            if any(module_name in sys.modules for module_name in self._module_names[name])
        }


def scan_libraries() -> Libraries:
    """The libraries as they are on disk. Raises if one has changed since it was imported."""
    libraries = _load_libraries(tuple(_find_metadata()), hash_package_source())
    require_unchanged(libraries.get_imported_versions())
    return libraries


def require_unchanged(versions: Mapping[str, str]) -> None:
    """Raise if code that cannot be imported again differs from when this process first saw it."""
    for name, version in versions.items():
        if _imported_versions.setdefault(name, version) != version:
            raise ShiftlabError(
                f"{name} changed on disk after this process imported it, so the old code would "
                "run. Restart Python, and any Dask workers, and run again."
            )


def hash_package_source() -> str:
    """A digest of shiftlab's own modules, which is the same for a wheel and its checkout."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE_DIRECTORY.rglob("[!.]*.py")):
        relative_path = path.relative_to(PACKAGE_DIRECTORY)
        if relative_path.parts[0] != "experiments":
            digest.update(relative_path.as_posix().encode())
            digest.update(path.read_bytes())
    return f"{shiftlab.__version__}+{digest.hexdigest()[:16]}"


def _find_metadata() -> Iterator[tuple[str, int]]:
    """The path and modification time of each distribution's metadata."""
    for directory in dict.fromkeys(map(os.path.abspath, sys.path)):
        suffixes = [".dist-info"]
        if os.path.basename(directory) in SITE_DIRECTORY_NAMES:
            suffixes.append(".egg-info")  # anywhere else, it marks an editable install
        with contextlib.suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                if entry.name.endswith(tuple(suffixes)):
                    yield entry.path, entry.stat().st_mtime_ns


@functools.lru_cache(maxsize=2)
def _load_libraries(metadata: tuple[tuple[str, int], ...], source_digest: str) -> Libraries:
    return Libraries((_read_distribution(Path(path)) for path, _ in metadata), source_digest)


def _read_distribution(path: Path) -> Distribution:
    metadata = importlib.metadata.Distribution.at(path)
    name, _, version = path.stem.partition("-")
    listing = metadata.read_text("RECORD") or metadata.read_text("top_level.txt") or name
    if metadata.read_text("direct_url.json"):  # built from a checkout, whose version need not move
        source_lines = re.findall(r"^\w.*\.(?:py|so|pyd),.*", listing, re.MULTILINE)
        version += "+" + hashlib.sha256("".join(sorted(source_lines)).encode()).hexdigest()[:16]
    top_level_names = set(re.findall(r"^\w[^/,\n]*", listing, re.MULTILINE))
    paths = tuple(path.parent / top_level_name for top_level_name in top_level_names)
    return Distribution(name.lower(), version, paths)


require_unchanged({"shiftlab": hash_package_source()})
