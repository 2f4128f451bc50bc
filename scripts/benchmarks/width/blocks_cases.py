"""Kernels and losses."""

from types import SimpleNamespace as Problem
from typing import Any

import numpy as np

from benchmarks.width import Case, Side


def _gram(pairwise: Any, p: Problem, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return pairwise.rbf_kernel(x.astype(np.float32), y.astype(np.float32), gamma=0.5 / p.width**2)


def _mmd(pairwise: Any, p: Problem) -> float:
    pairs = [(p.x, p.x), (p.x_test, p.x_test), (p.x, p.x_test)]
    return np.dot([1, 1, -2], [_gram(pairwise, p, x, y).mean(dtype=float) for x, y in pairs])


def _median(distance: Any, p: Problem) -> float:
    some = np.random.default_rng(0).choice(p.x, min(p.rows, 1024), replace=False)
    return np.median(distance.pdist(some))


PAIRWISE = "scikit-learn", "sklearn.metrics.pairwise"
CASES = [
    Case(
        "kernels.Gaussian, 200 centres",
        Side(lambda sl, p: sl.kernels.Gaussian(p.width)(p.x, p.x_test[:200])),
        [Side(lambda pairwise, p: _gram(pairwise, p, p.x, p.x_test[:200]), *PAIRWISE)],
    ),
    Case(
        "kernels.median_width",
        Side(lambda sl, p: sl.kernels.median_width(p.x)),
        [Side(_median, "SciPy", "scipy.spatial.distance")],
    ),
    Case(
        "losses.mmd",
        Side(
            lambda sl, p: sl.losses.mmd(p.x, p.x_test, kernel=sl.kernels.Gaussian(p.width)),
            most=5000,
        ),
        [Side(_mmd, *PAIRWISE, most=5000)],
    ),
    Case(
        "losses.risk",
        Side(lambda sl, p: sl.losses.risk(sl.losses.squared, p.y_test, p.y, p.truth)),
        [
            Side(
                lambda metrics, p: metrics.mean_squared_error(p.y, p.y_test, sample_weight=p.truth),
                "scikit-learn",
                "sklearn.metrics",
            )
        ],
    ),
]
