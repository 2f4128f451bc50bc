"""The defaults on 100,000 and 1,000,000 rows of 10 columns: one call each, in a fresh process.

The training rows come sorted by the column that shifts. The case `kmm-rough` has 300 clusters,
whose weights a few features cannot hold.
"""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace as Problem

import numpy as np

from benchmarks.harness import head, measure, row

SIZES = [100_000, 1_000_000]
CASES = dict.fromkeys(("kmm", "kliep", "ulsif", "logistic", "estimate", "mmd", "ridge"), SIZES)
CASES["kmm-rough"] = SIZES[:1]
NEW_ROWS = 10_000


def shiftlab(p: Problem) -> Callable[[], dict]:
    import shiftlab as sl

    @functools.cache  # so that it runs once
    def call() -> dict:
        if p.method == "mmd":
            return {"answer": sl.detect.mmd_test(p.x, p.x_test).p_value}
        if p.method == "ridge":
            model = sl.models.ridge(p.x, p.y, kernel=sl.kernels.Gaussian(p.width))
            return {"answer": model.predict(p.x_test[:NEW_ROWS]), "rank": len(model.coef)}
        fit = getattr(sl.weights, p.method)(p.x, p.x_test)
        rank = {"rank": len(fit.function.witness.centers)} if p.method == "kmm" else {}
        return {"answer": fit.weights, **rank}

    return call


def build(case: str, size: int) -> tuple[dict, np.ndarray]:
    """The problem, and the true weights or the true function at new rows."""
    rng, (method, _, rough) = np.random.default_rng(0), case.partition("-")
    x, x_test = rng.standard_normal((2, size, 10), np.float32)
    x = x[np.argsort(x[:, 0])]
    problem = {"method": method, "x": x, "x_test": x_test}
    if method == "ridge":
        y, truth = (np.sin(a[:, 0]) + a[:, 1] * a[:, 2] / 2 for a in (x, x_test[:NEW_ROWS]))
        y += 0.3 * rng.standard_normal(size, np.float32)
        return problem | {"y": y, "width": 10**0.5}, truth
    if not rough:
        x_test[:, 0] += 0.5
        return problem, np.exp(x[:, 0] / 2 - 1 / 8)
    places, odds = 10 * rng.standard_normal((300, 10), np.float32), rng.uniform(0, 2, 300)
    cluster = np.sort(rng.integers(300, size=size))
    x += places[cluster]
    x_test += places[rng.choice(300, size, p=odds / odds.sum())]
    return problem, odds[cluster] / odds.mean()


def main(peers: Path | None, only: list[str]) -> None:
    """`only` names cases, such as `kmm`, or single runs, such as `kmm:100000`."""
    head("case", "rows", "first call, s", "peak MB", "rank", "squared error", "of a constant")
    for case, sizes in CASES.items():
        for size in sizes:
            if only and not {case, f"{case}:{size}"} & set(only):
                continue
            problem, truth = build(case, size)
            run = measure(sys.executable, "suites.scale:shiftlab", problem)
            errors = f"{np.mean((run['answer'] - truth) ** 2):.2g}", f"{truth.var():.2g}"
            score = (f"p = {run['answer']:.2g}", "") if case == "mmd" else errors
            cost = f"{run['first']:.1f}", f"{run['peak']:.0f}"
            row(case, f"{size:,}", *cost, run.get("rank", ""), *score)
