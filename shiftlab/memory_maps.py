"""Keeping a process that compiles thousands of shapes under Linux's limit on memory maps.

Each compiled CPU kernel takes several maps, JAX caches every program, and XLA aborts the process
when `mmap` fails. So JAX's in-memory caches are cleared shortly before the limit.
"""

import dataclasses
import gc
import time
from pathlib import Path

import jax

MAPS_PATH = Path("/proc/self/maps")
LIMIT_PATH = Path("/proc/sys/vm/max_map_count")
COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"
CHECK_INTERVAL_SECONDS = 2.0


@dataclasses.dataclass
class MemoryMapGuard:
    """A listener that clears JAX's caches once half of the free memory maps have been taken.

    Attributes:
        limit: The most maps that the process may have.
        retained_count: The maps that the last clearing could not free.
        next_check_time: On the clock of `time.monotonic`.
    """

    limit: int
    retained_count: int = 0
    next_check_time: float = 0.0

    def __call__(self, event: str, duration_secs: float, **metadata: str | int) -> None:
        if event != COMPILE_EVENT or time.monotonic() < self.next_check_time:
            return
        if count_maps() > (self.limit + self.retained_count) // 2:
            jax.clear_caches()
            gc.collect()
            self.retained_count = count_maps()
        self.next_check_time = time.monotonic() + CHECK_INTERVAL_SECONDS


def count_maps() -> int:
    """The number of memory maps of this process."""
    return MAPS_PATH.read_bytes().count(b"\n")


def install_guard() -> None:
    """Check the memory maps after each compilation, on a system that limits them."""
    try:
        limit = int(LIMIT_PATH.read_text())
    except OSError:
        return
    jax.monitoring.register_event_duration_secs_listener(MemoryMapGuard(limit))
