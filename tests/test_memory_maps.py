"""A process that keeps compiling stays under the limit on memory maps."""

import subprocess
import sys

import pytest

from shiftlab import memory_maps

PROGRAM = """
import jax, numpy as np
from shiftlab import memory_maps

add_one = jax.jit(lambda x: x + 1)
add_one(np.zeros(1))
memory_maps.CHECK_INTERVAL_SECONDS = 0
initial_count = memory_maps.count_maps()
guard = memory_maps.MemoryMapGuard(limit=initial_count + {headroom}, retained_count=initial_count)
jax.monitoring.register_event_duration_secs_listener(guard)
counts = []
for size in range(2, 62):
    assert add_one(np.zeros(size)).sum() == size
    counts.append(memory_maps.count_maps())
print(max(counts) - initial_count)
"""


def measure_map_growth(headroom):
    command = [sys.executable, "-c", PROGRAM.format(headroom=headroom)]
    return int(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.mark.skipif(not memory_maps.LIMIT_PATH.exists(), reason="only Linux limits memory maps")
def test_guard_keeps_the_map_count_under_the_limit(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert measure_map_growth(headroom=200) < 200 < measure_map_growth(headroom=10**6)
