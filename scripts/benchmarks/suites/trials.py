"""Trials per second of Tables 7.1 to 7.3, beside a NumPy loop; and whole runs of the command."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace as Problem

import numpy as np

from benchmarks import loops
from benchmarks.harness import head, measure, row

CASES = {  # the grid point, and the trials in one call: ours, then the loop's
    "table-7.1": ("n=[100]", 128, 8),
    "table-7.2": ("deviation=[0.05]", 1024, 200),
    "table-7.3": ("n=[100]", 1024, 50),
}


def ours(p: Problem) -> Callable[[], dict]:
    import jax

    from shiftlab.runner import trials
    from shiftlab.runner.experiment import Experiment

    jax.config.update("jax_enable_x64", True)
    experiment = Experiment(str(p.name), [str(p.point)])
    size = trials.default_chunk(experiment.config.trials)
    chunks = [list(range(start, start + size)) for start in range(0, p.trials, size)]

    def call() -> dict:
        records = [record for chunk in chunks for record in trials.run(experiment, 0, chunk, size)]
        values = np.array([record.value for record in records], float)
        return {"errors": values.reshape(size * len(chunks), -1)}

    return call


def loop(p: Problem) -> Callable[[], dict]:
    trial = getattr(loops, str(p.name).replace("-", "_").replace(".", "_"))
    return lambda: {"errors": [trial(np.random.default_rng(seed)) for seed in range(p.trials)]}


def whole(name: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, "-m", "shiftlab", "run", name, "--out", folder]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start


def main(peers: Path | None, only: list[str]) -> None:
    head("table", "library", "first call, s", "trials a second", "ours ÷ this", "mean error")
    for name, (point, *counts) in CASES.items():
        rates = []
        for side, count in zip(("ours", "loop"), counts, strict=True):
            if name in only or not only:
                inputs = {"name": name, "point": point, "trials": count}
                run = measure(sys.executable, f"suites.trials:{side}", inputs)
                rates.append(len(run["errors"]) / run["warm"])
                errors = run["errors"].mean(axis=1)
                mean = f"{errors.mean():.3g} ± {errors.std(ddof=1) / len(errors) ** 0.5:.1g}"
                times = f"{run['first']:.1f}", f"{rates[-1]:.3g}", f"{rates[0] / rates[-1]:.1f}"
                row(name, "shiftlab" if side == "ours" else "NumPy", *times, mean)
    if "whole" in only or not only:
        head("command", "first run, s", "second run, s")
        for name in ("table-7.2", "table-7.3"):
            row(f"`shiftlab run {name}`", *(f"{whole(name):.1f}" for _ in range(2)))
