"""The modules, files and libraries that results were computed from, and whether they changed."""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from shiftlab.errors import ShiftlabError

MISSING = "missing"
"""In place of a digest: the file or module did not exist."""

INCONSISTENT = "inconsistent"
"""In place of a digest: the file was read with more than one content."""

BASE = "{trial}"
"""In a stored path, the directory of the trial's file, so that a project can be moved."""


class ModuleFile(NamedTuple):
    path: str
    digest: str


class Dependencies(BaseModel, frozen=True):
    """What a computation used.

    Attributes:
        modules: The imported modules that belong to no library, by name.
        files: The digests of the files that were executed or read, by path.
        libraries: The versions of the imported libraries, by name.
    """

    modules: dict[str, ModuleFile] = {}
    files: dict[str, str] = {}
    libraries: dict[str, str] = {}

    def merge(self, other: "Dependencies") -> "Dependencies":
        """The union of both. Raises if they used different versions of one module."""
        for name in self.modules.keys() & other.modules.keys():
            if self.modules[name].digest != other.modules[name].digest:
                raise ShiftlabError(
                    f"The module {name!r} was edited during the run, or a worker has another "
                    "version of it. Make it the same on every machine, and run again."
                )
        conflicts = {
            path: INCONSISTENT
            for path, digest in other.files.items()
            if self.files.get(path, digest) != digest
        }
        return Dependencies(
            modules=other.modules | self.modules,
            files=self.files | other.files | conflicts,
            libraries=other.libraries | self.libraries,
        )

    def find_changes(
        self, base: Path, search_path: Sequence[str], library_versions: Mapping[str, str]
    ) -> Iterator[str]:
        """The names of the dependencies that have changed. No module is imported.

        Args:
            base: The directory of the trial's file.
            search_path: The `sys.path` under which the experiment's modules would be imported.
            library_versions: What is installed where trials would run. A library that is absent
                there, such as a GPU plugin, is no change.
        """
        for path, digest in self.files.items():
            if hash_file(expand_path(path, base)) != digest:
                yield expand_path(path, base).name
        for name, module in self.modules.items():
            path = _find_module_path(name, search_path) or module.path
            if hash_file(expand_path(path, base)) != module.digest:
                yield f"module {name}"
        for name, version in self.libraries.items():
            if library_versions.get(name, version) != version:
                yield name

    def find_additions(self, other: "Dependencies") -> Iterator[str]:
        """The names of the modules and files that only `other` has."""
        yield from (f"module {name}" for name in other.modules if name not in self.modules)
        yield from (Path(path).name for path in other.files if path not in self.files)


def hash_file(path: str | Path) -> str:
    """The SHA-256 of a regular file, or `MISSING`."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return MISSING
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def abbreviate_path(path: str, base: Path) -> str:
    """`path` as it is stored. A relative path stays relative to the working directory."""
    return f"{BASE}/{Path(path).relative_to(base)}" if Path(path).is_relative_to(base) else path


def expand_path(stored_path: str, base: Path) -> Path:
    """The inverse of `abbreviate_path`."""
    prefix, _, relative_path = stored_path.partition("/")
    return base / relative_path if prefix == BASE else Path(stored_path)


def _find_module_path(name: str, search_path: Sequence[str]) -> str | None:
    """The file that importing `name` would execute."""
    package_name, *submodule_names = name.split(".")
    spec = _find_top_level_spec(package_name, search_path)
    for submodule_name in submodule_names:
        locations = spec.submodule_search_locations if spec else None
        spec = PathFinder.find_spec(submodule_name, list(locations or ()))
    return spec.origin if spec else None


def _find_top_level_spec(name: str, search_path: Sequence[str]) -> ModuleSpec | None:
    for finder in sys.meta_path:
        if spec := finder.find_spec(name, list(search_path) if finder is PathFinder else None):
            return spec
    return None
