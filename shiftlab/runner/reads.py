"""Recording the files that an experiment's code reads, through Python's `open` audit event."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from types import FrameType

import jax

from shiftlab import files
from shiftlab.runner.dependencies import INCONSISTENT, hash_file
from shiftlab.runner.libraries import PACKAGE_DIRECTORY, Libraries

SYSTEM_DIRECTORIES = ("/dev/", "/etc/", "/proc/", "/sys/", "/usr/lib/", "/usr/share/")

IGNORED_READERS = ("linecache", "shiftlab.runner.dependencies", "shiftlab.runner.imports")
"""Modules that read a file to quote, hash or import it."""

_active_recorders: list["ReadRecorder"] = []


class ReadRecorder:
    """The files that were read while `record` was active.

    Attributes:
        paths: The absolute paths of all of them.
        digests: By path as it was opened. Files that the code wrote first are left out.
    """

    def __init__(self, libraries: Libraries) -> None:
        self.paths: set[str] = set()
        self.digests: dict[str, str] = {}
        self._libraries = libraries
        self._written_paths: set[str] = set()
        self._signatures: dict[str, tuple[int, ...] | None] = {}
        self._is_hashing = True
        self._thread_id = threading.get_ident()
        ignored = (
            PACKAGE_DIRECTORY,
            files.cache("downloads"),
            jax.config.jax_compilation_cache_dir,
        )
        prefixes = (os.path.join(os.path.abspath(path), "") for path in ignored if path)
        self._ignored_prefixes = (*SYSTEM_DIRECTORIES, *prefixes)

    @contextlib.contextmanager
    def record(self, *, hash_files: bool) -> Iterator[None]:
        """Record the reads of every thread, and their digests too if `hash_files`."""
        _install_audit_hook()
        self._is_hashing = hash_files
        self._thread_id = threading.get_ident()
        _active_recorders.append(self)
        try:
            yield
        finally:
            _active_recorders.pop()

    def add(self, path: str) -> None:
        """Record a read of `path`."""
        absolute_path = os.path.abspath(path)
        if absolute_path in self._written_paths or os.path.isdir(path):
            return
        self.paths.add(absolute_path)
        signature = _get_signature(path)
        if self._is_hashing and self._signatures.get(path, ()) != signature:
            self._signatures[path] = signature
            digest = hash_file(path)
            if self.digests.setdefault(path, digest) != digest:
                self.digests[path] = INCONSISTENT

    def handle_open(self, path: str, flags: int, frame: FrameType | None) -> None:
        """Record an `open` by the code in `frame`, unless it concerns only a library."""
        absolute_path = os.path.abspath(path)
        if absolute_path.startswith(self._ignored_prefixes) or self._libraries.owns(absolute_path):
            return
        if flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            self._written_paths.add(absolute_path)
        elif self._is_experiment_code(frame):
            if _is_bytecode_lookup(path, frame):  # the loader then reads the current source
                raise FileNotFoundError(path)
            self.add(path)

    def _is_experiment_code(self, frame: FrameType | None) -> bool:
        """False for a library that is being imported, and for a run in another thread."""
        while frame is not None:
            module_name = str(frame.f_globals.get("__name__"))
            if module_name in IGNORED_READERS:
                return False
            if module_name.startswith(("shiftlab.runner.", "shiftlab.cli.")):
                return threading.get_ident() == self._thread_id
            if frame.f_code.co_name == "<module>":
                is_shiftlab = module_name.partition(".")[0] == "shiftlab"
                return not (is_shiftlab or self._libraries.owns(frame.f_code.co_filename))
            frame = frame.f_back
        return True


def _is_bytecode_lookup(path: str, frame: FrameType | None) -> bool:
    """Whether a loader that the experiment made itself is opening a file in `__pycache__`."""
    is_cached = os.path.basename(os.path.dirname(path)) == "__pycache__"
    return is_cached and frame is not None and frame.f_code.co_name == "get_data"


def _get_signature(path: str) -> tuple[int, ...] | None:
    """Metadata that changes with the file, so that repeated reads hash it once."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _audit(event: str, arguments: tuple) -> None:
    if event == "open" and _active_recorders and not isinstance(arguments[0], int):
        path, _, flags = arguments
        for recorder in _active_recorders[-1:]:  # another thread may empty the list
            recorder.handle_open(os.fsdecode(path), flags, sys._getframe().f_back)


@functools.cache
def _install_audit_hook() -> None:
    sys.addaudithook(_audit)
