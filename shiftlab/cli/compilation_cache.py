"""The settings of JAX's persistent compilation cache, for the commands."""

import contextlib
import os
import shutil
import warnings
from pathlib import Path

import jax

from shiftlab import files

MAX_SIZE = 2**28
"""The size in bytes beyond which JAX evicts the least recently used programs."""

MAX_ENTRY_COUNT = 1000
"""JAX reads every entry's metadata at each write, which takes 40 ms for this many."""

_CACHE_WARNINGS = "Error (reading|writing) persistent compilation cache|Cache value for key"


def enable_compilation_cache() -> None:
    """Keep compiled programs in a private, bounded directory. The user's own settings are kept."""
    _set_default("jax_persistent_cache_min_compile_time_secs", 0)
    _set_default("jax_persistent_cache_min_entry_size_bytes", -1)
    if jax.config.jax_compilation_cache_dir is not None:
        return
    directory = files.cache("compiled")
    with contextlib.suppress(OSError):  # with no writable cache, it is only slower
        directory.mkdir(0o700, parents=True, exist_ok=True)
        directory.chmod(0o700)
        _set_default("jax_compilation_cache_max_size", _choose_max_size(directory))
        jax.config.update("jax_compilation_cache_dir", str(directory))
        # JAX compiles the program after any fault of the cache, and would warn for each one.
        warnings.filterwarnings("ignore", _CACHE_WARNINGS)


def _choose_max_size(directory: Path) -> int:
    """A limit that keeps the entries few, and that leaves room on the disk.

    JAX never replaces an entry that a full disk has truncated.
    """
    sizes = []
    for path in directory.glob("*-cache"):
        with contextlib.suppress(FileNotFoundError):  # another process evicted it
            sizes.append(path.stat().st_size)
    limits = [MAX_SIZE, (sum(sizes) + shutil.disk_usage(directory).free) // 2]
    if len(sizes) > MAX_ENTRY_COUNT:
        mean_size = sum(sizes) // len(sizes)
        limits.append(mean_size * MAX_ENTRY_COUNT // 2)
    return min(limits)


def _set_default(option: str, value: int) -> None:
    if option.upper() not in os.environ:
        jax.config.update(option, value)
