"""Importing an experiment's modules from their current source, and recording which it used."""

import contextlib
import hashlib
import importlib
import importlib.abc
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import NamedTuple

from shiftlab.runner import libraries
from shiftlab.runner.dependencies import (
    MISSING,
    Dependencies,
    ModuleFile,
    abbreviate_path,
    hash_file,
)
from shiftlab.runner.reads import ReadRecorder

SCRIPT_PREFIX = "shiftlab_experiment_"
"""The start of the module name of a file that a config names."""

UNTRACKED_PACKAGES = ("__main__", "__mp_main__", "shiftlab")

SHARED_PACKAGES = ("equinox", "jax", "jaxtyping")
"""shiftlab shares objects with these, so even an editable install is never imported again."""

_IMPORT_LOCK = threading.RLock()  # sys.modules is global, and a trial need not be thread-safe


class Source(NamedTuple):
    """A module's file, with its path on the machine that has it."""

    path: str
    code: bytes
    is_package: bool = False

    @property
    def file(self) -> ModuleFile:
        return ModuleFile(self.path, hashlib.sha256(self.code).hexdigest())


class SourceLoader(SourceFileLoader):
    """Executes `source`. Cached bytecode would miss an edit of equal size within one second."""

    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, source.path)
        self.source = source

    @classmethod
    def from_file(cls, name: str, path: str | Path) -> "SourceLoader":
        return cls(name, Source(str(path), Path(path).read_bytes()))

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.source.code, self.path, "exec", dont_inherit=True)


class ImportScope(importlib.abc.MetaPathFinder):
    """A private `sys.path`, and private copies of all modules that belong to no library.

    Each scope imports such a module anew, however the process or another scope imported it before.
    Packages with compiled extensions cannot be imported twice, and so are shared.

    Args:
        sources: Modules to import from memory, by name.
        directories: What to append to `sys.path`.
    """

    def __init__(
        self, sources: Mapping[str, Source] | None = None, directories: Sequence[Path] = ()
    ) -> None:
        importlib.invalidate_caches()
        self.libraries = libraries.scan_libraries()
        self.reads = ReadRecorder(self.libraries)
        self.search_path = [*sys.path, *map(str, directories)]
        self.module_files: dict[str, ModuleFile] = {}
        self._sources = sources or {}
        self._modules: dict[str, ModuleType] = {}
        self._untracked_modules: set[str] = set()
        self._shared_packages = set(SHARED_PACKAGES)

    @contextlib.contextmanager
    def activate(self, *, hash_files: bool = True) -> Iterator[None]:
        """Put the scope's modules in place of the process's, and record imports and reads."""
        with _IMPORT_LOCK, self.reads.record(hash_files=hash_files):
            outer_modules = self._remove_private_modules()
            outer_path = sys.path[:]
            sys.modules.update(self._modules)
            sys.path[:] = self.search_path
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                self.search_path = sys.path[:]
                sys.path[:] = outer_path + self._get_library_entries(outer_path)
                self._record_loaded_modules()
                self._modules = self._remove_private_modules()
                sys.modules.update(outer_modules)
            libraries.require_unchanged(self._get_shared_digests())

    def get_dependencies(self, base: Path) -> Dependencies:
        """What has been imported and read so far. `base` is the directory of the trial's file."""
        file_digests = dict(self.reads.digests)
        modules = {}
        for name, (path, digest) in self.module_files.items():
            if name.startswith(SCRIPT_PREFIX):
                file_digests[path] = digest
            else:
                modules[name] = ModuleFile(abbreviate_path(path, base), digest)
        return Dependencies(
            modules=modules,
            files={abbreviate_path(path, base): digest for path, digest in file_digests.items()},
            libraries=self.libraries.get_imported_versions(),
        )

    def get_input_paths(self) -> set[str]:
        """Every file that has been imported or read so far."""
        return self.reads.paths | {file.path for file in self.module_files.values() if file.path}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (source := self._sources.get(name)) is not None:
            spec = ModuleSpec(name, None, origin=source.path, is_package=source.is_package)
            spec.has_location = True
            return self._attach_loader(spec, SourceLoader(name, source))
        for finder in sys.meta_path:
            if isinstance(finder, ImportScope):
                continue
            if (disk_spec := finder.find_spec(name, path, target)) is None:
                continue
            origin = disk_spec.origin or ""
            if type(disk_spec.loader) is SourceFileLoader and self._is_tracked(name, origin):
                return self._attach_loader(disk_spec, SourceLoader.from_file(name, origin))
            return disk_spec
        if _is_imported_by_experiment(sys._getframe().f_back):
            self.module_files.setdefault(name, ModuleFile("", MISSING))
        return None

    def _attach_loader(self, spec: ModuleSpec, loader: SourceLoader) -> ModuleSpec:
        spec.loader = loader
        self.module_files[spec.name] = loader.source.file  # even if executing it then fails
        return spec

    def _is_tracked(self, name: str, path: str) -> bool:
        """Whether a module is identified by its file's digest, and not by a library's version."""
        package_name = name.partition(".")[0]
        if package_name in self._sources:
            return True
        return package_name not in UNTRACKED_PACKAGES and not self.libraries.owns(path)

    def _scan_modules(self) -> dict[str, str]:
        """By name, the files of the imported modules that are tracked, or "" if they have none."""
        paths = {}
        for name in sys.modules.copy().keys() - self._untracked_modules:
            path = _get_module_path(sys.modules.get(name))
            if not path or self._is_tracked(name, path):
                paths[name] = path
            else:
                self._untracked_modules.add(name)
                self._shared_packages.add(name.partition(".")[0])
        return paths

    def _record_loaded_modules(self) -> None:
        """Record the modules that did not pass through `find_spec`, or have another loader."""
        for name, path in self._scan_modules().items():
            if path and name not in self.module_files:
                loader = vars(sys.modules[name]).get("__loader__")
                if isinstance(loader, SourceLoader):
                    self.module_files[name] = loader.source.file
                else:
                    self.module_files[name] = ModuleFile(path, hash_file(path))

    def _remove_private_modules(self) -> dict[str, ModuleType]:
        """Take each package that consists of tracked Python source out of `sys.modules`."""
        packages: dict[str, dict[str, str]] = defaultdict(dict)
        for name, path in self._scan_modules().items():
            packages[name.partition(".")[0]][name] = path
        removed: dict[str, ModuleType] = {}
        for package_name, paths in packages.items():
            suffixes = {os.path.splitext(path)[1] for path in paths.values() if path}
            is_private = suffixes == {".py"} and package_name not in self._shared_packages
            if is_private or package_name in self._sources:
                removed |= {name: sys.modules.pop(name) for name in paths}
        return removed

    def _get_shared_digests(self) -> dict[str, str]:
        """By path, the digests of the tracked modules that stay in the process."""
        return {
            path: digest
            for name, (path, digest) in self.module_files.items()
            if path and name not in self._modules and name in sys.modules
        }

    def _get_library_entries(self, outer_path: list[str]) -> list[str]:
        """What libraries added to `sys.path`. They stay imported, and may need it later."""
        added = (str(entry) for entry in self.search_path if entry not in outer_path)
        return list(filter(self.libraries.owns, added))


def _get_module_path(module: object) -> str:
    """A module's file, or "". It does not trigger a lazy module's `__getattr__`."""
    if not issubclass(type(module), ModuleType):
        return ""
    path = object.__getattribute__(module, "__dict__").get("__file__")
    return path if isinstance(path, str) and os.path.isabs(path) else ""


def _is_imported_by_experiment(frame: FrameType | None) -> bool:
    while frame is not None and "importlib" in str(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return frame is not None and isinstance(frame.f_globals.get("__loader__"), SourceLoader)
