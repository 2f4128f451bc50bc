"""One measurement: python -m benchmarks.measure MODULE:FUNCTION IN.npz OUT.npz.

The function does its imports and returns the call to time, which returns a dict of arrays.
"""

import importlib
import re
import resource
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np


def peak_megabytes() -> float:
    status = Path("/proc/self/status")  # on Linux, getrusage would count the parent's peak too
    if status.exists() and (match := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
        return int(match[1]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 1024
    )


def enough(times: list[float]) -> bool:
    """A call of over 15 s runs once. Others repeat for a second, from 2 to 20 times."""
    return bool(times) and (
        times[0] > 15 or len(times) > 20 or (len(times) > 2 and sum(times[1:]) > 1)
    )


def main(reference: str, source: str, target: str) -> None:
    module, name = reference.split(":")
    problem = SimpleNamespace(**{key: value[()] for key, value in np.load(source).items()})
    call = getattr(importlib.import_module(f"benchmarks.{module}"), name)(problem)
    times: list[float] = []
    while not enough(times):
        start = time.perf_counter()
        result = {key: np.asarray(value) for key, value in call().items()}
        times.append(time.perf_counter() - start)
    np.savez(
        target, first=times[0], warm=np.median(times[1:] or times), peak=peak_megabytes(), **result
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
