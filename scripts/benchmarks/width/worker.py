"""Times some sides in one process: python -m benchmarks.width.worker JOBS.json OUT.pickle."""

import importlib
import json
import pickle
import sys
import time
from pathlib import Path
from types import SimpleNamespace as Problem
from typing import Any

import numpy as np

from benchmarks.width import Side, cases


def load(library: str) -> Any:
    """The module, with nothing left to import or start at its first call."""
    module: Any = importlib.import_module(library)
    if library == "shiftlab":
        import jax

        for name in module.__all__:
            getattr(module, name)
        jax.jit(lambda x: jax.numpy.linalg.cholesky(x @ x))(np.eye(2)).block_until_ready()
        jax.clear_caches()
    return module


def enough(times: list[float], compiles: bool) -> bool:
    """Warm calls repeat for 0.2 s, up to 200 times. A peer that takes over 2 s runs once."""
    slow = not compiles and sum(times[:1]) > 2
    return slow or len(times) > 200 or sum(times[1:]) > 0.2


def measure(side: Side, problem: Problem) -> dict:
    library = load(side.library)
    side.setup(library, problem)
    times: list[float] = []
    while not enough(times, side.name == "shiftlab"):
        start = time.perf_counter()
        result = np.asarray(side.call(library, problem))
        times.append(time.perf_counter() - start)
    return {"first": times[0], "warm": float(np.median(times[1:] or times)), "result": result}


def main(source: str, target: str) -> None:
    found = []
    for area, number, entrant, rows in json.loads(Path(source).read_text()):
        case = cases(area)[number]
        found.append(measure([case.ours, *case.peers][entrant], case.problem(rows)))
    Path(target).write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
