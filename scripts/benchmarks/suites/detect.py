"""The two-sample tests: speed beside alibi-detect, a million rows, and rejection rates."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.harness import head, measure, peers_python, row

PERMUTATIONS = 1000


def shifted(rng: np.random.Generator, rows: int, columns: int, move: float) -> dict:
    x, x_test = rng.standard_normal((2, rows, columns), np.float32)
    x_test[:, 0] += move
    return {"x": x, "x_test": x_test, "width": np.sqrt(columns)}


def one_width(p: SimpleNamespace) -> Callable:
    from shiftlab import detect, kernels

    kernel = kernels.Gaussian(p.width)
    return lambda: {"p": detect.mmd_test(p.x, p.x_test, kernel=kernel).p_value}


def ours(p: SimpleNamespace) -> Callable:
    from shiftlab import detect

    return lambda: {"p": getattr(detect, p.test)(p.x, p.x_test).p_value.min()}


def alibi(p: SimpleNamespace) -> Callable:
    from alibi_detect.cd import MMDDrift

    width = np.array([p.width], np.float32)
    MMDDrift(p.x, backend="keops", sigma=width, n_permutations=1).score(p.x_test)  # compiles
    test = MMDDrift(p.x, backend="keops", sigma=width, n_permutations=PERMUTATIONS)
    return lambda: {"p": test.score(p.x_test)[0]}


def _report(name: str, rows: int, run: dict) -> None:
    times = f"{run['first']:.2f}", f"{run['warm']:.3g}"
    row(name, f"{rows:,}", *times, f"{run['peak']:.0f}", f"{run['p']:.3g}")


def speed(peers: Path | None) -> None:
    problem = shifted(np.random.default_rng(0), 2000, 10, 0.08)
    _report(
        "shiftlab, one width", 2000, measure(sys.executable, "suites.detect:one_width", problem)
    )
    _report("shiftlab, default", 2000, _ours("mmd_test", problem))
    if peers:
        python = peers_python(peers.with_name(peers.name + "-detect"), "detect.txt")
        run = measure(python, "suites.detect:alibi", problem)
        _report("alibi-detect, one width", 2000, run)


def _ours(test: str, problem: dict) -> dict:
    return measure(sys.executable, "suites.detect:ours", problem | {"test": test})


def size(rows: int) -> None:
    problem = shifted(np.random.default_rng(0), rows, 10, 8 / rows**0.5)
    for test in ("mmd_test", "classifier_test", "feature_tests"):
        _report(test, rows, _ours(test, problem))


def rates(trials: int = 500) -> None:
    """The share of trials that reject at 5%, on 100 + 100 rows of 5 columns."""
    from shiftlab import detect

    changes = {
        "none": lambda x: x,
        "one mean, by 0.5": lambda x: x + [0.5, 0, 0, 0, 0],
        "one spread, times 2": lambda x: x * [2, 1, 1, 1, 1],
        "a correlation of 0.8": lambda x: np.c_[0.6 * x[:, 0] + 0.8 * x[:, 1], x[:, 1:]],
    }
    tests = {
        "MMD": lambda x, z: detect.mmd_test(x, z, permutations=199).p_value,
        "classifier": lambda x, z: detect.classifier_test(x, z, permutations=199).p_value,
        "columns": lambda x, z: detect.feature_tests(x, z).adjusted.min(),
    }
    head("shift", *tests)
    for name, change in changes.items():
        samples = np.random.default_rng(0).normal(size=(trials, 2, 100, 5))
        found = [[test(x, change(z)) <= 0.05 for test in tests.values()] for x, z in samples]
        row(name, *(f"{rate:.0%}" for rate in np.mean(found, axis=0)))


def main(peers: Path | None, only: list[str]) -> None:
    timed = {"speed": lambda: speed(peers), "10k": lambda: size(10**4), "1m": lambda: size(10**6)}
    for name, case in timed.items():
        if name in only or not only:
            head("test", "rows of each", "first call, s", "warm, s", "peak MB", "p-value")
            case()
    if "rates" in only or not only:
        rates()
